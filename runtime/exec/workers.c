#include "runtime/exec/workers.h"

#include "runtime/base/c_locale.h"
#include "runtime/exec/codelet.h"
#include "runtime/exec/moves.h"
#include "runtime/exec/ranks/group.h"
#include "runtime/exec/ranks/share.h"
#include "runtime/memory/blocks.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/platform/address_space.h"
#include "runtime/platform/binding.h"
#include "runtime/platform/buses.h"
#include "runtime/platform/environment.h"
#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/gpu/library.h"
#include "runtime/platform/gpu/rates.h"
#include "runtime/platform/wait.h"

#include <errno.h>
#include <ftw.h>
#include <hwloc.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tg_topology topology;
static tg_machine machine;
static tg_machine own_machine; /* this rank's part of it */
static char gpu_report[2048];
static char cores_in_use[1024];
static const tg_description *description;

void tg_use_description(const tg_description *described) {
    description = described;
}

const tg_machine *tg_this_machine(void) {
    return &machine;
}

const tg_topology *tg_this_topology(void) {
    return &topology;
}

const char *tg_gpu_report(void) {
    return gpu_report;
}

const char *tg_cores_in_use(void) {
    return cores_in_use;
}

void tg_set_device_memory(int device, int64_t bytes) {
    machine.devices[device].memory = bytes;
}

void tg_set_host_memory(int64_t bytes) {
    machine.host_memory = bytes;
}

void tg_set_refused_paths(uint32_t paths) {
    for (int d = 0; d < machine.device_count; d++)
        if (machine.devices[d].kind == TG_DEVICE_CUDA) machine.devices[d].refused_paths = paths;
}

/* The stand-in for CUDA that the tests use is known by the name that it gives its devices. */
const char *tg_hardware_kind(void) {
    if (description) return "simulated";
    bool has_gpus = machine.devices[0].kind == TG_DEVICE_CUDA;
    return has_gpus && strstr(gpu_report, "Emulated GPU") ? "emulated" : "real";
}

bool tg_drives_gpus(void) {
    return !description && starpu_is_initialized() && starpu_cuda_worker_get_count() > 0;
}

int tg_device_of_worker(int worker) {
    bool is_gpu = starpu_worker_get_type(worker) == STARPU_CUDA_WORKER;
    const tg_device *device = machine.devices;
    while ((tg_peers && device->rank != tg_this_rank()) ||
           is_gpu != (device->kind == TG_DEVICE_CUDA) ||
           (is_gpu && device->index != starpu_worker_get_devid(worker)))
        device++;
    return (int)(device - machine.devices);
}

int tg_distance_between_workers(int a, int b) {
    return tg_thread_distance(&topology, (unsigned)starpu_worker_get_bindid(a),
                              (unsigned)starpu_worker_get_bindid(b));
}

static tg_status choose_gpus(int wanted, tg_gpu_share *share) {
    snprintf(gpu_report, sizeof gpu_report, "none was asked for");
    int usable = wanted == 0 ? 0 : tg_gpu_count(gpu_report, sizeof gpu_report);
    if (wanted >= TG_AUTO && wanted <= usable) return tg_share_gpus(usable, wanted, share);
    if (wanted > 0 && usable == 0)
        return tg_raise(TG_ERROR_ARGUMENT, "no GPU is usable: %s", gpu_report);
    return tg_raise(TG_ERROR_ARGUMENT, "%d GPUs were asked for, but %d %s usable", wanted, usable,
                    usable == 1 ? "is" : "are");
}

/* The rest is for the libraries' workspaces, and for the program itself. */
static int64_t memory_for_tensors(int64_t total, int64_t limit) {
    return tg_min64(total - total / 10, limit > 0 ? limit : INT64_MAX);
}

static void add_to_report(const char *format, ...) __attribute__((format(printf, 1, 2)));
static void add_to_report(const char *format, ...) {
    size_t length = strlen(gpu_report);
    locale_t callers = tg_use_c_locale();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(gpu_report + length, sizeof gpu_report - length, format, arguments);
    va_end(arguments);
    uselocale(callers);
}

/* StarPU resets no card as it starts, since it is given the buses' rates, so a context made here
 * is the one that the card's worker will use. */
