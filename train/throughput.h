/* What tokens per second and MFU, the model FLOPs utilization, are counted from. train's metrics,
 * plan and simulate all take it from here. */
#ifndef TG_TRAIN_THROUGHPUT_H
#define TG_TRAIN_THROUGHPUT_H

#include "train/training.h"

typedef struct {
    double tokens, model_flops; /* of one sample; 0 for a classifier */
    double peak_flops;          /* a second, over all ranks; 0 if it is not known */
} tg_throughput_basis;

/* All ranks call this together. */
tg_throughput_basis tg_throughput_basis_of(const tg_training *training);

/* Sets the step's `tokens_per_s` and `mfu` from its tokens and seconds. */
void tg_rate_step(const tg_throughput_basis *basis, tg_step_metrics *step);

#endif
