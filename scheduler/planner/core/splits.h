/* A *split* says how one axis is cut into tiles, at three nested levels: into micro-batches, each
 * of those among tensor-parallel groups, and each group's share among its members. A level that
 * does not cut the axis has a count of 1. */
#ifndef TG_SCHEDULER_PLANNER_CORE_SPLITS_H
#define TG_SCHEDULER_PLANNER_CORE_SPLITS_H

#include "scheduler/planner/core/layout.h"
#include "scheduler/planner/core/mesh.h"

typedef struct {
    int micro_batches;
    int tp_groups;
    int members;
    int64_t grain; /* tiles start at multiples of this */
    const double
        *speeds; /* The speed of each group, if their shares are to differ; otherwise NULL. */
} tg_split;

#define TG_UNSPLIT ((tg_split){1, 1, 1, 1, NULL})

static inline int64_t tg_tiles_of(tg_split split) {
    return (int64_t)split.micro_batches * split.tp_groups * split.members;
}

/* A cut into as many tiles as the split has, but equal ones, which a stored value must have. */
static inline tg_cut tg_cut_of(tg_split split) {
    return tg_tiles_of(split) == 1 ? TG_UNCUT : (tg_cut){tg_tiles_of(split), split.grain};
}

/* Where the split cuts an axis of this extent. */
tg_bounds tg_bounds_of_split(tg_arena *arena, tg_split split, int64_t extent);

/* The part that gets the tile at `index` in a grid of `count` splits. Groups are counted from
 * `first_tp_group`, and wrap around. It is TG_NONE if the mesh has one group and the splits do not
 * cut among its members. */
int tg_part_of_tile(const tg_mesh *mesh, int first_tp_group, const tg_split *splits, int count,
                    const int64_t *index);

#endif
