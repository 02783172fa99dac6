#include "tests/scheduler/planner/machines.h"

#include "runtime/base/arena.h"

#include <string.h>

static const tg_device cpu = {.kind = TG_DEVICE_CPU,
                              .memory = AMPLE_MEMORY,
                              .product_rate = 1e8,
                              .bf16_product_rate = 2e8,
                              .f64_product_rate = 5e7,
                              .vector_rate = 1e8,
                              .memory_rate = 1e8,
                              .link_rate = 1e8,
                              .kernel_time = 1e-6,
                              .task_time = 1e-5};

static const tg_device gpu = {.kind = TG_DEVICE_CUDA,
                              .workers = 1,
                              .memory = AMPLE_MEMORY,
                              .product_rate = 1e9,
                              .bf16_product_rate = 4e9,
                              .f64_product_rate = 5e8,
                              .vector_rate = 1e9,
                              .memory_rate = 1e9,
                              .link_rate = 2e8,
                              .host_rate = 1e8,
                              .kernel_time = 4e-6,
                              .task_time = 1e-5};

/* They last until the test program ends. */
static tg_device *new_devices(int count) {
    static tg_arena arena;
    return TG_NEW(&arena, tg_device, count);
}

tg_machine made_up_machine(int ranks, int gpus, int cores) {
    tg_machine machine = {.devices = new_devices(ranks * (gpus + 1)),
                          .host_memory = AMPLE_MEMORY,
                          .submit_time = 1e-6,
                          .network_rate = 5e7,
                          .network_time = 2e-5};
    for (int g = 0; g < ranks * gpus; g++) {
        tg_device *device = &machine.devices[machine.device_count++];
        *device = gpu;
        device->rank = g / gpus;
        device->index = g % gpus;
    }
    for (int rank = 0; rank < ranks && cores > 0; rank++) {
        tg_device *device = &machine.devices[machine.device_count++];
        *device = cpu;
        device->rank = rank;
        device->workers = cores;
    }
    return machine;
}

void limit_memory(tg_machine *machine, int64_t bytes) {
    machine->devices = memcpy(new_devices(machine->device_count), machine->devices,
                              (size_t)machine->device_count * sizeof *machine->devices);
    for (int d = 0; d < machine->device_count; d++)
        if (machine->devices[d].kind == machine->devices[0].kind)
            machine->devices[d].memory = bytes;
}
