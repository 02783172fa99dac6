/* Pass 2 of 5, partition: decides how the work is shared out. It cuts the batch into micro-batches
 * (gradient accumulation) and among the tensor-parallel groups (data parallelism), gives each
 * weight an owner (ZeRO's sharding of optimizer state), and chooses the axis along which the
 * members of a group cut each node (tensor parallelism).
 *
 * Takes: the ordered nodes with their axis rules, the mesh, and the strategy's micro-batch size.
 * Leaves: `splits` and `first_tp_group` in every node and computed value, each node's `batch_axis`
 * and `round`, and the plan's `batch` and `micro_batches`. It adds and removes no node. */
#ifndef TG_SCHEDULER_PLANNER_PARTITION_PARTITION_H
#define TG_SCHEDULER_PLANNER_PARTITION_PARTITION_H

#include "scheduler/planner/core/draft.h"

void tg_choose_tiling(tg_draft *draft);

#endif
