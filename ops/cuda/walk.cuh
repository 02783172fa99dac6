/* A *walk* is a tg_loop as a GPU runs it. The loop's rows are cut into *items* of a few consecutive
 * elements, and a thread finds its item in each view from the item's number alone. One kernel thus
 * serves any rank and any strides. */
#ifndef TG_OPS_CUDA_WALK_CUH
#define TG_OPS_CUDA_WALK_CUH

#ifndef __CUDACC_RTC__
#include "ops/cuda/launch.cuh"
#include "ops/loop.h"
#endif

/* A GPU has no instruction that divides integers. This multiplies by a reciprocal instead, after
 * Granlund and Montgomery, and is exact for all dividends from 0 to INT64_MAX. */
struct tg_divisor {
    int64_t value;
    uint64_t multiplier;
    int shift;
};

/* Leaves the quotient in `number`, and returns the remainder. */
TG_DEVICE int64_t tg_divide(int64_t &number, const tg_divisor &by) {
    uint64_t dividend = (uint64_t)number;
    number = (int64_t)((__umul64hi(dividend, by.multiplier) + dividend) >> by.shift);
    return (int64_t)dividend - number * by.value;
}

template <int Views> struct tg_walk {
    int64_t items;
    int64_t length; /* of a row, in elements */
    int lanes;      /* elements in an item; a row's last may have fewer */
    int outer_rank;
    tg_divisor items_in_row;
    tg_divisor outer_dims[TG_MAX_RANK - 1];
    int64_t steps[Views];
    int64_t outer_strides[Views][TG_MAX_RANK - 1];
};

struct tg_item_place {
    int64_t row;
    int64_t column;
    int count;
};

template <int Views> TG_DEVICE tg_item_place tg_locate(const tg_walk<Views> &walk, int64_t item) {
    int64_t column = (walk.outer_rank > 0 ? tg_divide(item, walk.items_in_row) : item) * walk.lanes;
    int64_t rest = walk.length - column;
    return {item, column, rest < walk.lanes ? (int)rest : walk.lanes};
}

/* `count` elements of a view, `step` apart. */
struct tg_span {
    int64_t offset;
    int64_t step;
    int count;
};

template <int Views>
TG_DEVICE tg_span tg_span_in(const tg_walk<Views> &walk, int view, tg_item_place place) {
    int64_t offset = place.column * walk.steps[view];
#pragma unroll 1
    for (int d = walk.outer_rank - 1; d > 0; d--)
        offset += tg_divide(place.row, walk.outer_dims[d]) * walk.outer_strides[view][d];
    return {offset + place.row * walk.outer_strides[view][0], walk.steps[view], place.count};
}

/* The rest is for the host, and so not for a kernel that is compiled at run time. */
#ifndef __CUDACC_RTC__

static inline tg_divisor tg_divisor_of(int64_t value) {
    uint64_t divisor = (uint64_t)tg_max64(value, 1);
    int shift = 0;
    while ((uint64_t)1 << shift < divisor) shift++;
    unsigned __int128 excess = ((uint64_t)1 << shift) - divisor;
    return {(int64_t)divisor, (uint64_t)((excess << 64) / divisor) + 1, shift};
}

template <int Views> static tg_walk<Views> tg_walk_of(const tg_loop &loop, int lanes = 1) {
    tg_walk<Views> walk = {};
    walk.length = tg_loop_length(&loop);
    walk.lanes = lanes;
    walk.outer_rank = loop.rank - 1;
    walk.items = tg_ceil_div(walk.length, lanes) * tg_product(loop.dims, walk.outer_rank);
    walk.items_in_row = tg_divisor_of(tg_ceil_div(walk.length, lanes));
    for (int d = 0; d < walk.outer_rank; d++) walk.outer_dims[d] = tg_divisor_of(loop.dims[d]);
    for (int v = 0; v < Views && v < loop.view_count; v++) {
        walk.steps[v] = tg_loop_step(&loop, v);
        for (int d = 0; d < walk.outer_rank; d++) walk.outer_strides[v][d] = loop.strides[v][d];
    }
    return walk;
}

/* For a kernel that works row by row: the view of each row's first element. */
static inline tg_view tg_rows_of(tg_view view) {
    view.rank--;
    return view;
}

#endif

#endif
