/* The forking and joining of cores within one StarPU task, under several policies. */
#include "runtime/exec/fork_join.h"
#include "runtime/platform/wait.h"
#include "tests/support/configuration.h"
#include "tests/support/suite.h"

#include <stdatomic.h>
#include <tilegrad/runtime.h>

enum { CORES = 4, LEADS = 3, CALLS = 200, PATIENCE_SECONDS = 30 };

static struct starpu_codelet codelet_of(starpu_cpu_func_t function) {
    return (struct starpu_codelet){.where = STARPU_CPU, .cpu_funcs = {function}};
}

static void submit_to(int core, struct starpu_codelet *codelet, void *argument) {
    struct starpu_task *task = starpu_task_create();
    task->cl = codelet;
    task->cl_arg = argument;
    task->execute_on_a_specific_worker = 1;
    task->workerid = (unsigned)core;
    assert_int_equal(starpu_task_submit(task), 0);
}

/* False if the count was not reached in time. */
static bool wait_until(const atomic_int *count, int wanted) {
    for (double end = tg_now() + PATIENCE_SECONDS; *count < wanted && tg_now() < end;) tg_yield();
    return *count >= wanted;
}

typedef struct {
    atomic_int begun;
    atomic_int ended;
    int core_of_part[CORES];
} meeting;

/* No part ends until all have begun, so no core can take two. */
static void meet(void *context, int part) {
    meeting *self = context;
    self->begun++;
    if (wait_until(&self->begun, CORES)) self->core_of_part[part] = starpu_worker_get_id();
}

static void lead_meeting(void **buffers, void *argument) {
    (void)buffers;
    tg_run_parts(CORES, meet, argument);
    tg_dismiss_cores();
}

TEST(each_part_runs_on_its_own_core_and_all_at_once) {
    struct starpu_codelet codelet = codelet_of(lead_meeting);
    for (int lead = 0; lead < CORES; lead++) {
        meeting held = {.core_of_part = {-1, -1, -1, -1}};
        submit_to(lead, &codelet, &held);
        starpu_task_wait_for_all();
        for (int part = 0; part < CORES; part++) assert_int_equal(held.core_of_part[part], part);
    }
}

static void note_core(void *context, int part) {
    ((meeting *)context)->core_of_part[part] = starpu_worker_get_id();
}

static void lead_alone(void **buffers, void *argument) {
    (void)buffers;
    meeting *self = argument;
    wait_until(&self->begun, CORES - 1);
    tg_run_parts(CORES, note_core, self);
    tg_dismiss_cores();
    self->ended++;
}

static void stay_away(void **buffers, void *argument) {
    (void)buffers;
    meeting *self = argument;
    self->begun++;
    wait_until(&self->ended, 1);
}

TEST(the_lead_does_all_the_parts_if_the_other_cores_are_busy) {
    struct starpu_codelet leading = codelet_of(lead_alone), busy = codelet_of(stay_away);
    meeting held = {0};
    for (int core = 0; core < CORES; core++) submit_to(core, core == 2 ? &leading : &busy, &held);
    starpu_task_wait_for_all();
    for (int part = 0; part < CORES; part++) assert_int_equal(held.core_of_part[part], 2);
}

/* Plain numbers, so that a sanitizer also checks that each call follows the one before. */
typedef struct {
    int runs[CORES];
    int wrong_counts;
} tally;

static void count_run(void *context, int part) {
    ((tally *)context)->runs[part]++;
}

static void lead_many_calls(void **buffers, void *argument) {
    (void)buffers;
    tally *self = argument;
    for (int call = 0; call < CALLS; call++) {
        int count = 1 + call * 7 % CORES;
        tg_run_parts(count, count_run, self);
        for (int part = 0; part < CORES; part++) {
            self->wrong_counts += self->runs[part] != (part < count);
            self->runs[part] = 0;
        }
        if (call % 3 == 0 || call == CALLS - 1) tg_dismiss_cores();
    }
}

TEST(each_part_runs_once_while_several_leads_compete) {
    struct starpu_codelet codelet = codelet_of(lead_many_calls);
    tally tallies[LEADS] = {0};
    for (int round = 0; round < 5; round++)
        for (int lead = 0; lead < 1 + round % LEADS; lead++)
            submit_to(lead, &codelet, &tallies[lead]);
    starpu_task_wait_for_all();
    for (int lead = 0; lead < LEADS; lead++) assert_int_equal(tallies[lead].wrong_counts, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_part_runs_on_its_own_core_and_all_at_once),
        cmocka_unit_test(the_lead_does_all_the_parts_if_the_other_cores_are_busy),
        cmocka_unit_test(each_part_runs_once_while_several_leads_compete),
    };
    const char *policies[] = {"tilegrad", "pinned", "lws", "dmdas"};
    int failures = 0;
    for (int p = 0; p < 4; p++) {
        if (configuration_start(&(configuration){.cpus = CORES, .scheduler = policies[p]}) != TG_OK)
            return 1;
        failures += cmocka_run_group_tests_name(policies[p], tests, NULL, NULL);
    }
    tg_shutdown();
    return failures > 0;
}
