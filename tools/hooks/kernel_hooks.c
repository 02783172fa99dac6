#include "tools/hooks/kernel_hooks.h"

#include "runtime/exec/kernel_services.h"
#include "runtime/platform/gpu/gpu.h"
#include "simulation/simgrid/redirect.h"

#include <string.h>

REDIRECT(tg_run_kernel);

enum { NAN_BYTE = 0xFF };

kernel_hook_set kernel_hooks;

static _Thread_local bool runs_kernel;

bool is_within_kernel(void) {
    return runs_kernel;
}

static void poison(const tg_call *call, const tg_plan_call *planned, tg_device_kind kind) {
    for (int o = 0; o < call->output_count; o++) {
        size_t bytes = (size_t)planned->operands[call->input_count + o].fresh_bytes;
        if (bytes == 0) continue;
        if (kind == TG_DEVICE_CPU)
            memset(call->outputs[o].data, NAN_BYTE, bytes);
        else
            tg_gpu_fill(call->outputs[o].data, NAN_BYTE, bytes);
    }
}

void INSTEAD_OF(tg_run_kernel)(const tg_call *calls, const tg_plan_call *planned, int count,
                               tg_device_kind kind) {
    for (int c = 0; c < count && kernel_hooks.poison; c++) poison(&calls[c], &planned[c], kind);
    if (kernel_hooks.before_kernel) kernel_hooks.before_kernel(planned->op->name);
    runs_kernel = true;
    ORIGINAL(tg_run_kernel)(calls, planned, count, kind);
    runs_kernel = false;
    if (kernel_hooks.after_gpu_kernel && kind == TG_DEVICE_CUDA)
        kernel_hooks.after_gpu_kernel(calls, planned, count);
}
