/* What a StarPU worker does with one of our tasks: it calls the task's kernels in order. */
#ifndef TG_RUNTIME_EXEC_CODELET_H
#define TG_RUNTIME_EXEC_CODELET_H

#include "runtime/exec/replay.h"

#include <starpu.h>
#include <tilegrad/runtime.h>

void tg_codelets_start(tg_isa isa, const tg_init_options *options);

/* The codelet for a task. Whatever the policy, it lets only workers like the planned one run the
 * task, so that the bits do not depend on the policy. Free placement lifts that, and planned
 * moves narrow it to the planned device. */
struct starpu_codelet *tg_codelet_for(const tg_submitted *submitted);

/* NULL for a task that someone else has submitted to StarPU. */
const tg_submitted *tg_submitted_of(const struct starpu_task *task);

#endif
