/* Each check of checker.h can fail: these tests plant one fault each in a sound plan. */
#include "tests/scheduler/planner/checker.h"
#include "tests/scheduler/planner/drafts.h"

#include <string.h>

static tg_plan *sound_plan(void) {
    tg_plan *plan = draft_after(TG_PASS_MEMORY)->plan;
    const char *found = check_plan(plan, &given.machine);
    if (found) fail_msg("before any fault was planted: %s", found);
    return plan;
}

#define assert_finds(found, words) check_found(found, words, __LINE__)
static void check_found(const char *found, const char *words, int line) {
    if (!found || !strstr(found, words))
        fail_msg("line %d: expected \"%s\", but found: %s", line, words, found ? found : "nothing");
}

/* Four products in a row, as one task or as four. Operand 2 is a product's result. */
static tg_plan *chain(bool is_one_task) {
    use_machine(0, 1);
    given.options.fusion = is_one_task;
    record_products(4, 16);
    return sound_plan();
}

static void swap_calls(tg_plan *plan, int first, int second) {
    tg_plan_call held = plan->calls[first];
    plan->calls[first] = plan->calls[second];
    plan->calls[second] = held;
}

TEST(a_read_before_its_write) {
    tg_plan *plan = chain(true);
    swap_calls(plan, 0, 1);
    assert_finds(check_reads(plan), "call 0 (matmul) reads bytes that nothing has written");
}

/* The last product then finds the first one's result where the third one's should be. */
TEST(a_read_of_what_the_memory_held_before) {
    tg_plan *plan = chain(true);
    swap_calls(plan, 2, 3);
    assert_finds(check_reads(plan), "call 2 (matmul) reads bytes from the wrong write");
}

TEST(a_read_that_is_one_element_off) {
    tg_plan *plan = chain(true);
    plan->calls[2].operands[0].offset -= 4;
    assert_finds(check_reads(plan), "wrong write");
}

TEST(too_little_scratch_memory) {
    tg_plan *plan = chain(true);
    plan->tasks[0].scratch_bytes--;
    assert_finds(check_reads(plan), "writes outside its memory");
}

TEST(a_call_that_is_left_out) {
    tg_plan *plan = chain(true);
    plan->tasks[0].call_count--;
    assert_finds(check_reads(plan), "is in no task");
}

TEST(a_launch_shared_with_a_call_that_needs_it) {
    tg_plan *plan = chain(true);
    plan->calls[0].calls_in_launch = plan->calls[1].calls_in_launch = 2;
    plan->calls[1].place_in_launch = 1;
    assert_finds(check_reads(plan), "nothing has written");
}

TEST(accesses_with_the_wrong_mode) {
    tg_plan *plan = chain(false);
    tg_plan_access *accesses = plan->tasks[1].accesses;
    accesses[2].mode = TG_READ;
    assert_finds(check_reads(plan), "may only read");
    accesses[0].mode = TG_WRITE;
    assert_finds(check_reads(plan), "nothing has written");
}

TEST(an_output_in_the_wrong_slot) {
    tg_plan *plan = chain(false);
    plan->outputs[0].slots[0] = plan->tasks[3].accesses[0].slot;
    assert_finds(check_reads(plan), "output 0 ends with the wrong bytes");
}

/* Its writer and its reader agree on the new place, so only the overlap is wrong. */
TEST(a_result_on_the_last_element_of_its_input) {
    tg_plan *plan = chain(true);
    plan->calls[1].operands[2].offset -= 4;
    plan->calls[2].operands[0].offset -= 4;
    assert_null(check_reads(plan));
    assert_finds(check_overlaps(plan), "overlap in scratch memory");
}

TEST(a_result_in_the_slot_of_an_input) {
    tg_plan *plan = chain(false);
    plan->tasks[3].accesses[2].slot = plan->tasks[0].accesses[0].slot;
    assert_finds(check_overlaps(plan), "overlap in a slot");
}

