/* Tiles along a reduced axis are partial results, each with a partial result of its own. They are
 * combined in an order that depends on the plan alone. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_PARTIAL_RESULTS_H
#define TG_SCHEDULER_PLANNER_LOWER_PARTIAL_RESULTS_H

#include "scheduler/planner/core/tile_ops.h"

typedef struct {
    tg_layout **layouts; /* by round, then tensor-parallel group, then member */
    int reductions;      /* 1, or one for each micro-batch */
    int per_reduction;
    int tp_groups;
    tg_type type;
    const int8_t *order;
    tg_combine how;
    tg_phase phase;
} tg_partial_results;

/* Combines two or more partial results into a layout with the value's splits, each cell at its
 * home. */
tg_layout *tg_combine_partials(tg_draft *draft, const tg_partial_results *partials, int value);

/* Combines one tensor-parallel group's partial results of a single round, within that
 * tensor-parallel group, into a layout of this form. */
tg_layout *tg_combine_tp_group(tg_draft *draft, const tg_partial_results *partials, int tp_group,
                               const tg_bounds *bounds, const int8_t *order);

#endif
