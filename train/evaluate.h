/* Measuring a model's loss and accuracy on a data set, without training it. */
#ifndef TG_TRAIN_EVALUATE_H
#define TG_TRAIN_EVALUATE_H

#include "train/data/batches.h"

typedef struct {
    double loss;     /* per sample or, for a corpus, per trained token */
    double accuracy; /* of a classifier */
    int64_t samples;
    int64_t tokens;    /* the trained ones; 0 for a classifier */
    bool has_diverged; /* the evaluation failed only because its loss is not finite */
} tg_evaluation;

/* How far an evaluation has come: the batches done, their summed loss, and their correct
 * predictions. */
typedef struct {
    int64_t batches;
    double loss, hits;
} tg_evaluation_sums;

/* Lets an evaluation be left and continued. It starts from `sums`, and leaves there how far it got.
 * `is_due` is called before each batch; if it returns true, the evaluation ends at once, and its
 * tg_evaluation is meaningless. */
typedef struct {
    bool (*is_due)(void *context);
    void *context;
    tg_evaluation_sums *sums;
} tg_interruption;

/* A batch is computed in slices of at most `rows` samples. All have one shape, and so one plan. */
typedef struct {
    int64_t batch, rows;
} tg_evaluation_sizes;

/* Counts every sample once, and waits for the result. A loss that is not finite is an error.
 * `interruption` may be NULL. */
tg_status tg_evaluate(const tg_model *model, const tg_dataset *dataset, tg_evaluation_sizes sizes,
                      const tg_interruption *interruption, tg_evaluation *result);

/* The mean loss of one batch, without dropout, whether it is finite or not. Waits for it. */
double tg_batch_loss(const tg_model *model, const tg_batches *batches, int64_t number,
                     int64_t rows);

/* Makes the calls of either of those, as far as a rehearsal needs them. */
void tg_rehearse_evaluation(const tg_model *model, const tg_batches *batches, int64_t rows);

#endif
