/* The one tile loop, which serves every op.
 *
 * A node's splits give a grid of tiles, and each tile is a tile op. Where an input is cut more
 * finely, the tile op makes one call per piece rather than copy it: pieces along a parallel axis
 * write strided parts of the result, and pieces along a reduced axis accumulate. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_GRID_H
#define TG_SCHEDULER_PLANNER_LOWER_GRID_H

#include "scheduler/planner/lower/materializations.h"
#include "scheduler/planner/lower/partial_results.h"

typedef struct {
    const tg_draft_node *node;
    tg_bounds tiles[TG_MAX_AXES];
    tg_bounds pieces[TG_MAX_AXES];
    int input_count; /* one less than the node's, if the first result starts as its last input */
    bool only_first_members_add; /* the other partial results of that result then start empty */
    tg_materialization *inputs[TG_MAX_INPUTS];
    tg_partial_results outputs[TG_MAX_OUTPUTS];
} tg_grid;

void tg_add_tile_ops(tg_draft *draft, const tg_grid *grid);

#endif
