/* A *materialization* is one way in which a value lies in memory: as it was computed, rounded to
 * bf16, or copied to suit a reader that needs other cuts or strides. A value has a list of them,
 * which its readers share. A copy is made a cell at a time, by each device that turns out to read
 * that cell. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_MATERIALIZATIONS_H
#define TG_SCHEDULER_PLANNER_LOWER_MATERIALIZATIONS_H

#include "scheduler/planner/core/tile_ops.h"

typedef struct tg_materialization {
    tg_layout *layout;
    tg_dtype dtype;
    struct tg_materialization *next; /* of the same value */

    /* The rest is set only in a copy, which is made from `source`. */
    const tg_layout *source;
    const int8_t *order;
    tg_layout **replicas; /* per device; `layout` serves the first to ask */
    /* Some device has taken `layout` as its replica. */
    bool is_claimed;
} tg_materialization;

/* Starts a value's list with the layout in which it was computed. */
tg_materialization *tg_first_materialization(tg_draft *draft, tg_layout *layout, tg_dtype dtype);

/* Makes a bf16 copy of an f32 value at once, unless it has one. It comes second in the list. */
void tg_add_rounded(tg_draft *draft, tg_materialization *first, tg_phase phase);

/* Whether the node may be called on pieces of a tile along this axis. */
bool tg_can_divide(const tg_draft_node *node, int axis);

/* A materialization that the node can read as this input, whose tiles cut it at `tiles`. If the
 * list has none, a copy is added to it. */
tg_materialization *tg_materialization_for(tg_draft *draft, tg_materialization *first,
                                           const tg_draft_node *node, int input,
                                           const tg_bounds *tiles);

/* The layout in which a tile op of this part finds the element at `position`. The first call for
 * each cell and device may append a tile op. */
const tg_layout *tg_materialization_at(tg_draft *draft, tg_materialization *materialization,
                                       const int64_t *position, int part, tg_phase phase);

#endif
