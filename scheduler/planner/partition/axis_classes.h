/* Axis classes. The axis rules tie dimensions of neighbouring values together, and a class is all
 * that are tied, directly or not: the batch, say, or one layer's features. Cutting a whole class at
 * the same fractions lets each tile flow through many nodes without meeting another. */
#ifndef TG_SCHEDULER_PLANNER_PARTITION_AXIS_CLASSES_H
#define TG_SCHEDULER_PLANNER_PARTITION_AXIS_CLASSES_H

#include "scheduler/planner/core/draft.h"

typedef struct {
    int parent;
    int64_t units; /* the greatest common divisor of its members' extents */
    double weight; /* the time that a tensor-parallel group spends on the nodes that have it as an
                      axis */
} tg_axis_class;

/* One entry for each dimension of each value. */
tg_axis_class *tg_find_classes(tg_draft *draft);

/* These give the index of the entry that stands for the class. */
int tg_class_of_dimension(tg_axis_class *classes, int value, int dimension);
int tg_class_of_axis(tg_axis_class *classes, const tg_draft_node *node, int axis);

bool tg_value_has_class(const tg_draft *draft, tg_axis_class *classes, int value, int class);

/* Finds the batch, and sets the plan's count of micro-batches and each node's batch_axis and round.
 * Returns the batch's class, or TG_NONE if it is not to be split among micro-batches or
 * tensor-parallel groups. */
int tg_cut_micro_batches(tg_draft *draft, tg_axis_class *classes);

/* Sets the micro-batches and tensor-parallel groups of every split, and returns the batch's. */
tg_split tg_assign_tp_groups(tg_draft *draft, tg_axis_class *classes, int batch);

/* In place of both, and of the choice of members' parts, when the options ask for it. */
void tg_split_for_tests(tg_draft *draft);

/* Gives a node's results the splits of the axes that they have. */
void tg_split_results(tg_draft *draft, const tg_draft_node *node);

#endif
