#ifndef TG_TRAIN_EVALUATE_H
#define TG_TRAIN_EVALUATE_H

#include "train/dataset.h"

typedef struct {
    double loss;     /* per sample or, for a corpus, per token */
    double accuracy; /* of a classifier */
    int64_t samples;
    int64_t tokens; /* 0 for a classifier */
} tg_evaluation;

/* Counts every sample once, and waits for the result. A loss that is not finite is an error. */
tg_status tg_evaluate(const tg_model *model, const tg_dataset *dataset, int64_t batch_size,
                      tg_evaluation *result);

#endif
