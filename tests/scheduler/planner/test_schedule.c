/* The schedule pass: merging tile ops into tasks, shared launches, bundles, and predicted starts.
 */
#include "scheduler/planner/schedule/schedule.h"
#include "tests/scheduler/planner/drafts.h"

/* Each product takes 1 + 160 + 48 microseconds, so four fit in a millisecond. A task starts 10
 * after the one before it has ended. */
TEST(a_core_gets_tasks_of_up_to_a_millisecond) {
    use_machine(0, 1);
    record_products(10, 20);
    const tg_draft *draft = draft_after(TG_PASS_SCHEDULE);
    assert_int_equal(draft->task_count, 3);
    for (int t = 0; t < 3; t++) {
        assert_int_equal(draft->tasks[t].tile_op_count, t < 2 ? 4 : 2);
        assert_microseconds(draft->tasks[t].start, t * (4 * 209 + 10));
    }
    assert_microseconds(draft->plan->duration, 10 * 209 + 3 * 10);
}

/* Each product takes 2 milliseconds, and has 40,000 bytes in each operand. */
TEST(a_lone_gpu_gets_one_task_if_that_fits) {
    use_machine(1, 0);
    record_products(10, 100);
    assert_int_equal(draft_after(TG_PASS_SCHEDULE)->task_count, 1);
    limit_memory(&given.machine, 4 * 40000);
    assert_int_equal(draft_after(TG_PASS_SCHEDULE)->task_count, 10);
}

TEST(three_updates_on_a_gpu_pay_for_one_launch) {
    tg_sgd_options sgd = tg_sgd_defaults(0.1);
    use_machine(1, 0);
    tg_tensor *gradient = matrix(8, 8);
    tg_tensor *weights[] = {matrix(8, 8), matrix(8, 8), matrix(8, 8)};
    tg_plan_begin();
    for (int w = 0; w < 3; w++) tg_sgd_update(weights[w], gradient, NULL, NULL, &sgd);
    end_graph(NULL);
    tg_draft *draft = draft_after(TG_PASS_LOWER);
    tg_merge_tile_ops(draft);
    double apart = draft->tasks[0].duration;
    tg_share_launches(draft);
    assert_microseconds(apart - draft->tasks[0].duration, 2 * 4);
    int updates = 0;
    for (const tg_plan_call *call = draft->calls; call < draft->calls + draft->call_count; call++) {
        if (call->input_count == 0) continue; /* it makes an update's default scale */
        assert_int_equal(call->calls_in_launch, 3);
        assert_int_equal(call->place_in_launch, updates++);
    }
    assert_int_equal(updates, 3);
}

/* Both partial results go from the second GPU to the first, where each costs 4 microseconds to
 * start and 0.08 for its 16 bytes. In the bundle, each starts on a multiple of 256. */
TEST(two_small_buffers_with_one_route_pay_for_one_copy) {
    use_machine(2, 0);
    tg_tensor *a = matrix(2, 8192);
    tg_tensor *b = matrix(8192, 2);
    tg_tensor *c = matrix(8192, 2);
    tg_plan_begin();
    tg_tensor *first = tg_matmul(a, b);
    end_graph(tg_mul(first, tg_matmul(a, c)));
    tg_draft *draft = draft_after(TG_PASS_LOWER);
    tg_merge_tile_ops(draft);
    assert_int_equal(draft->transfer_count, 2);
    const tg_draft_transfer *transfers = draft->transfers;
    assert_microseconds(transfers[0].time + transfers[1].time, 2 * 4 + 2 * 0.08);

    tg_bundle_buffers(draft);
    assert_microseconds(transfers[0].time + transfers[1].time, 4 + 2 * 0.08);
    for (int t = 0; t < 2; t++) {
        const tg_plan_call *writer =
            &draft->calls[draft->tile_ops[transfers[t].from_tile_op].first_call];
        assert_int_equal(writer->operands[2].access, transfers[0].buffer);
        assert_int_equal(writer->operands[2].offset, 256 * t);
    }
    assert_int_equal(draft->buffers[transfers[0].buffer].bytes, 256 + 16);
}