static tg_status keep_to_free_memory(tg_device *gpu) {
    int64_t total = gpu->memory, free = tg_gpu_free_memory(gpu);
    gpu->memory = tg_dependable_memory(free, total);
    if (gpu->memory < total) add_to_report(", only %.1f GiB free", (double)free / 0x1p30);
    if (gpu->memory > 0) return TG_OK;
    return tg_raise(TG_ERROR_MEMORY,
                    "GPU %d has only %" PRId64 " of its %" PRId64 " MiB of memory free; end the "
                    "process that holds the rest, or leave the card out of CUDA_VISIBLE_DEVICES",
                    gpu->index, free >> 20, total >> 20);
}

static tg_status describe_gpus(const tg_gpu_share *share) {
    char reason[256], names[TG_MAX_DEVICES][160];
    if (!tg_has_gpu_library(TG_CUBLASLT, reason, sizeof reason))
        return tg_raise(TG_ERROR_DEVICE, "the GPUs cannot be used, because %s", reason);
    tg_device *gpus = machine.devices;
    machine.device_count = share->count;
    for (int g = 0; g < share->count; g++)
        tg_gpu_describe((share->first + g) % share->usable, &gpus[g], names[g], sizeof names[g]);
    bool has_nvlink = tg_gpu_describe_links(gpus, share->count);
    *gpu_report = '\0';
    for (int g = 0; g < share->count; g++) {
        add_to_report("%s%s, %.3g GB/s to the host%s", g > 0 ? "\n" : "", names[g],
                      gpus[g].host_rate / 1e9, has_nvlink ? ", NVLink" : "");
        tg_status status = keep_to_free_memory(&gpus[g]);
        if (status != TG_OK) return status;
        gpus[g].memory /= share->users;
    }
    return TG_OK;
}

static tg_status find_devices(const tg_init_options *options, int *cpus, int *gpus) {
    tg_gpu_share share;
    tg_status status = choose_gpus(options->gpus, &share);
    if (status != TG_OK) return status;
    *gpus = share.count;
    /* Each GPU's worker needs a core to launch from. */
    *cpus = options->cpus != TG_AUTO
                ? options->cpus
                : (int)tg_min64(tg_max64(topology.core_count - *gpus, 0), STARPU_MAXCPUS);
    if (*cpus < 0 || *cpus > STARPU_MAXCPUS)
        return tg_raise(TG_ERROR_ARGUMENT, "%d CPU workers were asked for; the range is 0 to %d",
                        *cpus, STARPU_MAXCPUS);
    if (*cpus + *gpus == 0)
        return tg_raise(TG_ERROR_ARGUMENT, "there would be no worker: no CPU, and no GPU (%s)",
                        gpu_report);
    status = tg_match_other_ranks(cpus, *gpus, gpu_report);
    if (status != TG_OK) return status;

    machine = (tg_machine){.submit_time = 4e-6, .network_rate = 10e9, .network_time = 20e-6};
    if (*gpus > 0) status = describe_gpus(&share);
    if (status != TG_OK) return status;
    if (*cpus > 0) machine.devices[machine.device_count++] = tg_cpu_device(&topology, *cpus);
    return TG_OK;
}

static tg_status take_described_devices(int *cpus, int *gpus) {
    if (!description) return tg_raise(TG_ERROR_ARGUMENT, "this program only simulates");
    machine = description->machine;
    topology.core_count = (int)tg_min64(description->cores, topology.thread_count);
    topology.memory = description->host_memory;
    snprintf(topology.name, sizeof topology.name, "%s", description->cpu_name);
    snprintf(gpu_report, sizeof gpu_report, "%s", description->gpu_report);
    for (int d = 0; d < machine.device_count; d++)
        *(machine.devices[d].kind == TG_DEVICE_CPU ? cpus : gpus) += machine.devices[d].workers;
    return TG_OK;
}

static tg_status keep_to_address_space(int workers) {
    int64_t room = tg_reserve_address_space(workers);
    if (room == 0)
        return tg_raise(
            TG_ERROR_MEMORY,
            "not enough memory: ulimit -v or -d leaves no room for %d workers and their tensors",
            workers);
    topology.memory = tg_min64(topology.memory, room);
    for (int d = 0; d < machine.device_count; d++)
        if (machine.devices[d].kind == TG_DEVICE_CPU) machine.devices[d].memory = topology.memory;
    return TG_OK;
}

