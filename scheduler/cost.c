#include "scheduler/cost.h"

double tg_kernel_time(const tg_device *device, bool is_product, double flops, double bytes) {
    return device->kernel_time + flops / (is_product ? device->product_rate : device->vector_rate) +
           bytes / device->memory_rate;
}

/* Beside a GPU the CPU would only hold the step up, so it takes part only in a forced split. */
static int devices_used(const tg_planner_options *options) {
    const tg_machine *machine = options->machine;
    bool has_idle_cpu = options->split == 0 && machine->device_count > 1 &&
                        machine->devices[machine->device_count - 1].kind == TG_DEVICE_CPU;
    return machine->device_count - has_idle_cpu;
}

int tg_place_count(const tg_planner_options *options) {
    int places = 0;
    for (int d = 0; d < devices_used(options); d++) places += options->machine->devices[d].workers;
    return places;
}

int tg_device_of_part(const tg_planner_options *options, int part) {
    return part < 0 ? 0 : part % devices_used(options);
}

int tg_worker_of_part(const tg_planner_options *options, int part) {
    const tg_device *device = &options->machine->devices[tg_device_of_part(options, part)];
    return part < 0 ? -1 : part / devices_used(options) % device->workers;
}
