/* Starting and stopping StarPU on the cores and GPUs that the process was given. */
#ifndef TG_RUNTIME_EXEC_WORKERS_H
#define TG_RUNTIME_EXEC_WORKERS_H

#include <tilegrad/runtime.h>

struct starpu_sched_policy;

/* The options' `planned_moves` is also set if the policy wants them unasked. */
tg_status tg_workers_start(const tg_init_options *options, struct starpu_sched_policy *policy);

/* The graph lock is held, and every replay has finished. */
void tg_workers_stop(void);

#endif
