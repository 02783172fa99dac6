/* One training step: forward pass, backward pass and update. train, simulate and plan all submit it
 * through these calls, so they see the same graph. */
#ifndef TG_TRAIN_STEP_H
#define TG_TRAIN_STEP_H

#include <tilegrad/random.h>

#include "train/training.h"

typedef struct {
    tg_step_metrics metrics;
    tg_tensor *loss, *gradient_norm; /* retained until tg_release_step */
    tg_generator_state generator;    /* the shared generator's state after this step */
} tg_submitted_step;

/* The optimizer that the options describe. The caller frees it. */
tg_optimizer *tg_training_optimizer(const tg_training *training);

/* Records and submits step number `step`, counted from 1. Does not wait. Release the result, after
 * an error too. */
tg_submitted_step tg_training_submit_step(tg_training *training, tg_tape *tape,
                                          tg_optimizer *optimizer, int64_t step);
void tg_release_step(tg_submitted_step step);

#endif
