/* Imbalance, allocation and the weights of workers, on traces worked out on paper, and when advice
 * is given. tests/simulation/test_advice.py checks that it helps. */
#include "tests/scheduler/report/handwritten_traces.h"

#include <string.h>

#define EXACT 1e-9

/* NULL if the report has no such loss. */
static json_t *loss_of(json_t *report, const char *kind) {
    size_t index;
    json_t *loss;
    json_array_foreach(value_in(report, "losses"), index, loss) {
        if (strcmp(text_in(loss, "kind"), kind) == 0) return loss;
    }
    return NULL;
}

static void assert_loss(json_t *report, const char *kind, double ms) {
    json_t *loss = loss_of(report, kind);
    assert_close(loss ? number_in(loss, "ms") : 0, ms, EXACT);
}

/* The first GPU runs two halves of 47 ms, of which the second GPU could have taken one. */
static void write_lopsided_step(void) {
    begin_paper(0, 2);
    TASK("half", 0, 0, 47);
    TASK("half", 0, 47, 94);
    add_transfer("cuda 0", "cuda 1", 94, 99.9, 1000);
    TASK("sum", 1, 99.9, 100, .after = "0, 1");
}

static void one_busy_gpu_and_one_idle_is_imbalance(void **state) {
    (void)state;
    write_lopsided_step();
    json_t *report = report_on_paper();
    assert_string_equal(text_in(report, "losses.0.kind"), "imbalance");
    assert_loss(report, "imbalance", 46.95);
    assert_loss(report, "serial", 0.1);
    assert_contains(text_in(report, "losses.0.what"),
                    "cuda 0 had tasks for 94.0 ms, and cuda 1 for 100 us");
}

/* The second GPU waits for data all the while, but with the data it would only have been idle. */
static void waits_beside_an_overloaded_gpu_are_imbalance(void **state) {
    (void)state;
    begin_paper(0, 2);
    for (int t = 0; t < 9; t++) TASK("part", 0, t, t + 1);
    add_transfer("host", "cuda 1", 0, 8, 1000);
    TASK("part", 1, 8, 9);
    json_t *report = report_on_paper();
    assert_loss(report, "imbalance", 4);
    assert_loss(report, "transfers", 0);
}

static void a_chain_on_one_gpu_is_serial(void **state) {
    (void)state;
    begin_paper(0, 2);
    TASK("first", 0, 0, 47);
    TASK("second", 0, 47, 94, .after = "0");
    TASK("last", 1, 94, 96, .after = "1");
    json_t *report = report_on_paper();
    assert_loss(report, "serial", 48);
    assert_null(loss_of(report, "imbalance"));
}

/* One GPU has more work than the other, and more than the critical path, but only because it ran
 * the part that all the rest needs. */
static void a_serial_part_before_parallel_ones_is_serial(void **state) {
    (void)state;
    begin_paper(0, 2);
    TASK("start", 0, 0, 8);
    for (int t = 0; t < 10; t++)
        for (int w = 0; w < 2; w++) TASK("part", w, 8 + t, 9 + t, .after = "0");
    json_t *report = report_on_paper();
    assert_loss(report, "serial", 4);
    assert_null(loss_of(report, "imbalance"));
}

static void imbalance_that_changes_sides_does_not_cancel(void **state) {
    (void)state;
    begin_paper(0, 2);
    const char *before[] = {NULL, "0, 1", "2, 3"};
    for (int s = 0; s < 3; s++)
        for (int half = 0; half < 2; half++)
            TASK("half", s % 2, 10 * s + 5 * half, 10 * s + 5 * half + 5, .step = s,
                 .after = before[s]);
    assert_loss(report_on_paper(), "imbalance", 5);
}

static void a_rank_that_ran_nothing_is_a_loss(void **state) {
    (void)state;
    begin_paper(0, 0);
    json_object_update_new(value_in(paper(), "otherData"),
                           json_pack("{s[{ss ss}{ss ss}] s[{ss si}{ss si}]}", "devices", "name",
                                     "rank 0 cpu", "memory", "rank 0 host", "name", "rank 1 cpu",
                                     "memory", "rank 1 host", "workers", "name", "rank 0 cpu 0",
                                     "device", 0, "name", "rank 1 cpu 0", "device", 1));
    TASK("all", 0, 18, 100);
    json_t *report = report_on_paper();
    assert_close(number_in(report, "busy_share"), 0.41, EXACT);
    assert_loss(report, "imbalance", 41);
    assert_loss(report, "overhead", 18);
    assert_close(number_in(report, "losses.0.idle_devices_ms"), 41, EXACT);
    assert_contains(text_in(report, "losses.0.what"), "No task ran on rank 1 cpu, which has 50.0%");
}

/* Sixteen cores, each 64 times slower than the GPU, have a fifth of the machine's speed. */
static void idle_cores_weigh_what_they_could_do(void **state) {
    (void)state;
    begin_paper(16, 1);
    set_classes("0, 1");
    TASK("all", 16, 0, 10, .class_us = "64, 1");
    json_t *report = report_on_paper();
    assert_close(number_in(report, "busy_share"), 1, EXACT);
    expect_success("report paper.json");
    assert_contains((char *)command_output.data, "Spare cores");

    set_options("{\"free_placement\": true}");
    report = report_on_paper();
    assert_close(number_in(report, "devices.0.weight"), 0.2, EXACT);
    assert_loss(report, "imbalance", 2);
}

static void a_short_task_on_the_cores_does_not_swamp_a_gpu(void **state) {
    (void)state;
    begin_paper(16, 1);
    set_classes("0, 1");
    TASK("prepare", 0, 0, 0.1, .class_us = "64, 1");
    TASK("rest", 16, 0.1, 10, .after = "0", .class_us = "6400, 100");
    json_t *report = report_on_paper();
    assert_close(number_in(report, "busy_share"), 0.99, 1e-3);
    assert_string_equal(text_in(report, "losses.0.task"), "prepare");
}

