/* The priorities and estimates that policies are given, as a running task finds them. */
#include "tests/support/checks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/policy.h>
#include <unistd.h>

enum { TASKS = 64, POISONED = 5, NONE = -1, NAP_MICROSECONDS = 1000 };

/* What each task saw when it last ran, by the number that the test gave it. */
static struct {
    int worker;
    int index;
    int priority;
    double planned;
    double estimate; /* as StarPU's policies ask for it */
} seen[TASKS];

static void nap(const tg_tile *tile) {
    struct starpu_task *task = starpu_task_get_current();
    int number = (int)tg_tile_number(tile, 0);
    int worker = seen[number].worker = starpu_worker_get_id();
    seen[number].index = tg_task_index(task);
    seen[number].priority = task->priority;
    seen[number].planned = tg_task_planned_duration(task);
    seen[number].estimate =
        starpu_task_worker_expected_length(task, (unsigned)worker, task->sched_ctx, 0) * 1e-6;
    if (tg_tile_number(tile, 1) > 0) usleep((useconds_t)tg_tile_number(tile, 1));
    *(float *)tg_tile_result(tile, 0) = *(const float *)tg_tile_input(tile, 0);
}

typedef struct {
    int count;
    double microseconds;
    int overrated; /* the task whose stated cost is 500 times the others' */
    int delayed;   /* the task that takes 500 times as long in this replay */
} naps;

/* Replays one plan of independent tasks, which are equal but for the overrated and the delayed
 * one. */
static void replay(naps wanted) {
    tg_scope scope = tg_scope_begin();
    tg_tensor *x = VECTOR(1);
    tg_tensor *results[TASKS];
    for (int t = 0; t < wanted.count; t++) {
        tg_custom_op op = tg_custom_op_defaults("nap", "N->N", nap);
        op.cost = t == wanted.overrated ? 500e6 : 1e6;
        op.numbers[0] = t;
        op.numbers[1] = wanted.microseconds * (t == wanted.delayed ? 500 : 1);
        results[t] = tg_apply(&op, &x, 1);
    }
    tg_realize_all(results, (size_t)wanted.count);
    tg_wait_all();
    assert_ok(tg_scope_end(scope));
}

static void start_under(const char *scheduler) {
    restart_with((configuration){.cpus = 2, .unfused = true, .scheduler = scheduler});
}

static void assert_both_workers_ran_16(void) {
    int on_first = 0;
    for (int t = 0; t < TASKS; t++) on_first += seen[t].worker == 0;
    assert_in_range(on_first, 16, TASKS - 16);
}

TEST(ours_shares_the_work_despite_a_poisoned_cost) {
    start_under("tilegrad");
    replay((naps){TASKS, NAP_MICROSECONDS, POISONED, NONE});
    assert_true(seen[POISONED].estimate > 400 * seen[0].estimate);
    assert_both_workers_ran_16();
}

static const char *const trusting[] = {"dmdas", "dmdar"};

/* StarPU's dmdas and dmdar never steal. They share the work only once three measurements have
 * replaced the wrong stated cost. */
TEST(starpus_recover_from_a_poisoned_cost) {
    for (size_t p = 0; p < COUNT(trusting); p++) {
        start_under(trusting[p]);
        for (int r = 0; r < 6; r++) replay((naps){TASKS, NAP_MICROSECONDS, POISONED, NONE});
        assert_both_workers_ran_16();
    }
}

TEST(one_wild_measurement_changes_nothing) {
    start_under("dmdas");
    for (int r = 0; r < 5; r++) replay((naps){TASKS, NAP_MICROSECONDS, NONE, NONE});
    replay((naps){TASKS, NAP_MICROSECONDS, NONE, POISONED});
    replay((naps){TASKS, NAP_MICROSECONDS, NONE, NONE});
    assert_true(seen[POISONED].estimate < 50e-6 * NAP_MICROSECONDS);
    assert_both_workers_ran_16();
}

/* A sleep may last longer than was asked, but never shorter. */
TEST(three_replays_that_agree_refine_the_estimate_but_not_the_plan) {
    start_under("tilegrad");
    for (int r = 0; r < 4; r++) {
        replay((naps){1, 20e3, NONE, NONE});
        assert_true(seen[0].planned < 1e-3);
        if (r < 3)
            assert_true(fabs(seen[0].estimate / seen[0].planned - 1) < 1e-6);
        else
            assert_true(seen[0].estimate >= 19.9e-3);
    }
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), 1);
}

/* Returns how many different priorities the tasks had. */
static int check_priorities(const char *scheduler) {
    start_under(scheduler);
    replay((naps){TASKS, 0, NONE, NONE});
    int by_index[TASKS];
    for (int t = 0; t < TASKS; t++) by_index[seen[t].index] = seen[t].priority;
    int levels = 1;
    for (int t = 1; t < TASKS; t++) {
        assert_true(by_index[t] <= by_index[t - 1]);
        levels += by_index[t] < by_index[t - 1];
    }
    return levels;
}

TEST(every_policy_gets_the_planned_order_as_finely_as_its_range_allows) {
    char *names = strdup(tg_info(TG_INFO_SCHEDULERS));
    int count = 0;
    for (char *rest = names, *name; (name = strsep(&rest, " ")); count++) {
        bool writes_its_own = strstr(name, "modular-heteroprio") || strstr(name, "graph_test");
        if (!writes_its_own && check_priorities(name) != (strcmp(name, "pheft") == 0 ? 2 : TASKS))
            fail_msg("%s lost some of the order", name);
    }
    free(names);
    assert_true(count > 10);

    setenv("STARPU_MIN_PRIO", "10", 1);
    setenv("STARPU_MAX_PRIO", "20", 1);
    assert_int_equal(check_priorities("dmdas"), 11);
    unsetenv("STARPU_MIN_PRIO");
    unsetenv("STARPU_MAX_PRIO");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        LISTED(ours_shares_the_work_despite_a_poisoned_cost),
        LISTED(starpus_recover_from_a_poisoned_cost), LISTED(one_wild_measurement_changes_nothing),
        LISTED(three_replays_that_agree_refine_the_estimate_but_not_the_plan),
        LISTED(every_policy_gets_the_planned_order_as_finely_as_its_range_allows)};
    return run_group(&(test_group){"costs", tests, COUNT(tests), .runs_once = true});
}
