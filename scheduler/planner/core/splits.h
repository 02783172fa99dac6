/* How one axis is shared out: into micro-batches, each of those among tensor-parallel groups, and
 * each tensor-parallel group's share among its members. */
#ifndef TG_SCHEDULER_PLANNER_CORE_SPLITS_H
#define TG_SCHEDULER_PLANNER_CORE_SPLITS_H

#include "scheduler/planner/core/layout.h"
#include "scheduler/planner/core/mesh.h"

typedef struct {
    int micro_batches;
    int tp_groups;
    int members;
    int64_t grain; /* bounds are multiples of it */
    const double
        *speeds; /* of the tensor-parallel groups, if their shares are to differ; otherwise NULL */
} tg_split;

#define TG_UNSPLIT ((tg_split){1, 1, 1, 1, NULL})

static inline int64_t tg_tiles_of(tg_split split) {
    return (int64_t)split.micro_batches * split.tp_groups * split.members;
}

/* The same count of tiles, but equal ones, as a stored value has. */
static inline tg_cut tg_cut_of(tg_split split) {
    return tg_tiles_of(split) == 1 ? TG_UNCUT : (tg_cut){tg_tiles_of(split), split.grain};
}

tg_bounds tg_bounds_of_split(tg_arena *arena, tg_split split, int64_t extent);

/* The part that gets the tile at `index` in a grid of `count` splits. Tensor-parallel groups count
 * from `first_tp_group` and come round again. */
int tg_part_of_tile(const tg_mesh *mesh, int first_tp_group, const tg_split *splits, int count,
                    const int64_t *index);

#endif
