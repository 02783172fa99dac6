/* A scheduling policy in a shared object. Each ready task goes to the worker, among those of its
 * planned device, that is expected to end it first.
 *
 *     tilegrad train --sched build/lib/policies/earliest_end.so */
#include <math.h>
#include <stdatomic.h>
#include <tilegrad/policy.h>

/* When each worker will have done what it has been given, in seconds. Any thread may push, and an
 * update that is lost to a race only makes a guess worse. */
static _Atomic double free_at[STARPU_NMAXWORKERS];

static bool may_run(struct starpu_task *task, int worker) {
    if (tg_task_is_planned(task)) return tg_worker_device(worker) == tg_task_device(task);
    return starpu_worker_can_execute_task_first_impl((unsigned)worker, task, NULL);
}

static int push_task(struct starpu_task *task) {
    double now = starpu_timing_now() * 1e-6;
    double earliest = INFINITY;
    int best = 0;
    for (int worker = 0; worker < (int)starpu_worker_get_count(); worker++) {
        if (!may_run(task, worker)) continue;
        double end = fmax(now, free_at[worker]) + tg_task_estimate(task, worker);
        if (end < earliest || (end == earliest && worker == tg_task_worker(task))) {
            earliest = end;
            best = worker;
        }
    }
    free_at[best] = earliest;
    /* StarPU keeps this queue in the order of priority, and wakes the worker. */
    return starpu_push_local_task(best, task, 0);
}

static const struct starpu_sched_policy policy = {.push_task = push_task,
                                                  .policy_name = "earliest-end"};
TG_EXPORT_POLICY(policy);
