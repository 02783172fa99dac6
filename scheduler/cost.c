#include "scheduler/cost.h"

double tg_kernel_time(const tg_device *device, bool is_product, double flops, double bytes) {
    return device->kernel_time + flops / (is_product ? device->product_rate : device->vector_rate) +
           bytes / device->memory_rate;
}

static bool has_cpu(const tg_machine *machine) {
    return machine->devices[machine->device_count - 1].kind == TG_DEVICE_CPU;
}

/* Beside a GPU the CPU would only hold the step up, so it takes part only in a forced split. */
static int devices_used(const tg_planner_options *options) {
    const tg_machine *machine = options->machine;
    bool has_idle_cpu = options->split == 0 && machine->device_count > 1 && has_cpu(machine);
    return machine->device_count - has_idle_cpu;
}

int tg_place_count(const tg_planner_options *options) {
    int places = 0;
    for (int d = 0; d < devices_used(options); d++) places += options->machine->devices[d].workers;
    return places;
}

int tg_part_for_op(const tg_planner_options *options, const tg_op *op, int part) {
    bool has_gpu = options->machine->devices[0].kind != TG_DEVICE_CPU;
    return has_gpu && !op->cuda ? TG_FIRST_CPU_PART + (part < 0 ? 0 : part) : part;
}

bool tg_can_place(const tg_planner_options *options, const tg_op *op) {
    return op->is_view || op->cuda || has_cpu(options->machine);
}

int tg_device_of_part(const tg_planner_options *options, int part) {
    if (part >= TG_FIRST_CPU_PART) return options->machine->device_count - 1;
    return part < 0 ? 0 : part % devices_used(options);
}

int tg_worker_of_part(const tg_planner_options *options, int part) {
    const tg_device *device = &options->machine->devices[tg_device_of_part(options, part)];
    if (part >= TG_FIRST_CPU_PART) return (part - TG_FIRST_CPU_PART) % device->workers;
    return part < 0 ? -1 : part / devices_used(options) % device->workers;
}
