/* Which weights a run saves, and which checkpoints it keeps beyond --keep.
 *
 * The loss of a step is computed before its update, so nothing has tested the newest weights when
 * they come to be saved. They are therefore tried on one batch first. Weights are sound if that
 * loss is under 100, as a working model's is unless its inputs are unscaled. The newest sound
 * checkpoint is never removed, so that a run which diverges has one to go back to. */
#ifndef TG_TRAIN_RUN_RETENTION_H
#define TG_TRAIN_RUN_RETENTION_H

#include "train/run/record.h"

/* Computes the loss of the weights after `step` on that step's batch. Raises an error, and notes
 * the divergence, if it is not finite, or if these are the final weights and would replace a far
 * better model/. */
tg_status tg_check_weights(tg_run_record *record, int64_t step);

/* Call it when the weights after `step` gave a loss that is not finite on the next batch. They
 * would do so again at any learning rate, so no job resumes from them. But if they are sound on
 * their own batch they are a usable model, and are saved as step-N.diverged, without removing any
 * other checkpoint. */
void tg_save_before_divergence(tg_run_record *record, int64_t step);

/* The loss of step 1, which is that of the first weights. */
void tg_note_first_loss(tg_run_record *record, double loss);

/* On rank 0, after a divergence: renames the checkpoints that a lower learning rate could not save
 * to step-N.diverged, so that the next job resumes from the last one that works. */
void tg_set_broken_checkpoints_aside(const tg_run_record *record);

/* After resuming: sets record->best from the metrics, among the steps that still have a
 * checkpoint. */
void tg_find_best_checkpoint(tg_run_record *record);

/* Exempts the best checkpoint and the newest sound one from --keep. Call it before a save, while
 * none is under way. */
void tg_spare_checkpoints(tg_run_record *record);

#endif
