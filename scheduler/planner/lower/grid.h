/* The one tile loop, which serves every op.
 *
 * A node's splits give a grid of tiles, and each tile is a tile op. Where an input is cut more
 * finely than the tile, the tile op makes one call for each *piece* rather than copy the input:
 * pieces along an axis of the result write strided parts of it, and pieces along a reduced axis
 * accumulate. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_GRID_H
#define TG_SCHEDULER_PLANNER_LOWER_GRID_H

#include "scheduler/planner/lower/materializations.h"
#include "scheduler/planner/lower/partial_results.h"

typedef struct {
    const tg_draft_node *node;
    tg_bounds tiles[TG_MAX_AXES];
    tg_bounds pieces[TG_MAX_AXES];
    /* The inputs that the calls take. It is one less than the node's count if the first result
     * starts out as the last input, its addend, so that the calls only have to accumulate. */
    int input_count;
    /* Only the first member of each group starts from the addend. The others start from nothing. */
    bool only_first_members_add;
    tg_materialization *inputs[TG_MAX_INPUTS];
    tg_partial_results outputs[TG_MAX_OUTPUTS];
} tg_grid;

/* Appends a tile op for each tile of the grid, and before each the copies that it reads. */
void tg_add_tile_ops(tg_draft *draft, const tg_grid *grid);

#endif
