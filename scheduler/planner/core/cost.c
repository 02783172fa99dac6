/* Prices kernels and transfers by a roofline: a fixed time, plus work over the device's rate. */
#include "scheduler/planner/core/cost.h"

#include <math.h>

double tg_kernel_time(const tg_device *device, tg_work work, double flops, double bytes) {
    const double rates[] = {[TG_VECTOR_WORK] = device->vector_rate,
                            [TG_PRODUCT] = device->product_rate,
                            [TG_BF16_PRODUCT] = device->bf16_product_rate,
                            [TG_F64_PRODUCT] = device->f64_product_rate};
    double computing = flops / rates[work];
    double moving = bytes / device->memory_rate;
    /* A GPU hides one behind the other. A core packs its operands first, and then computes. */
    return device->kernel_time +
           (device->kind == TG_DEVICE_CUDA ? fmax(computing, moving) : computing + moving);
}

/* Fused attention reaches under half the rate of a plain product, since its softmax keeps the
 * tensor cores waiting. The vector rate is a quarter of the peak, at which a warp's instruction is
 * 64 operations, and a kernel issues instructions in about four cycles of five. */
static const double ATTENTION_SHARE = 0.45, VECTOR_FLOPS_PER_INSTRUCTION = 20;

static double launch_time(const tg_device *gpu, const tg_launch_account *launch) {
    double flops = launch->is_attention ? launch->flops / ATTENTION_SHARE : launch->flops;
    if (launch->instructions == 0) return tg_kernel_time(gpu, launch->work, flops, launch->bytes);
    /* The instructions include the vector arithmetic. */
    double issuing = tg_kernel_time(
        gpu, TG_VECTOR_WORK, launch->instructions * VECTOR_FLOPS_PER_INSTRUCTION, launch->bytes);
    if (launch->work == TG_VECTOR_WORK) return issuing;
    return fmax(issuing, tg_kernel_time(gpu, launch->work, flops, 0));
}

double tg_call_time(const tg_device *device, const tg_plan_call *call, const tg_account *account) {
    if (device->kind == TG_DEVICE_CPU && !call->op->is_custom)
        return tg_kernel_time(device, call->work, call->flops, call->bytes);
    double time = 0;
    for (int i = 0; i < account->count; i++)
        time += (double)account->launches[i].repeats *
                tg_time_at_speed(account->launches[i].speed,
                                 launch_time(device, &account->launches[i]));
    return time;
}

double tg_host_transfer_time(const tg_device *gpu, double bytes) {
    return gpu->kernel_time + bytes / gpu->host_rate;
}

double tg_transfer_time(const tg_machine *machine, int from, int to, double bytes) {
    const tg_device *a = &machine->devices[from];
    const tg_device *b = &machine->devices[to];
    if (a->rank != b->rank) return machine->network_time + bytes / machine->network_rate;
    if (a->kind != b->kind) return tg_host_transfer_time(a->kind == TG_DEVICE_CUDA ? a : b, bytes);
    return b->kernel_time + bytes / fmin(a->link_rate, b->link_rate);
}
