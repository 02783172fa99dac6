/* Remembers recent plans by the bytes of their graphs, so that a loop plans its step only once. The
 * least recently used plan is dropped first. Callers hold the graph lock. */
#ifndef TG_SCHEDULER_PLANNER_CACHE_H
#define TG_SCHEDULER_PLANNER_CACHE_H

#include "scheduler/planner/planner.h"

/* All plans until tg_plan_cache_stop are made with a copy of these options. */
void tg_plan_cache_start(const tg_planner_options *options);
void tg_plan_cache_stop(void);

/* The graph's plan, which is made now if need be. The cache keeps the reference. NULL after raising
 * an error. This is the tg_plan_source that tg_init gives the runtime. */
tg_plan *tg_cached_plan(const tg_graph *graph);

/* A plan for another machine, under the same options, which the cache does not keep. This is the
 * tg_trial_planner that tg_init gives the runtime. */
tg_plan *tg_plan_for_machine(const tg_graph *graph, const tg_machine *machine);

/* How often the cache has had to call the planner since it was started. */
int64_t tg_plans_built(void);

#endif
