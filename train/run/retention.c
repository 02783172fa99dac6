/* The test for sound weights, and what follows from it for a run's checkpoints. */
#include "train/run/retention.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "nn/checkpoint/checkpoints.h"
#include "train/run/folder.h"

/* A diverging run can pass through many steps of a huge but finite loss. At this one, a model gives
 * the right answer a probability of e^-100, where a blind guess among a million has e^-14. */
static const double absurd_loss = 100;

/* Whether the final weights are so much worse than the model/ of an earlier finish that it should
 * stay. Unscaled inputs can make any model's loss large, so the old model's own loss counts too. */
static bool would_replace_better_model(const tg_run_record *self, int64_t step) {
    if (step < self->training->options.schedule.steps) return false;
    double model_loss = json_number_value(json_object_get(self->run, "model_loss"));
    return self->checked_loss > fmax(absurd_loss, 10 * model_loss) &&
           tg_run_result(self->training->folder);
}

/* Gives 0 if the batch cannot be read or computed. That says nothing against the weights, and must
 * not keep them from being saved. */
static double loss_of_weights(tg_training *training, int64_t step) {
    tg_scope scope = tg_scope_begin();
    double loss = tg_batch_loss(training->model.handle, &training->batches, step - 1,
                                training->evaluation_rows);
    return tg_scope_end(scope) == TG_OK ? loss : 0;
}

tg_status tg_check_weights(tg_run_record *record, int64_t step) {
    if (record->checked_step != step)
        record->checked_loss = loss_of_weights(record->training, step);
    record->checked_step = step;
    double loss = record->checked_loss;
    if (loss < absurd_loss) record->sound_step = step;
    if (isfinite(loss) && !would_replace_better_model(record, step)) return TG_OK;
    tg_run_record_note_divergence(record, step);
    if (!isfinite(loss))
        return tg_raise(TG_ERROR_DATA,
                        "the loss after step %" PRId64
                        " is not finite (%g); try a lower --lr, or --clip",
                        step, fabs(loss));
    return tg_raise(TG_ERROR_DATA,
                    "the run has diverged to a loss of %.3g after step %" PRId64
                    ", so %s/%s stays as it was; try a lower --lr, or --clip",
                    loss, step, record->training->folder, tg_run_result(record->training->folder));
}

void tg_save_before_divergence(tg_run_record *record, int64_t step) {
    int64_t sound_step = record->sound_step, saving_step = record->saving_step;
    tg_checkpoints *checkpoints = record->checkpoints;
    checkpoints->options.keep = 0;
    if (tg_check_weights(record, step) == TG_OK && record->sound_step == step &&
        tg_share_status(tg_check_lock(&record->training->lock)) == TG_OK &&
        tg_run_record_save(record, step) == TG_OK && tg_checkpoints_wait(checkpoints) == TG_OK &&
        tg_this_rank() == 0 &&
        tg_set_checkpoint_aside(checkpoints->folder, step, "diverged") == TG_OK)
        tg_remark(record->observer,
                  "saved step %" PRId64 ", the last before the error, in %s as a model (.diverged)",
                  step, checkpoints->folder);
    record->sound_step = sound_step;
    record->saving_step = saving_step;
}

void tg_note_first_loss(tg_run_record *record, double loss) {
    record->began_sound = loss < absurd_loss;
}

/* Whether to set a checkpoint aside after a divergence. The weights that failed would fail again at
 * any learning rate, and stay only if they are sound and are the best or the only checkpoint. Any
 * other checkpoint is broken if it is later than the last sound one, provided that the run ever had
 * a sound loss. */
static bool is_broken(const tg_run_record *self, int64_t step, size_t checkpoints) {
    if (step == self->broken_step)
        return step != self->sound_step || (checkpoints > 1 && step != self->best.step);
    return step > self->sound_step && (self->sound_step > 0 || self->began_sound);
}

void tg_set_broken_checkpoints_aside(const tg_run_record *record) {
    const char *folder = record->checkpoints->folder;
    tg_checkpoint_list list;
    tg_list_checkpoints(folder, &list);
    for (size_t i = 0; i < list.count; i++)
        if (is_broken(record, list.steps[i], list.count))
            tg_set_checkpoint_aside(folder, list.steps[i], "diverged");
    free(list.steps);
}

void tg_find_best_checkpoint(tg_run_record *record) {
    tg_step_range steps = {json_integer_value(json_object_get(record->run, "best_from")),
                           record->training->saved_step};
    tg_checkpoint_list kept = {0};
    if (tg_this_rank() == 0 && tg_list_checkpoints(record->checkpoints->folder, &kept) == TG_OK)
        tg_metrics_best(record->training->folder, steps.first, steps.last, &kept, &record->best);
    free(kept.steps);
    if (tg_share_status(tg_error()) == TG_OK)
        tg_broadcast_to_ranks(&record->best, sizeof record->best);
}

void tg_spare_checkpoints(tg_run_record *record) {
    record->checkpoints->spared[0] = record->best.step;
    record->checkpoints->spared[1] = record->sound_step;
}
