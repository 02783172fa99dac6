/* Deciding between steps whether to go on, to save or to stop. */
#ifndef TG_TRAIN_JOB_PACE_H
#define TG_TRAIN_JOB_PACE_H

#include <tilegrad/base.h>

/* From the least urgent to the most. */
typedef enum {
    TG_GO_ON,
    TG_SAVE,        /* and go on while it is written */
    TG_TIME_A_SAVE, /* the end may be near, but no save has shown how long one takes */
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

void tg_pace_note_step(tg_pace *pace, double seconds);
void tg_pace_note_batch(tg_pace *pace, double seconds);
void tg_pace_note_save(tg_pace *pace, double seconds);

/* A job that has made no step and evaluated no batch does not stop for the time, or its run would
 * never end. */
tg_decision tg_pace_decide(const tg_pace *pace, double now);

/* Whether an evaluation that has done `done` of its `total` batches in `seconds` would take all
 * the time that the job had for training. */
bool tg_pace_outlasts_job(const tg_pace *pace, double seconds, int64_t done, int64_t total);

#endif
