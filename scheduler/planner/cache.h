/* Plans by the bytes of their graphs. The least recently used make way. The graph lock is held. */
#ifndef TG_SCHEDULER_PLANNER_CACHE_H
#define TG_SCHEDULER_PLANNER_CACHE_H

#include "scheduler/planner/planner.h"

void tg_plan_cache_start(const tg_planner_options *options);
void tg_plan_cache_stop(void);

/* A tg_plan_source. */
tg_plan *tg_cached_plan(const tg_graph *graph);

int64_t tg_plans_built(void);

#endif
