/* Sum, max and min on the CPU. Floats are accumulated in doubles, so that a long sum stays accurate
 * in whatever order it runs through memory. The totals lie densely in the workspace, and are
 * rounded once at the end. */
#include "ops/blocks.h"
#include "ops/loop.h"
#include "ops/reduce/formulas.h"
#include "ops/reduce/reduce.h"

enum { LANES = 32 };

/* Folds a block into totals[0] or, if `step` is not 0, each element into a total of its own. The
 * lanes are independent, which lets the compiler vectorize without reordering a sum. */
#define DEFINE_FOLD(name, value_type, total_type, STEP)                                            \
    TG_INLINE void name(tg_reduction kind, total_type *restrict totals, int64_t step,              \
                        const value_type *restrict values, int64_t count) {                        \
        if (step != 0) {                                                                           \
            TG_STRIDED(totals[at] = STEP(totals[at], (total_type)values[i]));                      \
            return;                                                                                \
        }                                                                                          \
        int64_t done = count - count % LANES;                                                      \
        if (done > 0) {                                                                            \
            total_type lanes[LANES];                                                               \
            for (int l = 0; l < LANES; l++) lanes[l] = values[l];                                  \
            for (int64_t i = LANES; i < done; i += LANES)                                          \
                for (int l = 0; l < LANES; l++)                                                    \
                    lanes[l] = STEP(lanes[l], (total_type)values[i + l]);                          \
            for (int width = LANES / 2; width > 0; width /= 2)                                     \
                for (int l = 0; l < width; l++) lanes[l] = STEP(lanes[l], lanes[l + width]);       \
            *totals = STEP(*totals, lanes[0]);                                                     \
        }                                                                                          \
        for (int64_t i = done; i < count; i++) *totals = STEP(*totals, (total_type)values[i]);     \
    }
DEFINE_FOLD(fold_f32, float, double, TG_REAL_STEP)
DEFINE_FOLD(fold_f64, double, double, TG_REAL_STEP)
DEFINE_FOLD(fold_i64, int64_t, int64_t, TG_INTEGER_STEP)

/* Squares the terms into `block`, and returns how many values that then holds. Squares cannot
 * cancel, so those of a block that all go to one total lose little by being added in f32 first,
 * which is twice as quick. */
static int64_t square(tg_block *block, const float *terms, int64_t count, bool have_one_total) {
    if (have_one_total && count == TG_BLOCK) {
        float lanes[LANES] = {0};
        for (int i = 0; i < TG_BLOCK; i += LANES) {
#pragma omp simd
            for (int l = 0; l < LANES; l++) lanes[l] += terms[i + l] * terms[i + l];
            __builtin_prefetch(terms + i + 2 * TG_BLOCK);
            __builtin_prefetch(terms + i + 2 * TG_BLOCK + LANES / 2);
        }
        memcpy(block->f32, lanes, sizeof lanes);
        return LANES;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++) block->f32[i] = terms[i] * terms[i];
    return count;
}

TG_INLINE void fold_view(tg_reduction kind, const tg_view *totals, const tg_view *input,
                         tg_dtype wide, bool squares) {
    if (tg_view_count(input) == 0) return;
    tg_loop loop;
    tg_loop_init(&loop, input, totals, 1);
    int64_t input_step = tg_loop_step(&loop, 0);
    int64_t step = tg_loop_step(&loop, 1);
    tg_loop_row row = {{0}, {0}};
    tg_block block;
    do {
        for (int64_t start = 0; start < tg_loop_length(&loop); start += TG_BLOCK) {
            int64_t count = tg_min64(TG_BLOCK, tg_loop_length(&loop) - start);
            const void *values =
                tg_block_load(&block, wide, tg_element(input, row.offsets[0] + start * input_step),
                              input->dtype, input_step, count);
            if (squares) {
                count = square(&block, values, count, step == 0);
                values = &block;
            }
            void *into = tg_element(totals, row.offsets[1] + start * step);
            if (wide == TG_F32)
                fold_f32(kind, into, step, values, count);
            else if (wide == TG_F64)
                fold_f64(kind, into, step, values, count);
            else
                fold_i64(kind, into, step, values, count);
        }
    } while (tg_loop_next(&loop, &row));
}

static void start_totals(tg_reduction kind, const tg_view *totals) {
    int64_t count = tg_view_count(totals);
    if (totals->dtype == TG_F64)
        for (int64_t i = 0; i < count; i++) ((double *)totals->data)[i] = TG_REAL_IDENTITY(kind);
    else
        for (int64_t i = 0; i < count; i++)
            ((int64_t *)totals->data)[i] = TG_INTEGER_IDENTITY(kind);
}

static void write_totals(const tg_view *result, const tg_view *totals) {
    tg_loop loop;
    tg_loop_init(&loop, result, totals, 1);
    tg_loop_row row = {{0}, {0}};
    tg_block block;
    do {
        for (int64_t start = 0; start < tg_loop_length(&loop); start += TG_BLOCK) {
            int64_t count = tg_min64(TG_BLOCK, tg_loop_length(&loop) - start);
            const void *values =
                tg_block_load(&block, result->dtype,
                              tg_element(totals, row.offsets[1] + start * tg_loop_step(&loop, 1)),
                              totals->dtype, tg_loop_step(&loop, 1), count);
            tg_block_store(tg_element(result, row.offsets[0] + start * tg_loop_step(&loop, 0)),
                           result->dtype, tg_loop_step(&loop, 0), values, count);
        }
    } while (tg_loop_next(&loop, &row));
}

TG_INLINE bool reduce(const tg_call *call, tg_reduction kind) {
    const tg_view *result = &call->outputs[0];
    int64_t strides[TG_MAX_RANK];
    for (int d = 0; d < result->rank; d++)
        strides[d] = tg_product(result->dims + d + 1, result->rank - d - 1);
    tg_view totals = *result;
    totals.dtype = result->dtype == TG_I64 ? TG_I64 : TG_F64;
    totals.strides = strides;
    totals.data = tg_call_workspace(call, tg_view_count(result) * (int64_t)sizeof(double));
    if (!totals.data) return false;
    start_totals(kind, &totals);
    for (int pass = !call->accumulate[0]; pass < 2; pass++)
        fold_view(kind, &totals, pass == 0 ? result : &call->inputs[0], result->dtype,
                  pass == 1 && kind == TG_SUM && ((const tg_reduce_attrs *)call->attrs)->squares);
    write_totals(result, &totals);
    return true;
}

TG_CPU_KERNEL(sum) {
    return reduce(call, TG_SUM);
}

TG_CPU_KERNEL(max) {
    return reduce(call, TG_MAX);
}

TG_CPU_KERNEL(min) {
    return reduce(call, TG_MIN);
}
