/* Starting and stopping StarPU on the cores and GPUs that the process was given. */
#ifndef TG_RUNTIME_EXEC_WORKERS_H
#define TG_RUNTIME_EXEC_WORKERS_H

#include <tilegrad/runtime.h>

struct starpu_sched_policy;

/* `follows_plans` says that the policy runs each task on its planned device. Only then can the
 * plans' own moves of data be submitted (runtime/exec/moves.h). */
tg_status tg_workers_start(const tg_init_options *options, struct starpu_sched_policy *policy,
                           bool follows_plans);

/* The graph lock is held, and every replay has finished. */
void tg_workers_stop(void);

#endif
