/* The memory pass: scratch memory, slots, and what a GPU releases when it is short of room. */
#include "scheduler/planner/memory/occupancy.h"
#include "tests/scheduler/planner/drafts.h"
#include "tests/support/dice.h"

/* A matrix of 16 by 16 has 1024 bytes. Four products of them make one task, in which the first and
 * the third result are never alive together. */
TEST(temporaries_within_a_task_take_turns_in_scratch_memory) {
    use_machine(0, 1);
    record_products(4, 16);
    const tg_plan *plan = draft_after(TG_PASS_MEMORY)->plan;
    assert_int_equal(plan->task_count, 1);
    for (int c = 0; c < 3; c++) {
        assert_int_equal(plan->calls[c].operands[2].access, TG_IN_SCRATCH);
        assert_int_equal(plan->calls[c].operands[2].offset, c % 2 * 1024);
    }
    assert_int_equal(plan->scratch_bytes[TG_DEVICE_CPU], 2 * 1024);
    assert_int_equal(plan->slot_count, 3); /* the two inputs and the result */
    assert_int_equal(plan->peak_bytes[0], 5 * 1024);
}

/* Without fusion, each product is a task. */
TEST(temporaries_between_tasks_take_turns_in_two_slots) {
    use_machine(0, 1);
    given.options.fusion = false;
    record_products(5, 16);
    const tg_plan *plan = draft_after(TG_PASS_MEMORY)->plan;
    assert_int_equal(plan->task_count, 5);
    for (int t = 0; t < 5; t++) {
        const tg_plan_access *result = &plan->tasks[t].accesses[plan->calls[t].operands[2].access];
        assert_int_equal(result->slot, 2 + t % 2);
        assert_int_equal(result->mode, TG_WRITE);
    }
    assert_int_equal(plan->outputs[0].slots[0], 2);
    assert_int_equal(plan->peak_bytes[0], 4 * 1024);
}

/* cuBLASLt's workspace is an eighth of a product's operands, rounded up to a size class. */
enum { FACTOR_BYTES = 128 * 128 * 4, WORKSPACE = FACTOR_BYTES / 8 + 512 };

/* One row goes through four factors on a GPU, each in a task of its own. `memory` is what is left
 * beside the workspace. */
static const tg_plan *four_factors_within(int64_t memory) {
    use_machine(1, 0);
    given.options.fusion = false;
    tg_tensor *h = matrix(1, 128);
    tg_tensor *factors[4];
    for (int f = 0; f < 4; f++) factors[f] = matrix(128, 128);
    tg_plan_begin();
    for (int f = 0; f < 4; f++) h = tg_matmul(h, factors[f]);
    end_graph(h);
    limit_memory(&given.machine, WORKSPACE + memory);
    return draft_after(TG_PASS_MEMORY)->plan;
}

static int factors_moved(const tg_plan *plan, tg_move_kind kind) {
    int count = 0;
    for (const tg_plan_move *move = plan->moves; move < plan->moves + plan->move_count; move++)
        for (int s = 0; s < move->slot_count && move->kind == kind; s++)
            count += plan->slots[move->slots[s]].bytes == FACTOR_BYTES;
    return count;
}

TEST(a_gpu_with_room_only_fetches) {
    const tg_plan *plan = four_factors_within(5 * FACTOR_BYTES);
    assert_false(plan->is_short_of_memory[0]);
    assert_int_equal(factors_moved(plan, TG_FETCH), 4);
    for (int m = 0; m < plan->move_count; m++) assert_int_equal(plan->moves[m].kind, TG_FETCH);
    assert_int_equal(plan->peak_bytes[0] - WORKSPACE, 4 * FACTOR_BYTES + 3 * 512);
    assert_microseconds(plan->stall, 0);
}

/* Releasing one factor makes room for every task but its own, so a second must go too. */
TEST(a_gpu_with_room_for_three_of_four_factors_releases_two) {
    const tg_plan *plan = four_factors_within(7 * FACTOR_BYTES / 2);
    assert_true(plan->is_short_of_memory[0]);
    assert_int_equal(factors_moved(plan, TG_WRITE_BACK), 2);
    assert_in_range(plan->peak_bytes[0] - WORKSPACE, 3 * FACTOR_BYTES, 7 * FACTOR_BYTES / 2);
}

/* Nothing can then be fetched ahead, so each task waits 4 + 655.36 microseconds for its factor. */
TEST(a_gpu_with_room_for_one_factor_waits_for_each) {
    const tg_plan *plan = four_factors_within(3 * FACTOR_BYTES / 2);
    assert_int_equal(factors_moved(plan, TG_WRITE_BACK), 4);
    assert_in_range(plan->peak_bytes[0] - WORKSPACE, FACTOR_BYTES, 3 * FACTOR_BYTES / 2);
    assert_in_range(plan->stall * 1e6, 4 * 659, 4 * 659 + 100);
}

TEST(the_tree_of_occupancy_agrees_with_a_plain_array) {
    enum { MOST_TASKS = 20 };
    dice die = {1};
    tg_arena arena = {0};
    for (int count = 1; count <= MOST_TASKS; count++) {
        int64_t added[MOST_TASKS] = {0};
        tg_occupancy tree = tg_occupancy_new(&arena, count, 10000);
        for (int trial = 0; trial < 100; trial++) {
            /* A range may run past the last task, and go on from the first. */
            int first = roll(&die, count);
            int end = first + roll(&die, count + 1);
            int64_t change = roll(&die, 201) - 100;
            int64_t most = 0;
            for (int t = first; t < end; t++) most = tg_max64(most, 10000 + added[t % count]);
            assert_int_equal(tg_most_occupied(&tree, first, end), most);
            for (int t = first; t < end; t++) added[t % count] += change;
            tg_occupy(&tree, first, end, change);
        }
    }
    tg_arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASS_TEST(temporaries_within_a_task_take_turns_in_scratch_memory),
        PASS_TEST(temporaries_between_tasks_take_turns_in_two_slots),
        PASS_TEST(a_gpu_with_room_only_fetches),
        PASS_TEST(a_gpu_with_room_for_three_of_four_factors_releases_two),
        PASS_TEST(a_gpu_with_room_for_one_factor_waits_for_each),
        PASS_TEST(the_tree_of_occupancy_agrees_with_a_plain_array)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
