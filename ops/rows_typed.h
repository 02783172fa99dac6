/* For CPU kernels that make several passes over each row of a float tensor. A row of bf16 or f16 is
 * widened once into a buffer, which then stays in the cache. Include this from a file that
 * each_real.h compiles for both `real` types. */

#ifndef TG_OPS_ROWS_TYPED_H
#define TG_OPS_ROWS_TYPED_H

#include "ops/blocks.h"
#include "ops/loop.h"
#include "ops/real_math.h"

/* Enough independent totals to hide the latency of vector additions. */
#define TG_ROW_LANES 32

#define TG_PLUS(a, b) ((a) + (b))
#define TG_GREATER(a, b) ((a) > (b) ? (a) : (b))

/* Sets `total` to the fold of `term`, an expression in i, for i from `first` to before `end`. */
#define TG_FOLD(total, STEP, initial, first, end, term)                                            \
    do {                                                                                           \
        real lanes[TG_ROW_LANES];                                                                  \
        for (int l = 0; l < TG_ROW_LANES; l++) lanes[l] = (initial);                               \
        int64_t at = (first);                                                                      \
        for (; at + TG_ROW_LANES <= (end); at += TG_ROW_LANES)                                     \
            _Pragma("omp simd") for (int l = 0; l < TG_ROW_LANES; l++) {                           \
                int64_t i = at + l;                                                                \
                lanes[l] = STEP(lanes[l], term);                                                   \
            }                                                                                      \
        _Pragma("GCC unroll 5") for (int half = TG_ROW_LANES / 2; half > 0; half /= 2)             \
            _Pragma("omp simd") for (int l = 0; l < half; l++) lanes[l] =                          \
                STEP(lanes[l], lanes[l + half]);                                                   \
        (total) = lanes[0];                                                                        \
        for (int64_t i = at; i < (end); i++) (total) = STEP(total, term);                          \
    } while (0)

/* Adds `term`, for i from 0 to before `count`, to a double. Only short subtotals are summed as
 * `real`, so that rounding errors do not grow with the length of a row. */
#define TG_ADD_UP(total, count, term)                                                              \
    for (int64_t start = 0; start < (count); start += 64 * TG_ROW_LANES) {                         \
        int64_t stop = tg_min64(start + 64 * TG_ROW_LANES, count);                                 \
        real subtotal;                                                                             \
        TG_FOLD(subtotal, TG_PLUS, 0, start, stop, term);                                          \
        (total) += subtotal;                                                                       \
    }

static inline int64_t tg_row_width(const tg_view *view) {
    return view->dims[view->rank - 1];
}

static inline void *tg_row_at(const tg_view *view, const int64_t *index) {
    return tg_element(view, tg_view_offset(view, index, view->rank - 1));
}

#endif

/* Points `buffers` at rows of the workspace. False after a failure. */
static inline bool TYPED(row_buffers)(const tg_call *call, real **buffers, int count) {
    int64_t pitch = tg_round_up(tg_row_width(&call->inputs[0]), TG_ROW_LANES) + TG_ROW_LANES / 2;
    real *memory = tg_call_workspace(call, count * pitch * (int64_t)sizeof(real));
    for (int b = 0; b < count && memory; b++) buffers[b] = memory + b * pitch;
    return memory != NULL;
}

/* Returns the row itself if it has the type `real`, and otherwise its widened values in
 * `buffer`. */
static inline const real *TYPED(read_row)(const tg_view *view, const int64_t *index,
                                          real *restrict buffer) {
    const void *row = tg_row_at(view, index);
    const uint16_t *restrict narrow = row;
    int64_t width = tg_row_width(view);
    if (view->dtype == TG_BF16)
        for (int64_t i = 0; i < width; i++) buffer[i] = tg_bf16_to_float(narrow[i]);
    else if (view->dtype == TG_F16)
        for (int64_t i = 0; i < width; i++) buffer[i] = tg_f16_to_float(narrow[i]);
    else
        return row;
    return buffer;
}

/* Where to compute a row of results, which finish_row then stores. */
static inline real *TYPED(begin_row)(const tg_view *view, const int64_t *index, real *buffer) {
    return view->dtype == tg_block_dtype(view->dtype) ? tg_row_at(view, index) : buffer;
}

static inline void TYPED(finish_row)(const tg_view *view, const int64_t *index,
                                     const real *values) {
    if (view->dtype != tg_block_dtype(view->dtype))
        tg_block_store(tg_row_at(view, index), view->dtype, 1, values, tg_row_width(view));
}
