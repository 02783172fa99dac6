/* The lower bound and the critical path: on traces worked out on paper, and against the best
 * schedule of small random ones, which is found by trying them all. */
#include "scheduler/report/document.h"
#include "tests/scheduler/report/handwritten_traces.h"

#include <stdlib.h>

#define EXACT 1e-9

/* Six chains of 3 + 1 ms, which one of four GPUs runs one after another. */
static void like_devices_are_pooled(void **state) {
    (void)state;
    for (int names_classes = 0; names_classes <= 1; names_classes++) {
        begin_paper(0, 4);
        if (names_classes) set_classes("0, 1, 1, 1, 1");
        const char *heads[] = {"0", "2", "4", "6", "8", "10"};
        for (int c = 0; c < 6; c++) {
            TASK("head", 0, 4 * c, 4 * c + 3);
            TASK("tail", 0, 4 * c + 3, 4 * c + 4, .after = heads[c]);
        }
        json_t *report = report_on_paper();
        assert_close(number_in(report, "step_ms"), 24, EXACT);
        assert_close(number_in(report, "chain_ms"), 4, EXACT);
        assert_close(number_in(report, "lower_bound_ms"), 6, EXACT);
    }
}

/* Six tasks of 2 ms on a GPU, beside an idle one that would need 4 ms for each. */
static void write_fast_and_slow_gpu(void) {
    begin_paper(0, 2);
    set_classes("0, 1, 2");
    for (int t = 0; t < 6; t++) TASK("part", 0, 2 * t, 2 * t + 2, .class_us = "9e5, 2000, 4000");
}

static void unlike_devices_are_weighted_where_placement_is_free(void **state) {
    (void)state;
    write_fast_and_slow_gpu();
    json_t *report = report_on_paper();
    assert_close(number_in(report, "lower_bound_ms"), 12, EXACT);
    assert_close(number_in(report, "free_lower_bound_ms"), 8, EXACT);
    expect_success("report paper.json");
    assert_contains((char *)command_output.data, "8.00 ms if tasks could also move");

    set_options("{\"free_placement\": true}");
    assert_close(number_in(report_on_paper(), "lower_bound_ms"), 8, EXACT);
}

/* A task that took 12 ms was predicted to take 3 there, and 6 on the other GPU. */
static void a_slow_task_may_be_quicker_on_a_slower_device(void **state) {
    (void)state;
    begin_paper(0, 2);
    set_classes("0, 1, 2");
    TASK("ragged", 0, 0, 12, .class_us = "9e5, 3000, 6000");
    assert_close(number_in(report_on_paper(), "free_lower_bound_ms"), 6, EXACT);
}

/* One GPU is ten times as fast as the other at six products, and no faster at six copies. With all
 * the copies on the slow one, both are busy for 6 ms. One weight for each would give a lower bound.
 */
static void each_task_is_weighted_by_its_own_costs(void **state) {
    (void)state;
    begin_paper(0, 2);
    set_classes("0, 1, 2");
    for (int t = 0; t < 12; t++)
        TASK("part", 0, t, t + 1, .class_us = t % 2 ? "9e5, 1000, 10000" : "9e5, 1000, 1000");
    assert_close(number_in(report_on_paper(), "free_lower_bound_ms"), 6, 1e-3);
}

/* After a step of warm-up, ten with paths of 66, 72 and so on to 120 ms. Each also has a short task
 * that is not on its path. */
static void write_independent_steps(bool program_waits) {
    begin_paper(4, 0);
    double start = 0;
    for (int s = 0; s <= 10; s++) {
        char *first = tg_text("%d", 3 * s);
        double submit = program_waits ? start : 0;
        double end = start + 60 + 6 * s;
        TASK("first", 0, start, start + 20, .submit = submit, .step = s);
        TASK("aside", 1, start, start + 3, .submit = submit, .step = s);
        TASK("second", 0, start + 20, end, .submit = submit, .step = s, .after = first);
        free(first);
        start = end;
    }
}

static void each_step_has_its_own_path(void **state) {
    (void)state;
    for (int program_waits = 0; program_waits <= 1; program_waits++) {
        write_independent_steps(program_waits);
        json_t *report = report_on_paper();
        assert_close(number_in(report, "critical_path_ms"), 93, EXACT);
        assert_close(number_in(report, "steps.median"), 6, 0);
        assert_int_equal(json_array_size(value_in(report, "critical_path")), 2);
        assert_close(number_in(report, "critical_path.0.ms"), 20, EXACT);
        assert_close(number_in(report, "critical_path.1.ms"), 76, EXACT);
        assert_close(number_in(named_in(report, "ops", "second"), "critical_ms"), 73, EXACT);
        /* Steps that were all submitted at once could have run side by side on the four cores. */
        assert_close(number_in(report, "lower_bound_ms"), program_waits ? 93 : 96 / 4.0, EXACT);
    }
}

/* Two cores take turns at steps of 10 ms, so one ends every 5 ms. */
static void overlapping_steps_may_be_shorter_than_their_paths(void **state) {
    (void)state;
    begin_paper(2, 0);
    for (int s = 0; s < 5; s++) TASK("whole", s % 2, 5 * s, 5 * s + 10, .step = s);
    json_t *report = report_on_paper();
    assert_close(number_in(report, "step_ms"), 5, EXACT);
    assert_close(number_in(report, "critical_path_ms"), 10, EXACT);
    assert_close(number_in(report, "ops.0.critical_ms"), 10, EXACT);
    assert_close(number_in(report, "lower_bound_ms"), 35 / 2.0 / 4, EXACT);
}

enum { TASKS = 6, WORKERS = 3, CLASSES = 3, CASES = 150, SCHEDULES = 3 };

