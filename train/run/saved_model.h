/* The model that --model names on the disk: a config, or the folder of a model, an adapter, a
 * checkpoint or a run. */
#ifndef TG_TRAIN_RUN_SAVED_MODEL_H
#define TG_TRAIN_RUN_SAVED_MODEL_H

#include "train/training.h"

/* As tg_open_model_files, but a run gives its weights of `step`, which may be TG_LAST_STEP or
 * TG_BEST_STEP; 0 means the last. The run may be training meanwhile. */
tg_status tg_saved_model_load(const char *path, int64_t step, const tg_model_changes *changes,
                              tg_opened_model *model);

/* The saved identity (identity.h) of the run or checkpoint at `path`. NULL, with no error, for any
 * other path. It needs no tg_init. The caller frees it. */
json_t *tg_saved_settings(const char *path);

/* The path that the option `key` has in such settings. A relative path is resolved against the
 * directory in which the run was started, if it exists there. The text belongs to the settings;
 * NULL if the option is absent. */
const char *tg_saved_path(json_t *settings, const char *key);

/* The same for an option that may be a list. NULL past its end. */
const char *tg_saved_path_at(json_t *settings, const char *key, size_t index);

#endif
