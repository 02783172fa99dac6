/* What a worker does for the kernels that it runs: it notes their failures, and keeps their
 * workspaces and their libraries' handles. kernel_services.c defines the functions that
 * runtime/ir/kernel.h promises to kernels. This header has those that the rest of the library
 * needs. */
#ifndef TG_RUNTIME_EXEC_KERNEL_SERVICES_H
#define TG_RUNTIME_EXEC_KERNEL_SERVICES_H

#include "runtime/platform/outcome.h"

enum { TG_MOST_RESOURCES = 16 };

struct tg_worker {
    _Alignas(64) tg_outcome *outcome; /* of the task at hand */
    int64_t
        task; /* that task's place in the order of submission, which seeds a simulation's noise */
    const tg_op *op; /* whose kernel is running, for messages */
    int resource_count;
    const tg_resource *resource_kinds[TG_MOST_RESOURCES];
    void *resources[TG_MOST_RESOURCES];
};

/* The state of the calling StarPU worker, which from now on notes failures in `outcome`. */
tg_worker *tg_begin_work(tg_outcome *outcome);

/* Runs the kernel of `planned` on a device of this kind. `count` is 1, except for calls that share
 * a GPU's launch, and both arrays have that many entries.
 *
 * Every kernel of a plan starts here. The simulator and the tests take this function's place with
 * the linker's --wrap, which works only because its caller is in another file. */
void tg_run_kernel(const tg_call *calls, const tg_plan_call *planned, int count,
                   tg_device_kind kind);

/* Frees what the workers have kept for their kernels. */
void tg_kernel_services_stop(void);

/* Runs a function outside any plan, on the worker of one of this rank's GPUs, and waits for it. The
 * function is given a call with no operands, and what fails under it is noted in `outcome`. */
void tg_run_on_gpu(int device, void (*function)(const tg_call *blank, void *context), void *context,
                   tg_outcome *outcome);

/* For such a function: runs an op's CUDA kernel, on the worker and the stream of `blank`. */
void tg_call_like(const tg_call *blank, const tg_op *op, tg_call call);
bool tg_call_has_failed(const tg_call *call);

#endif
