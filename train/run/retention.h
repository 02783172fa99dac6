/* Which weights a run saves, and which it keeps past --keep. A step's loss is that of the weights
 * before it, so nothing has tried the newest weights when they come to be saved. */
#ifndef TG_TRAIN_RUN_RETENTION_H
#define TG_TRAIN_RUN_RETENTION_H

#include "train/run/record.h"

/* Tries the weights of `step` on that step's batch. Raises an error, and notes the divergence, if
 * their loss is not finite, or if they would replace a far better model/. */
tg_status tg_check_weights(tg_run_record *record, int64_t step);

/* Once the weights of `step` have given a loss that is not finite. They would give it again at any
 * rate, so no job goes on from them. But if they do well on their own batch they are a good model,
 * and are saved aside, in the place of no other checkpoint. */
void tg_save_before_divergence(tg_run_record *record, int64_t step);

/* The loss of step 1, which is that of the first weights. */
void tg_note_first_loss(tg_run_record *record, double loss);

/* On rank 0, after a divergence: renames the checkpoints that no lower rate could mend, so that the
 * next job goes on from the last that works. */
void tg_set_broken_checkpoints_aside(const tg_run_record *record);

/* After loading: finds the best checkpoint so far. */
void tg_find_best_checkpoint(tg_run_record *record);

/* Before a save, and while none is under way: spares the best checkpoint, and the newest whose loss
 * is that of a working model. */
void tg_spare_checkpoints(tg_run_record *record);

#endif
