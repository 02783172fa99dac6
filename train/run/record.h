/* A run's record: the part of its folder that changes while a job trains, which is run.json, the
 * metrics and the checkpoints. The loop writes to the folder through these calls. resume.c and
 * retention.c work on the same struct. */
#ifndef TG_TRAIN_RUN_RECORD_H
#define TG_TRAIN_RUN_RECORD_H

#include <dirent.h>
#include <tilegrad/checkpoint.h>

#include "train/training.h"

typedef struct {
    tg_training *training;
    const tg_observer *observer;
    DIR *held_folder;  /* on rank 0: held open, so that no new folder can reuse its inode */
    json_t *identity;  /* from tg_describe_run, for this job */
    json_t *earlier;   /* run.json as the last job left it, or NULL */
    json_t *run;       /* run.json as this job writes it */
    json_t *retuned;   /* from tg_describe_retuning */
    bool is_own_model; /* --model is the run itself */
    bool goes_back;    /* --resume-from picked a checkpoint by its step or as the best */
    tg_checkpoints *checkpoints;
    int64_t saving_step; /* of the last checkpoint to be loaded or begun */
    tg_metrics metrics;
    bool has_evaluation; /* the metrics have an evaluation of the step that was loaded */

    tg_best_evaluation best;
    int64_t checked_step; /* the last step that tg_check_weights tried, and its loss */
    double checked_loss;
    int64_t sound_step; /* the newest step whose weights were found sound (retention.h), or 0 */
    bool began_sound;   /* the loss of step 1 was sound; with unscaled inputs it may not be */
    bool has_diverged;
    int64_t broken_step; /* after a divergence: the step whose weights gave the bad loss */
} tg_run_record;

/* Makes the run's folder, or gives the model and the optimizer the state of its newest checkpoint.
 * Sets the training's saved_step, or its outcome if the run is finished. A refused folder is left
 * as it was. Close the record after an error too. */
tg_status tg_run_record_open(tg_run_record *record, tg_training *training, tg_optimizer *optimizer,
                             const tg_observer *observer);

/* Starts to save the checkpoint of `step`, whose line must be in the metrics, unless it has one
 * already. Weights that fail tg_check_weights are an error. */
tg_status tg_run_record_save(tg_run_record *record, int64_t step);

/* After an evaluation that is in the metrics: saves its step, and keeps it until one is better. */
tg_status tg_run_record_keep_if_best(tg_run_record *record, int64_t step, double loss);

/* Notes that the weights after `step` gave a loss or a gradient that is not finite.
 * tg_run_record_close writes that into run.json, which lets the next job change the tuning
 * options. */
void tg_run_record_note_divergence(tg_run_record *record, int64_t step);

/* Saves the model, once the last checkpoint is whole and the last evaluation has gone well. */
tg_status tg_run_record_finish(tg_run_record *record);
void tg_run_record_close(tg_run_record *record);

/* Passes a formatted line to the observer, on rank 0 only. */
void tg_remark(const tg_observer *observer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
