/* Pass 2 of 5, partition: decides how the work is shared out. It cuts the batch into micro-batches
 * (gradient accumulation) and among the tensor-parallel groups (data parallelism), gives each
 * weight an owner (ZeRO's sharding of optimizer state), and chooses the axis along which the
 * members of a group cut each node (tensor parallelism). Last, it gives each weight's state a home,
 * on its owners or on their host.
 *
 * Takes: the ordered nodes with their axis rules, the values' roles and marks of the batch, the
 * mesh, and the strategy's micro-batch size. Leaves: `splits`, `first_tp_group` and `is_on_host` in
 * every node and computed value, each node's `batch_axis` and `round`, and the plan's `batch`,
 * `has_samples` and `micro_batches`. It adds and removes no node, and only task parallelism
 * reorders them. */
#ifndef TG_SCHEDULER_PLANNER_PARTITION_PARTITION_H
#define TG_SCHEDULER_PLANNER_PARTITION_PARTITION_H

#include "scheduler/planner/core/draft.h"

/* Fusion may remove the very value on which the batch was declared. So before that, if the graph
 * declares a batch, tg_mark_batch sets `batch_dimensions` in every value. It needs the axis rules.
 */
bool tg_declares_batch(const tg_draft *draft);
void tg_mark_batch(tg_draft *draft);

/* Whether task parallelism is worth an attempt: the graph is no network, and has a long node that
 * the program forbids to cut. It needs the ordered nodes. */
bool tg_suits_task_parallelism(const tg_draft *draft);

/* The pass itself. It is in tensor_parallel.c, and starts by calling micro_batches.c and
 * data_parallel.c. */
void tg_choose_tiling(tg_draft *draft);

#endif
