/* Pass 4 of 5, schedule: groups tile ops into StarPU tasks, and predicts when each task starts.
 *
 * Takes: the tile ops, their dependencies and the transfers.
 * Leaves: the draft's tasks, sorted by start, each with a device and a worker, and the plan's
 * `duration` as it would be with memory to spare. That is the period of a loop of steps; see
 * cycle.h. */
#ifndef TG_SCHEDULER_PLANNER_SCHEDULE_SCHEDULE_H
#define TG_SCHEDULER_PLANNER_SCHEDULE_SCHEDULE_H

#include "scheduler/planner/core/draft.h"

/* Groups consecutive tile ops of one worker into tasks. */
void tg_merge_tile_ops(tg_draft *draft);

/* Within each task of a GPU, brings together the tile ops that can share a launch. */
void tg_share_launches(tg_draft *draft);

/* Joins the small buffers that travel between the same GPUs together; see core/bundles.h. */
void tg_bundle_buffers(tg_draft *draft);

/* Plays the tasks and transfers through on the cost model, and sorts the tasks by their starts. */
void tg_schedule_tasks(tg_draft *draft);

/* Only under a placement, and after the rest: gives the tasks its workers and its order, and finds
 * their starts again. The placement lists each task once. False, after raising an error, if no
 * execution could keep to that order. */
bool tg_fix_order(tg_draft *draft, const tg_placement *placement);

#endif
