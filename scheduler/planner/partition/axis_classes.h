/* Axis classes. The axis rules tie dimensions of neighbouring values together, and a class is all
 * that are tied, directly or not: the batch, say, or one layer's features. Cutting a whole class at
 * the same fractions lets each tile flow through many nodes without needing another tile. */
#ifndef TG_SCHEDULER_PLANNER_PARTITION_AXIS_CLASSES_H
#define TG_SCHEDULER_PLANNER_PARTITION_AXIS_CLASSES_H

#include "scheduler/planner/core/draft.h"

/* An entry of a union-find forest. Only a root's `units` and `time` are valid. */
typedef struct {
    int parent;
    /* The most equal parts that it can be cut into: the greatest common divisor of its dimensions'
     * extents. A batch of N that is also reshaped to N * T rows has N units. */
    int64_t units;
    double time; /* of the nodes that have it as an axis, on one worker, over the count of groups */
} tg_axis_class;

/* One entry for each of the TG_MAX_RANK dimensions that each value could have. */
tg_axis_class *tg_find_classes(tg_draft *draft);

/* A class is named by the index of its root. An axis that no operand ties to anything has the class
 * TG_NONE. */
int tg_class_of_dimension(tg_axis_class *classes, int value, int dimension);
int tg_class_of_axis(tg_axis_class *classes, const tg_draft_node *node, int axis);

bool tg_value_has_class(const tg_draft *draft, tg_axis_class *classes, int value, int class);

#endif
