/* What decides plans besides the graph, as text that a checkpoint can hold. */
#ifndef TG_STARTUP_PLANNING_H
#define TG_STARTUP_PLANNING_H

#include <tilegrad/runtime.h>

/* Once the workers have started. */
void tg_planning_start(const tg_init_options *options);
const char *tg_planning_text(void);

#endif
