/* A policy that asks for the plan's moves, and gives each task to the last worker that may run it.
 */
#include <tilegrad/policy.h>

static int push_task(struct starpu_task *task) {
    unsigned worker = starpu_worker_get_count() - 1;
    while (!starpu_worker_can_execute_task_first_impl(worker, task, NULL)) worker--;
    return starpu_push_local_task((int)worker, task, 0);
}

static const struct starpu_sched_policy policy = {.push_task = push_task, .policy_name = "last"};
TG_EXPORT_POLICY(policy);
TG_WANT_PLANNED_MOVES;
