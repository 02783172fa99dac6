#include "runtime/exec/ranks/share.h"

#include "runtime/base/error.h"
#include "runtime/base/shape.h"
#include "runtime/exec/ranks/consistency.h"
#include "runtime/exec/ranks/heartbeat.h"
#include "runtime/exec/ranks/network.h"
#include "runtime/platform/cgroup.h"
#include "runtime/platform/gpu/gpu.h"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <limits.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/runtime.h>
#include <unistd.h>

typedef struct {
    char host[HOST_NAME_MAX + 1];
    cpu_set_t threads;
} core_claim;

typedef struct {
    uint64_t cards; /* a fingerprint of the host's name and the GPUs that the rank can use */
    int64_t wanted;
} gpu_claim;

static struct {
    core_claim given;          /* what the launcher gave this rank */
    cpu_set_t callers_binding; /* to be put back at tg_shutdown, if `is_rebound` */
    bool is_rebound;
    int far_rank; /* the last on another host than rank 0's, or 0 */
} cores;

static void add_place(int place, cpu_set_t *threads) {
    int numbers[CPU_SETSIZE];
    int count = omp_get_place_num_procs(place);
    if (count > CPU_SETSIZE) return;
    omp_get_place_proc_ids(place, numbers);
    for (int n = 0; n < count; n++) CPU_SET((size_t)numbers[n], threads);
}

/* oneDNN brings OpenMP along. Under OMP_PROC_BIND or OMP_PLACES, that binds the program to the
 * first of its places as it loads, and the job would seem to have been given one core. */
static void undo_openmps_binding(void) {
    int places = omp_get_num_places();
    if (sched_getaffinity(0, sizeof cores.callers_binding, &cores.callers_binding) != 0 ||
        places < 2)
        return;
    cpu_set_t threads;
    CPU_ZERO(&threads);
    add_place(0, &threads);
    if (!CPU_EQUAL(&threads, &cores.callers_binding)) return;
    for (int place = 1; place < places; place++) add_place(place, &threads);
    cores.is_rebound = sched_setaffinity(0, sizeof threads, &threads) == 0;
}

/* Where part `index` of `count` nearly equal ones starts. */
static int start_of_part(int total, int index, int count) {
    return index * total / count;
}

/* With more parts than things, each part still gets one, which it shares with others. */
static int size_of_part(int total, int index, int count) {
    int size = start_of_part(total, index + 1, count) - start_of_part(total, index, count);
    return (int)tg_min64(tg_max64(size, 1), total);
}

static bool bind_to_part(hwloc_topology_t host, hwloc_cpuset_t set, int index, int count) {
    hwloc_cpuset_from_glibc_sched_affinity(host, set, &cores.given.threads,
                                           sizeof cores.given.threads);
    if (hwloc_topology_restrict(host, set, 0) != 0) return false;
    int depth = hwloc_get_type_or_below_depth(host, HWLOC_OBJ_CORE);
    int core_count = (int)hwloc_get_nbobjs_by_depth(host, depth);
    int first = start_of_part(core_count, index, count);
    hwloc_bitmap_zero(set);
    for (int c = first; c < first + size_of_part(core_count, index, count); c++)
        hwloc_bitmap_or(set, set, hwloc_get_obj_by_depth(host, depth, (unsigned)c)->cpuset);
    return hwloc_set_cpubind(host, set, HWLOC_CPUBIND_THREAD) == 0;
}

static tg_status narrow_cores(int index, int count) {
    hwloc_topology_t host = NULL;
    hwloc_cpuset_t set = hwloc_bitmap_alloc();
    bool is_narrowed = set && hwloc_topology_init(&host) == 0 && hwloc_topology_load(host) == 0 &&
                       bind_to_part(host, set, index, count);
    cores.is_rebound |= is_narrowed;
    tg_status status =
        is_narrowed ? TG_OK : tg_raise(TG_ERROR_DEVICE, "cannot bind to a share of the cores: %m");
    if (host) hwloc_topology_destroy(host);
    hwloc_bitmap_free(set);
    return status;
}

static tg_status share_cores(int *ranks_on_host) {
    cores.given = (core_claim){0};
    cores.far_rank = 0;
    gethostname(cores.given.host, sizeof cores.given.host - 1);
    if (sched_getaffinity(0, sizeof cores.given.threads, &cores.given.threads) != 0)
        return tg_raise(TG_ERROR_DEVICE, "cannot tell which cores this rank was given: %m");
    core_claim *claims = calloc((size_t)tg_rank_count(), sizeof *claims);
    if (!claims) return tg_raise_out_of_memory();
    tg_status status = tg_check_and_gather(TG_TO_START, &cores.given, claims, sizeof cores.given);
    int rivals = 0;
    int earlier = 0;
    for (int r = 0; r < tg_rank_count() && status == TG_OK; r++) {
        tg_watch_add_host(claims[r].host);
        if (strcmp(claims[r].host, claims[0].host) != 0) cores.far_rank = r;
        if (r == tg_this_rank() || strcmp(claims[r].host, cores.given.host) != 0) continue;
        ++*ranks_on_host;
        CPU_AND(&claims[r].threads, &claims[r].threads, &cores.given.threads);
        if (CPU_COUNT(&claims[r].threads) == 0) continue;
        rivals++;
        earlier += r < tg_this_rank();
    }
    free(claims);
    return rivals > 0 ? narrow_cores(earlier, rivals + 1) : status;
}

