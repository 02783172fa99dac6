/* StarPU lets many of its environment variables overrule its configuration. Plans are made for the
 * workers and the policy that we asked for, so it must not see those that would change them. */
#ifndef TG_RUNTIME_PLATFORM_ENVIRONMENT_H
#define TG_RUNTIME_PLATFORM_ENVIRONMENT_H

#include <starpu.h>
#include <stdbool.h>

/* Calls starpu_init, with `folder` as the place of its performance models, and returns its result.
 * The environment is put back as it was before this returns. */
int tg_start_starpu(struct starpu_conf *conf, const char *folder);

/* Whether one of StarPU's variables has no effect, because we hide it or set its value. */
bool tg_overrules_variable(const char *name);

#endif
