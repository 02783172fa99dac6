/* The arithmetic of the norms, a row at a time. cpu.c includes this once for each `real`. */
#include "ops/rows_typed.h"

/* Sets `mean`, to 0 unless it `centres`, and returns the factor that gives x - mean a mean square
 * of 1. That takes a second pass, since a variance from a sum of squares would cancel. */
static real TYPED(find_scale)(real *mean, const real *x, int64_t width, bool centres, double eps) {
    double total = 0;
    if (centres) TG_ADD_UP(total, width, x[i])
    real centre = *mean = (real)(total / (double)width);
    double squares = 0;
    TG_ADD_UP(squares, width, (x[i] - centre) * (x[i] - centre))
    return (real)(1 / sqrt(squares / (double)width + eps));
}

/* Returns the given weight or bias or, if there is none, a row of `filler`, so that one loop serves
 * with and without them. */
static const real *TYPED(optional_row)(const tg_call *call, const real *given, real *buffer,
                                       real filler) {
    if (given) return given;
    for (int64_t i = 0; i < tg_row_width(&call->inputs[0]); i++) buffer[i] = filler;
    return buffer;
}

static void TYPED(round_row)(real *row, tg_dtype dtype, int64_t width) {
    if (dtype == TG_BF16)
        for (int64_t i = 0; i < width; i++) row[i] = tg_round_float_to(TG_BF16, (float)row[i]);
    else if (dtype == TG_F16)
        for (int64_t i = 0; i < width; i++) row[i] = tg_round_float_to(TG_F16, (float)row[i]);
}

/* Stores terms + addend as a row of `sum`. `buffer` may hold the terms, and `spare` may not. */
static void TYPED(add_row)(const tg_view *sum, const real *terms, const tg_view *addend,
                           const int64_t *index, real *buffer, real *spare) {
    const real *more = TYPED(read_row)(addend, index, spare);
    real *totals = TYPED(begin_row)(sum, index, buffer);
    int64_t width = tg_row_width(sum);
#pragma omp simd
    for (int64_t i = 0; i < width; i++) totals[i] = terms[i] + more[i];
    TYPED(finish_row)(sum, index, totals);
}

static bool TYPED(normalize)(const tg_call *call, bool centres) {
    tg_norm_operands given = tg_norm_operands_of(call, false);
    const tg_view *result = given.result;
    real *buffers[4];
    if (!TYPED(row_buffers)(call, buffers, 4)) return false;
    const real *weight = TYPED(optional_row)(call, given.weight, buffers[1], 1);
    const real *bias = TYPED(optional_row)(call, given.bias, buffers[2], 0);
    int64_t width = tg_row_width(result);
    int64_t index[TG_MAX_RANK] = {0};
    do {
        const real *x = TYPED(read_row)(given.x, index, buffers[0]);
        if (given.addend) {
            TYPED(add_row)(given.sum, x, given.addend, index, buffers[0], buffers[3]);
            x = TYPED(read_row)(given.sum, index, buffers[0]);
        }
        real *y = TYPED(begin_row)(result, index, buffers[0]);
        real mean;
        real scale = TYPED(find_scale)(&mean, x, width, centres, call->args[0].number);
#pragma omp simd
        for (int64_t i = 0; i < width; i++) y[i] = (x[i] - mean) * scale * weight[i] + bias[i];
        TYPED(finish_row)(result, index, y);
    } while (tg_next_index(index, result->dims, result->rank - 1));
    return true;
}

/* Adds the subtotals of the latest rows to dweight and dbias, and clears them. */
static void TYPED(flush_sums)(const tg_call *call, real *const *sums, bool is_first) {
    int64_t width = tg_row_width(&call->inputs[0]);
    for (int o = 1; o < call->output_count; o++) {
        real *totals = call->outputs[o].data;
        if (is_first && !call->accumulate[o]) memset(totals, 0, (size_t)width * sizeof(real));
        for (int64_t i = 0; i < width; i++) totals[i] += sums[o - 1][i];
    }
    for (int s = 0; s < 2; s++) memset(sums[s], 0, (size_t)width * sizeof(real));
}

static bool TYPED(differentiate)(const tg_call *call, bool centres) {
    tg_norm_operands given = tg_norm_operands_of(call, true);
    const tg_view *result = given.result;
    real *buffers[5];
    if (!TYPED(row_buffers)(call, buffers, 5)) return false;
    const real *weight = TYPED(optional_row)(call, given.weight, buffers[2], 1);
    int64_t width = tg_row_width(result);
    real *dweight = memset(buffers[3], 0, (size_t)width * sizeof(real));
    real *dbias = memset(buffers[4], 0, (size_t)width * sizeof(real));
    TYPED(flush_sums)(call, &buffers[3], true);

    int64_t rows = tg_product(result->dims, result->rank - 1);
    int64_t index[TG_MAX_RANK] = {0};
    for (int64_t row = 1; row <= rows; row++) {
        const real *x = TYPED(read_row)(given.x, index, buffers[0]);
        const real *dy = TYPED(read_row)(given.dy, index, buffers[1]);
        /* The result may have the addend's memory. */
        real *dx = given.addend ? buffers[1] : TYPED(begin_row)(result, index, buffers[1]);
        real mean;
        real scale = TYPED(find_scale)(&mean, x, width, centres, call->args[0].number);
        double total = 0;
        double along_x = 0;
        if (centres) TG_ADD_UP(total, width, dy[i] * weight[i])
        TG_ADD_UP(along_x, width, dy[i] * weight[i] * (x[i] - mean))
        real shift = (real)(total / (double)width);
        real slope = (real)(along_x * scale / (double)width);
#pragma omp simd
        for (int64_t i = 0; i < width; i++) {
            real normed = (x[i] - mean) * scale;
            dweight[i] += dy[i] * normed;
            dbias[i] += dy[i];
            dx[i] = (dy[i] * weight[i] - shift - normed * slope) * scale;
        }
        if (given.addend) {
            TYPED(round_row)(dx, result->dtype, width);
            TYPED(add_row)(result, dx, given.addend, index, dx, buffers[0]);
        } else {
            TYPED(finish_row)(result, index, dx);
        }
        if (row % ROWS_PER_SUBTOTAL == 0 || row == rows)
            TYPED(flush_sums)(call, &buffers[3], false);
        tg_next_index(index, result->dims, result->rank - 1);
    }
    return true;
}
