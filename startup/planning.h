/* Everything besides the graph that decides a plan, as text. A checkpoint holds it, so that a
 * resumed run can tell whether it will get the same bits. */
#ifndef TG_STARTUP_PLANNING_H
#define TG_STARTUP_PLANNING_H

#include <tilegrad/runtime.h>

/* The first makes room for the text, and the second composes it. The workers must have started,
 * since it describes their devices. */
tg_status tg_planning_reserve(void);
void tg_planning_start(const tg_init_options *options);
const char *tg_planning_text(void);

#endif