/* Four tasks of 1, 2, 3 and 1 milliseconds, all meant for the first worker. The middle two need the
 * first, and the last needs them both. */
static tg_draft *diamond(void) {
    static int numbers[] = {0, 1, 2, 3};
    static const double durations[] = {1e-3, 2e-3, 3e-3, 1e-3};
    tg_draft *draft = empty_draft();
    draft->tile_op_count = draft->task_count = 4;
    draft->tile_ops = TG_NEW(draft->arena, tg_tile_op, 4);
    draft->tasks = TG_NEW(draft->arena, tg_draft_task, 4);
    for (int t = 0; t < 4; t++) {
        draft->tile_ops[t].dependency_count = (t + 1) / 2;
        draft->tile_ops[t].dependencies = &numbers[t == 3];
        draft->tasks[t] =
            (tg_draft_task){.tile_op_count = 1, .tile_ops = &numbers[t], .duration = durations[t]};
    }
    return draft;
}

static void assert_starts(tg_draft *draft, const double *microseconds) {
    tg_schedule_tasks(draft);
    for (int t = 0; t < 4; t++) {
        assert_int_equal(draft->tasks[t].tile_ops[0], t);
        assert_microseconds(draft->tasks[t].start, microseconds[t]);
    }
    assert_microseconds(draft->plan->duration, microseconds[3] + 1010);
}

TEST(one_worker_runs_its_tasks_in_the_order_of_the_graph) {
    use_machine(0, 1);
    assert_starts(diamond(), (double[]){0, 1010, 3020, 6030});
}

TEST(an_idle_worker_takes_a_task_from_a_busy_one) {
    use_machine(0, 2);
    assert_starts(diamond(), (double[]){0, 1010, 1010, 4020});
}

TEST(a_task_on_another_gpu_waits_for_its_data) {
    use_machine(2, 0);
    tg_draft *draft = diamond();
    draft->tasks[2].device = 1;
    draft->transfer_count = 2;
    draft->transfers = (tg_draft_transfer[]){{.from_tile_op = 0, .to_tile_op = 2, .time = 500e-6},
                                             {.from_tile_op = 2, .to_tile_op = 3, .time = 200e-6}};
    assert_starts(draft, (double[]){0, 1010, 1510, 4720});
}

/* The first GPU has a task of `busy` seconds, one that waits for the second GPU's data until 1.51
 * milliseconds, and a less urgent one of a tenth of a second. Returns whether that goes first. */
static bool puts_off_receiver(double busy) {
    use_machine(2, 0);
    tg_draft *draft = diamond();
    for (int j = 0; j < 4; j++) draft->tile_ops[j].dependency_count = 0;
    draft->tasks[0].device = 1;
    draft->tasks[1].duration = busy;
    draft->tasks[3].duration = 0.1;
    draft->transfer_count = 1;
    draft->transfers = &(tg_draft_transfer){.from_tile_op = 0, .to_tile_op = 2, .time = 500e-6};
    tg_schedule_tasks(draft);
    return draft->tasks[3].tile_ops[0] == 2;
}

/* The slack is a hundredth of the GPU's work, and so about a millisecond. */
TEST(a_gpu_with_other_work_leaves_slack_before_it_uses_anothers_data) {
    assert_true(puts_off_receiver(2e-3));
    assert_false(puts_off_receiver(3e-3));
}

enum { ROUND_A, ROUND_B, USE_A, USE_B, UPDATE_B, UPDATE_A, STEP_TASKS };

/* The cores round the weights A and B, in a millisecond each. A GPU uses one and then the other,
 * for 5 each, and that ends the backward pass. The cores then update B in 3 and A in 2. */
