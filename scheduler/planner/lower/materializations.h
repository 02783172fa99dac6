/* The forms in which a value can be read: as it was computed, rounded to bf16, or copied to suit a
 * reader. A copy is made a cell at a time, by each device that turns out to read that cell. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_MATERIALIZATIONS_H
#define TG_SCHEDULER_PLANNER_LOWER_MATERIALIZATIONS_H

#include "scheduler/planner/core/tile_ops.h"

typedef struct tg_form {
    tg_layout *layout;
    tg_dtype dtype;
    struct tg_form *next; /* of the same value */

    /* Copies only. */
    const tg_layout *source;
    const int8_t *order;
    tg_layout **replicas; /* per device; `layout` serves the first to ask */
    bool is_claimed;
} tg_form;

/* The first form of a value. If `rounds`, the second is its bf16 copy. */
tg_form *tg_first_form(tg_draft *draft, tg_layout *layout, tg_dtype dtype, bool rounds,
                       tg_phase phase);

/* Whether the node may be called on pieces of a tile along this axis. */
bool tg_can_divide(const tg_draft_node *node, int axis);

/* One that the node can read as this input, which its tiles divide at `tiles`. */
tg_form *tg_form_for(tg_draft *draft, tg_form *first, const tg_draft_node *node, int input,
                     const tg_bounds *tiles);

/* The layout in which a job of this part finds the element at `position`. The first call for each
 * cell and device may append a job. */
const tg_layout *tg_form_at(tg_draft *draft, tg_form *form, const int64_t *position, int part,
                            tg_phase phase);

#endif
