/* Pass 3 of 5, lower: turns each node into one tile op for each of its tiles, and adds the tile ops
 * that the cuts make necessary: copies, roundings to bf16, and sums of partial results.
 *
 * Takes: the nodes with their splits.
 * Leaves: the draft's buffers, its priced calls, its tile ops with their places and dependencies in
 * an order that could run, and the transfers between devices. The plan has its outputs, which name
 * buffers until slots are assigned. No later pass looks at nodes or values. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_LOWER_H
#define TG_SCHEDULER_PLANNER_LOWER_LOWER_H

#include "scheduler/planner/core/draft.h"

void tg_lower_nodes(tg_draft *draft);

#endif
