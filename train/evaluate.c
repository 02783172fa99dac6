/* Like the training loop, an evaluation submits each batch before it reads the sums of the one
 * before, so that the workers always have tasks. */
#include "train/evaluate.h"

#include <math.h>
#include <tilegrad/tilegrad.h>

typedef struct {
    tg_tensor *loss, *hits;
} batch_sums;

static batch_sums submit(const tg_model *model, tg_batch batch) {
    tg_tensor *logits = NULL, *hits = NULL;
    tg_tensor *loss = tg_model_loss(model, batch.samples, batch.labels, TG_REDUCE_SUM, &logits);
    if (logits) hits = tg_sum(tg_cast(tg_equal(tg_argmax(logits, -1), batch.labels), TG_I64));
    batch_sums sums = {tg_retain(loss), tg_retain(hits)};
    tg_realize_all((tg_tensor *[]){loss, hits}, hits ? 2 : 1);
    return sums;
}

static void add_up(batch_sums sums, double *loss, double *hits) {
    if (!sums.loss) return;
    *loss += tg_item(sums.loss);
    if (sums.hits) *hits += tg_item(sums.hits);
    tg_release(sums.loss);
    tg_release(sums.hits);
}

tg_status tg_evaluate(const tg_model *model, const tg_dataset *dataset, int64_t batch_size,
                      const tg_interruption *interruption, tg_evaluation *result) {
    tg_scope whole = tg_scope_begin();
    tg_no_grad_begin();

    tg_batches batches = {.dataset = dataset, .size = batch_size, .order = TG_ORDER_AS_STORED};
    batch_sums previous = {0};
    tg_evaluation_sums earlier = interruption ? *interruption->sums : (tg_evaluation_sums){0};
    double loss = earlier.loss, hits = earlier.hits;
    int64_t i = earlier.batches;
    for (; i < tg_batches_per_epoch(&batches) && tg_error() == TG_OK; i++) {
        if (interruption && interruption->is_due(interruption->context)) break;
        tg_scope scope = tg_scope_begin();
        /* This is set for each batch, because an interruption that saves a checkpoint puts the
         * module back into training mode. */
        tg_module_set_training(model->module, false);
        batch_sums next = submit(model, tg_batch_at(&batches, i));
        add_up(previous, &loss, &hits);
        previous = next;
        tg_scope_pass(scope);
    }
    add_up(previous, &loss, &hits);
    if (interruption && tg_error() == TG_OK)
        *interruption->sums = (tg_evaluation_sums){i, loss, hits};

    tg_no_grad_end();
    tg_module_set_training(model->module, true);
    int64_t tokens = dataset->count * dataset->seq;
    double count = (double)(tokens ? tokens : dataset->count);
    *result = (tg_evaluation){loss / count, hits / count, dataset->count, tokens,
                              !isfinite(loss) && tg_error() == TG_OK};
    if (!isfinite(loss))
        tg_raise(TG_ERROR_DATA, "the loss of the evaluation is not finite (%g)", fabs(loss));
    return tg_scope_pass(whole);
}

double tg_batch_loss(const tg_model *model, tg_batch batch) {
    tg_module_set_training(model->module, false);
    tg_no_grad_begin();
    double loss = tg_item(tg_model_loss(model, batch.samples, batch.labels, TG_REDUCE_MEAN, NULL));
    tg_no_grad_end();
    tg_module_set_training(model->module, true);
    return loss;
}
