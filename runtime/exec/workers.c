#include "runtime/exec/workers.h"

#include "runtime/exec/codelet.h"
#include "runtime/exec/devices.h"
#include "runtime/exec/fork_join.h"
#include "runtime/exec/kernel_services.h"
#include "runtime/exec/moves.h"
#include "runtime/exec/submit.h"
#include "runtime/exec/unchecked.h"
#include "runtime/memory/gpu_memory.h"
#include "runtime/memory/host_memory.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/platform/binding.h"
#include "runtime/platform/buses.h"
#include "runtime/platform/environment.h"
#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/numa.h"

#include <errno.h>
#include <ftw.h>
#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static tg_status start_in(const tg_platform *platform, const char *folder,
                          struct starpu_conf *conf) {
    tg_buses buses = {platform->topology.host_cores, platform->topology.host_numa_nodes,
                      tg_gpu_visible_count(), &platform->own_machine};
    if (!tg_write_buses(folder, &buses))
        return tg_raise(TG_ERROR_IO, "cannot write in the temporary folder %s: %s", folder,
                        strerror(errno));
    int result = tg_start_starpu(conf, folder);
    return result == 0 ? TG_OK
                       : tg_raise(TG_ERROR_DEVICE, "StarPU did not start: %s", strerror(-result));
}

/* StarPU keeps its models in a folder, aborts if it cannot write there, and is misled when two jobs
 * share it. So it gets a new one, for as long as it takes to start. */
static tg_status start_in_private_folder(const tg_platform *platform, struct starpu_conf *conf) {
    const char *parent = getenv("TMPDIR");
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/tilegrad-XXXXXX", parent && *parent ? parent : P_tmpdir);
    if (!mkdtemp(folder))
        return tg_raise(TG_ERROR_IO, "cannot make the temporary folder %s: %s", folder,
                        strerror(errno));
    tg_status status = start_in(platform, folder, conf);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return status;
}

static void list_cores_in_use(__attribute__((unused)) tg_platform *platform) {
#ifdef STARPU_HAVE_HWLOC
    hwloc_bitmap_t all = hwloc_bitmap_alloc();
    for (unsigned w = 0; all && w < starpu_worker_get_count(); w++) {
        hwloc_bitmap_t own = starpu_worker_get_hwloc_cpuset((int)w);
        if (own) hwloc_bitmap_or(all, all, own);
        hwloc_bitmap_free(own);
    }
    if (all) hwloc_bitmap_list_snprintf(platform->cores_in_use, sizeof platform->cores_in_use, all);
    hwloc_bitmap_free(all);
#endif
}

tg_status tg_workers_start(const tg_init_options *options, struct starpu_sched_policy *policy) {
    int cpus = 0;
    int gpus = 0;
    /* A second start would succeed, and ignore what it is asked for. */
    if (starpu_is_initialized())
        return tg_raise(TG_ERROR_STATE, "init: the program has already started StarPU itself");
    tg_platform *platform = tg_platform_to_fill();
    tg_status status = tg_find_devices(platform, options, &cpus, &gpus);
    if (status != TG_OK) return status;

    struct starpu_conf conf;
    starpu_conf_init(&conf);
    starpu_conf_noworker(&conf);
    conf.ncpus = cpus;
    conf.ncuda = gpus;
    conf.sched_policy = policy;
    conf.catch_signals = 0;
    conf.use_explicit_workers_bindid = 1;
    tg_choose_threads(&platform->topology, platform->own_machine.devices, gpus, cpus,
                      conf.workers_bindid, STARPU_NMAXWORKERS);
    int nodes[STARPU_NMAXWORKERS];
    for (int core = 0; core < cpus; core++)
        nodes[core] = tg_node_of_thread(&platform->topology, conf.workers_bindid[gpus + core]);
    tg_note_cores_nodes(nodes, cpus);
    conf.use_explicit_workers_cuda_gpuid = gpus > 0;
    for (int w = 0; w < STARPU_NMAXWORKERS && gpus > 0; w++)
        conf.workers_cuda_gpuid[w] = (unsigned)platform->own_machine.devices[w % gpus].index;

    tg_forget_lasting_failure();
    status = tg_gpu_guard_starpu(platform->own_machine.devices, gpus);
    if (status != TG_OK) return status;
    tg_tile_interface_start();
    tg_codelets_start(platform->topology.isa, options);
    status = start_in_private_folder(platform, &conf);
    if (status != TG_OK) return status;
    tg_trust_buses();
    starpu_malloc_set_align(TG_ALIGNMENT);
    list_cores_in_use(platform);
    /* A card that another process holds, for one, fails as its worker starts. */
    const tg_failure *failure = tg_lasting_failure();
    if (!failure && tg_replays_start()) {
        tg_submission_start();
        tg_fork_join_start();
        tg_host_memory_start();
        tg_gpu_memory_start();
        tg_moves_start(options->planned_moves);
        return TG_OK;
    }
    status = failure ? tg_raise(failure->status, "%s", failure->message) : TG_ERROR_MEMORY;
    starpu_shutdown();
    return status;
}

void tg_workers_stop(void) {
    starpu_task_wait_for_all();
    tg_kernel_services_stop();
    tg_fork_join_stop();
    tg_moves_stop();
    tg_pool_stop();
    tg_gpu_memory_stop();
    tg_host_memory_stop();
    tg_drop_unchecked_locked();
    tg_submission_stop();
    tg_replays_stop();
    starpu_shutdown();
}
