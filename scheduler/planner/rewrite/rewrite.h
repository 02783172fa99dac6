/* Pass 1 of 5, rewrite: changes the graph into an equivalent one that is quicker or smaller.
 *
 * Takes: the nodes and values as the program recorded them.
 * Leaves: the final nodes, in the order in which they are to run, each with its axis rule, and each
 * weight linked to its next version. Nothing is cut into tiles yet. */
#ifndef TG_SCHEDULER_PLANNER_REWRITE_REWRITE_H
#define TG_SCHEDULER_PLANNER_REWRITE_REWRITE_H

#include "scheduler/planner/core/draft.h"

/* Joins nodes by their ops' fusion rules. A node that is fused away stays, with a NULL op, until
 * tg_order_nodes. */
void tg_fuse_nodes(tg_draft *draft);

/* Sets each node's `rule`. It must run again after fusion, which changes ops and their inputs. */
void tg_read_axis_rules(tg_draft *draft);

/* Activation checkpointing: has the backward pass compute some forward values again, in place of
 * holding them. The strategy's `recompute` says which. */
void tg_recompute_nodes(tg_draft *draft);

/* Sets the values' `successor`, and moves each update up to just after its gradient. */
void tg_order_nodes(tg_draft *draft);

#endif
