/* The StarPU scheduling policies: ours, and StarPU's own by name. */
#ifndef TG_SCHEDULER_POLICY_H
#define TG_SCHEDULER_POLICY_H

#include <starpu.h>

/* NULL names ours. Gives NULL, after raising an error, for an unknown name. */
struct starpu_sched_policy *tg_find_policy(const char *name);

/* All the names, separated by spaces. */
const char *tg_policy_names(void);

#endif
