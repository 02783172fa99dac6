#include "train/evaluate.h"

#include <math.h>
#include <tilegrad/tilegrad.h>

#include "io/support.h"
#include "train/batches.h"

typedef struct {
    tg_tensor *loss, *hits;
} batch_sums;

static batch_sums submit(tg_module *module, tg_batch batch) {
    tg_cross_entropy_options summed = tg_cross_entropy_defaults();
    summed.reduction = TG_REDUCE_SUM;
    tg_tensor *logits = tg_forward(module, batch.samples);
    tg_tensor *loss = tg_cross_entropy_with(logits, batch.labels, &summed);
    tg_tensor *hits = tg_sum(tg_cast(tg_equal(tg_argmax(logits, -1), batch.labels), TG_I64));
    batch_sums sums = {tg_retain(loss), tg_retain(hits)};
    tg_realize_all((tg_tensor *[]){loss, hits}, 2);
    return sums;
}

static void add_up(batch_sums sums, double *loss, double *hits) {
    if (!sums.loss) return;
    *loss += tg_item(sums.loss);
    *hits += tg_item(sums.hits);
    tg_release(sums.loss);
    tg_release(sums.hits);
}

tg_status tg_evaluate(tg_module *module, const tg_dataset *dataset, int64_t batch_size,
                      tg_evaluation *result) {
    tg_scope whole = tg_scope_begin();
    tg_module_set_training(module, false);
    tg_no_grad_begin();

    tg_batches batches = {.dataset = dataset, .size = batch_size, .order = TG_ORDER_AS_STORED};
    batch_sums previous = {0};
    double loss = 0, hits = 0;
    for (int64_t i = 0; i < tg_batches_per_epoch(&batches) && tg_error() == TG_OK; i++) {
        tg_scope scope = tg_scope_begin();
        batch_sums next = submit(module, tg_batch_at(&batches, i));
        add_up(previous, &loss, &hits);
        previous = next;
        tg_scope_pass(scope);
    }
    add_up(previous, &loss, &hits);
    tg_batches_free(&batches);

    tg_no_grad_end();
    tg_module_set_training(module, true);
    double count = (double)dataset->count;
    *result = (tg_evaluation){loss / count, hits / count, dataset->count};
    if (!isfinite(loss))
        tg_raise(TG_ERROR_DATA, "the loss of the evaluation is not finite (%g)", fabs(loss));
    return tg_scope_pass(whole);
}
