/* The folder that a training run writes. */
#ifndef TG_TRAIN_RUN_FOLDER_H
#define TG_TRAIN_RUN_FOLDER_H

#include "train/training.h"

/* Refuses a path that is neither free, an empty folder nor that of a run. Locks a run's at once, so
 * that a second job does not first load its data. */
tg_status tg_run_folder_claim(const char *path, tg_lock *lock);

/* Sets training->folder, makes it if need be, and locks it. */
tg_status tg_run_folder_make(tg_training *training);

/* Removes what a killed job had half written or half removed. */
tg_status tg_run_folder_tidy(const char *folder);

/* Its run.json, or NULL if it has none. The caller frees it. */
tg_status tg_run_folder_read(const char *folder, json_t **run);

/* The content of run.json. `identity` is from tg_describe_run, and `earlier` is the old file or
 * NULL. The caller frees it. NULL on an error. */
json_t *tg_run_folder_describe(json_t *identity, const json_t *earlier);
tg_status tg_run_folder_write(const char *folder, const json_t *run);

/* A job that failed before its first step has left nothing to lose, so its flags bind nobody. */
bool tg_run_has_results(const char *folder);

/* These take the run's run.json. A checkpoint counts as weights, and so does a finished model. */
bool tg_run_has_weights(const char *folder, const json_t *run);

/* The step of model/, or 0 if that is not known. */
int64_t tg_run_model_step(const json_t *run);

/* The step up to `last` with the least validation loss. It is an error if there is none. */
int64_t tg_run_best_step(const char *folder, const json_t *run, int64_t last);

tg_status tg_raise_no_such_step(const char *folder, int64_t step, bool is_best,
                                const tg_checkpoint_list *kept);

/* The name of something that keeps the folder from counting as empty, or NULL. The caller frees it.
 */
char *tg_first_significant_file(const char *path);

/* `first` is a --model, so a preset's name is no folder. */
bool tg_is_same_folder(const char *first, const char *second);

tg_status tg_run_folder_save_model(const tg_training *training);

#endif
