/* Choosing workers on a described machine, and telling the planner what it may know of them. */
#include "simulation/assumed.h"

#include <math.h>

static tg_assumption assumed;

const tg_assumption *tg_assumed(void) {
    return &assumed;
}

static tg_status keep_gpus(tg_hardware *hardware, uint32_t ids, int wanted) {
    int present = hardware->gpu_count;
    if (ids >> present)
        return tg_raise(TG_ERROR_ARGUMENT, "--gpu-ids counts from 0, and %s has %d GPUs",
                        assumed.options.machine, present);
    hardware->gpu_count = 0;
    for (int g = 0; g < present; g++)
        if (ids == 0 || ids >> g & 1) hardware->gpus[hardware->gpu_count++] = hardware->gpus[g];
    if (wanted > hardware->gpu_count)
        return tg_raise(TG_ERROR_ARGUMENT, "%d GPUs were asked for, but %s has %d", wanted,
                        ids ? "--gpu-ids" : assumed.options.machine, hardware->gpu_count);
    if (wanted != TG_AUTO) hardware->gpu_count = wanted;
    return TG_OK;
}

/* Each GPU's worker needs a core to launch from. */
static tg_status count_cpus(const tg_hardware *hardware, int wanted) {
    int cores = (int)hardware->cpu.count;
    assumed.cpus = wanted == TG_AUTO ? (int)tg_max64(cores - hardware->gpu_count, 0) : wanted;
    if (assumed.cpus > cores)
        return tg_raise(TG_ERROR_ARGUMENT, "%d CPU workers were asked for, but %s has %d cores",
                        wanted, assumed.options.machine, cores);
    if (assumed.cpus + hardware->gpu_count > TG_MOST_CORES)
        return tg_raise(TG_ERROR_ARGUMENT, "a simulation has at most %d workers", TG_MOST_CORES);
    if (assumed.cpus + hardware->gpu_count == 0)
        return tg_raise(TG_ERROR_ARGUMENT, "there would be no worker: no CPU, and no GPU");
    return TG_OK;
}

static tg_device device_of(const tg_processor *processor) {
    return (tg_device){.kind = processor->kind,
                       .workers = 1,
                       .memory = (int64_t)processor->memory,
                       .product_rate = processor->product_rate,
                       .bf16_product_rate = processor->bf16_product_rate,
                       .f64_product_rate = processor->f64_product_rate,
                       .vector_rate = processor->vector_rate,
                       .memory_rate = processor->memory_rate,
                       .kernel_time = processor->kernel_time,
                       .task_time = processor->task_time};
}

static tg_device cpu_device(const tg_processor *cpu, int workers) {
    tg_device device = device_of(cpu);
    device.workers = workers;
    device.memory_rate = device.link_rate = fmin(cpu->core_memory_rate, cpu->memory_rate / workers);
    return device;
}

/* The planner is told the factors that the file lists, and not those that the simulator draws. */
static void list_op_factors(const tg_processor *gpu, tg_device *device) {
    tg_op_factor *factors = assumed.op_factors[device->index];
    for (int b = 0; b < gpu->bias_count; b++)
        factors[b] = (tg_op_factor){gpu->biases[b].op, gpu->biases[b].factor};
    device->op_factors = factors;
    device->op_factor_count = gpu->bias_count;
}

/* The planner's search has one rate for each link, so a shared one is divided among the GPUs in
 * use. Its forecast follows the wiring. */
static tg_device gpu_device(const tg_hardware *hardware, int index) {
    const tg_processor *gpu = &hardware->gpus[index];
    int on_switch = 0;
    bool all_have_nvlink = true;
    for (int g = 0; g < hardware->gpu_count; g++) {
        on_switch += hardware->gpus[g].pcie_switch == gpu->pcie_switch;
        all_have_nvlink &= hardware->gpus[g].nvlink_rate > 0;
    }
    tg_device device = device_of(gpu);
    device.index = index;
    device.tf32_rate = gpu->tf32_product_rate;
    device.sustained_rate = gpu->sustained_rate;
    device.attention_rate = gpu->attention_rate > 0 ? gpu->attention_rate : gpu->bf16_product_rate;
    device.instruction_rate = gpu->instruction_rate;
    device.launch_time = gpu->launch_time;
    device.wiring = (tg_wiring){.pcie_rate = gpu->pcie_rate,
                                .port = gpu->pcie_switch,
                                .port_rate = hardware->switch_rate,
                                .bridge_rate = hardware->host_rate,
                                .nvlink_rate = gpu->nvlink_rate};
    list_op_factors(gpu, &device);
    device.host_rate = fmin(fmin(gpu->pcie_rate, hardware->switch_rate / on_switch),
                            hardware->host_rate / hardware->gpu_count);
    device.link_rate = all_have_nvlink                    ? gpu->nvlink_rate
                       : on_switch == hardware->gpu_count ? gpu->pcie_rate
                                                          : device.host_rate;
    return device;
}

static void describe(const tg_hardware *hardware) {
    tg_description *description = &assumed.description;
    *description = (tg_description){.machine.devices = description->devices,
                                    .machine.submit_time = hardware->submit_time,
                                    .name = hardware->name,
                                    .checksum = hardware->checksum,
                                    .cpu_name = hardware->cpu.name,
                                    .cores = (int)hardware->cpu.count,
                                    .host_memory = (int64_t)hardware->cpu.memory};
    tg_machine *machine = &description->machine;
    size_t length = 0;
    for (int g = 0; g < hardware->gpu_count; g++) {
        description->data_sheets[g] = hardware->gpus[g].peaks;
        machine->devices[machine->device_count++] = gpu_device(hardware, g);
        length += (size_t)snprintf(description->gpu_report + length,
                                   sizeof description->gpu_report - length, "%s%s, %.1f GiB",
                                   g ? "\n" : "", hardware->gpus[g].name,
                                   hardware->gpus[g].memory / 0x1p30);
    }
    description->data_sheets[hardware->gpu_count] = hardware->cpu.peaks;
    if (assumed.cpus > 0)
        machine->devices[machine->device_count++] = cpu_device(&hardware->cpu, assumed.cpus);
}

tg_status tg_assume_machine(const tg_simulation_options *options, const tg_init_options *runtime) {
    assumed.options = *options;
    tg_status status = tg_read_changed_hardware(options->machine, options->changes,
                                                options->change_count, &assumed.hardware);
    if (status == TG_OK) status = keep_gpus(&assumed.hardware, options->gpu_ids, runtime->gpus);
    if (status == TG_OK) status = count_cpus(&assumed.hardware, runtime->cpus);
    if (status != TG_OK) return status;
    describe(&assumed.hardware);
    tg_use_description(&assumed.description);
    return TG_OK;
}