/* The first worker is a core, and the others are GPUs of one model or of two. */
typedef struct {
    int class_of[WORKERS];
    bool is_free;
    unsigned after[TASKS]; /* a bit for each earlier task that it needs */
    int planned_class[TASKS];
    int time[TASKS][CLASSES];
} problem;

typedef struct {
    unsigned placed;
    int end[TASKS];
    int worker[TASKS];
    int free_at[WORKERS];
    int length;
} schedule;

static int draw(uint64_t *seed, int count) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int)(*seed >> 33) % count;
}

static problem random_problem(uint64_t *seed) {
    problem made = {.class_of = {0, 1, 1}};
    made.class_of[2] += draw(seed, 2);
    made.is_free = draw(seed, 2);
    int sparseness = 2 + draw(seed, 12);
    for (int t = 0; t < TASKS; t++) {
        for (int earlier = 0; earlier < t; earlier++)
            made.after[t] |= (unsigned)(draw(seed, sparseness) == 0) << earlier;
        made.planned_class[t] = made.class_of[draw(seed, WORKERS)];
        for (int c = 0; c < CLASSES; c++) made.time[t][c] = 1 + draw(seed, 9);
    }
    return made;
}

static bool may_place(const problem *given, const schedule *so_far, int t, int w) {
    return !(so_far->placed >> t & 1) && (given->after[t] & ~so_far->placed) == 0 &&
           (given->is_free || given->class_of[w] == given->planned_class[t]);
}

static schedule with_task(const problem *given, schedule next, int t, int w) {
    int start = next.free_at[w];
    for (int earlier = 0; earlier < t; earlier++)
        if (given->after[t] >> earlier & 1 && next.end[earlier] > start) start = next.end[earlier];
    next.placed |= 1U << t;
    next.worker[t] = w;
    next.free_at[w] = next.end[t] = start + given->time[t][given->class_of[w]];
    if (next.end[t] > next.length) next.length = next.end[t];
    return next;
}

/* Every order of the tasks on every worker, but for those that are already no better. */
static void search(const problem *given, const schedule *so_far, schedule *best) {
    if (so_far->length >= best->length) return;
    if (so_far->placed == (1U << TASKS) - 1) *best = *so_far;
    for (int choice = 0; choice < TASKS * WORKERS; choice++) {
        if (!may_place(given, so_far, choice / WORKERS, choice % WORKERS)) continue;
        schedule next = with_task(given, *so_far, choice / WORKERS, choice % WORKERS);
        search(given, &next, best);
    }
}

static schedule random_schedule(const problem *given, uint64_t *seed) {
    schedule made = {0};
    while (made.placed != (1U << TASKS) - 1) {
        int t = draw(seed, TASKS);
        int w = draw(seed, WORKERS);
        if (may_place(given, &made, t, w)) made = with_task(given, made, t, w);
    }
    return made;
}

static double bound_from(const problem *given, const schedule *ran, bool names_classes) {
    begin_paper(1, 2);
    bool has_two_models = given->class_of[2] == 2;
    if (names_classes) set_classes(has_two_models ? "0, 1, 2" : "0, 1, 1");
    if (given->is_free) set_options("{\"free_placement\": true}");
    for (int t = 0; t < TASKS; t++) {
        const int *time = given->time[t];
        char after[4 * TASKS] = "";
        for (int earlier = 0, length = 0; earlier < t; earlier++)
            if (given->after[t] >> earlier & 1)
                length += snprintf(after + length, 4, "%s%d", length ? "," : "", earlier);
        char *times = has_two_models ? tg_text("%de3, %de3, %de3", time[0], time[1], time[2])
                                     : tg_text("%de3, %de3", time[0], time[1]);
        TASK("task", ran->worker[t], ran->end[t] - time[given->class_of[ran->worker[t]]],
             ran->end[t], .after = after, .class_us = names_classes ? times : NULL);
        free(times);
    }
    save_paper("paper.json");
    json_t *report = tg_report_on("paper.json");
    assert_non_null(report);
    assert_times_add_up(report);
    double bound = number_in(report, "lower_bound_ms");
    json_decref(report);
    return bound;
}

static void no_schedule_beats_the_bound_from_any_other(void **state) {
    (void)state;
    uint64_t seed = 1;
    double tightness = 0;
    for (int c = 0; c < CASES; c++) {
        problem given = random_problem(&seed);
        schedule best = {.length = INT32_MAX};
        search(&given, &(schedule){0}, &best);
        double own = bound_from(&given, &best, true);
        if (own > best.length + EXACT) fail_msg("case %d: %d beats %g", c, best.length, own);
        tightness += own / best.length / CASES;
        for (int s = 0; s < SCHEDULES; s++) {
            schedule other = random_schedule(&given, &seed);
            assert_close(bound_from(&given, &other, true), own, 1e-2);
            assert_true(bound_from(&given, &other, true) <= best.length + EXACT);
            if (!given.is_free) assert_true(bound_from(&given, &other, false) <= own + EXACT);
        }
    }
    /* A bound of 0 would pass all of the above. */
    assert_true(tightness > 0.85);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(like_devices_are_pooled),
        cmocka_unit_test(unlike_devices_are_weighted_where_placement_is_free),
        cmocka_unit_test(a_slow_task_may_be_quicker_on_a_slower_device),
        cmocka_unit_test(each_task_is_weighted_by_its_own_costs),
        cmocka_unit_test(each_step_has_its_own_path),
        cmocka_unit_test(overlapping_steps_may_be_shorter_than_their_paths),
        cmocka_unit_test(no_schedule_beats_the_bound_from_any_other),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
