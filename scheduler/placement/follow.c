#include "scheduler/placement/follow.h"

#include "runtime/base/fingerprint.h"
#include "runtime/graph/node.h"
#include "scheduler/placement/file.h"
#include "scheduler/planner/cache.h"
#include "scheduler/trace/descriptions.h"

#include <stdio.h>
#include <tilegrad/runtime.h>

/* All but the file need the graph lock. A *step* is a plan that computes gradients. */
static struct {
    tg_placement_file file;
    /* The plan that the placement is most likely meant for: the latest step or, in a program that
     * does not train, the largest plan. It has a reference. */
    tg_plan *likeliest;
    bool trains;
    bool has_placed_main_plan; /* the file's first */
    bool has_placed_step;
    bool has_placed_steady_step; /* one that came twice in a row */
} following;

static bool find_worker(const tg_machine *machine, tg_placed_task *task) {
    for (task->device = 0; task->device < machine->device_count; task->device++) {
        const tg_device *device = &machine->devices[task->device];
        /* A core's number ends its name, so only one of the device's workers can have it. */
        const char *number = strrchr(task->worker_name, ' ');
        long worker = number && device->kind == TG_DEVICE_CPU ? strtol(number, NULL, 10) : 0;
        if (worker < 0 || worker >= device->workers) continue;
        task->worker = (int)worker;
        if (strcmp(tg_worker_name(device, task->worker).text, task->worker_name) == 0) return true;
    }
    return false;
}

static bool refuse_worker(const tg_machine *machine, const tg_placement *placement,
                          const tg_placed_task *task) {
    char names[TG_MESSAGE_SIZE / 2] = "";
    for (int d = 0; d < machine->device_count; d++) {
        const tg_device *device = &machine->devices[d];
        bool has_several = device->workers > 1;
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%.32s%s%.32s", d ? ", " : "",
                 tg_worker_name(device, 0).text, has_several ? " to " : "",
                 has_several ? tg_worker_name(device, device->workers - 1).text : "");
    }
    return TG_REFUSE_PLACEMENT(placement, "task %d is on \"%.40s\", and the workers are %s",
                               task->number, task->worker_name, names);
}

tg_status tg_placement_start(const char *path, tg_planner_options *options) {
    if (!path) return TG_OK;
    tg_status status = tg_read_placement_file(&following.file, path);
    if (status != TG_OK) return status;
    options->placements = following.file.placements.items;
    options->placement_count = following.file.placements.count;
    for (int p = 0; p < options->placement_count; p++) {
        const tg_placement *placement = &options->placements[p];
        for (int t = 0; t < placement->task_count; t++)
            if (!find_worker(options->machine, &placement->tasks[t]) &&
                !refuse_worker(options->machine, placement, &placement->tasks[t]))
                return TG_ERROR_ARGUMENT;
    }
    return TG_OK;
}

void tg_placement_stop(void) {
    tg_plan_unref(following.likeliest);
    tg_arena_free(&following.file.arena);
    memset(&following, 0, sizeof following);
}

uint64_t tg_placement_fingerprint(void) {
    uint64_t hash = 0;
    for (int p = 0; p < following.file.placements.count; p++) {
        const tg_placement *placement = &following.file.placements.items[p];
        hash = tg_fingerprint(hash, placement->identity);
        for (int t = 0; t < placement->task_count; t++) {
            const tg_placed_task *task = &placement->tasks[t];
            hash = tg_fingerprint_bytes(hash, (int[]){task->number, task->device, task->worker},
                                        3 * sizeof(int));
        }
    }
    return hash;
}

/* The lowest task that the file describes otherwise than the plan has it, or NULL. */
static const tg_placed_task *first_difference(const tg_placement *placement, const tg_plan *plan) {
    const tg_placed_task *first = NULL;
    for (int t = 0; t < placement->task_count; t++) {
        const tg_placed_task *task = &placement->tasks[t];
        if (task->number >= plan->task_count || (first && first->number < task->number)) continue;
        const tg_plan_task *own = &plan->tasks[task->number];
        if ((*task->name && strcmp(task->name, own->name) != 0) ||
            (*task->tile && strcmp(task->tile, tg_main_tile_name(plan, own).text) != 0))
            first = task;
    }
    return first;
}

static bool refuse_as_unused(void) {
    const tg_placement *placement = following.file.placements.items;
    const tg_plan *plan = following.likeliest;
    if (!plan) return TG_REFUSE_PLACEMENT(placement, "%s", "the program has made no plan");
    const tg_placed_task *task = first_difference(placement, plan);
    char difference[TG_MESSAGE_SIZE / 2] = "";
    if (task)
        snprintf(difference, sizeof difference,
                 ". Its task %d is \"%.96s\" on %.96s, and here that is \"%.96s\" on %.96s",
                 task->number, task->name, task->tile, plan->tasks[task->number].name,
                 tg_main_tile_name(plan, &plan->tasks[task->number]).text);
    return TG_REFUSE_PLACEMENT(
        placement,
        "it is for another plan, of %d tasks, than the %s here, of %d%s. Use the model, batch, "
        "options and machine that it was made with",
        placement->task_count, following.trains ? "steady step" : "largest", plan->task_count,
        difference);
}

static void note_as_likeliest(tg_plan *plan) {
    plan->references++;
    tg_plan_unref(following.likeliest);
    following.likeliest = plan;
}

/* A first step and an epoch's short last one have plans of their own, but neither comes twice in a
 * row. So a step that does is the steady one, and the run is refused if that is not placed. */
static bool note_step(tg_plan *plan) {
    bool is_steady = following.trains && following.likeliest->identity == plan->identity;
    note_as_likeliest(plan);
    following.trains = true;
    following.has_placed_step |= plan->is_placed;
    following.has_placed_steady_step |= plan->is_placed && is_steady;
    return !is_steady || following.has_placed_steady_step || refuse_as_unused();
}

tg_plan *tg_watched_plan(const tg_graph *graph) {
    tg_plan *plan = tg_cached_plan(graph);
    if (!plan) return NULL;
    following.has_placed_main_plan |= plan->identity == following.file.placements.items->identity;
    for (int n = 0; n < graph->node_count; n++)
        if (graph->nodes[n].phase == TG_PHASE_BACKWARD) return note_step(plan) ? plan : NULL;
    if (!following.trains &&
        (!following.likeliest || plan->task_count >= following.likeliest->task_count))
        note_as_likeliest(plan);
    return plan;
}

tg_status tg_check_placement(void) {
    tg_graph_lock();
    bool is_in_order =
        following.file.placements.count == 0 ||
        (following.trains ? following.has_placed_step : following.has_placed_main_plan) ||
        refuse_as_unused();
    tg_graph_unlock();
    return is_in_order ? TG_OK : TG_ERROR_ARGUMENT;
}
