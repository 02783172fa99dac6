/* Starting and stopping the library, and tg_info and tg_count. This is the one place that knows
 * every layer: it hands the runtime a planner, and the planner the ops that it may insert. */
#include "ops/insertable.h"
#include "runtime/api/memory_verdict.h"
#include "runtime/api/realize.h"
#include "runtime/api/supervisor.h"
#include "runtime/base/testing.h"
#include "runtime/exec/estimate.h"
#include "runtime/exec/ranks/consistency.h"
#include "runtime/exec/ranks/join.h"
#include "runtime/exec/ranks/messages.h"
#include "runtime/exec/replay.h"
#include "runtime/exec/submit.h"
#include "runtime/exec/unchecked.h"
#include "runtime/exec/workers.h"
#include "runtime/graph/thread.h"
#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/gpu/library.h"
#include "runtime/platform/this_machine.h"
#include "runtime/platform/wait.h"
#include "scheduler/placement/follow.h"
#include "scheduler/planner/cache.h"
#include "scheduler/policy/policy.h"
#include "scheduler/trace/setup.h"
#include "startup/planning.h"
#include "startup/self_tests.h"

#include <hwloc.h>
#include <oneapi/dnnl/dnnl.h>
#include <pthread.h>
#include <stdio.h>
#include <tilegrad/plan.h>
#include <tilegrad/random.h>

enum { MOST_PARTS = 4096 };

static const char *scheduler_name = "";

static uint64_t default_seed(void) {
    return tg_generator_get_state(NULL).seed;
}

static tg_planner_options planner_options_for(const tg_init_options *chosen) {
    return (tg_planner_options){.machine = tg_this_machine(),
                                .insertable = &tg_insertable,
                                .split = chosen->split,
                                .fusion = chosen->fusion,
                                .micro_batch_size = chosen->micro_batch,
                                .free_placement = chosen->free_placement,
                                .max_tile = tg_testing.max_tile,
                                .tiling_seed = tg_testing.tiling_seed,
                                .tp_groups = tg_testing.tp_groups,
                                .releases_all = tg_testing.releases_all,
                                .updates_on_host = tg_testing.updates_on_host,
                                .slices_any_graph = tg_testing.slices_any_graph,
                                .spreads_all = tg_testing.spreads_all};
}

tg_status tg_init(const tg_init_options *options) {
    tg_init_options chosen = tg_init_defaults();
    if (tg_take_options("init", &chosen, options) != TG_OK) return TG_ERROR_ARGUMENT;
    if (tg_can_realize()) return tg_raise(TG_ERROR_STATE, "init: the workers are already running");
    const tg_supervisor *supervisor = &tg_current_supervisor;
    if (supervisor->starting && supervisor->starting(&chosen) != TG_OK) return TG_ERROR_STATE;
    if (chosen.split < 0 || chosen.split > MOST_PARTS)
        return tg_raise(TG_ERROR_ARGUMENT, "a split into %d parts was asked for; the most is %d",
                        chosen.split, MOST_PARTS);
    if (chosen.micro_batch < 0 || chosen.memory < 0 || chosen.gpu_memory < 0)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "init: the micro-batch and the limits on memory cannot be negative");
    tg_status status = tg_join_ranks(chosen.alone || TG_IS_SIMULATED);
    if (status != TG_OK) return status;
    struct starpu_sched_policy *policy = tg_open_policy(&chosen);
    tg_estimates_start(tg_task_time);
    status = policy ? tg_workers_start(&chosen, policy) : TG_ERROR_ARGUMENT;
    bool has_workers = status == TG_OK;
    if (has_workers && !tg_policy_suits(tg_this_machine(), &chosen)) status = TG_ERROR_ARGUMENT;
    tg_planner_options planning = planner_options_for(&chosen);
    if (status == TG_OK) status = tg_placement_start(chosen.placement, &planning);
    if (status == TG_OK) status = tg_planning_reserve();
    if (status == TG_OK) status = tg_self_test_fast_paths();
    status = tg_check_consistency(TG_TO_START, tg_placement_fingerprint(), status);
    if (status == TG_OK) status = tg_agree_on_fast_paths();
    if (!policy || status != TG_OK) {
        if (has_workers) tg_workers_stop();
        tg_placement_stop();
        tg_close_policy();
        tg_leave_ranks();
        return status;
    }
    tg_messages_start();

    scheduler_name = policy->policy_name;
    tg_plan_cache_start(&planning);
    tg_set_plan_source(chosen.placement ? tg_watched_plan : tg_cached_plan);
    tg_set_trial_planner(tg_plan_for_machine);
    tg_planning_start(&chosen);
    tg_setup_start(&chosen, scheduler_name, tg_info(TG_INFO_BUILD), default_seed);
    return supervisor->started ? supervisor->started() : TG_OK;
}

