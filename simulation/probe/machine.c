/* Writes the machine file of the machine at hand. Its cores are measured. Its GPUs get the
 * planner's rates, which come from their nominal peaks. */
#include "io/support.h"
#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/trace/output_files.h"
#include "simulation/probe/fit.h"
#include "simulation/simulation.h"

#include <hwloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static tg_processor processor_of(const tg_device *device, const char *name) {
    tg_processor processor = {
        .kind = device->kind,
        .product_rate = device->product_rate,
        .bf16_product_rate = device->bf16_product_rate,
        /* A core's is not measured, and so is left to follow the measured rate for f32. */
        .f64_product_rate = device->kind == TG_DEVICE_CUDA ? device->f64_product_rate : 0,
        .vector_rate = device->vector_rate,
        .memory_rate = device->memory_rate,
        .kernel_time = device->kernel_time,
        .task_time = device->task_time};
    snprintf(processor.name, sizeof processor.name, "%.*s", (int)strcspn(name, ","), name);
    return processor;
}

static void describe_gpus(tg_hardware *hardware) {
    for (int g = 0; g < tg_count(TG_COUNT_GPU_WORKERS); g++) {
        tg_device card;
        char text[256];
        tg_gpu_describe(g, &card, text, sizeof text);
        tg_processor *gpu = &hardware->gpus[hardware->gpu_count++];
        *gpu = processor_of(&card, text);
        gpu->count = tg_gpu_multiprocessors(card.index);
        gpu->memory = (double)card.memory;
        gpu->peaks = tg_gpu_data_sheet(&card);
        gpu->tf32_product_rate = card.tf32_rate;
        gpu->sustained_rate = card.sustained_rate;
        gpu->attention_rate = card.attention_rate;
        gpu->launch_time = card.launch_time;
        hardware->latency = card.kernel_time;
        gpu->pcie_rate = hardware->switch_rate = card.host_rate;
        const tg_device *among_others = &tg_this_machine()->devices[g];
        if (among_others->link_rate > card.link_rate) gpu->nvlink_rate = among_others->link_rate;
        hardware->host_rate += among_others->host_rate;
    }
    hardware->gpus_per_switch = 1;
}

/* Finds the size of the last-level cache, and how many cores share one. In some virtual machines
 * hwloc knows of no cache, and the size then stays 0. */
static void find_cache(tg_processor *cpu) {
    cpu->cores_per_cache = cpu->count;
    hwloc_topology_t host;
    if (hwloc_topology_init(&host) != 0) return;
    hwloc_obj_t part =
        hwloc_topology_load(host) == 0 ? hwloc_get_obj_by_type(host, HWLOC_OBJ_PU, 0) : NULL;
    for (; part; part = part->parent) {
        if (!hwloc_obj_type_is_dcache(part->type)) continue;
        int cores = hwloc_get_nbobjs_inside_cpuset_by_type(host, part->cpuset, HWLOC_OBJ_CORE);
        cpu->cache_bytes = (double)part->attr->cache.size;
        cpu->cores_per_cache = fmin(fmax(cores, 1), cpu->count);
    }
    hwloc_topology_destroy(host);
}

/* An array this large does not fit in the caches, so going over it measures the memory. */
static int64_t bytes_to_stream(const tg_processor *cpu, int caches) {
    return (int64_t)fmin(fmax(4 * caches * cpu->cache_bytes, 64 << 20), cpu->memory / 8);
}

static void measure_cores(tg_hardware *hardware) {
    const tg_device *planned = tg_this_machine()->devices;
    tg_processor *cpu = &hardware->cpu;
    *cpu = processor_of(planned, tg_info(TG_INFO_CPU));
    cpu->count = planned->workers;
    cpu->memory = (double)tg_this_topology()->memory;
    cpu->cache_rate = planned->link_rate;
    cpu->product_time = planned->task_time;
    find_cache(cpu);
    cpu->core_memory_rate = tg_measure_streaming(bytes_to_stream(cpu, tg_cache_count(cpu)));
    cpu->memory_rate = cpu->count * cpu->core_memory_rate;

    tg_samples samples;
    tg_samples_begin(&samples);
    for (const tg_exercise *e = tg_exercises; e->make_model && tg_error() == TG_OK; e++)
        tg_sample_exercise(e, cpu, &samples);
    tg_fit_core(&samples, cpu);
    hardware->record_time = tg_median(samples.recording.items, samples.recording.count);
    hardware->submit_time = tg_median(samples.submitting.items, samples.submitting.count);
    cpu->task_time = tg_median(samples.switching.items, samples.switching.count);
    tg_samples_free(&samples);
}

static void measure_lone_core(tg_hardware *hardware) {
    tg_processor *cpu = &hardware->cpu;
    cpu->core_memory_rate =
        fmax(cpu->core_memory_rate, tg_measure_streaming(bytes_to_stream(cpu, 1)));
}

/* Starts these workers, calls `examine`, and stops them. Shutting down forgets the thread's error,
 * so that is raised again. */
static void with_workers(int cpus, int gpus, void (*examine)(tg_hardware *hardware),
                         tg_hardware *hardware) {
    tg_init_options options = tg_init_defaults();
    options.cpus = cpus;
    options.gpus = gpus;
    options.alone = true;
    if (tg_error() != TG_OK || tg_init(&options) != TG_OK) return;
    examine(hardware);
    tg_status status = tg_error();
    char message[512];
    snprintf(message, sizeof message, "%s", tg_error_message());
    tg_shutdown();
    if (status != TG_OK) tg_raise(status, "%s", message);
}

tg_status tg_write_machine_file(const char *path, const tg_init_options *runtime) {
    if (tg_check_output(path, TG_OUTPUT_MACHINE) != TG_OK) return tg_error();
    tg_hardware *hardware = tg_zeroed(1, sizeof *hardware);
    if (!hardware) return tg_error();
    if (gethostname(hardware->name, sizeof hardware->name - 1) != 0 || !*hardware->name)
        snprintf(hardware->name, sizeof hardware->name, "unnamed");
    with_workers(runtime->cpus, runtime->gpus, describe_gpus, hardware);
    /* The file counts all cores, and each GPU's worker takes one besides the CPU workers'. */
    int cores = runtime->cpus == TG_AUTO ? TG_AUTO : runtime->cpus + hardware->gpu_count;
    with_workers(cores, 0, measure_cores, hardware);
    with_workers(1, 0, measure_lone_core, hardware);
    if (tg_error() == TG_OK) tg_write_hardware(hardware, path);
    free(hardware);
    return tg_error();
}
