/* Picking up the run that a folder holds: which checkpoint, and which changes are allowed. */
#ifndef TG_TRAIN_RUN_RESUME_H
#define TG_TRAIN_RUN_RESUME_H

#include "train/run/record.h"

/* Refuses a folder that holds a different run. Then loads the checkpoint to go on from, or sets the
 * training's outcome if the run is finished. Changes nothing on the disk. */
tg_status tg_resume_load(tg_run_record *record);

/* Once the run is accepted: renames the checkpoints after the one that --resume-from went back to,
 * and copies into record->run the entries of the earlier run.json that carry over from job to
 * job. */
tg_status tg_resume_commit(tg_run_record *record);

/* Logs where the run goes on from, and what has changed. */
void tg_remark_on_resuming(const tg_run_record *record);

#endif
