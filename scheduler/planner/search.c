/* Makes one attempt for the search, judges it, and keeps it if it is the best so far. */
#include "scheduler/planner/search.h"

#include <math.h>

double tg_fullness(const tg_plan *plan, const tg_machine *machine) {
    double most = plan->offloaded_bytes > 0
                      ? (double)plan->offloaded_bytes / (double)machine->host_memory
                      : 0;
    for (int d = 0; d < machine->device_count; d++)
        most =
            fmax(most, (double)tg_demand_on(plan, machine, d) / (double)machine->devices[d].memory);
    return most;
}

bool tg_best_fits(const tg_search *search) {
    return search->best.plan && tg_fullness(search->best.plan, search->options->machine) <= 1;
}

tg_strategy tg_plain_strategy(const tg_search *search, tg_mesh_shape mesh_shape) {
    return (tg_strategy){.mesh_shape = mesh_shape,
                         .most_samples = search->trains ? search->options->micro_batch_size : 0,
                         .updates_on_host = search->options->updates_on_host,
                         .assumes_steady_tiling = search->assumes_steady_tiling};
}

static void add_up_tasks(const tg_plan *plan, const tg_machine *machine, tg_verdict *found) {
    found->busiest_cores = plan->busiest[TG_DEVICE_CPU];
    found->busiest_gpu = plan->busiest[TG_DEVICE_CUDA];
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        const tg_device *device = &machine->devices[task->device];
        int launches = 0;
        for (int c = task->first_call; c < task->first_call + task->call_count; c++)
            launches += plan->calls[c].place_in_launch == 0;
        found->work += task->duration - launches * device->kernel_time;
    }
}

static tg_verdict judge(const tg_attempt *attempt, const tg_machine *machine) {
    const tg_plan *plan = attempt->plan;
    tg_verdict found = {.fullness = tg_fullness(plan, machine),
                        .duration = plan->duration,
                        .unstalled = plan->duration - plan->stall,
                        .batch = plan->batch,
                        .has_samples = plan->has_samples,
                        .micro_batches = plan->micro_batches,
                        .tp_groups = plan->tp_groups,
                        .workers = plan->tp_groups * plan->tp_group_size,
                        .homes = attempt->homes};
    add_up_tasks(plan, machine, &found);
    return found;
}

/* Whether the check of a whole job (runtime/api/dry_run.c) is likely to refuse a plan that fits by
 * itself. For a GPU that is short of memory, that check wants room on the host for all the state
 * and for unplanned evictions. */
static bool crowds_host(const tg_plan *plan, const tg_machine *machine) {
    int64_t for_evictions = 0; /* of the rank's GPUs so far, which are consecutive */
    for (int d = 0; d < machine->device_count; d++) {
        int rank = machine->devices[d].rank;
        if (d > 0 && machine->devices[d - 1].rank != rank) for_evictions = 0;
        for_evictions += tg_room_for_evictions(plan, d);
        if (for_evictions > 0 &&
            tg_total_bytes(&plan->outline.hosts[rank]) + for_evictions > machine->host_memory)
            return true;
    }
    return false;
}

/* Of two plans that fit, one that leaves the host its room wins, and otherwise the quicker. If
 * either does not fit, the smaller wins. */
static bool beats_best(const tg_search *search, const tg_plan *rival, double least_gain) {
    const tg_plan *best = search->best.plan;
    const tg_machine *machine = search->options->machine;
    if (!best) return true;
    if (tg_fullness(rival, machine) > 1 || !tg_best_fits(search))
        return tg_fullness(rival, machine) < tg_fullness(best, machine);
    bool crowds = crowds_host(rival, machine);
    if (crowds != crowds_host(best, machine)) return !crowds;
    return rival->duration < (1 - least_gain) * best->duration;
}

tg_verdict tg_try_for_gain(tg_search *search, tg_strategy strategy, double least_gain) {
    tg_attempt attempt = {0};
    if (!search->has_failed) attempt = tg_attempt_plan(search->graph, search->options, strategy);
    search->has_failed = !attempt.plan;
    if (search->has_failed) return (tg_verdict){.micro_batches = 1, .tp_groups = 1, .workers = 1};
    tg_verdict found = judge(&attempt, search->options->machine);
    found.has_won = beats_best(search, attempt.plan, least_gain);
    tg_plan_unref(found.has_won ? search->best.plan : attempt.plan);
    if (found.has_won) search->best = attempt;
    return found;
}
