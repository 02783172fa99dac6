/* The export command: a model, a run or a checkpoint as a Hugging Face folder. */
#ifndef TG_TRAIN_EXPORT_H
#define TG_TRAIN_EXPORT_H

#include "train/training.h"

/* Writes options->model to options->out, which must be new or empty, with its weights in `dtype`.
 * They pass through memory one at a time. `model` gets all of the model but its weights, and the
 * caller frees it after an error too. All ranks call this. */
tg_status tg_export_model(const tg_training_options *options, tg_dtype dtype, tg_model *model);

#endif
