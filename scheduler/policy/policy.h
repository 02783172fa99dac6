/* The StarPU scheduling policies: ours, StarPU's own by name, and a user's from a file. */
#ifndef TG_SCHEDULER_POLICY_POLICY_H
#define TG_SCHEDULER_POLICY_POLICY_H

#include "runtime/ir/plan.h"

#include <starpu.h>

extern const struct starpu_sched_policy tg_our_policy;

/* Finds the policy with this name or in this file; a NULL name means ours. Returns NULL, after
 * raising an error, if there is no such policy. */
struct starpu_sched_policy *tg_open_policy(const char *name);

/* False, after raising an error, if the open policy would hang on this machine. */
bool tg_policy_suits(const tg_machine *machine, bool free_placement);

/* Unloads a user's policy. Call it only after StarPU has shut down. */
void tg_close_policy(void);

/* The names of our policies and StarPU's, separated by spaces. */
const char *tg_policy_names(void);

/* The cost model's seconds for the task on any device, not only its planned one. The run-time
 * estimates start from this. */
double tg_task_time(const tg_plan *plan, const tg_plan_task *task, const tg_device *device);

#endif