void tg_shutdown(void) {
    /* Ending a trace and checking that the ranks agree both come before the thread is reset, since
     * other ranks may have to hear of its errors. */
    if (tg_peers) tg_trace_end();
    bool are_in_step = tg_check_consistency(TG_TO_STOP, 0, TG_OK) == TG_OK;
    tg_thread_reset();
    if (!tg_can_realize()) return;
    if (tg_current_supervisor.stopping) tg_current_supervisor.stopping();
    tg_trace_end();
    if (are_in_step) tg_check_all_steps();
    tg_check_placement();
    tg_graph_lock();
    tg_finish_replays();
    tg_set_plan_source(NULL);
    tg_set_trial_planner(NULL);
    tg_setup_stop();
    tg_plan_cache_stop();
    tg_placement_stop();
    tg_messages_stop();
    tg_workers_stop();
    tg_close_policy();
    tg_leave_ranks();
    tg_graph_unlock();
}

bool tg_is_simulated(void) {
    return TG_IS_SIMULATED;
}

static char build[256];

static void describe_build(void) {
    int starpu[3];
    starpu_get_version(&starpu[0], &starpu[1], &starpu[2]);
    const dnnl_version_t *onednn = dnnl_version();
    snprintf(build, sizeof build, "StarPU %d.%d.%d %s MPI, oneDNN %d.%d.%d, hwloc %s, %s",
             starpu[0], starpu[1], starpu[2], tg_has_mpi() ? "with" : "without", onednn->major,
             onednn->minor, onednn->patch, HWLOC_VERSION, tg_gpu_libraries());
}

const char *tg_info(tg_info_key key) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    bool is_started = tg_can_realize();
    switch (key) {
    case TG_INFO_VERSION: return TG_VERSION;
    case TG_INFO_BUILD: pthread_once(&once, describe_build); return build;
    case TG_INFO_SCHEDULERS: return tg_policy_names();
    case TG_INFO_SCHEDULER: return is_started ? scheduler_name : "";
    case TG_INFO_CPU: return is_started ? tg_this_topology()->name : "";
    case TG_INFO_INSTRUCTION_SET: return is_started ? tg_isa_name(tg_this_topology()->isa) : "";
    case TG_INFO_GPUS: return is_started ? tg_gpu_report() : "";
    case TG_INFO_GPU_LIBRARIES: return tg_drives_gpus() ? tg_gpu_library_places() : "";
    case TG_INFO_PLANNING: return is_started ? tg_planning_text() : "";
    case TG_INFO_FAST_PATHS: return is_started ? tg_fast_paths_text() : "";
    case TG_INFO_FAILED_PATHS: return is_started ? tg_failed_paths_text() : "";
    case TG_INFO_CORES: return is_started ? tg_cores_in_use() : "";
    }
    return "";
}

static int64_t count_locked(tg_count_key key) {
    switch (key) {
    case TG_COUNT_CPU_WORKERS: return tg_can_realize() ? starpu_cpu_worker_get_count() : 0;
    case TG_COUNT_GPU_WORKERS: return tg_can_realize() ? starpu_cuda_worker_get_count() : 0;
    case TG_COUNT_LIVE_HANDLES: return tg_pool_handles();
    case TG_COUNT_LIVE_BYTES: return tg_pool_bytes();
    case TG_COUNT_PLANS_BUILT: return tg_plans_built();
    case TG_COUNT_TASKS_SUBMITTED: return tg_tasks_submitted();
    case TG_COUNT_HOST_MEMORY: return tg_can_realize() ? tg_this_machine()->host_memory : 0;
    case TG_COUNT_BYTES_SENT: return tg_bytes_sent();
    case TG_COUNT_MICRO_BATCHES: return tg_this_thread()->micro_batches;
    case TG_COUNT_GPU_MEMORY:
        return count_locked(TG_COUNT_GPU_WORKERS)
                   ? tg_this_machine()->devices[tg_device_of_worker(0)].memory
                   : 0;
    }
    return 0;
}

double tg_peak_flops(tg_dtype dtype) {
    return tg_can_realize() ? tg_peak_of_own_devices(dtype) : 0;
}

int64_t tg_count(tg_count_key key) {
    tg_graph_lock();
    int64_t count = count_locked(key);
    tg_graph_unlock();
    return count;
}
