/* Picking up the run that a folder holds: which checkpoint, and which changes are allowed. */
#ifndef TG_TRAIN_RUN_RESUME_H
#define TG_TRAIN_RUN_RESUME_H

#include "train/run/record.h"

/* Refuses another run, and then loads the checkpoint to go on from, or sets the job's outcome if
 * the run is finished. Changes nothing on the disk. */
tg_status tg_resume_load(tg_run_record *record);

/* Sets aside the checkpoints that the run goes back past, and adds to record->run what lasts from
 * job to job. */
tg_status tg_resume_commit(tg_run_record *record);

void tg_remark_on_resuming(const tg_run_record *record);

#endif
