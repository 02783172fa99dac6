#include "ops/blocks.h"
#include "ops/cross_entropy/cross_entropy.h"
#include "ops/loop.h"
#include "ops/real_math.h"

#define TG_TYPED_SOURCE "ops/cross_entropy/cpu_typed.h"
#include "ops/each_real.h"

static void *row_of(const tg_view *view, const int64_t *index, int rank) {
    return tg_element(view, tg_view_offset(view, index, rank));
}

/* False if the row has nothing to compute; all its results are then `filler`. */
static bool read_label(const tg_call *call, const int64_t *index, int64_t *label, double *filler) {
    const tg_view *labels = &call->inputs[1];
    *label = tg_load_integer(row_of(labels, index, labels->rank), labels->dtype, 0);
    *filler = 0;
    if (*label == call->args[TG_ARG_IGNORED_LABEL].integer) return false;
    if (*label >= 0 && *label < call->inputs[0].dims[labels->rank]) return true;
    tg_call_fault(call, tg_view_position(labels, index), *label);
    *filler = NAN;
    return false;
}

TG_CPU_KERNEL(cross_entropy) {
    const tg_view *logits = &call->inputs[0];
    int rank = logits->rank - 1;
    int64_t index[TG_MAX_RANK] = {0};
    do {
        int64_t label = 0;
        double loss = 0;
        if (read_label(call, index, &label, &loss))
            loss = TG_FOR_REAL(logits->dtype, row_loss)(row_of(logits, index, rank),
                                                        logits->dims[rank], label,
                                                        call->args[TG_ARG_SMOOTHING].number);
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
        if (read_label(call, index, &label, &filler)) TG_FOR_REAL(logits->dtype, row_gradient)
        (dlogits, row_of(logits, index, rank), logits->dims[rank], label,
         call->args[TG_ARG_SMOOTHING].number,
         tg_load_double(row_of(&call->inputs[2], index, rank), logits->dtype, 0));
        else for (int64_t i = 0; i < logits->dims[rank]; i++)
            tg_store_double(dlogits, logits->dtype, i, filler);
    } while (tg_next_index(index, logits->dims, rank));
    return true;
}
