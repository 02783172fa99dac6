/* StarPU lets many of its environment variables overrule its configuration. Plans are made for the
 * workers and the policy that we asked for, so it must not see those that would change them. */
#ifndef TG_RUNTIME_PLATFORM_ENVIRONMENT_H
#define TG_RUNTIME_PLATFORM_ENVIRONMENT_H

#include <starpu.h>

/* starpu_init, with its models in `folder`. The variables are then put back. */
int tg_start_starpu(struct starpu_conf *conf, const char *folder);

#endif
