/* A run's folder and its run.json: claiming, making, reading and writing them. docs/runs.md
 * lists what the folder holds. */
#ifndef TG_TRAIN_RUN_FOLDER_H
#define TG_TRAIN_RUN_FOLDER_H

#include "train/training.h"

enum { TG_RUN_VERSION = 1 };

/* Refuses an --out that exists and is neither an empty folder nor a run's. A run's folder is locked
 * at once, so that a second job is refused before it spends minutes on loading its data. */
tg_status tg_run_folder_claim(const char *path, tg_lock *lock);

/* Sets training->folder, makes it if need be, and locks it. A second call does nothing. */
tg_status tg_run_folder_make(tg_training *training);

/* It is hidden, so a job that is killed while it tokenizes leaves a folder that counts as empty. */
#define TG_TOKEN_CACHE ".tokens"

/* After a refusal, takes back a folder that was made early and holds no run. */
void tg_run_folder_abandon(tg_training *training);

/* Removes what a killed job had half written or half removed. */
tg_status tg_run_folder_tidy(const char *folder);

/* Sets *run to the folder's run.json, or to NULL if it has none. The caller frees it. */
tg_status tg_run_folder_read(const char *folder, json_t **run);

/* The content of run.json. `identity` is from tg_describe_run, and `earlier` is the old file or
 * NULL. The caller frees it. NULL on an error. */
json_t *tg_run_folder_describe(json_t *identity, const json_t *earlier);
tg_status tg_run_folder_write(const char *folder, const json_t *run);

/* Whether the folder has metrics, checkpoints or a model. If not, the earlier job failed before its
 * first step, and the next may start there with any flags. */
bool tg_run_has_results(const char *folder);

/* In the next four, `run` is the folder's run.json.
 *
 * Whether the run has a checkpoint or a finished model. */
bool tg_run_has_weights(const char *folder, const json_t *run);

/* When the run's first job started, in Unix seconds; now, if that is not known. */
double tg_run_started(const json_t *run);

/* The step of model/, or 0 if that is not known. */
int64_t tg_run_model_step(const json_t *run);

/* The step up to `last` with the least validation loss. It is an error if there is none. */
int64_t tg_run_best_step(const char *folder, const json_t *run, int64_t last);

/* Raises TG_ERROR_ARGUMENT for a step that has no checkpoint, and lists the steps that have. */
tg_status tg_raise_no_such_step(const char *folder, int64_t step, bool is_best,
                                const tg_checkpoint_list *kept);

/* The name of something that keeps the folder from counting as empty, or NULL. The caller frees it.
 */
char *tg_first_significant_file(const char *path);

/* Whether --model `first` names the folder `second`. The name of a preset never does. */
bool tg_is_same_folder(const char *first, const char *second);

/* Writes the run's result into its folder: model/, or for LoRA adapter/. An adapter whose base is
 * in no folder would be of no use alone, so it gets a model/ too, with both merged. All ranks call
 * this. */
tg_status tg_save_result_of_run(const tg_opened_model *model, const char *folder);

/* The folder with the run's result: "model", "adapter" if it wrote only that, or NULL. */
const char *tg_run_result(const char *folder);

/* Whether that result still has its weights. */
bool tg_run_has_whole_result(const char *folder);

#endif
