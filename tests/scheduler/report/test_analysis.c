/* Traces small enough to work out on paper. */
#include "tests/scheduler/report/handwritten_traces.h"

#define EXACT 1e-9

static void assert_worker(json_t *report, const char *name, double busy, double no_ready_task,
                          double data, double submission, double overhead) {
    json_t *worker = named_in(report, "workers", name);
    assert_close(number_in(worker, "busy_ms"), busy, EXACT);
    assert_close(number_in(worker, "no_ready_task_ms"), no_ready_task, EXACT);
    assert_close(number_in(worker, "waiting_for_data_ms"), data, EXACT);
    assert_close(number_in(worker, "waiting_for_submission_ms"), submission, EXACT);
    assert_close(number_in(worker, "runtime_overhead_ms"), overhead, EXACT);
}

static void assert_largest_loss(json_t *report, const char *kind, double ms) {
    assert_string_equal(text_in(report, "losses.0.kind"), kind);
    assert_close(number_in(report, "losses.0.ms"), ms, EXACT);
}

static void write_diamond(double slow_side) {
    begin_paper(2, 0);
    TASK("top", 0, 0, 2);
    TASK("quick", 0, 2, 5, .after = "0");
    TASK("slow", 1, 3, 3 + slow_side, .after = "0");
    TASK("bottom", 0, 3 + slow_side, 4 + slow_side, .after = "1, 2");
}

static void the_critical_path_takes_the_slow_side_of_a_diamond(void **state) {
    (void)state;
    write_diamond(6);
    json_t *report = report_on_paper();
    assert_close(number_in(report, "step_ms"), 10, EXACT);
    assert_close(number_in(report, "critical_path_ms"), 9, EXACT);
    assert_close(number_in(report, "work_ms"), 6, EXACT);
    assert_close(number_in(report, "lower_bound_ms"), 9, EXACT);
    assert_int_equal(json_array_size(value_in(report, "critical_path")), 3);
    assert_string_equal(text_in(report, "critical_path.0.name"), "top");
    assert_string_equal(text_in(report, "critical_path.1.name"), "slow");
    assert_string_equal(text_in(report, "critical_path.2.name"), "bottom");
    assert_worker(report, "cpu 0", 6, 4, 0, 0, 0);
    assert_worker(report, "cpu 1", 6, 3, 0, 0, 1);
}

/* The GPU works for 9 of every 10 milliseconds, also beside the last update, where the trace has no
 * tasks of the next step to show that. */
static void a_step_ends_before_the_updates_that_it_carries(void **state) {
    (void)state;
    begin_paper(1, 1);
    TASK("passes", 1, 1, 10, .step = 1);
    TASK("update", 0, 10, 14, .step = 1, .after = "0", .is_carried = true);
    TASK("passes", 1, 11, 20, .step = 2);
    TASK("update", 0, 20, 24, .step = 2, .after = "2", .is_carried = true);
    json_t *report = report_on_paper();
    assert_close(number_in(report, "step_ms"), 10, EXACT);
    assert_close(number_in(report, "critical_path_ms"), 9, EXACT);
    assert_close(number_in(named_in(report, "workers", "cuda 0"), "busy_ms"), 9, EXACT);
    assert_close(number_in(named_in(report, "workers", "cpu 0"), "busy_ms"), 4, EXACT);
}

static void each_cause_of_idling_is_told_apart(void **state) {
    (void)state;
    begin_paper(1, 1);
    TASK("make", 0, 0, 1);
    TASK("use", 1, 10, 15, .submit = 3, .after = "0");
    add_transfer("host", "cuda 0", 4, 7, 1000);
    json_t *report = report_on_paper();
    assert_worker(report, "cuda 0", 5, 1, 3, 2, 4);
    assert_worker(report, "cpu 0", 1, 14, 0, 0, 0);
}

static void reuse_of_a_buffer_is_a_loss_and_no_part_of_the_bound(void **state) {
    (void)state;
    begin_paper(2, 0);
    TASK("first", 0, 0, 4);
    TASK("second", 1, 4, 7, .after_reuse = "0");
    json_t *report = report_on_paper();
    assert_close(number_in(report, "lower_bound_ms"), 4, EXACT);
    assert_largest_loss(report, "reuse", 2);
}

static void a_task_left_behind_a_busy_worker_is_the_schedulers_loss(void **state) {
    (void)state;
    begin_paper(3, 0);
    TASK("first", 0, 0, 6);
    TASK("second", 0, 6, 7);
    json_t *report = report_on_paper();
    /* The one waiting task would have served only one of the two idle workers. */
    assert_worker(report, "cpu 1", 0, 4, 0, 0, 3);
    assert_worker(report, "cpu 2", 0, 4, 0, 0, 3);
    assert_largest_loss(report, "scheduling", 3);
}

static void overlapping_intervals_count_once(void **state) {
    (void)state;
    for (int second_worker = 0; second_worker <= 1; second_worker++) {
        begin_paper(2, 0);
        TASK("a", 0, 0, 10);
        TASK("b", second_worker, 5, 15);
        json_t *report = report_on_paper();
        assert_close(number_in(report, "devices.0.busy_ms"), 15, EXACT);
        assert_close(number_in(report, "workers.0.busy_ms"), second_worker ? 10 : 15, EXACT);
    }
}

static void utilization_needs_a_known_peak(void **state) {
    (void)state;
    begin_paper(2, 0);
    TASK("product", 0, 0, 2, .flops = 1e8);
    json_t *report = report_on_paper();
    assert_close(number_in(report, "ops.0.gflops"), 50, EXACT);
    assert_true(json_is_null(value_in(report, "ops.0.utilization")));
    assert_true(json_is_null(value_in(report, "devices.0.utilization")));
    expect_success("report paper.json");
    assert_contains((char *)command_output.data, "50.0      n/a");

    report = run_for_json("report paper.json --peak-gflops 100");
    assert_close(number_in(report, "ops.0.utilization"), 0.5, EXACT);
    assert_close(number_in(report, "devices.0.utilization"), 0.25, EXACT);
}