static tg_draft *step_with_updates_on_the_cores(void) {
    static int numbers[] = {ROUND_A, ROUND_B, USE_A, USE_B, UPDATE_B, UPDATE_A};
    static const double durations[] = {1e-3, 1e-3, 5e-3, 5e-3, 3e-3, 2e-3};
    static tg_plan_operand weights[] = {{.access = 0}, {.access = 1}};
    static tg_plan_call roundings[] = {{.input_count = 1, .operands = &weights[0]},
                                       {.input_count = 1, .operands = &weights[1]}};
    static tg_draft_buffer buffers[] = {{.input = 0, .writer = UPDATE_A},
                                        {.input = 1, .writer = UPDATE_B}};
    static tg_tile_op tile_ops[] = {
        [ROUND_A] = {.first_call = 0, .call_count = 1},
        [ROUND_B] = {.first_call = 1, .call_count = 1},
        [USE_A] = {.dependency_count = 1, .dependencies = &numbers[ROUND_A]},
        [USE_B] = {.phase = TG_PHASE_BACKWARD,
                   .dependency_count = 2,
                   .dependencies = &numbers[ROUND_B]},
        [UPDATE_B] = {.dependency_count = 1, .dependencies = &numbers[USE_B]},
        [UPDATE_A] = {.dependency_count = 1, .dependencies = &numbers[USE_B]}};
    use_machine(1, 4);
    tg_draft *draft = empty_draft();
    draft->calls = roundings;
    draft->buffers = buffers;
    draft->tile_ops = tile_ops;
    draft->tile_op_count = draft->task_count = STEP_TASKS;
    draft->tasks = TG_NEW(draft->arena, tg_draft_task, STEP_TASKS);
    for (int t = 0; t < STEP_TASKS; t++) {
        bool is_on_cores = t != USE_A && t != USE_B;
        draft->tasks[t] = (tg_draft_task){.tile_op_count = 1,
                                          .tile_ops = &numbers[t],
                                          .device = is_on_cores,
                                          .worker = is_on_cores ? TG_ALL_CORES : 0,
                                          .duration = durations[t]};
    }
    return draft;
}

/* One step from rest would take 16 milliseconds. In a loop, the GPU waits only for A's update and
 * rounding, and B's run beside it. */
TEST(updates_on_the_cores_overlap_the_next_forward_pass) {
    tg_draft *draft = step_with_updates_on_the_cores();
    tg_schedule_tasks(draft);
    assert_microseconds(draft->plan->duration, 2010 + 1010 + 2 * 5010);
    static const int order[] = {ROUND_A, USE_A, ROUND_B, USE_B, UPDATE_A, UPDATE_B};
    static const int turns[] = {1, 2, 4, 5, STEP_TASKS + 0, STEP_TASKS + 3};
    for (int t = 0; t < STEP_TASKS; t++) {
        assert_int_equal(draft->tasks[t].tile_ops[0], order[t]);
        assert_int_equal(draft->tasks[t].turn, turns[t]);
    }
    assert_microseconds(draft->tasks[5].start - draft->plan->duration, 2010 + 1010);
}

TEST(a_gradient_that_is_still_on_its_way_delays_the_next_step) {
    tg_draft *draft = step_with_updates_on_the_cores();
    draft->transfer_count = 1;
    draft->transfers =
        &(tg_draft_transfer){.from_tile_op = USE_B, .to_tile_op = UPDATE_B, .time = 6e-3};
    tg_schedule_tasks(draft);
    assert_microseconds(draft->plan->duration, 6000 + 3010 + 1010 + 5010);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASS_TEST(a_core_gets_tasks_of_up_to_a_millisecond),
        PASS_TEST(a_lone_gpu_gets_one_task_if_that_fits),
        PASS_TEST(three_updates_on_a_gpu_pay_for_one_launch),
        PASS_TEST(two_small_buffers_with_one_route_pay_for_one_copy),
        PASS_TEST(one_worker_runs_its_tasks_in_the_order_of_the_graph),
        PASS_TEST(an_idle_worker_takes_a_task_from_a_busy_one),
        PASS_TEST(a_task_on_another_gpu_waits_for_its_data),
        PASS_TEST(a_gpu_with_other_work_leaves_slack_before_it_uses_anothers_data),
        PASS_TEST(updates_on_the_cores_overlap_the_next_forward_pass),
        PASS_TEST(a_gradient_that_is_still_on_its_way_delays_the_next_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
