/* When workers share an axis that a node reduces, each makes a *partial result* of its own, and
 * those must be combined. Under data parallelism that axis is the batch, and the partial results
 * are each group's gradients. They are combined in an order that depends on the plan alone, so that
 * every run gives the same bits. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_PARTIAL_RESULTS_H
#define TG_SCHEDULER_PLANNER_LOWER_PARTIAL_RESULTS_H

#include "scheduler/planner/core/tile_ops.h"

typedef struct {
    tg_layout **layouts; /* one for each partial result: by reduction, then group, then member */
    /* How often the partial results are combined: once, after each worker has accumulated all its
     * micro-batches, or after each micro-batch if the strategy shards gradients. */
    int reductions;
    int per_reduction;
    int tp_groups;
    tg_type type;
    const int8_t *order;
    tg_combine how;
    tg_phase phase;
} tg_partial_results;

/* Combines two or more partial results into a layout with the value's splits. Each cell is combined
 * at its home, which for a gradient is the weight's owner. */
tg_layout *tg_combine_partials(tg_draft *draft, const tg_partial_results *partials, int value);

/* Combines only one group's partial results, within that group, into a layout with these bounds and
 * this order. There must be a single reduction. */
tg_layout *tg_combine_tp_group(tg_draft *draft, const tg_partial_results *partials, int tp_group,
                               const tg_bounds *bounds, const int8_t *order);

#endif
