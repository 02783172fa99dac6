/* The folder that a training run writes. */
#ifndef TG_TRAIN_RUN_FOLDER_H
#define TG_TRAIN_RUN_FOLDER_H

#include "train/job.h"

/* Refuses a path that is neither free, an empty folder nor that of a run. Locks a run's at once, so
 * that a second job does not first load its data. */
tg_status tg_run_folder_claim(const char *path, tg_lock *lock);

/* Sets job->folder, makes it if need be, and locks it. */
tg_status tg_run_folder_make(tg_job *job);

/* Removes what a killed job had half written or half removed. */
tg_status tg_run_folder_tidy(const char *folder);

/* Its run.json, or NULL if it has none. The caller frees it. */
tg_status tg_run_folder_read(const char *folder, json_t **run);

/* Writes run.json. `identity` is from tg_describe_run, and `earlier` is the old file or NULL. */
tg_status tg_run_folder_describe(const tg_job *job, json_t *identity, const json_t *earlier);
tg_status tg_run_folder_mark_finished(const char *folder);

tg_status tg_run_folder_save_model(const tg_job *job);

#endif
