/* Adds up what the GPUs are asked to do, and works out the least time that it could take them. */
#ifndef TG_TOOLS_COUNTER_LEDGER_H
#define TG_TOOLS_COUNTER_LEDGER_H

#include <jansson.h>

/* Starts counting. Call this function and the next only while no task runs. */
void open_ledger(void);

/* The mean of the steps since then, as docs/counting.md describes it. */
json_t *summarize_ledger(int steps);

#endif
