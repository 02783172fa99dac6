/* Lets a test or a tool act around every kernel that a plan runs. The library has no such hooks: a
 * program that links the target kernel_hooks has the linker send tg_run_kernel through them. */
#ifndef TG_TOOLS_HOOKS_KERNEL_HOOKS_H
#define TG_TOOLS_HOOKS_KERNEL_HOOKS_H

#include "runtime/ir/plan.h"

/* Set these while no task is running. The functions are called on the worker's thread. */
typedef struct {
    /* Fills each buffer with NaN bytes before its first kernel writes it, so that an element that
     * no kernel writes cannot pass for a result. */
    bool poison;

    /* Once for each kernel, and once for all the calls that share a launch. */
    void (*before_kernel)(const char *op_name);

    /* When a GPU's kernel has made its launches, with the calls that those were for. */
    void (*after_gpu_kernel)(const tg_call *calls, const tg_plan_call *planned, int count);
} kernel_hook_set;

extern kernel_hook_set kernel_hooks;

/* Whether the calling thread is running a kernel. */
bool is_within_kernel(void);

#endif
