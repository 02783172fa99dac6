/* A view that joins several values costs no task, but its readers make a call for each of them: a
 * product along the joint is cut in pieces, and summed. So where they can, the kernels that make
 * those values write them side by side in one buffer, which is then read in one piece. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_JOINS_H
#define TG_SCHEDULER_PLANNER_LOWER_JOINS_H

#include "scheduler/planner/core/draft.h"

/* For each value, its part of such buffers, or NULL. A part has the cells, type and nesting that
 * its node's rule and splits give it, but wider strides. The node need not use it. */
tg_layout **tg_lay_out_joins(tg_draft *draft);

#endif
