/* One step of a job, as training, simulation and planning all submit it. */
#ifndef TG_TRAIN_STEP_H
#define TG_TRAIN_STEP_H

#include <tilegrad/random.h>

#include "train/training.h"

typedef struct {
    tg_step_metrics metrics;
    tg_tensor *loss, *gradient_norm; /* retained */
    tg_generator_state generator;    /* as the step left it */
} tg_submitted_step;

/* The caller frees it. */
tg_optimizer *tg_training_optimizer(const tg_training *training);

/* Does not wait. Release the result, after an error too. */
tg_submitted_step tg_training_submit_step(tg_training *training, tg_tape *tape,
                                          tg_optimizer *optimizer, int64_t step);
void tg_release_step(tg_submitted_step step);

#endif
