#ifndef TG_TRAIN_EVALUATE_H
#define TG_TRAIN_EVALUATE_H

#include "train/dataset.h"

typedef struct {
    double loss, accuracy;
    int64_t samples;
} tg_evaluation;

/* Counts every sample once, and waits for the result. A loss that is not finite is an error. */
tg_status tg_evaluate(tg_module *module, const tg_dataset *dataset, int64_t batch_size,
                      tg_evaluation *result);

#endif
