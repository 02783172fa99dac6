/* The margins by which a job stops before its time limit. */
#include "train/job/pace.h"

#include <math.h>

/* A job stops once the time left is under this many times a step plus a save. One of each may be
 * under way, one more of each follows, and the third allows for their variation. */
static const double margin_factor = 3, seconds_to_exit = 1;

/* Until a save has been timed, assume a shared file system on a bad day: so many bytes per second,
 * and so many seconds for the syncs and renames, however small the checkpoint is. */
static const double slowest_write_rate = 10e6, slowest_syncs = 10;

/* An evaluation's rate is believed once it has taken this share of the job's time. */
static const double telling_share = 0.05;

/* A maximum that decays by a tenth with each measurement. The first measurement includes planning,
 * so the second replaces it. */
static double slowest_recent(double slowest, int64_t timed, double seconds) {
    return timed < 2 ? seconds : fmax(seconds, 0.9 * slowest);
}

void tg_pace_note_step(tg_pace *pace, double seconds) {
    pace->step_seconds = slowest_recent(pace->step_seconds, pace->steps_timed++, seconds);
}

void tg_pace_note_batch(tg_pace *pace, double seconds) {
    pace->batch_seconds = slowest_recent(pace->batch_seconds, pace->batches_timed++, seconds);
}

void tg_pace_note_save(tg_pace *pace, double seconds) {
    pace->save_seconds = fmax(pace->save_seconds, seconds);
}

tg_decision tg_pace_decide(const tg_pace *pace, double now) {
    double work = fmax(pace->step_seconds, pace->batch_seconds);
    if (pace->steps_timed == 0) {
        /* The state is still that of the checkpoint, so stopping takes no save. */
        bool is_late = now + margin_factor * work + seconds_to_exit >= pace->deadline;
        return is_late && pace->batches_timed > 0 ? TG_STOP : TG_GO_ON;
    }
    bool is_timed = pace->save_seconds > 0;
    double save = is_timed ? pace->save_seconds
                           : slowest_syncs + (double)pace->state_bytes / slowest_write_rate;
    if (now + margin_factor * (work + save) + seconds_to_exit >= pace->deadline)
        return is_timed ? TG_STOP : TG_TIME_A_SAVE;
    return now - pace->last_saved_at >= pace->save_interval ? TG_SAVE : TG_GO_ON;
}

bool tg_pace_outlasts_job(const tg_pace *pace, double seconds, int64_t done, int64_t total) {
    double length = pace->deadline - pace->started_at;
    return done > 0 && seconds >= telling_share * length &&
           seconds / (double)done * (double)total >= length;
}
