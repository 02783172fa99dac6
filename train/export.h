/* The export command: a model, a run or a checkpoint as a Hugging Face folder. */
#ifndef TG_TRAIN_EXPORT_H
#define TG_TRAIN_EXPORT_H

#include "train/training.h"

typedef struct {
    bool has_dtype; /* or else the weights get the type that they first came in */
    tg_dtype dtype;
    int64_t shard_size; /* 0: the library's default */
} tg_export_options;

/* Writes options->model to options->out, which must be new or empty, with any adapter merged. The
 * weights pass through memory one at a time. `model` gets all of the model but its weights, and the
 * caller closes it after an error too. All ranks call this. */
tg_status tg_export_model(const tg_training_options *options, tg_export_options format,
                          tg_opened_model *model);

#endif
