/* Pairs the launches that the emulator saw a kernel make with the kernel's account, in which its op
 * states the launches, operations and bytes of the call. */
#ifndef TG_TOOLS_COUNTER_WITNESS_H
#define TG_TOOLS_COUNTER_WITNESS_H

#include "runtime/ir/planned_account.h"
#include "tools/emulator/emulator.h"

/* The work of one call of a kernel, or of several calls that share their launches. */
typedef struct {
    const tg_plan_call *calls;
    int call_count;
    int device;
    tg_account account;
    const emulated_event *launches;
    size_t launch_count;
} witnessed_kernel;

/* Both functions are called on any thread, but never two at a time. */
typedef struct {
    void (*kernel_ran)(const witnessed_kernel *kernel);
    void (*memory_event)(const emulated_event *event); /* an allocation, or a copy off a device */
} witness;

/* Call it while no task runs. */
void start_witnessing(witness listener);

int64_t launches_in(const tg_account *account);

static inline double flops_of(const emulated_event *product) {
    return 2.0 * (double)product->batches * (double)product->rows * (double)product->columns *
           (double)product->terms;
}

#endif
