/* The plan that follows a user's placement. */
#ifndef TG_SCHEDULER_PLANNER_PLACED_PLAN_H
#define TG_SCHEDULER_PLANNER_PLACED_PLAN_H

#include "scheduler/planner/attempt.h"

/* `best` is the search's winner, which has been identified, and whose reference this takes. If no
 * placement of the options is for that plan, it is returned as it is. Otherwise the result has the
 * same tasks, on the placement's workers and in its order, with slots, moves and peaks to match.
 * NULL after raising an error, as when the placement does not fit. */
tg_plan *tg_placed_plan(const tg_graph *graph, const tg_planner_options *options, tg_attempt best);

#endif
