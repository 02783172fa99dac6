/* Tiles along a reduced axis are lanes, each with a partial result of its own. They are combined in
 * an order that depends on the plan alone. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_PARTIAL_RESULTS_H
#define TG_SCHEDULER_PLANNER_LOWER_PARTIAL_RESULTS_H

#include "scheduler/planner/core/tile_ops.h"

typedef struct {
    tg_layout **partials; /* by round, then team, then member */
    int rounds;           /* 1, or one for each micro-batch */
    int per_round;
    int teams;
    tg_type type;
    const int8_t *order;
    tg_combine how;
    tg_phase phase;
} tg_lanes;

/* Combines two or more lanes into a layout with the value's splits, each cell at its home. */
tg_layout *tg_combine_lanes(tg_draft *draft, const tg_lanes *lanes, int value);

/* Combines one team's lanes of a single round, within that team, into a layout of this form. */
tg_layout *tg_combine_team(tg_draft *draft, const tg_lanes *lanes, int team,
                           const tg_bounds *bounds, const int8_t *order);

#endif
