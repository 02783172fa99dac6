/* The margin before a job's end, on a clock of the test's own. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "io/support.h"
#include "train/job/pace.h"

typedef struct {
    double limit, step, save;
    int64_t state_bytes;
} job;

/* Returns the time at which the job ends. At each decision one step is in flight, which a save must
 * wait for. */
static double end_of(const job *self) {
    tg_pace pace = {
        .deadline = self->limit, .save_interval = INFINITY, .state_bytes = self->state_bytes};
    for (double now = 0;;) {
        tg_decision decision = tg_pace_decide(&pace, now);
        now += self->step + (decision == TG_GO_ON ? 0 : self->save);
        if (decision == TG_STOP) return now;
        tg_pace_note_step(&pace, self->step);
        if (decision == TG_TIME_A_SAVE) tg_pace_note_save(&pace, self->save);
    }
}

static void a_job_ends_in_time_and_not_long_before(void **state) {
    (void)state;
    const job jobs[] = {
        {.limit = 60, .step = 0.01, .save = 0.01, .state_bytes = 1 << 20},
        {.limit = 300, .step = 0.01, .save = 8, .state_bytes = 1 << 20},
        {.limit = 3600, .step = 200, .save = 1, .state_bytes = 1 << 30},
        {.limit = 14400, .step = 20, .save = 900, .state_bytes = (int64_t)20 << 30},
        {.limit = 600, .step = 2, .save = 15, .state_bytes = (int64_t)20 << 30},
    };
    for (size_t i = 0; i < TG_LENGTH(jobs); i++) {
        double spare = jobs[i].limit - end_of(&jobs[i]);
        assert_true(spare > 0);
        assert_true(spare < 2 * (jobs[i].step + jobs[i].save) + 2);
    }
}

static void saves_come_by_the_clock(void **state) {
    (void)state;
    tg_pace pace = {.deadline = INFINITY, .save_interval = 600, .last_saved_at = 100};
    tg_pace_note_step(&pace, 1);
    assert_int_equal(tg_pace_decide(&pace, 699), TG_GO_ON);
    assert_int_equal(tg_pace_decide(&pace, 700), TG_SAVE);
}

static void a_job_that_only_evaluates_stops_after_a_batch(void **state) {
    (void)state;
    tg_pace pace = {.deadline = 100, .save_interval = INFINITY};
    assert_int_equal(tg_pace_decide(&pace, 200), TG_GO_ON);
    tg_pace_note_batch(&pace, 10);
    assert_int_equal(tg_pace_decide(&pace, 60), TG_GO_ON);
    assert_int_equal(tg_pace_decide(&pace, 80), TG_STOP);
}

static void only_an_evaluation_longer_than_the_job_is_given_up(void **state) {
    (void)state;
    tg_pace pace = {.started_at = 50, .deadline = 1050};
    assert_true(tg_pace_outlasts_job(&pace, 100, 10, 101));
    assert_false(tg_pace_outlasts_job(&pace, 100, 10, 99));
    assert_false(tg_pace_outlasts_job(&pace, 10, 1, 101));
    pace.deadline = INFINITY;
    assert_false(tg_pace_outlasts_job(&pace, 1e6, 1, 1000));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_ends_in_time_and_not_long_before),
        cmocka_unit_test(saves_come_by_the_clock),
        cmocka_unit_test(a_job_that_only_evaluates_stops_after_a_batch),
        cmocka_unit_test(only_an_evaluation_longer_than_the_job_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
