/* To realize tensors is to have their values computed: capture the graph behind them, get its plan,
 * and submit a replay of that plan. */
#ifndef TG_RUNTIME_API_REALIZE_H
#define TG_RUNTIME_API_REALIZE_H

#include "runtime/ir/plan.h"

/* The planner, which lies above the runtime and is handed to it by tg_init. Gives a plan that stays
 * valid until the next call, or NULL after raising an error. It is called with the graph lock
 * held. */
typedef tg_plan *(*tg_plan_source)(const tg_graph *graph);

/* Set by tg_init, and set to NULL by tg_shutdown. Nothing can be realized without one. */
void tg_set_plan_source(tg_plan_source source);
bool tg_can_realize(void);

/* Like tg_can_realize, but raises an error for the function `name` if tg_init has not been
 * called. */
bool tg_require_started(const char *name);

/* Like tg_realize_all, but does not raise the failures of earlier steps. */
tg_status tg_realize_unchecked(tg_tensor *const *tensors, size_t count);

/* Asks the plan source, which must be set. */
tg_plan *tg_plan_for(const tg_graph *graph);

#endif
