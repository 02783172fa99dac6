/* Deciding by the clock, between steps, whether to go on, to save or to stop. A job must stop early
 * enough to save before its time limit, so it keeps track of how long its steps and saves take.
 * Nothing here reads a clock or a file; the loop passes the times in. */
#ifndef TG_TRAIN_JOB_PACE_H
#define TG_TRAIN_JOB_PACE_H

#include <tilegrad/base.h>

/* From the least urgent to the most. */
typedef enum {
    TG_GO_ON,
    TG_SAVE,        /* start a checkpoint, and go on while it is written */
    TG_TIME_A_SAVE, /* save and wait, to learn how long that takes, as the end may be near */
    TG_STOP
} tg_decision;

/* Set the first five fields and zero the rest. Times are in seconds, as tg_seconds_now counts. */
typedef struct {
    double started_at, deadline;
    double save_interval; /* INFINITY if saves go by steps */
    double last_saved_at;
    int64_t state_bytes;

    int64_t steps_timed;
    double step_seconds; /* of the slowest recent step */
    double save_seconds; /* of the slowest save */
    int64_t batches_timed;
    double batch_seconds; /* of the slowest recent batch of an evaluation */
} tg_pace;

/* Each takes the duration of one step, one batch of an evaluation, or one save. */
void tg_pace_note_step(tg_pace *pace, double seconds);
void tg_pace_note_batch(tg_pace *pace, double seconds);
void tg_pace_note_save(tg_pace *pace, double seconds);

/* A job that has neither made a step nor evaluated a batch is never told to stop. Otherwise a run
 * whose jobs are all short would never advance. */
tg_decision tg_pace_decide(const tg_pace *pace, double now);

/* Whether an evaluation that has done `done` of its `total` batches in `seconds` would take all
 * the time that the job had for training. */
bool tg_pace_outlasts_job(const tg_pace *pace, double seconds, int64_t done, int64_t total);

#endif
