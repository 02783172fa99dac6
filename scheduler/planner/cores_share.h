/* Whether a rank's cores should take a share of the batch beside its GPUs, and how large a one. */
#ifndef TG_SCHEDULER_PLANNER_CORES_SHARE_H
#define TG_SCHEDULER_PLANNER_CORES_SHARE_H

#include "scheduler/planner/attempt.h"

/* Takes over `alone`, the best attempt without such a share, which fits. Returns either that one or
 * one that fits too and is surely quicker. Its plan is NULL after raising an error. */
tg_attempt tg_try_sharing_with_cores(const tg_graph *graph, const tg_planner_options *options,
                                     tg_attempt alone,
                                     double (*fullness)(const tg_plan *, const tg_machine *));

#endif
