/* Builds a tg_loop: sorts the dimensions by the leading view's strides, drops those of extent 1,
 * and merges neighbours that are contiguous in every view. */
#include "ops/loop.h"

static int64_t broadcast_stride(const tg_view *view, int lead_rank, int dimension) {
    int own = dimension - (lead_rank - view->rank);
    return own < 0 || view->dims[own] == 1 ? 0 : view->strides[own];
}

/* An expanded dimension takes no memory, and goes outermost. */
static bool lies_inside(int64_t stride, int64_t other) {
    return stride != 0 && (other == 0 || stride < other);
}

void tg_loop_init(tg_loop *loop, const tg_view *lead, const tg_view *others, int other_count) {
    int order[TG_MAX_RANK];
    int count = 0;
    for (int d = 0; d < lead->rank; d++) {
        if (lead->dims[d] == 1) continue;
        int level = count++;
        for (; level > 0 && lies_inside(lead->strides[order[level - 1]], lead->strides[d]); level--)
            order[level] = order[level - 1];
        order[level] = d;
    }

    loop->view_count = other_count + 1;
    loop->rank = 0;
    for (int level = 0; level < count; level++) {
        int d = order[level];
        int64_t strides[TG_LOOP_VIEWS];
        bool merges = loop->rank > 0;
        for (int v = 0; v < loop->view_count; v++) {
            strides[v] = broadcast_stride(v == 0 ? lead : &others[v - 1], lead->rank, d);
            merges = merges && loop->strides[v][loop->rank - 1] == strides[v] * lead->dims[d];
        }
        if (!merges) loop->dims[loop->rank++] = 1;
        loop->dims[loop->rank - 1] *= lead->dims[d];
        for (int v = 0; v < loop->view_count; v++) loop->strides[v][loop->rank - 1] = strides[v];
    }
    if (loop->rank > 0) return;
    loop->dims[loop->rank++] = 1;
    for (int v = 0; v < loop->view_count; v++) loop->strides[v][0] = 1;
}

int64_t tg_loop_with_positions(tg_loop *loop, const tg_view *view) {
    int64_t strides[TG_MAX_RANK];
    for (int d = 0; d < view->rank; d++)
        strides[d] = tg_product(view->full + d + 1, view->rank - d - 1);
    tg_view positions = *view;
    positions.strides = strides;
    tg_loop_init(loop, view, &positions, 1);
    return tg_view_position(view, (int64_t[TG_MAX_RANK]){0});
}
