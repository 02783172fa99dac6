#include "runtime/platform/topology.h"

#include "runtime/platform/binding.h"
#include "runtime/platform/cgroup.h"

#include <errno.h>
#include <hwloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Rough rates of one core. They only need to rank the planner's choices. */
static const struct {
    const char *name;
    double product_rate;
    double vector_rate;
} isas[TG_ISA_COUNT] = {
    [TG_ISA_BASELINE] = {"baseline", 20e9, 6e9},
    [TG_ISA_AVX2] = {"avx2", 65e9, 16e9},
    [TG_ISA_AVX512] = {"avx512", 110e9, 30e9},
};

const char *tg_isa_name(tg_isa isa) {
    return isas[isa].name;
}

static tg_isa best_isa(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return TG_ISA_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2"))
        return TG_ISA_AVX2;
#endif
    return TG_ISA_BASELINE;
}

static bool has_bf16_instructions(__attribute__((unused)) tg_isa isa) {
#ifdef __x86_64__
    return isa == TG_ISA_AVX512 && __builtin_cpu_supports("avx512bf16");
#else
    return false;
#endif
}

static tg_status choose_isa(tg_isa *isa) {
    const char *wanted = getenv("TILEGRAD_ISA");
    *isa = best_isa();
    if (!wanted || !*wanted) return TG_OK;
    for (tg_isa lower = 0; lower <= *isa; lower++) {
        if (strcmp(wanted, isas[lower].name) != 0) continue;
        *isa = lower;
        return TG_OK;
    }
    return tg_raise(TG_ERROR_ARGUMENT,
                    "TILEGRAD_ISA is \"%s\"; it takes baseline, avx2 or avx512, and this "
                    "processor's best is %s",
                    wanted, isas[*isa].name);
}

/* Cores are listed from the one after the caller's. A job that takes only some of them then leaves
 * the caller's free, and two such jobs seldom take the same ones. */
static void list_threads(hwloc_topology_t machine, hwloc_const_cpuset_t given,
                         hwloc_const_cpuset_t here, tg_topology *topology) {
    int depth = hwloc_get_type_or_below_depth(machine, HWLOC_OBJ_CORE);
    unsigned cores = hwloc_get_nbobjs_by_depth(machine, depth);
    topology->host_cores = (int)cores;
    hwloc_obj_t own = hwloc_get_next_obj_covering_cpuset_by_depth(machine, here, depth, NULL);
    unsigned first = own ? own->logical_index + 1 : 0;
    hwloc_cpuset_t usable = hwloc_bitmap_alloc();
    for (unsigned sibling = 0, found = 1; found && usable; sibling++) {
        found = 0;
        for (unsigned c = 0; c < cores && topology->thread_count < TG_MAX_THREADS; c++) {
            hwloc_obj_t core = hwloc_get_obj_by_depth(machine, depth, (first + c) % cores);
            hwloc_bitmap_and(usable, core->cpuset, given);
            hwloc_obj_t thread =
                hwloc_get_obj_inside_cpuset_by_type(machine, usable, HWLOC_OBJ_PU, sibling);
            if (!thread) continue;
            topology->threads[topology->thread_count++] = thread->logical_index;
            found++;
        }
        if (sibling == 0) topology->core_count = topology->thread_count;
    }
    hwloc_bitmap_free(usable);
}

/* From 2.11 on, hwloc shows the GPU's memory of a Grace Hopper as one more NUMA node. */
static void count_hosts_memory(hwloc_topology_t machine, tg_topology *topology) {
    for (hwloc_obj_t node = NULL;
         (node = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_NUMANODE, node));) {
        if (node->subtype && strcmp(node->subtype, "GPUMemory") == 0) continue;
        topology->host_numa_nodes++;
        topology->memory += (int64_t)node->attr->numanode.local_memory;
    }
}

/* 0 if it is not set, or is no count that Slurm could give. */
static int64_t slurms_count(const char *variable) {
    const char *text = getenv(variable);
    long long count = text ? strtoll(text, NULL, 10) : 0;
    return count > 0 && count <= INT32_MAX ? count : 0;
}

/* A site without control groups may poll the job's use, and kill it past what it asked for. Slurm
 * counts in MiB, and 0 stands for all of the node's. */
static int64_t slurms_memory(void) {
    int64_t mib = slurms_count("SLURM_MEM_PER_NODE");
    if (mib == 0) mib = slurms_count("SLURM_MEM_PER_CPU") * slurms_count("SLURM_CPUS_ON_NODE");
    if (mib == 0) mib = slurms_count("SLURM_MEM_PER_GPU") * slurms_count("SLURM_GPUS_ON_NODE");
    return mib > 0 && mib <= INT32_MAX ? mib << 20 : INT64_MAX;
}

tg_status tg_topology_read(tg_topology *topology) {
    *topology = (tg_topology){0};
    hwloc_topology_t machine = NULL;
    hwloc_cpuset_t given = hwloc_bitmap_alloc();
    hwloc_cpuset_t here = hwloc_bitmap_alloc();
    if (given && here && hwloc_topology_init(&machine) == 0 && hwloc_topology_load(machine) == 0 &&
        hwloc_get_cpubind(machine, given, HWLOC_CPUBIND_THREAD) == 0) {
        hwloc_get_last_cpu_location(machine, here, HWLOC_CPUBIND_THREAD);
        list_threads(machine, given, here, topology);
        tg_read_distances(machine, topology);
        count_hosts_memory(machine, topology);
        topology->memory =
            tg_min64(topology->memory, tg_min64(tg_cgroup_memory(), slurms_memory()));
        topology->core_count = (int)tg_min64(topology->core_count, tg_cgroup_cores());
        hwloc_obj_t package = hwloc_get_obj_by_type(machine, HWLOC_OBJ_PACKAGE, 0);
        const char *name = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;
        snprintf(topology->name, sizeof topology->name, "%s", name ? name : "unknown");
    }
    int cause = errno;
    if (machine) hwloc_topology_destroy(machine);
    hwloc_bitmap_free(given);
    hwloc_bitmap_free(here);
    if (topology->core_count == 0)
        return tg_raise(TG_ERROR_DEVICE, "hwloc finds no core for this process: %s",
                        strerror(cause));
    return choose_isa(&topology->isa);
}

/* What one core can draw from memory, and what a host's channels have for each of many cores. That
 * is a low figure for servers and desktops alike. Neither is measured, since the description, and
 * so the plan, must be the same when a run is resumed. */
#define CORE_MEMORY_RATE 25e9
#define SHARED_MEMORY_RATE 4e9

/* By themselves the cores need only rank ways to cut a step. Beside GPUs their rates decide how
 * much of it they get, so their sum must be one that a host can reach. */
tg_device tg_cpu_device(const tg_topology *topology, int workers, bool is_beside_gpus) {
    double shared_rate = fmax(CORE_MEMORY_RATE / workers, SHARED_MEMORY_RATE);
    return (tg_device){.kind = TG_DEVICE_CPU,
                       .workers = workers,
                       .memory = topology->memory,
                       .product_rate = isas[topology->isa].product_rate,
                       .bf16_product_rate = isas[topology->isa].product_rate *
                                            (has_bf16_instructions(topology->isa) ? 2 : 1),
                       .f64_product_rate = isas[topology->isa].product_rate / 2,
                       .vector_rate = isas[topology->isa].vector_rate,
                       .memory_rate = is_beside_gpus ? shared_rate : CORE_MEMORY_RATE,
                       .link_rate = 25e9,
                       .kernel_time = 0.5e-6,
                       .task_time = 6e-6};
}
