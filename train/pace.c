#include "train/pace.h"

#include <math.h>

/* One step and one save may be under way, one more of each follows, and a third allows for their
 * spread. */
static const double margin_factor = 3, seconds_to_exit = 1;

/* Of a shared file system on a bad day: bytes per second, and the seconds that a save's syncs and
 * renames take however small it is. */
static const double slowest_write_rate = 10e6, slowest_syncs = 10;

/* The first step also plans, so the second replaces it. */
void tg_pace_note_step(tg_pace *pace, double seconds) {
    pace->step_seconds =
        pace->steps_timed++ < 2 ? seconds : fmax(seconds, 0.9 * pace->step_seconds);
}

void tg_pace_note_save(tg_pace *pace, double seconds) {
    pace->save_seconds = fmax(pace->save_seconds, seconds);
}

tg_decision tg_pace_decide(const tg_pace *pace, double now) {
    if (pace->steps_timed == 0) return TG_GO_ON;
    bool is_timed = pace->save_seconds > 0;
    double save = is_timed ? pace->save_seconds
                           : slowest_syncs + (double)pace->state_bytes / slowest_write_rate;
    if (now + margin_factor * (pace->step_seconds + save) + seconds_to_exit >= pace->deadline)
        return is_timed ? TG_STOP : TG_TIME_A_SAVE;
    return now - pace->last_saved_at >= pace->save_interval ? TG_SAVE : TG_GO_ON;
}
