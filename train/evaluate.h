#ifndef TG_TRAIN_EVALUATE_H
#define TG_TRAIN_EVALUATE_H

#include "train/dataset.h"

typedef struct {
    double loss;     /* per sample or, for a corpus, per token */
    double accuracy; /* of a classifier */
    int64_t samples;
    int64_t tokens; /* 0 for a classifier */
} tg_evaluation;

/* Is asked before each batch, and ends the evaluation with a result that means nothing. */
typedef struct {
    bool (*is_due)(void *context);
    void *context;
} tg_interruption;

/* Counts every sample once, and waits for the result. A loss that is not finite is an error.
 * `interruption` may be NULL. */
tg_status tg_evaluate(const tg_model *model, const tg_dataset *dataset, int64_t batch_size,
                      const tg_interruption *interruption, tg_evaluation *result);

#endif
