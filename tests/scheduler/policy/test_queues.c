/* Who takes which task, with the time given by the test, on a machine that hwloc makes up. */
#include "runtime/platform/binding.h"
#include "scheduler/policy/queues.h"
#include "tests/support/suite.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { MEMBERS = 256, PER_CACHE = 8, PER_NODE = 32, PER_SOCKET = 128 };

static tg_queue members[MEMBERS];
static tg_queues queues;
static struct starpu_task tasks[2 * MEMBERS];
static size_t task_count;

static int start(void **state) {
    (void)state;
    tg_topology topology;
    setenv("HWLOC_SYNTHETIC", "package:2 group:4 [numa(memory=8GB)] l3:4 core:8 pu:1", 1);
    if (tg_topology_read(&topology) != TG_OK) return -1;
    for (unsigned m = 0; m < MEMBERS; m++)
        members[m] = (tg_queue){.distance_to_next = tg_thread_distance(&topology, m, m + 1)};
    queues = (tg_queues){
        .count = MEMBERS, .members = members, .shared_distance = topology.shared_distance};
    tg_queues_start(&queues);
    task_count = 0;
    return 0;
}

static int stop(void **state) {
    (void)state;
    tg_queues_stop(&queues);
    return 0;
}

/* Gives the owner a task of 1 s, whose data takes 0.1 s to reach another cache. The task's workerid
 * remembers that owner. */
static struct starpu_task *give(int owner, int priority, double now) {
    struct starpu_task *task = &tasks[task_count++];
    *task = (struct starpu_task){.priority = priority,
                                 .predicted = 1e6,
                                 .predicted_transfer = 1e5,
                                 .workerid = (unsigned)owner};
    tg_queues_give(&queues, owner, task, now);
    return task;
}

static void make_busy(int member, double from, double until) {
    tg_queues_begin(&queues, member, &(struct starpu_task){.predicted = (until - from) * 1e6},
                    from);
}

static int levels_between(int a, int b) {
    return (a != b) + (a / PER_CACHE != b / PER_CACHE) + (a / PER_NODE != b / PER_NODE) +
           (a / PER_SOCKET != b / PER_SOCKET);
}

TEST(a_member_takes_its_own_in_the_order_of_priority) {
    const int priorities[] = {5, 9, 1, 7, 3, 0, 8, 2, 6, 4};
    for (size_t p = 0; p < COUNT(priorities); p++) give(70, priorities[p], 0);
    give(71, 100, 0);
    assert_true(tg_queues_backlog(&queues, 70, 0) == 10);
    for (int priority = 9; priority >= 0; priority--)
        assert_int_equal(tg_queues_take(&queues, 70, 1)->priority, priority);
    assert_true(tg_queues_backlog(&queues, 70, 1) == 0);
}

/* The farther tasks have the higher priorities, so only distance can put the near ones first. */
TEST(a_thief_goes_nearest_first) {
    for (int m = 0; m < MEMBERS; m++) make_busy(m, 0, 10);
    const int thieves[] = {0, 7, 8, 63, 64, 127, 128, 203, 255};
    for (size_t t = 0; t < COUNT(thieves); t++) {
        int thief = thieves[t];
        task_count = 0;
        for (int m = 0; m < MEMBERS; m++) give(m, levels_between(thief, m), 0);
        for (int taken = 0; taken < MEMBERS; taken++) {
            struct starpu_task *task = tg_queues_take(&queues, thief, 1);
            assert_non_null(task);
            assert_int_equal(levels_between(thief, (int)task->workerid), levels_between(0, taken));
        }
        assert_null(tg_queues_take(&queues, thief, 1));
    }
}

TEST(of_equally_near_tasks_the_most_urgent_is_taken) {
    for (int m = 1; m < PER_CACHE; m++) make_busy(m, 0, 10);
    for (int m = 1; m < PER_CACHE; m++) give(m, m * 3 % 7, 0);
    for (int priority = 6; priority >= 0; priority--)
        assert_int_equal(tg_queues_take(&queues, 0, 1)->priority, priority);
}

TEST(an_idle_owner_has_a_moment_to_claim_its_task) {
    struct starpu_task *task = give(1, 0, 5);
    assert_null(tg_queues_take(&queues, 0, 5 + 1e-6));
    assert_ptr_equal(tg_queues_take(&queues, 0, 5 + 1e-3), task);
    task = give(1, 1, 6);
    give(1, 0, 6);
    assert_ptr_equal(tg_queues_take(&queues, 0, 6), task);
}

TEST(a_task_leaves_its_cache_only_if_that_is_quicker_than_waiting) {
    const struct {
        int thief;
        double now;
        bool steals;
    } cases[] = {{PER_CACHE, 9.95, false},
                 {PER_CACHE, 9.85, true},
                 {PER_CACHE, 10.01, true},
                 {PER_CACHE - 1, 9.95, true}};
    make_busy(0, 0, 10);
    for (size_t c = 0; c < COUNT(cases); c++) {
        give(0, 0, 1);
        assert_int_equal(tg_queues_take(&queues, cases[c].thief, cases[c].now) != NULL,
                         cases[c].steals);
        tg_queues_take(&queues, 0, 11);
    }
}

static void *sleep_long(void *member) {
    return tg_queues_sleep(&queues, *(int *)member, 60) ? member : NULL;
}

static bool is_asleep(int member) {
    return queues.asleep.words[member / 64] >> member % 64 & 1;
}

TEST(a_spare_task_wakes_the_nearest_sleeper) {
    int sleepers[] = {100, 96, 127, 3, 128};
    pthread_t threads[COUNT(sleepers)];
    for (size_t s = 0; s < COUNT(sleepers); s++) {
        assert_int_equal(pthread_create(&threads[s], NULL, sleep_long, &sleepers[s]), 0);
        while (!is_asleep(sleepers[s])) usleep(100);
        /* The sleeper holds its lock until it waits, so taking the lock shows that it does wait. */
        tg_monitor_enter(&members[sleepers[s]].monitor);
        tg_monitor_leave(&members[sleepers[s]].monitor);
    }
    for (size_t s = 0; s < COUNT(sleepers); s++) {
        give(sleepers[0], 0, 0);
        assert_false(is_asleep(sleepers[s]));
        void *was_woken;
        assert_int_equal(pthread_join(threads[s], &was_woken), 0);
        assert_non_null(was_woken);
        for (size_t later = s + 1; later < COUNT(sleepers); later++)
            assert_true(is_asleep(sleepers[later]));
    }
}

#define WITH_QUEUES(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_QUEUES(a_member_takes_its_own_in_the_order_of_priority),
        WITH_QUEUES(a_thief_goes_nearest_first),
        WITH_QUEUES(of_equally_near_tasks_the_most_urgent_is_taken),
        WITH_QUEUES(an_idle_owner_has_a_moment_to_claim_its_task),
        WITH_QUEUES(a_task_leaves_its_cache_only_if_that_is_quicker_than_waiting),
        WITH_QUEUES(a_spare_task_wakes_the_nearest_sleeper)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
