/* Like the training loop, an evaluation submits each slice of a batch before it reads the sums of
 * the one before, so that the workers always have tasks. */
#include "train/evaluate.h"

#include <math.h>
#include <tilegrad/tilegrad.h>

typedef struct {
    tg_tensor *loss, *hits;
} slice_sums;

typedef struct {
    const tg_model *model;
    slice_sums unread;
    double loss, hits;
} evaluator;

static slice_sums submit(const tg_model *model, tg_batch slice) {
    tg_tensor *logits = NULL, *hits = NULL;
    tg_model_loss_options options = tg_model_loss_defaults();
    options.reduction = TG_REDUCE_SUM;
    options.logits = &logits;
    options.first_keys = slice.first_keys;
    tg_tensor *loss = tg_model_loss_with(model, slice.samples, slice.labels, &options);
    if (logits) hits = tg_sum(tg_cast(tg_equal(tg_argmax(logits, -1), slice.labels), TG_I64));
    slice_sums sums = {tg_retain(loss), tg_retain(hits)};
    tg_realize_all((tg_tensor *[]){loss, hits}, hits ? 2 : 1);
    return sums;
}

/* Adds the sums of the unread slice, if there is one, and makes `next` the unread slice. */
static void advance(evaluator *self, slice_sums next) {
    if (self->unread.loss) self->loss += tg_item(self->unread.loss);
    if (self->unread.hits) self->hits += tg_item(self->unread.hits);
    tg_release(self->unread.loss);
    tg_release(self->unread.hits);
    self->unread = next;
}

/* The module's mode is set for each batch, because a checkpoint may be saved between two. */
static void add_batch(evaluator *self, const tg_batches *batches, int64_t number, int64_t rows) {
    if (rows > tg_rows_of_batches(batches)) rows = tg_rows_of_batches(batches);
    tg_module_set_training(tg_model_module(self->model), false);
    tg_no_grad_begin();
    for (int64_t first = 0; first < tg_samples_in_batch(batches, number) && tg_error() == TG_OK;
         first += rows) {
        tg_scope scope = tg_scope_begin();
        advance(self, submit(self->model, tg_slice_of_batch(batches, number, first, rows)));
        tg_scope_pass(scope);
    }
    tg_no_grad_end();
    tg_module_set_training(tg_model_module(self->model), true);
}

tg_status tg_evaluate(const tg_model *model, const tg_dataset *dataset, tg_evaluation_sizes sizes,
                      const tg_interruption *interruption, tg_evaluation *result) {
    tg_scope whole = tg_scope_begin();
    tg_batches batches = {.dataset = dataset, .size = sizes.batch, .order = TG_ORDER_AS_STORED};
    tg_evaluation_sums earlier = interruption ? *interruption->sums : (tg_evaluation_sums){0};
    evaluator self = {.model = model, .loss = earlier.loss, .hits = earlier.hits};
    int64_t i = earlier.batches;
    for (; i < tg_batches_per_epoch(&batches) && tg_error() == TG_OK; i++) {
        if (interruption && interruption->is_due(interruption->context)) break;
        add_batch(&self, &batches, i, sizes.rows);
    }
    advance(&self, (slice_sums){0});
    double loss = self.loss, hits = self.hits;
    if (interruption && tg_error() == TG_OK)
        *interruption->sums = (tg_evaluation_sums){i, loss, hits};

    int64_t tokens = dataset->counts.trained;
    double count = (double)(tokens ? tokens : dataset->count);
    *result = (tg_evaluation){loss / count, hits / count, dataset->count, tokens,
                              !isfinite(loss) && tg_error() == TG_OK};
    if (!isfinite(loss))
        tg_raise(TG_ERROR_DATA, "the loss of the evaluation is not finite (%g)", fabs(loss));
    return tg_scope_pass(whole);
}

double tg_batch_loss(const tg_model *model, const tg_batches *batches, int64_t number,
                     int64_t rows) {
    evaluator self = {.model = model};
    add_batch(&self, batches, number, rows);
    advance(&self, (slice_sums){0});
    return self.loss / (double)(batches->dataset->seq > 0
                                    ? tg_tokens_in_batch(batches, number).trained
                                    : tg_samples_in_batch(batches, number));
}

/* All slices have one shape, but the first also makes any weights that are fresh. */
void tg_rehearse_evaluation(const tg_model *model, const tg_batches *batches, int64_t rows) {
    tg_batches one_slice = *batches;
    if (rows < one_slice.size) one_slice.size = rows;
    evaluator self = {.model = model};
    for (int slice = 0; slice < 2; slice++) add_batch(&self, &one_slice, 0, rows);
    advance(&self, (slice_sums){0});
}