TEST(times_that_cannot_be) {
    tg_plan *plan = chain(false);
    plan->duration = plan->tasks[3].start;
    assert_finds(check_times(plan, &given.machine), "task 3 ends after the plan");
    plan->tasks[2].start = plan->tasks[1].start;
    assert_finds(check_times(plan, &given.machine), "task 2 starts before slot");
    plan->tasks[2].access_count = 0;
    assert_finds(check_times(plan, &given.machine), "task 2 starts while every worker is busy");
    plan->tasks[2].start = 0;
    assert_finds(check_times(plan, &given.machine), "task 2 is out of order");
}

TEST(an_understated_peak) {
    tg_plan *plan = chain(true);
    plan->peak_bytes[0]--;
    assert_finds(check_memories(plan, &given.machine), "peaks at 5120 bytes");
}

/* A GPU with room for little more than one product's operands. The first result is needed again at
 * the end, and so is offloaded meanwhile. */
static tg_plan *offloading_plan(void) {
    use_machine(1, 0);
    given.options.fusion = false;
    tg_tensor *a = matrix(64, 64);
    tg_plan_begin();
    tg_tensor *first = tg_matmul(a, a);
    tg_tensor *h = first;
    for (int product = 0; product < 3; product++) h = tg_matmul(h, a);
    end_graph(tg_matmul(h, first));
    limit_memory(&given.machine, 64 * 64 * 4 * 7 / 2);
    return sound_plan();
}

/* The first of its kind that is of a temporary. */
static tg_plan_move *move_of(const tg_plan *plan, tg_move_kind kind) {
    int m = 0;
    while (m < plan->move_count &&
           (plan->moves[m].kind != kind || plan->slots[plan->moves[m].slots[0]].input >= 0))
        m++;
    assert_true(m < plan->move_count);
    return &plan->moves[m];
}

TEST(a_missing_fetch) {
    tg_plan *plan = offloading_plan();
    move_of(plan, TG_FETCH)->slot_count = 0;
    assert_finds(check_memories(plan, &given.machine), "which no move has fetched");
}

TEST(a_fetch_that_starts_too_soon) {
    tg_plan *plan = offloading_plan();
    move_of(plan, TG_FETCH)->partner--;
    assert_finds(check_memories(plan, &given.machine), "peaks at");
    move_of(plan, TG_FETCH)->partner = -1;
    assert_finds(check_memories(plan, &given.machine), "waits for no room");
}

TEST(a_release_that_loses_the_content) {
    tg_plan *plan = offloading_plan();
    tg_plan_move *release = move_of(plan, TG_WRITE_BACK);
    release->kind = TG_DROP;
    assert_finds(check_memories(plan, &given.machine), "drops the only copy");
    release->kind = TG_DISCARD;
    assert_finds(check_memories(plan, &given.machine), "lost");
}

TEST(a_release_that_ends_too_late) {
    tg_plan *plan = offloading_plan();
    move_of(plan, TG_WRITE_BACK)->partner++;
    assert_finds(check_memories(plan, &given.machine), "peaks at");
}

TEST(an_understated_offload) {
    tg_plan *plan = offloading_plan();
    plan->offloaded_bytes--;
    assert_finds(check_memories(plan, &given.machine), "bytes are offloaded");
}

int main(void) {
    const struct CMUnitTest tests[] = {PASS_TEST(a_read_before_its_write),
                                       PASS_TEST(a_read_of_what_the_memory_held_before),
                                       PASS_TEST(a_read_that_is_one_element_off),
                                       PASS_TEST(too_little_scratch_memory),
                                       PASS_TEST(a_call_that_is_left_out),
                                       PASS_TEST(a_launch_shared_with_a_call_that_needs_it),
                                       PASS_TEST(accesses_with_the_wrong_mode),
                                       PASS_TEST(an_output_in_the_wrong_slot),
                                       PASS_TEST(a_result_on_the_last_element_of_its_input),
                                       PASS_TEST(a_result_in_the_slot_of_an_input),
                                       PASS_TEST(times_that_cannot_be),
                                       PASS_TEST(an_understated_peak),
                                       PASS_TEST(a_missing_fetch),
                                       PASS_TEST(a_fetch_that_starts_too_soon),
                                       PASS_TEST(a_release_that_loses_the_content),
                                       PASS_TEST(a_release_that_ends_too_late),
                                       PASS_TEST(an_understated_offload)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
