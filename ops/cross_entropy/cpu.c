/* Cross-entropy on the CPU, a row at a time: reads and checks the labels, and leaves the arithmetic
 * to cpu_typed.h. */
#include "ops/blocks.h"
#include "ops/cross_entropy/linear.h"
#include "ops/onednn/onednn.h"
#include "ops/real_math.h"

#define TG_TYPED_SOURCE "ops/cross_entropy/cpu_typed.h"
#include "ops/each_real.h"

static void *row_of(const tg_view *view, const int64_t *index, int rank) {
    return tg_element(view, tg_view_offset(view, index, rank));
}

/* False if the row has nothing to compute; all its results are then `filler`. */
static bool read_label(const tg_call *call, const tg_view *labels, const int64_t *index,
                       int64_t classes, int64_t *label, double *filler) {
    *label = tg_load_integer(row_of(labels, index, labels->rank), labels->dtype, 0);
    *filler = 0;
    if (*label == call->args[TG_ARG_IGNORED_LABEL].integer) return false;
    if (*label >= 0 && *label < classes) return true;
    tg_call_fault(call, tg_view_position(labels, index), *label);
    *filler = NAN;
    return false;
}

/* Returns the row's loss, and writes its gradient unless `dlogits` is NULL. */
static double compute_row(const tg_call *call, tg_dtype dtype, void *dlogits, const void *logits,
                          int64_t classes, int64_t label, double upstream) {
    double smoothing = call->args[TG_ARG_SMOOTHING].number;
    double cap = call->args[TG_ARG_SOFT_CAP].number;
    if (cap > 0)
        return TG_FOR_REAL(dtype, capped_row)(dlogits, logits, classes, label, smoothing, cap,
                                              upstream);
    if (!dlogits) return TG_FOR_REAL(dtype, row_loss)(logits, classes, label, smoothing);
    return TG_FOR_REAL(dtype, row_gradient)(dlogits, logits, classes, label, smoothing, upstream);
}

TG_CPU_KERNEL(cross_entropy) {
    const tg_view *logits = &call->inputs[0];
    int rank = logits->rank - 1;
    int64_t index[TG_MAX_RANK] = {0};
    do {
        int64_t label = 0;
        double loss = 0;
        if (read_label(call, &call->inputs[1], index, logits->dims[rank], &label, &loss))
            loss = compute_row(call, logits->dtype, NULL, row_of(logits, index, rank),
                               logits->dims[rank], label, 0);
        tg_store_double(row_of(&call->outputs[0], index, rank), logits->dtype, 0, loss);
    } while (tg_next_index(index, logits->dims, rank));
    return true;
}

TG_CPU_KERNEL(cross_entropy_gradient) {
    const tg_view *logits = &call->inputs[0];
    int rank = logits->rank - 1;
    int64_t index[TG_MAX_RANK] = {0};
    do {
        void *dlogits = row_of(&call->outputs[0], index, rank);
        int64_t label = 0;
        double filler = 0;
        if (read_label(call, &call->inputs[1], index, logits->dims[rank], &label, &filler))
            compute_row(call, logits->dtype, dlogits, row_of(logits, index, rank),
                        logits->dims[rank], label,
                        tg_load_double(row_of(&call->inputs[2], index, rank), logits->dtype, 0));
        else
            for (int64_t i = 0; i < logits->dims[rank]; i++)
                tg_store_double(dlogits, logits->dtype, i, filler);
    } while (tg_next_index(index, logits->dims, rank));
    return true;
}

/* Returns the row's loss, and leaves its gradient in place of the logits if one is wanted. */
static double take_row(const tg_call *call, int64_t row, const tg_matrices *logits, double scale) {
    int64_t classes = logits->shape.columns;
    int64_t label = 0;
    double filler = 0;
    bool has_gradient = call->output_count > 1;
    void *x = logits->data;
    if (read_label(call, &call->inputs[TG_LOSS_LABELS], &row, classes, &label, &filler))
        return compute_row(call, logits->dtype, has_gradient ? x : NULL, x, classes, label, scale);
    for (int64_t i = 0; i < classes && has_gradient; i++)
        tg_store_double(x, logits->dtype, i, filler);
    return filler;
}

static bool take_rows(const tg_chunk_loop *loop, const tg_chunk *chunk) {
    const tg_call *call = loop->call;
    tg_dtype wide = chunk->logits.dtype;
    for (int64_t r = 0; r < chunk->logits.shape.rows; r++) {
        int64_t row = chunk->first_row + r;
        tg_matrices logits = tg_some_rows(chunk->logits, r, 1);
        double scale = tg_load_double(row_of(&call->inputs[TG_LOSS_SCALES], &row, 1), wide, 0);
        tg_store_double(row_of(&call->outputs[0], &row, 1), wide, 0,
                        scale * take_row(call, row, &logits, scale));
        if (chunk->dlogits.dtype == TG_BF16)
            tg_block_store(tg_some_rows(chunk->dlogits, r, 1).data, TG_BF16, 1, logits.data,
                           logits.shape.columns);
    }
    return true;
}

TG_CPU_KERNEL(linear_cross_entropy) {
    tg_dtype dtype = tg_dnn_factor_dtype(call, call->inputs[TG_LOSS_X].dtype);
    return tg_run_cpu_chunks(call, dtype, tg_cpu_gemm, take_rows);
}
