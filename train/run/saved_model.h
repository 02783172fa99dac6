/* The model that --model names on the disk: a config, a model's folder, a checkpoint or a run. */
#ifndef TG_TRAIN_RUN_SAVED_MODEL_H
#define TG_TRAIN_RUN_SAVED_MODEL_H

#include "train/training.h"

/* As tg_model_load, but a run gives its weights of `step`, which may be TG_LAST_STEP or
 * TG_BEST_STEP; 0 means the last. The run may be training meanwhile. */
tg_status tg_saved_model_load(const char *path, int64_t step, const tg_model_changes *changes,
                              tg_model *model);

/* What tg_describe_run gave for a run or for a checkpoint. NULL, with no error, for any other path.
 * It needs no tg_init. The caller frees it. */
json_t *tg_saved_settings(const char *path);

/* The option `key` of such settings, which names a file. A relative path is taken from where the
 * run was started, if it leads anywhere from there. It belongs to the settings; NULL if absent. */
const char *tg_saved_path(json_t *settings, const char *key);

/* Writes a folder for transformers, with weights of `dtype`. Refuses one that holds anything. */
tg_status tg_export_model(const tg_training_options *options, tg_dtype dtype, tg_model *model);

#endif
