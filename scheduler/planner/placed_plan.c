/* Checks a placement against the planner's own plan, and then makes that plan again with it. */
#include "scheduler/planner/placed_plan.h"

#include "runtime/ir/spread.h"

#include <stdlib.h>
#include <string.h>

/* A name may have been cut short within a character, which a file cannot hold. So names are
 * compared only as far as they are ASCII. */
static bool has_name(const tg_plan_task *task, const char *name) {
    size_t length = 0;
    while (task->name[length] > 0 && task->name[length] < 127) length++;
    return strncmp(task->name, name, length + !task->name[length]) == 0;
}

static bool check_device(const tg_plan *plan, const tg_planner_options *options,
                         const tg_placement *placement, const tg_placed_task *placed) {
    const tg_plan_task *task = &plan->tasks[placed->number];
    const tg_device *device = &options->machine->devices[placed->device];
    if (tg_are_alike(device, &options->machine->devices[task->device])) return true;
    if (device->kind == TG_DEVICE_CUDA && tg_is_spread(plan, task))
        return TG_REFUSE_PLACEMENT(
            placement,
            "task %d (%s) is on %s, but it is spread over all the cores, and "
            "must stay on one of them",
            placed->number, task->name, placed->worker_name);
    for (int c = task->first_call; c < task->first_call + task->call_count; c++) {
        const tg_op *op = plan->calls[c].op;
        if (device->kind == TG_DEVICE_CUDA ? op->cuda : op->cpu[TG_ISA_BASELINE]) continue;
        char name[64];
        tg_describe_op(op, plan->calls[c].attrs, name, sizeof name);
        return TG_REFUSE_PLACEMENT(placement, "task %d (%s) is on %s, for which %s has no kernel",
                                   placed->number, task->name, placed->worker_name, name);
    }
    return options->free_placement ||
           TG_REFUSE_PLACEMENT(placement,
                               "task %d (%s) is on %s, which is unlike the device that it was "
                               "planned for, so results would change by rounding; free placement "
                               "(--free-placement) allows that",
                               placed->number, task->name, placed->worker_name);
}

/* Each of the plan's tasks must be listed once, on a device that may run it. */
static bool check_tasks(const tg_plan *plan, const tg_planner_options *options,
                        const tg_placement *placement, bool *is_listed) {
    for (int p = 0; p < placement->task_count; p++) {
        const tg_placed_task *placed = &placement->tasks[p];
        if (placed->number >= plan->task_count)
            return TG_REFUSE_PLACEMENT(placement, "there is no task %d; the plan's are 0 to %d",
                                       placed->number, plan->task_count - 1);
        const tg_plan_task *task = &plan->tasks[placed->number];
        if (is_listed[placed->number])
            return TG_REFUSE_PLACEMENT(placement, "task %d (%s) is listed twice", placed->number,
                                       task->name);
        is_listed[placed->number] = true;
        if (*placed->name && !has_name(task, placed->name))
            return TG_REFUSE_PLACEMENT(placement, "task %d is \"%s\" in the plan, not \"%.100s\"",
                                       placed->number, task->name, placed->name);
        if (!check_device(plan, options, placement, placed)) return false;
    }
    for (int t = 0; t < plan->task_count; t++)
        if (!is_listed[t])
            return TG_REFUSE_PLACEMENT(placement, "task %d (%s) is missing; it lists %d of %d", t,
                                       plan->tasks[t].name, placement->task_count,
                                       plan->task_count);
    return true;
}

/* The first task that has another worker than planned, or comes before one that was planned to
 * precede it there; NULL if the placement is the planner's own. */
static const tg_placed_task *first_change(const tg_plan *plan, const tg_placement *placement) {
    for (int p = 0; p < placement->task_count; p++) {
        const tg_placed_task *placed = &placement->tasks[p];
        const tg_plan_task *task = &plan->tasks[placed->number];
        if (placed->device != task->device || placed->worker != tg_max64(task->worker, 0))
            return placed;
        const tg_placed_task *before = placed;
        while (before-- > placement->tasks)
            if (before->device == placed->device && before->worker == placed->worker) break;
        if (before >= placement->tasks && before->number > placed->number) return before;
    }
    return NULL;
}

static bool check_memory(const tg_plan *placed, const tg_plan *own, const tg_machine *machine,
                         const tg_placement *placement) {
    const tg_placed_task *change = first_change(own, placement);
    const char *where = "the host, for what the GPUs offload";
    int64_t needed = placed->offloaded_bytes;
    int64_t limit = machine->host_memory;
    for (int p = 0; p < placement->task_count && needed <= limit; p++) {
        const tg_placed_task *task = &placement->tasks[p];
        const tg_device *device = &machine->devices[task->device];
        where = device->kind == TG_DEVICE_CPU ? "the host" : task->worker_name;
        needed = placed->peak_bytes[task->device];
        limit = device->memory;
    }
    if (needed <= limit) return true;
    tg_raise(TG_ERROR_MEMORY,
             "cannot follow the placement in %s: it needs %.1f MiB on %s, where the limit is %.1f "
             "MiB; it departs from the plan first with task %d (%s) on %s",
             placement->path, (double)needed / 0x1p20, where, (double)limit / 0x1p20,
             change->number, own->tasks[change->number].name, change->worker_name);
    return false;
}

static tg_plan *follow(const tg_graph *graph, const tg_planner_options *options, tg_attempt best,
                       const tg_placement *placement) {
    bool *is_listed = calloc((size_t)best.plan->task_count + 1, sizeof *is_listed);
    if (!is_listed) tg_raise_out_of_memory();
    bool fits = is_listed && check_tasks(best.plan, options, placement, is_listed);
    free(is_listed);
    if (!fits) return NULL;
    /* A placement that was saved and not edited gives the very same plan, which is sure to fit. */
    if (!first_change(best.plan, placement)) {
        best.plan->references++;
        return best.plan;
    }
    tg_plan *plan = tg_repeat_attempt(graph, options, &best, placement);
    if (plan && check_memory(plan, best.plan, options->machine, placement)) return plan;
    tg_plan_unref(plan);
    return NULL;
}

tg_plan *tg_placed_plan(const tg_graph *graph, const tg_planner_options *options, tg_attempt best) {
    for (int p = 0; p < options->placement_count; p++) {
        if (options->placements[p].identity != best.plan->identity) continue;
        tg_plan *plan = follow(graph, options, best, &options->placements[p]);
        if (plan) {
            plan->identity = best.plan->identity;
            plan->is_placed = true;
        }
        tg_plan_unref(best.plan);
        return plan;
    }
    return best.plan;
}
