/* The folder that a training run writes. */
#ifndef TG_TRAIN_RUN_FOLDER_H
#define TG_TRAIN_RUN_FOLDER_H

#include "train/job.h"

/* Refuses a path that is neither free nor an empty folder. */
tg_status tg_run_folder_check(const char *path);

/* Sets job->folder, and starts run.json and the metrics there. */
tg_status tg_run_folder_create(tg_job *job, tg_metrics *metrics);

tg_status tg_run_folder_save_model(const tg_job *job);

#endif