tg_status tg_read_own_share(tg_topology *topology) {
    undo_openmps_binding();
    int ranks_on_host = 1;
    tg_status status = tg_peers ? share_cores(&ranks_on_host) : TG_OK;
    if (status == TG_OK) status = tg_topology_read(topology);
    if (status != TG_OK || ranks_on_host == 1) return status;
    topology->memory /= ranks_on_host;
    topology->core_count =
        (int)tg_min64(topology->core_count, tg_max64(tg_cgroup_cores() / ranks_on_host, 1));
    return TG_OK;
}

void tg_give_back_cores(void) {
    if (cores.is_rebound)
        sched_setaffinity(0, sizeof cores.callers_binding, &cores.callers_binding);
    cores.is_rebound = false;
}

static void deal_gpus(const gpu_claim *claims, int usable, tg_gpu_share *share) {
    gpu_claim own = claims[tg_this_rank()];
    int sharers = 1;
    for (int r = 0; r < tg_rank_count(); r++)
        sharers += r != tg_this_rank() && claims[r].cards == own.cards;
    int taken = 0;
    for (int r = 0, index = 0; r < tg_rank_count(); r++) {
        if (claims[r].cards != own.cards) continue;
        int count = claims[r].wanted == TG_AUTO ? size_of_part(usable, index, sharers)
                                                : (int)claims[r].wanted;
        if (r == tg_this_rank()) *share = (tg_gpu_share){usable, taken % usable, count, 1};
        taken += count;
        index++;
    }
    share->users = (int)tg_max64(tg_ceil_div(taken, usable), 1);
}

tg_status tg_share_gpus(int usable, int wanted, tg_gpu_share *share) {
    *share =
        (tg_gpu_share){.usable = usable, .count = wanted == TG_AUTO ? usable : wanted, .users = 1};
    if (!tg_peers) return TG_OK;
    gpu_claim own = {tg_fingerprint_bytes(0, cores.given.host, sizeof cores.given.host), wanted};
    for (int nth = 0; nth < usable; nth++)
        own.cards = tg_fingerprint(own.cards, tg_gpu_identity(nth));
    gpu_claim *claims = calloc((size_t)tg_rank_count(), sizeof *claims);
    if (!claims) return tg_raise_out_of_memory();
    tg_status status = tg_check_and_gather(TG_TO_START, &own, claims, sizeof own);
    if (status == TG_OK && usable > 0) deal_gpus(claims, usable, share);
    free(claims);
    return status;
}

tg_status tg_match_other_ranks(int *cpus, int gpus, const char *reason) {
    int64_t most[] = {*cpus, gpus};
    tg_status status = tg_agree_on_max(most, 2);
    if (*cpus == 0 && most[0] > 0) *cpus = 1;
    if (status != TG_OK || gpus > 0 || most[1] == 0) return status;
    return tg_raise(TG_ERROR_DEVICE, "other ranks have GPUs, but this one has none: %s", reason);
}

/* A rank's machine as it travels. */
typedef struct {
    int device_count;
    int64_t host_memory;
    tg_device devices[TG_MAX_OWN_DEVICES];
} machine_part;

static void add_devices(tg_machine *joined, const machine_part *all, tg_device_kind kind) {
    for (int r = 0; r < tg_rank_count(); r++) {
        for (const tg_device *device = all[r].devices;
             device < all[r].devices + all[r].device_count; device++) {
            if (device->kind != kind) continue;
            joined->devices[joined->device_count] = *device;
            joined->devices[joined->device_count++].rank = r;
        }
    }
}

static tg_status join_parts(tg_machine *machine, const machine_part *all) {
    static tg_device *devices; /* kept until the ranks next join */
    size_t count = 0;
    for (int r = 0; r < tg_rank_count(); r++) {
        count += (size_t)all[r].device_count;
        machine->host_memory = tg_min64(machine->host_memory, all[r].host_memory);
    }
    free(devices);
    devices = calloc(count + 1, sizeof *devices);
    if (!devices) return tg_raise_out_of_memory();
    machine->devices = devices;
    machine->device_count = 0;
    add_devices(machine, all, TG_DEVICE_CUDA);
    add_devices(machine, all, TG_DEVICE_CPU);
    return TG_OK;
}

tg_status tg_join_machines(tg_machine *machine) {
    if (!tg_peers) return TG_OK;
    machine_part own = {.device_count = machine->device_count, .host_memory = machine->host_memory};
    memcpy(own.devices, machine->devices, (size_t)own.device_count * sizeof *own.devices);
    machine_part *all = calloc((size_t)tg_rank_count(), sizeof *all);
    if (!all) return tg_raise_out_of_memory();
    tg_status status = tg_check_and_gather(TG_TO_START, &own, all, sizeof own);
    if (status == TG_OK) status = join_parts(machine, all);
    free(all);
    return status == TG_OK ? tg_find_network(machine, cores.far_rank) : status;
}