/* The slow GPU has a third of the speed of the two, and is idle for half of the step. */
static void write_unlike_gpus(double slow_part) {
    begin_paper(0, 2);
    set_classes("0, 1, 2");
    TASK("large", 0, 0, 12, .class_us = "9e6, 12000, 24000");
    TASK("small", 1, 0, slow_part, .class_us = "9e6, 3000, 6000");
}

static void a_slow_gpus_idle_time_counts_for_less(void **state) {
    (void)state;
    write_unlike_gpus(6);
    json_t *report = report_on_paper();
    assert_close(number_in(report, "workers.1.weight"), 1.0 / 3, EXACT);
    assert_loss(report, "imbalance", 2);

    write_unlike_gpus(15);
    save_paper("slower.json");
    json_t *comparison = run_for_json("report paper.json slower.json");
    assert_close(number_in(comparison, "change_ms"), 3, EXACT);
    assert_close(number_in(comparison, "ops_change_ms"), 3, EXACT);
    assert_close(number_in(comparison, "waits_change_ms"), 0, EXACT);
}

/* The GPU waits from 4 to 10. Its worker is in the allocator from 3 to 7, the last of that for the
 * host's memory, and a copy runs from 6 to 9. */
static void time_in_the_allocator_is_named(void **state) {
    (void)state;
    begin_paper(0, 1);
    TASK("first", 0, 0, 4);
    add_allocation("cuda 0", 0, 3, 6);
    add_allocation("host", 0, 6, 7);
    add_transfer("host", "cuda 0", 6, 9, 1000);
    TASK("second", 0, 10, 12, .after = "0");
    json_t *report = report_on_paper();
    assert_loss(report, "allocation", 3);
    assert_loss(report, "transfers", 2);
    assert_loss(report, "overhead", 1);
    assert_close(number_in(report, "workers.0.waiting_for_data_ms"), 5, EXACT);
    assert_contains(text_in(report, "losses.0.what"), "that of cuda 0. A step makes 2 such calls");
}

static void an_allocation_holds_up_one_core(void **state) {
    (void)state;
    begin_paper(4, 0);
    add_allocation("host", 2, 0, 4);
    for (int w = 0; w < 4; w++) TASK("part", w, 4, 10);
    json_t *report = report_on_paper();
    assert_loss(report, "allocation", 1);
    assert_loss(report, "overhead", 3);
}

static const char *advice_against(const char *kind) {
    json_t *loss = loss_of(report_on_paper(), kind);
    assert_non_null(loss);
    return text_in(loss, "advice");
}

static void a_policy_is_blamed_only_for_what_it_moved(void **state) {
    (void)state;
    write_lopsided_step();
    assert_string_equal(advice_against("imbalance"), "");
    expect_success("report paper.json");
    assert_null(strstr((char *)command_output.data, "Try"));

    json_object_set_new(value_in(paper(), "traceEvents.1.args"), "planned_device", json_integer(2));
    assert_contains(advice_against("imbalance"), "--sched tilegrad");
    json_object_set_new(value_in(paper(), "otherData"), "scheduler", json_string("tilegrad"));
    assert_string_equal(advice_against("imbalance"), "");
}

static void advice_names_only_what_the_run_has(void **state) {
    (void)state;
    begin_paper(1, 0);
    TASK("crumb", 0, 0.1, 0.2);
    json_object_set_new(value_in(paper(), "otherData"), "scheduler", json_string("tilegrad"));
    set_options("{\"fusion\": true}");
    assert_string_equal(advice_against("small_tasks"), "");
    set_options("{\"fusion\": false}");
    assert_contains(advice_against("small_tasks"), "turning fusion on");

    json_array_append_new(value_in(paper(), "otherData.setup.command"), json_string("train"));
    assert_contains(advice_against("small_tasks"), "leaving out --no-fusion");
    json_object_clear(value_in(paper(), "otherData.setup.options"));
    assert_contains(advice_against("small_tasks"), "a larger --batch");
    json_array_append_new(value_in(paper(), "otherData.setup.command"), json_string("--program=a"));
    assert_string_equal(advice_against("small_tasks"), "");
    json_array_remove(value_in(paper(), "otherData.setup.command"), 2);

    json_object_set_new(value_in(paper(), "otherData.devices.0"), "memory_bytes", json_integer(10));
    json_array_append_new(value_in(paper(), "traceEvents"),
                          json_pack("{ss ss si s{si}}", "cat", "memory", "name", "host", "ts", 0,
                                    "args", "bytes", 9));
    assert_string_equal(advice_against("small_tasks"), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_busy_gpu_and_one_idle_is_imbalance),
        cmocka_unit_test(waits_beside_an_overloaded_gpu_are_imbalance),
        cmocka_unit_test(a_chain_on_one_gpu_is_serial),
        cmocka_unit_test(a_serial_part_before_parallel_ones_is_serial),
        cmocka_unit_test(imbalance_that_changes_sides_does_not_cancel),
        cmocka_unit_test(a_rank_that_ran_nothing_is_a_loss),
        cmocka_unit_test(idle_cores_weigh_what_they_could_do),
        cmocka_unit_test(a_short_task_on_the_cores_does_not_swamp_a_gpu),
        cmocka_unit_test(a_slow_gpus_idle_time_counts_for_less),
        cmocka_unit_test(time_in_the_allocator_is_named),
        cmocka_unit_test(an_allocation_holds_up_one_core),
        cmocka_unit_test(a_policy_is_blamed_only_for_what_it_moved),
        cmocka_unit_test(advice_names_only_what_the_run_has),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