static tg_status describe_machine(const tg_init_options *options, int *cpus, int *gpus) {
    tg_status status = tg_read_own_share(&topology);
    if (status == TG_OK)
        status = TG_IS_SIMULATED ? take_described_devices(cpus, gpus)
                                 : find_devices(options, cpus, gpus);
    if (status == TG_OK && !TG_IS_SIMULATED) status = keep_to_address_space(*cpus + *gpus);
    if (status != TG_OK) return status;
    for (tg_device *device = machine.devices; device < machine.devices + machine.device_count;
         device++) {
        int64_t limit = device->kind == TG_DEVICE_CPU ? options->memory : options->gpu_memory;
        device->memory = memory_for_tensors(device->memory, limit);
    }
    machine.host_memory = memory_for_tensors(topology.memory, options->memory);
    own_machine = machine;
    return tg_join_machines(&machine);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static tg_status start_in(const char *folder, struct starpu_conf *conf) {
    tg_buses buses = {topology.host_cores, topology.host_numa_nodes, tg_gpu_visible_count(),
                      &own_machine};
    if (!tg_write_buses(folder, &buses))
        return tg_raise(TG_ERROR_IO, "cannot write in the temporary folder %s: %s", folder,
                        strerror(errno));
    int result = tg_start_starpu(conf, folder);
    return result == 0 ? TG_OK
                       : tg_raise(TG_ERROR_DEVICE, "StarPU did not start: %s", strerror(-result));
}

/* StarPU keeps its models in a folder, aborts if it cannot write there, and is misled when two jobs
 * share it. So it gets a new one, for as long as it takes to start. */
static tg_status start_in_private_folder(struct starpu_conf *conf) {
    const char *parent = getenv("TMPDIR");
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/tilegrad-XXXXXX", parent && *parent ? parent : P_tmpdir);
    if (!mkdtemp(folder))
        return tg_raise(TG_ERROR_IO, "cannot make the temporary folder %s: %s", folder,
                        strerror(errno));
    tg_status status = start_in(folder, conf);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return status;
}

static void list_cores_in_use(void) {
#ifdef STARPU_HAVE_HWLOC
    hwloc_bitmap_t all = hwloc_bitmap_alloc();
    for (unsigned w = 0; all && w < starpu_worker_get_count(); w++) {
        hwloc_bitmap_t own = starpu_worker_get_hwloc_cpuset((int)w);
        if (own) hwloc_bitmap_or(all, all, own);
        hwloc_bitmap_free(own);
    }
    if (all) hwloc_bitmap_list_snprintf(cores_in_use, sizeof cores_in_use, all);
    hwloc_bitmap_free(all);
#endif
}

tg_status tg_workers_start(const tg_init_options *options, struct starpu_sched_policy *policy,
                           bool follows_plans) {
    int cpus = 0;
    int gpus = 0;
    /* A second start would succeed, and ignore what it is asked for. */
    if (starpu_is_initialized())
        return tg_raise(TG_ERROR_STATE, "init: the program has already started StarPU itself");
    tg_status status = describe_machine(options, &cpus, &gpus);
    if (status != TG_OK) return status;

    struct starpu_conf conf;
    starpu_conf_init(&conf);
    starpu_conf_noworker(&conf);
    conf.ncpus = cpus;
    conf.ncuda = gpus;
    conf.sched_policy = policy;
    conf.catch_signals = 0;
    conf.use_explicit_workers_bindid = 1;
    tg_choose_threads(&topology, own_machine.devices, gpus, cpus, conf.workers_bindid,
                      STARPU_NMAXWORKERS);
    conf.use_explicit_workers_cuda_gpuid = gpus > 0;
    for (int w = 0; w < STARPU_NMAXWORKERS && gpus > 0; w++)
        conf.workers_cuda_gpuid[w] = (unsigned)own_machine.devices[w % gpus].index;

    tg_forget_lasting_failure();
    tg_gpu_guard_starpu(own_machine.devices, gpus);
    tg_interface_start();
    tg_codelets_start(topology.isa, options->tf32, options->free_placement);
    status = start_in_private_folder(&conf);
    if (status != TG_OK) return status;
    tg_trust_buses();
    starpu_malloc_set_align(TG_ALIGNMENT);
    list_cores_in_use();
    /* A card that another process holds, for one, fails as its worker starts. */
    const tg_failure *failure = tg_lasting_failure();
    if (!failure && tg_replays_start()) {
        tg_blocks_start();
        tg_moves_start(follows_plans);
        return TG_OK;
    }
    status = failure ? tg_raise(failure->status, "%s", failure->message) : TG_ERROR_MEMORY;
    starpu_shutdown();
    return status;
}

void tg_workers_stop(void) {
    starpu_task_wait_for_all();
    tg_codelets_stop();
    tg_moves_stop();
    tg_pool_stop();
    tg_blocks_stop();
    tg_replays_stop();
    starpu_shutdown();
}
