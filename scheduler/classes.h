/* Axis classes. The axis rules tie dimensions of neighbouring values together, and a class is all
 * that are tied, directly or not: the batch, say, or one layer's features. Cutting a whole class at
 * the same fractions lets each tile flow through many nodes without meeting another. */
#ifndef TG_SCHEDULER_CLASSES_H
#define TG_SCHEDULER_CLASSES_H

#include "scheduler/draft.h"

typedef struct {
    int parent;
    int64_t units; /* the greatest common divisor of its members' extents */
    double weight; /* the time of all the nodes that have it as an axis */
} tg_axis_class;

/* One entry for each dimension of each value. */
tg_axis_class *tg_find_classes(tg_draft *draft);

/* These give the index of the entry that stands for the class. */
int tg_class_of_dimension(tg_axis_class *classes, int value, int dimension);
int tg_class_of_axis(tg_axis_class *classes, const tg_draft_node *node, int axis);

/* Sets the plan's count of micro-batches, and each node's wave_axis and round. Returns the class
 * that is cut into them, or TG_NONE if there is only one. */
int tg_plan_waves(tg_draft *draft, tg_axis_class *classes);

/* On one worker of the first device, in one piece. */
double tg_node_time(const tg_draft *draft, const tg_draft_node *node);

#endif
