/* A *join* is a view that concatenates several values, such as the gradients of q, k and v. It
 * costs no task, but its readers make a call for each of the values, so that one product becomes
 * several. So where they can, the kernels that make those values write them side by side in one
 * buffer, which is then read in one piece. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_JOINS_H
#define TG_SCHEDULER_PLANNER_LOWER_JOINS_H

#include "scheduler/planner/core/draft.h"

/* For each value, the layout of its share of such buffers, or NULL. It has the cells, type and
 * nesting that the value would have by itself, but wider strides. The node need not use it. */
tg_layout **tg_lay_out_joins(tg_draft *draft);

#endif
