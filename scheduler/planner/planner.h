/* The planner: a pure function from a graph, options and a machine's description to a plan.
 *
 * docs/planner.md follows one step through it. planner.c searches among strategies, attempt.c runs
 * the passes for one strategy, and core/draft.h has what the passes work on. */
#ifndef TG_SCHEDULER_PLANNER_PLANNER_H
#define TG_SCHEDULER_PLANNER_PLANNER_H

#include "scheduler/planner/core/options.h"

/* The quickest plan found that fits the devices' memory or, failing that, the smallest. It has one
 * reference. NULL after raising an error. */
tg_plan *tg_make_plan(const tg_graph *graph, const tg_planner_options *options);

#endif
