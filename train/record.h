/* All that a run keeps in its folder as it goes, and picking it up again from there. */
#ifndef TG_TRAIN_RECORD_H
#define TG_TRAIN_RECORD_H

#include <tilegrad/checkpoint.h>

#include "train/job.h"

typedef struct {
    tg_job *job;
    const tg_observer *observer;
    json_t *identity;
    json_t *earlier; /* run.json as the last job left it, or NULL */
    tg_checkpoints *checkpoints;
    int64_t saving_step; /* of the last checkpoint to be loaded or begun */
    tg_metrics metrics;
    bool has_evaluation; /* of the step that was loaded */
} tg_run_record;

/* Makes the run's folder, or gives the model and the optimizer the state of its newest checkpoint.
 * Sets the job's saved_step, or its outcome if the run is finished. A refused folder is left as it
 * was. Close the record after an error too. */
tg_status tg_run_record_open(tg_run_record *record, tg_job *job, tg_optimizer *optimizer,
                             const tg_observer *observer);

/* Begins the checkpoint of a step that is in the metrics, unless it has one. */
tg_status tg_run_record_save(tg_run_record *record, int64_t step);

/* Once the model and the last evaluation are saved. */
tg_status tg_run_record_finish(tg_run_record *record);
void tg_run_record_close(tg_run_record *record);

void tg_remark(const tg_observer *observer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
