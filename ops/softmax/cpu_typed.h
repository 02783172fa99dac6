/* The arithmetic of softmax, a row at a time. cpu.c includes this once for each `real`. */
#include "ops/rows_typed.h"

static void TYPED(softmax_row)(real *y, const real *x, int64_t width, bool is_log) {
    real shift;
    TG_FOLD(shift, TG_GREATER, -INFINITY, 0, width, x[i]);
    double total = 0;
    if (is_log) {
        TG_ADD_UP(total, width, real_exp(x[i] - shift))
        real log_total = (real)log(total);
#pragma omp simd
        for (int64_t i = 0; i < width; i++) y[i] = (x[i] - shift) - log_total;
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < width; i++) y[i] = real_exp(x[i] - shift);
    TG_ADD_UP(total, width, y[i])
    real scale = (real)(1 / total);
    for (int64_t i = 0; i < width; i++) y[i] *= scale;
}

static void TYPED(gradient_row)(real *dx, const real *y, const real *dy, int64_t width,
                                bool is_log) {
    double total = 0;
    if (is_log) {
        TG_ADD_UP(total, width, dy[i])
#pragma omp simd
        for (int64_t i = 0; i < width; i++) dx[i] = dy[i] - real_exp(y[i]) * (real)total;
        return;
    }
    TG_ADD_UP(total, width, dy[i] * y[i])
#pragma omp simd
    for (int64_t i = 0; i < width; i++) dx[i] = y[i] * (dy[i] - (real)total);
}

static bool TYPED(each_row)(const tg_call *call, bool is_log) {
    const tg_view *result = &call->outputs[0];
    real *buffers[2];
    if (!TYPED(row_buffers)(call, buffers, 2)) return false;
    int64_t width = tg_row_width(result);
    int64_t index[TG_MAX_RANK] = {0};
    do {
        const real *first = TYPED(read_row)(&call->inputs[0], index, buffers[0]);
        real *row = TYPED(begin_row)(result, index, buffers[0]);
        if (call->input_count == 1) {
            TYPED(softmax_row)(row, first, width, is_log);
        } else {
            const real *dy = TYPED(read_row)(&call->inputs[1], index, buffers[1]);
            TYPED(gradient_row)(row, first, dy, width, is_log);
        }
        TYPED(finish_row)(result, index, row);
    } while (tg_next_index(index, result->dims, result->rank - 1));
    return true;
}
