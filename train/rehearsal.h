/* Finding out whether a command's whole job fits in memory, before its weights are read. The job is
 * rehearsed (tilegrad/rehearsal.h) through the same calls that it will make, on a model of its own.
 * All ranks make these calls together. */
#ifndef TG_TRAIN_REHEARSAL_H
#define TG_TRAIN_REHEARSAL_H

#include <tilegrad/rehearsal.h>

#include "train/training.h"

/* Rehearses what tg_train does: loading, every kind of step, validating, saving, and resuming from
 * what it has saved. Sets training->evaluation_rows. The caller frees the result; NULL on an
 * error. */
tg_rehearsal *tg_rehearse_training(tg_training *training);

/* Rehearses loading the training's model, and then `use` of it. It is an error if that does not fit
 * in memory. */
tg_status tg_check_use_of_model(const tg_training *training,
                                void (*use)(const void *context, tg_model *model),
                                const void *context);

/* Raises the error of a job that does not fit, on all ranks, and frees the rehearsal. NULL stands
 * for an error that has been raised. */
tg_status tg_refuse_unless_fits(tg_rehearsal *rehearsal);

#endif
