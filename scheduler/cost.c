#include "scheduler/cost.h"

#include <math.h>

double tg_kernel_time(const tg_device *device, tg_work work, double flops, double bytes) {
    const double rates[] = {[TG_VECTOR_WORK] = device->vector_rate,
                            [TG_PRODUCT] = device->product_rate,
                            [TG_BF16_PRODUCT] = device->bf16_product_rate};
    double computing = flops / rates[work];
    double moving = bytes / device->memory_rate;
    /* A GPU hides one behind the other. A core packs its operands first, and then computes. */
    return device->kernel_time +
           (device->kind == TG_DEVICE_CUDA ? fmax(computing, moving) : computing + moving);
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
