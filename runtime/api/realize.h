/* From tensors to submitted tasks: capture the graph, get its plan, and run that. */
#ifndef TG_RUNTIME_API_REALIZE_H
#define TG_RUNTIME_API_REALIZE_H

#include "runtime/ir/plan.h"

/* Gives a plan that stays valid until the next call, or NULL after raising an error. It is called
 * with the graph lock held. */
typedef tg_plan *(*tg_plan_source)(const tg_graph *graph);

/* NULL ends realizing. */
void tg_set_plan_source(tg_plan_source source);
bool tg_can_realize(void);

/* The same, but raises an error for the function `name` if tg_init has not been called. */
bool tg_require_started(const char *name);

/* tg_realize_all, but without a word about earlier steps. */
tg_status tg_realize_unchecked(tg_tensor *const *tensors, size_t count);

/* Asks the plan source, which must be set. */
tg_plan *tg_plan_for(const tg_graph *graph);

#endif
