/* How an axis is cut into tiles. */
#ifndef TG_RUNTIME_IR_TILING_H
#define TG_RUNTIME_IR_TILING_H

#include "runtime/base/shape.h"

/* `parts` tiles as equal as they can be while their bounds stay multiples of `grain`. */
typedef struct {
    int64_t parts;
    int64_t grain;
} tg_cut;

#define TG_UNCUT ((tg_cut){1, 1})

/* Where tile `part` starts; for part == cut.parts, the extent. A cut into a multiple of these parts
 * has all these bounds too. */
static inline int64_t tg_cut_bound(tg_cut cut, int64_t extent, int64_t part) {
    int64_t grains = tg_ceil_div(extent, cut.grain);
    int64_t before = part * (grains / cut.parts) + part * (grains % cut.parts) / cut.parts;
    return tg_min64(before * cut.grain, extent);
}

/* A stored value's tiles form a grid, numbered row-major. Each is dense and row-major itself. */
typedef struct {
    tg_cut cuts[TG_MAX_RANK];
} tg_tiling;

static inline tg_tiling tg_one_tile(void) {
    tg_tiling tiling;
    for (int d = 0; d < TG_MAX_RANK; d++) tiling.cuts[d] = TG_UNCUT;
    return tiling;
}

static inline int64_t tg_tile_count(const tg_tiling *tiling) {
    int64_t count = 1;
    for (int d = 0; d < TG_MAX_RANK; d++) count *= tiling->cuts[d].parts;
    return count;
}

#endif
