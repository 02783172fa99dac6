/* Graphs of a program's own tile tasks: small ones whose best schedules can be worked out by hand,
 * and seeded ones that the checker goes through. */
#include "tests/scheduler/planner/checker.h"
#include "tests/scheduler/planner/drafts.h"

#include <stdlib.h>
#include <string.h>

enum { TILES = 12 };

static void never_called(const tg_tile *tile) {
    (void)tile;
}

/* Updates the first of one or two tiles. */
static void update(const char *name, double on_core, double on_gpu, tg_tensor *tile,
                   tg_tensor *other) {
    tg_custom_op op = tg_custom_op_defaults(name, other ? "MN,MN->MN" : "MN->MN", never_called);
    op.on_cuda = on_gpu > 0 ? never_called : NULL;
    op.updates[0] = 0;
    op.cpu_seconds = on_core;
    op.gpu_seconds = on_gpu;
    tg_apply_in_place(&op, (tg_tensor *[]){tile, other}, other ? 2 : 1);
}

static tg_tensor *tiles[TILES];

static void begin(int gpus, int cores, int64_t size) {
    use_machine(gpus, cores);
    for (int t = 0; t < TILES; t++) tiles[t] = matrix(size, size);
    tg_plan_begin();
}

/* The caller frees it. */
static tg_plan *checked_plan(void) {
    tg_plan *plan = tg_make_plan(end_graph(NULL), &given.options);
    assert_non_null(plan);
    const char *found = check_plan(plan, &given.machine);
    if (found) fail_msg("%s", found);
    return plan;
}

static int count_tasks(const tg_plan *plan, const char *name, int device) {
    int count = 0;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++)
        count += strcmp(task->name, name) == 0 && task->device == device;
    return count;
}

/* Four short tasks and then a chain of four. Only if the chain starts at once do two cores end in 4
 * seconds; in the order of recording they would take 6. */
TEST(the_longest_path_goes_first) {
    begin(0, 2, 2);
    for (int t = 1; t <= 4; t++) update("short", 1, 0, tiles[t], NULL);
    for (int link = 0; link < 4; link++) update("chain", 1, 0, tiles[0], NULL);
    tg_plan *plan = checked_plan();
    assert_int_equal(plan->task_count, 8);
    assert_float_equal(plan->duration, 4, 0.01);
    tg_plan_unref(plan);
}

TEST(unlike_gpus_share_the_tasks_by_their_speeds) {
    begin(2, 0, 100);
    given.machine.devices[1].product_rate *= 2;
    tg_custom_op op = tg_custom_op_defaults("product", "MN->MN", never_called);
    op.on_cuda = never_called;
    op.updates[0] = 0;
    op.work = TG_WORK_F32_PRODUCT;
    op.cost = 1e5;
    for (int t = 0; t < TILES; t++) tg_apply_in_place(&op, &tiles[t], 1);
    tg_plan *plan = checked_plan();
    assert_int_equal(count_tasks(plan, "product", 0), 4);
    assert_int_equal(count_tasks(plan, "product", 1), 8);
    assert_float_equal(plan->duration, 4, 0.01);
    tg_plan_unref(plan);
}

/* The tile has 400 bytes, and going to the core would save 2 seconds. */
static int panels_on_the_core(double link_rate) {
    begin(1, 1, 10);
    given.machine.devices[0].host_rate = link_rate;
    update("before", 100, 1, tiles[0], NULL);
    update("panel", 1, 3, tiles[0], NULL);
    update("after", 100, 1, tiles[0], NULL);
    tg_plan *plan = checked_plan();
    int count = count_tasks(plan, "panel", 1);
    tg_plan_unref(plan);
    return count;
}

TEST(an_op_that_is_poor_on_a_gpu_goes_to_a_core) {
    assert_int_equal(panels_on_the_core(4000), 1);
}

TEST(but_not_if_its_tile_would_travel_for_longer) {
    assert_int_equal(panels_on_the_core(100), 0);
}

/* The reader is the less urgent, but if the update overtook it, that would take a copy. */
TEST(an_update_waits_for_the_readers_of_the_old_value) {
    begin(0, 2, 2);
    update("first", 1, 0, tiles[0], NULL);
    update("reader", 1, 0, tiles[1], tiles[0]);
    update("second", 5, 0, tiles[0], NULL);
    tg_plan *plan = checked_plan();
    assert_int_equal(plan->slot_count, 2);
    assert_float_equal(plan->duration, 7, 0.01);
    tg_plan_unref(plan);
}

TEST(a_graph_with_a_batch_is_left_to_the_mesh) {
    use_machine(2, 0);
    tg_tensor *samples = matrix(8, 8), *other = matrix(8, 8);
    tg_set_batch_axis(samples, 0);
    tg_plan_begin();
    update("one", 1, 1, samples, NULL);
    update("another", 1, 1, other, NULL);
    tg_plan *plan = checked_plan();
    assert_false(plan->is_task_parallel);
    tg_plan_unref(plan);
}

static void check_random_graph(unsigned seed) {
    int gpus = (int)seed % 4;
    begin(gpus, 2 + rand_r(&seed) % 3, 64);
    if (gpus > 0 && seed % 2) limit_memory(&given.machine, sizeof(float) * 64 * 64 * 8);
    for (int n = 0; n < 80; n++) {
        tg_tensor *tile = tiles[rand_r(&seed) % TILES], *other = tiles[rand_r(&seed) % TILES];
        int kind = rand_r(&seed) % 8;
        if (kind == 0) other = tg_transpose(other, 0, 1);
        if (kind == 1) other = tg_exp(other);
        if (kind == 2) other = matrix(64, 64);
        update("task", 1e-3 * (1 + rand_r(&seed) % 20), 1e-3 * (rand_r(&seed) % 8), tile, other);
    }
    tg_plan *plan = checked_plan();
    assert_true(plan->is_task_parallel);
    tg_plan_unref(plan);
}

TEST(random_graphs_get_valid_plans) {
    for (unsigned seed = 0; seed < 40; seed++) {
        check_random_graph(seed);
        assert_int_equal(end_pass_test(NULL), 0);
        begin_pass_test(NULL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASS_TEST(the_longest_path_goes_first),
        PASS_TEST(unlike_gpus_share_the_tasks_by_their_speeds),
        PASS_TEST(an_op_that_is_poor_on_a_gpu_goes_to_a_core),
        PASS_TEST(but_not_if_its_tile_would_travel_for_longer),
        PASS_TEST(an_update_waits_for_the_readers_of_the_old_value),
        PASS_TEST(a_graph_with_a_batch_is_left_to_the_mesh),
        PASS_TEST(random_graphs_get_valid_plans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
