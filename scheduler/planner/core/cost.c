/* Prices kernels and transfers by a roofline: a fixed time, plus work over the device's rate. */
#include "scheduler/planner/core/cost.h"

#include "runtime/ir/spread.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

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

/* The cores invite each other, so their number doubles in about the time that a task takes to
 * start. */
double tg_fork_join_time(const tg_device *cores, int parts) {
    return parts > 1 ? cores->task_time * (1 + log2(parts)) : 0;
}

static double time_in_one_piece(const tg_device *device, const tg_plan_call *call,
                                const tg_account *account) {
    if (device->kind == TG_DEVICE_CPU && !call->op->is_custom)
        return tg_kernel_time(device, call->work, call->flops, call->bytes);
    double time = 0;
    for (int i = 0; i < account->count; i++)
        time += (double)account->launches[i].repeats *
                tg_time_at_speed(account->launches[i].speed,
                                 launch_time(device, &account->launches[i]));
    return time;
}

double tg_call_time(const tg_device *device, const tg_plan_call *call, const tg_account *account) {
    if (!call->spread) return time_in_one_piece(device, call, account);
    tg_call_part room;
    const tg_plan_call *largest = tg_part_of_call(call, 0, &room);
    tg_account of_part;
    tg_account_of(largest, device, false, &of_part);
    return time_in_one_piece(device, largest, &of_part) + call->spread->fork_join_time;
}

/* The GPU with the rates that this launch really meets in place of its main ones. */
static tg_device as_met_by(tg_device gpu, const tg_launch_account *launch) {
    if (gpu.tf32_rate > 0) gpu.product_rate = gpu.tf32_rate;
    if (gpu.sustained_rate > 0)
        gpu.bf16_product_rate = fmin(gpu.bf16_product_rate, gpu.sustained_rate);
    if (launch->is_attention && gpu.attention_rate > 0)
        gpu.bf16_product_rate = gpu.attention_rate / ATTENTION_SHARE;
    if (launch->instructions > 0 && gpu.instruction_rate > 0)
        gpu.vector_rate = gpu.instruction_rate * VECTOR_FLOPS_PER_INSTRUCTION;
    return gpu;
}

/* A program's own op is listed as "custom:" and its name. */
static double factor_of(const tg_device *gpu, const tg_plan_call *call) {
    char name[128];
    int length =
        snprintf(name, sizeof name, "%s%s", call->op->name, call->op->is_custom ? ":" : "");
    if (call->op->is_custom)
        tg_describe_op(call->op, call->attrs, name + length, sizeof name - (size_t)length);
    for (int f = 0; f < gpu->op_factor_count; f++)
        if (strcmp(gpu->op_factors[f].op, name) == 0) return gpu->op_factors[f].factor;
    return 1;
}

double tg_finer_call_time(const tg_device *device, const tg_plan_call *call,
                          const tg_account *account) {
    if (device->kind == TG_DEVICE_CPU) return tg_call_time(device, call, account);
    double time = 0;
    for (const tg_launch_account *launch = account->launches;
         launch < account->launches + account->count; launch++) {
        tg_device gpu = as_met_by(*device, launch);
        time +=
            (double)launch->repeats * tg_time_at_speed(launch->speed, launch_time(&gpu, launch));
    }
    return time * factor_of(device, call);
}

tg_device tg_as_one_worker(const tg_device *cores) {
    tg_device joint = *cores;
    joint.workers = 1;
    joint.product_rate *= cores->workers;
    joint.bf16_product_rate *= cores->workers;
    joint.f64_product_rate *= cores->workers;
    joint.vector_rate *= cores->workers;
    joint.memory_rate *= cores->workers;
    return joint;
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
