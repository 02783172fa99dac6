/* The steps of the partition pass, in the order in which tg_choose_tiling takes them. Its own step,
 * the choice of the axis that a tensor-parallel group cuts, comes just before the homes. */
#ifndef TG_SCHEDULER_PLANNER_PARTITION_STEPS_H
#define TG_SCHEDULER_PLANNER_PARTITION_STEPS_H

#include "scheduler/planner/partition/axis_classes.h"

/* batch_axis.c: the class that tg_mark_batch marked, or TG_NONE if it has fewer than two samples.
 */
int tg_class_of_batch(const tg_draft *draft, tg_axis_class *classes);

/* batch_axis.c: a graph without samples to cut may still be too large for memory, or have several
 * ranks to keep busy. This gives the class whose cutting shrinks its temporaries most, or TG_NONE.
 * The later steps cut it as they would a batch, but the user's micro-batch size does not apply. */
int tg_class_to_slice(const tg_draft *draft, tg_axis_class *classes);

/* micro_batches.c: sets the plan's count of micro-batches, and each node's `batch_axis` and
 * `round`. Returns the class that micro-batches and groups share, or TG_NONE if it stays in one
 * piece. */
int tg_cut_micro_batches(tg_draft *draft, tg_axis_class *classes);

/* data_parallel.c: sets `micro_batches` and `tp_groups` in every node's splits, and returns the
 * split of the class `batch`. */
tg_split tg_assign_tp_groups(tg_draft *draft, tg_axis_class *classes, int batch);

/* data_parallel.c: once a node's splits are final, gives its results those of their axes. */
void tg_split_results(tg_draft *draft, const tg_draft_node *node);

/* homes.c: once all splits are final, sets `is_on_host` in nodes and values, and the draft's
 * `homes`. */
void tg_choose_homes(tg_draft *draft);

/* task_parallel.c: replaces the whole pass if the mesh's shape asks for task parallelism. */
void tg_place_whole_nodes(tg_draft *draft);

/* test_splits.c: replaces the whole pass when a test asks for ragged or random tiles. */
void tg_split_for_tests(tg_draft *draft);

#endif
