/* The shortest loop nest that walks several views together, for CPU and CUDA kernels alike. */
#ifndef TG_OPS_LOOP_H
#define TG_OPS_LOOP_H

#include "runtime/base/numeric.h"
#include "runtime/ir/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TG_LOOP_VIEWS (TG_MAX_INPUTS + 1)

/* The rank is at least 1, and the last dimension is the innermost. */
typedef struct {
    int rank;
    int view_count;
    int64_t dims[TG_MAX_RANK];
    int64_t strides[TG_LOOP_VIEWS][TG_MAX_RANK];
} tg_loop;

/* Walks `lead` in the order of its memory; it becomes view 0. The others broadcast to it. */
void tg_loop_init(tg_loop *loop, const tg_view *lead, const tg_view *others, int other_count);

/* Walks one view, with a view 1 that counts its elements' row-major numbers in the whole tensor.
 * Returns the number of its first element. */
int64_t tg_loop_with_positions(tg_loop *loop, const tg_view *view);

#ifdef __cplusplus
}
#endif

/* A place in the outer dimensions: the start of one innermost row of each view. Zero it to
 * begin. */
typedef struct {
    int64_t index[TG_MAX_RANK];
    int64_t offsets[TG_LOOP_VIEWS];
} tg_loop_row;

/* Moves to the next innermost row. False once all rows have been visited. */
static inline bool tg_loop_next(const tg_loop *loop, tg_loop_row *row) {
    for (int d = loop->rank - 2; d >= 0; d--) {
        bool wraps = ++row->index[d] == loop->dims[d];
        int64_t steps = wraps ? 1 - loop->dims[d] : 1;
        for (int v = 0; v < loop->view_count; v++) row->offsets[v] += steps * loop->strides[v][d];
        if (!wraps) return true;
        row->index[d] = 0;
    }
    return false;
}

/* The length of an innermost row, and below, a view's stride along it. */
TG_INLINE int64_t tg_loop_length(const tg_loop *loop) {
    return loop->dims[loop->rank - 1];
}

TG_INLINE int64_t tg_loop_step(const tg_loop *loop, int view) {
    return loop->strides[view][loop->rank - 1];
}

/* For kernels that work row by row: where a position in a view's first `rank` dimensions is. */
static inline int64_t tg_view_offset(const tg_view *view, const int64_t *index, int rank) {
    int64_t offset = 0;
    for (int d = 0; d < rank; d++) offset += index[d] * view->strides[d];
    return offset;
}

/* The row-major number, in the whole tensor, of the element at `index` in the view. */
static inline int64_t tg_view_position(const tg_view *view, const int64_t *index) {
    int64_t position = 0;
    for (int d = 0; d < view->rank; d++)
        position = position * view->full[d] + view->origin[d] + index[d];
    return position;
}

#endif
