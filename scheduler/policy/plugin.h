/* A user's policy, from a shared object that was built on <tilegrad/policy.h>. */
#ifndef TG_SCHEDULER_POLICY_PLUGIN_H
#define TG_SCHEDULER_POLICY_PLUGIN_H

#include <starpu.h>
#include <stdbool.h>

/* Returns the policy that the file exports, or NULL after raising an error. Only one file is
 * loaded at a time. */
const struct starpu_sched_policy *tg_load_plugin(const char *path);

/* Whether one is loaded that has TG_WANT_PLANNED_MOVES. */
bool tg_plugin_wants_moves(void);

/* Does nothing if none is loaded. */
void tg_unload_plugin(void);

#endif
