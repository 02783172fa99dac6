/* The StarPU scheduling policies: ours, StarPU's own by name, and a user's from a file. */
#ifndef TG_SCHEDULER_POLICY_POLICY_H
#define TG_SCHEDULER_POLICY_POLICY_H

#include "runtime/ir/plan.h"

#include <starpu.h>

extern const struct starpu_sched_policy tg_our_policy;

/* NULL names ours. Gives NULL, after raising an error, for a name or a file that is no policy. */
struct starpu_sched_policy *tg_open_policy(const char *name);

/* False, after raising an error, if the open policy would hang on this machine. */
bool tg_policy_suits(const tg_machine *machine, bool free_placement);

/* Once StarPU no longer runs it. */
void tg_close_policy(void);

/* All the names, separated by spaces. */
const char *tg_policy_names(void);

/* A tg_cost_model. */
double tg_task_time(const tg_plan *plan, const tg_plan_task *task, const tg_device *device);

#endif
