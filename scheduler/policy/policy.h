/* The StarPU scheduling policies: ours, StarPU's own by name, and a user's from a file. */
#ifndef TG_SCHEDULER_POLICY_POLICY_H
#define TG_SCHEDULER_POLICY_POLICY_H

#include "runtime/ir/plan.h"

#include <starpu.h>
#include <tilegrad/runtime.h>

extern const struct starpu_sched_policy tg_our_policy;
extern const struct starpu_sched_policy tg_pinned_policy;

/* Finds the policy that the options name, and sets their `planned_moves` if it wants those. Returns
 * NULL, after raising an error, if there is no such policy or the options contradict it. */
struct starpu_sched_policy *tg_open_policy(tg_init_options *options);

/* False, after raising an error, if the open policy would hang on this machine. */
bool tg_policy_suits(const tg_machine *machine, const tg_init_options *options);

/* Unloads a user's policy. Call it only after StarPU has shut down. */
void tg_close_policy(void);

/* The names of our policies and StarPU's, separated by spaces. */
const char *tg_policy_names(void);

/* The cost model's seconds for the task on any device, not only its planned one. The run-time
 * estimates start from this. */
double tg_task_time(const tg_plan *plan, const tg_plan_task *task, const tg_device *device);

/* The first worker that can run a task, which is where our policies put one that is not ours. */
static inline int tg_first_worker_for(struct starpu_task *task) {
    unsigned worker = 0;
    while (!starpu_worker_can_execute_task_first_impl(worker, task, NULL)) worker++;
    return (int)worker;
}

#endif