static void steps_that_warm_up_are_left_out(void **state) {
    (void)state;
    begin_paper(1, 0);
    TASK("work", 0, 0, 50, .step = 1);
    add_activity("plan", 1, 2);
    TASK("work", 0, 50, 70, .submit = 3, .step = 2);
    TASK("work", 0, 70, 74, .submit = 4, .step = 3);
    TASK("work", 0, 75, 80, .submit = 5, .step = 4, .after = "2");
    json_t *report = report_on_paper();
    assert_close(number_in(report, "steps.first"), 3, 0);
    assert_close(number_in(report, "step_ms"), 5, EXACT);
    assert_close(number_in(report, "critical_path_ms"), 4.5, EXACT);
    assert_close(number_in(report, "ops.0.ms"), 4.5, EXACT);
}

static void tasks_that_are_too_small_are_named(void **state) {
    (void)state;
    begin_paper(2, 0);
    add_activity("submit", 0, 1);
    for (int t = 0; t < 200; t++) {
        double submit = 0.005 * t;
        TASK("crumb", t % 2, submit + 0.002, submit + 0.005, .submit = submit);
    }
    json_t *report = report_on_paper();
    assert_string_equal(text_in(report, "losses.0.kind"), "small_tasks");
    assert_true(number_in(report, "losses.0.share") > 0.69);
    assert_contains(text_in(report, "losses.0.what"), "3.00 us");
}

static void one_slow_serial_task_is_named(void **state) {
    (void)state;
    begin_paper(4, 0);
    for (int w = 0; w < 4; w++) TASK("before", w, 0.1, 10);
    TASK("bottleneck", 2, 10, 18, .after = "0, 1, 2, 3");
    for (int w = 0; w < 4; w++) TASK("after", w, 18.1, 30, .after = "4");
    json_t *report = report_on_paper();
    assert_largest_loss(report, "serial", 6);
    assert_string_equal(text_in(report, "losses.0.task"), "bottleneck");
    expect_success("report paper.json");
    assert_contains((char *)command_output.data, "1. 6.00 ms, 20.0% of the step. Serial work");
    assert_contains((char *)command_output.data, "simulated hardware");
}

/* One GPU waits for its data, and others wait for that GPU. All their idle time is put down to the
 * transfer. */
static void a_slow_transfer_is_named(void **state) {
    (void)state;
    begin_paper(1, 3);
    for (int w = 1; w <= 3; w++) TASK("gradient", w, 0, 10);
    add_transfer("cuda 2", "cuda 0", 8, 17, 1 << 20);
    TASK("sum", 1, 17, 18, .after = "0, 1, 2");
    for (int w = 1; w <= 3; w++) TASK("update", w, 18, 20, .after = "3");
    json_t *report = report_on_paper();
    assert_largest_loss(report, "transfers", 7);
    assert_contains(text_in(report, "losses.0.what"), "From cuda 2 to cuda 0, 1.00 MiB");
    assert_close(number_in(report, "transfers.0.hidden_ms"), 2, EXACT);
    assert_close(number_in(report, "transferred_bytes"), 1 << 20, 0);
}

static void a_late_program_is_named_with_what_it_did(void **state) {
    (void)state;
    begin_paper(1, 0);
    TASK("first", 0, 0, 2);
    add_activity("record", 0, 3);
    add_activity("plan", 3, 8);
    TASK("second", 0, 8, 10, .submit = 8);
    json_t *report = report_on_paper();
    assert_largest_loss(report, "submission", 6);
    assert_contains(text_in(report, "losses.0.what"), "planning");
}

static void a_comparison_accounts_for_the_whole_change(void **state) {
    (void)state;
    write_diamond(6);
    save_paper("before.json");
    write_diamond(10);
    json_object_set_new(value_in(paper(), "otherData"), "scheduler", json_string("other"));
    save_paper("after.json");
    json_t *comparison = run_for_json("report before.json after.json");
    assert_close(number_in(comparison, "change_ms"), 4, EXACT);
    assert_int_equal(json_array_size(value_in(comparison, "changes")), 2);
    assert_close(number_in(named_in(comparison, "changes", "slow"), "change_ms"), 2, EXACT);
    assert_close(number_in(named_in(comparison, "changes", "no ready task"), "change_ms"), 2,
                 EXACT);
    assert_string_equal(text_in(comparison, "settings.0.after"), "other");
    expect_success("report before.json after.json");
    assert_contains((char *)command_output.data, "4.00 ms more (+40.0%)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_critical_path_takes_the_slow_side_of_a_diamond),
        cmocka_unit_test(a_step_ends_before_the_updates_that_it_carries),
        cmocka_unit_test(each_cause_of_idling_is_told_apart),
        cmocka_unit_test(reuse_of_a_buffer_is_a_loss_and_no_part_of_the_bound),
        cmocka_unit_test(a_task_left_behind_a_busy_worker_is_the_schedulers_loss),
        cmocka_unit_test(overlapping_intervals_count_once),
        cmocka_unit_test(utilization_needs_a_known_peak),
        cmocka_unit_test(steps_that_warm_up_are_left_out),
        cmocka_unit_test(tasks_that_are_too_small_are_named),
        cmocka_unit_test(one_slow_serial_task_is_named),
        cmocka_unit_test(a_slow_transfer_is_named),
        cmocka_unit_test(a_late_program_is_named_with_what_it_did),
        cmocka_unit_test(a_comparison_accounts_for_the_whole_change),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
