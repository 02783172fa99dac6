/* All that a run keeps in its folder as it goes, and picking it up again from there. */
#ifndef TG_TRAIN_RUN_RECORD_H
#define TG_TRAIN_RUN_RECORD_H

#include <dirent.h>
#include <tilegrad/checkpoint.h>

#include "train/training.h"

typedef struct {
    tg_training *training;
    const tg_observer *observer;
    DIR *held_folder; /* on rank 0: open, so that no new folder can take its inode */
    json_t *identity;
    json_t *earlier;   /* run.json as the last job left it, or NULL */
    json_t *run;       /* as this job writes it */
    json_t *retuned;   /* from tg_describe_retuning */
    bool is_own_model; /* --model is the run itself */
    bool goes_back;    /* to the checkpoint that --resume-from names */
    tg_checkpoints *checkpoints;
    int64_t saving_step; /* of the last checkpoint to be loaded or begun */
    tg_metrics metrics;
    bool has_evaluation; /* of the step that was loaded */

    tg_best_evaluation best;
    int64_t checked_step; /* whose weights were tried last, and the loss that they gave */
    double checked_loss;
    int64_t sound_step; /* of the newest checkpoint with the loss of a working model, or 0 */
    bool began_sound;   /* the first weights had such a loss, which with unscaled inputs none may */
    bool has_diverged;
    int64_t broken_step;
} tg_run_record;

/* Makes the run's folder, or gives the model and the optimizer the state of its newest checkpoint.
 * Sets the job's saved_step, or its outcome if the run is finished. A refused folder is left as it
 * was. Close the record after an error too. */
tg_status tg_run_record_open(tg_run_record *record, tg_training *training, tg_optimizer *optimizer,
                             const tg_observer *observer);

/* Begins the checkpoint of a step that is in the metrics, unless it has one. Broken weights are
 * an error. */
tg_status tg_run_record_save(tg_run_record *record, int64_t step);

/* After an evaluation that is in the metrics: saves its step, and keeps it until one is better. */
tg_status tg_run_record_keep_if_best(tg_run_record *record, int64_t step, double loss);

/* The weights that `step` left gave a loss or a gradient that is not finite. Closing records that,
 * which lets the next job change the rate. */
void tg_run_record_note_divergence(tg_run_record *record, int64_t step);

/* Saves the model, once the last checkpoint is whole and the last evaluation has gone well. */
tg_status tg_run_record_finish(tg_run_record *record);
void tg_run_record_close(tg_run_record *record);

void tg_remark(const tg_observer *observer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
