/* What a StarPU worker does with one of our tasks: it calls the task's kernels in order. */
#ifndef TG_RUNTIME_EXEC_CODELET_H
#define TG_RUNTIME_EXEC_CODELET_H

#include "runtime/exec/replay.h"

#include <starpu.h>

void tg_codelets_start(tg_isa isa, bool tf32, bool free_placement);

/* Frees what the workers have kept for their kernels. */
void tg_codelets_stop(void);

/* For a worker that is between kernels. The next one to need a workspace allocates it anew. */
void tg_free_own_workspaces(void);

/* Runs a function outside any plan, on the worker of one of this rank's GPUs, and waits for it. The
 * function is given a call with no operands, and what fails under it is noted in `outcome`. */
void tg_run_on_gpu(int device, void (*function)(const tg_call *blank, void *context), void *context,
                   tg_outcome *outcome);

/* For such a function: runs an op's CUDA kernel, on the worker and the stream of `blank`. */
void tg_call_like(const tg_call *blank, const tg_op *op, tg_call call);
bool tg_call_has_failed(const tg_call *call);

/* It keeps any policy to workers like the planned one, unless placement is free. */
struct starpu_codelet *tg_codelet_for(const tg_submitted *submitted);

/* If a simulation sets this, it is called in place of every kernel. */
extern void (*tg_kernel_stand_in)(const tg_call *call, const tg_plan_call *planned);

/* If a test sets this, it is called on the worker's thread whenever a GPU's kernel has made its
 * launches, with the calls that those were for. */
extern void (*tg_kernel_witness)(const tg_call *calls, const tg_plan_call *planned, int count);

/* NULL for a task that someone else has submitted to StarPU. */
const tg_submitted *tg_submitted_of(const struct starpu_task *task);

#endif
