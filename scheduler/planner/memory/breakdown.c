/* Breaks each device's peak down by kind, and works out all that each rank's host must hold. */
#include "scheduler/planner/memory/outline.h"

#include "scheduler/planner/core/tile_ops.h"

#include <string.h>

static void add_slot(tg_memory_use *use, const tg_plan_slot *slot, int times) {
    use->bytes[slot->kind] += times * slot->used_bytes;
    use->bytes[TG_MEMORY_SPARE] += times * (slot->bytes - slot->used_bytes);
}

/* Sets `mark` in the entry of each slot that the device's tasks use. */
static void mark_slots(const tg_plan *plan, const tg_timeline *timeline, uint8_t *marks,
                       uint8_t mark) {
    for (int p = 0; p < timeline->task_count; p++) {
        const tg_plan_task *task = &plan->tasks[timeline->tasks[p]];
        for (int a = 0; a < task->access_count; a++) marks[task->accesses[a].slot] |= mark;
    }
}

/* Every worker has scratch memory as large as any task on its kind of device needs. */
static void add_workers(const tg_draft *draft, const tg_timeline *timeline, tg_memory_use *use) {
    if (timeline->task_count == 0) return;
    int64_t needed = 0;
    for (int p = 0; p < timeline->task_count; p++)
        needed = tg_max64(needed, draft->plan->tasks[timeline->tasks[p]].scratch_bytes);
    tg_memory_use one = {0};
    for (int kind = TG_MEMORY_WEIGHTS; kind > TG_MEMORY_ACTIVATIONS; kind--)
        one.bytes[kind] = tg_min64(draft->in_scratch[timeline->device].bytes[kind],
                                   needed - tg_total_bytes(&one));
    one.bytes[TG_MEMORY_ACTIVATIONS] = needed - tg_total_bytes(&one);
    one.bytes[TG_MEMORY_SPARE] =
        tg_scratch_of_worker(draft->plan, draft->mesh.machine, timeline->device) - needed;
    one.bytes[TG_MEMORY_WORKSPACE] = tg_workspaces_of_worker(draft, timeline->device);
    for (int kind = 0; kind < TG_MEMORY_KINDS; kind++)
        use->bytes[kind] +=
            one.bytes[kind] * draft->mesh.machine->devices[timeline->device].workers;
}

/* The place among the GPU's tasks of the one during which it has released the least. */
static int fullest_position(const tg_draft *draft, const tg_timeline *timeline) {
    tg_occupancy held = tg_occupancy_new(draft->arena, timeline->task_count, timeline->held_bytes);
    for (int i = 0; i < timeline->interval_count; i++) {
        const tg_idle_interval *interval = &timeline->intervals[i];
        if (interval->is_released)
            tg_occupy(&held, interval->first, interval->end, -interval->bytes);
    }
    int64_t most = tg_most_occupied(&held, 0, timeline->task_count);
    int position = 0;
    while (tg_most_occupied(&held, position, position + 1) < most) position++;
    return position;
}

static void subtract_releases(const tg_draft *draft, const tg_timeline *timeline,
                              tg_memory_use *use) {
    int position = fullest_position(draft, timeline);
    for (int i = 0; i < timeline->interval_count; i++) {
        const tg_idle_interval *interval = &timeline->intervals[i];
        bool covers = (interval->first <= position && position < interval->end) ||
                      position + timeline->task_count < interval->end;
        if (interval->is_released && covers) add_slot(use, &draft->plan->slots[interval->slot], -1);
    }
}

static tg_memory_use use_of_device(const tg_draft *draft, const tg_timeline *timeline,
                                   uint8_t *marks) {
    const tg_plan *plan = draft->plan;
    tg_memory_use use = {0};
    mark_slots(plan, timeline, memset(marks, 0, (size_t)plan->slot_count), 1);
    for (int s = 0; s < plan->slot_count; s++) add_slot(&use, &plan->slots[s], marks[s]);
    add_workers(draft, timeline, &use);
    if (plan->is_short_of_memory[timeline->device]) subtract_releases(draft, timeline, &use);
    use.bytes[TG_MEMORY_SPARE] += plan->peak_bytes[timeline->device] - tg_total_bytes(&use);
    return use;
}

/* Where a slot is, as one rank sees it. */
enum { ON_CORES = 1, ON_GPU = 2, ON_OTHER_RANK = 4, OFFLOADED = 8 };

static void mark_for_rank(const tg_draft *draft, const tg_timeline *timelines, int rank,
                          uint8_t *marks) {
    const tg_machine *machine = draft->mesh.machine;
    memset(marks, 0, (size_t)draft->plan->slot_count);
    for (int d = 0; d < machine->device_count; d++) {
        const tg_device *device = &machine->devices[d];
        mark_slots(draft->plan, &timelines[d], marks,
                   device->rank != rank            ? ON_OTHER_RANK
                   : device->kind == TG_DEVICE_CPU ? ON_CORES
                                                   : ON_GPU);
        for (int i = 0; i < timelines[d].interval_count && device->rank == rank; i++) {
            const tg_idle_interval *interval = &timelines[d].intervals[i];
            if (interval->is_released && interval->release == TG_WRITE_BACK)
                marks[interval->slot] |= OFFLOADED;
        }
    }
}

/* Whether the slot has weights or optimizer state between two steps. */
static bool is_saved(const tg_draft *draft, const tg_plan_slot *slot) {
    if (slot->kind != TG_MEMORY_WEIGHTS && slot->kind != TG_MEMORY_OPTIMIZER_STATE) return false;
    return slot->is_output ||
           (slot->input != TG_NONE && draft->values[slot->input].successor == TG_NONE);
}

/* Besides what the cores use and the GPUs offload, the host has the batch, the old tiles of weights
 * that were loaded, and whatever passes between a GPU and another rank. */
static bool is_on_host(const tg_draft *draft, const tg_plan_slot *slot, uint8_t marks) {
    if (marks & (ON_CORES | OFFLOADED)) return true;
    return marks & ON_GPU &&
           (marks & ON_OTHER_RANK || (slot->input != TG_NONE && !is_saved(draft, slot)));
}

static int64_t largest_weight(const tg_draft *draft) {
    int64_t largest = 0;
    for (const tg_draft_value *v = draft->values; v < draft->values + draft->value_count; v++)
        if (v->declared.role == TG_ROLE_PARAMETER || v->declared.role == TG_ROLE_FROZEN)
            largest = tg_max64(largest, tg_type_bytes(&v->type));
    return largest;
}

/* A checkpoint has all of a rank's weights and optimizer state on the host at once
 * (runtime/api/snapshot.c). For a model's file, every rank reads all the weights, and copies one at
 * a time. A GPU's tile keeps its place on the host once it has been there, so saving adds to what
 * the step leaves there. Cores hold that state already, and can give up the step's temporaries for
 * the copy. */
static tg_memory_use use_of_host(const tg_draft *draft, const tg_timeline *timelines, int rank,
                                 uint8_t *marks) {
    const tg_plan *plan = draft->plan;
    const tg_machine *machine = draft->mesh.machine;
    mark_for_rank(draft, timelines, rank, marks);
    tg_memory_use use = {0};
    int64_t saved = largest_weight(draft), saved_from_elsewhere = saved;
    for (int s = 0; s < plan->slot_count; s++) {
        const tg_plan_slot *slot = &plan->slots[s];
        bool is_there = is_on_host(draft, slot, marks[s]);
        add_slot(&use, slot, is_there);
        if (is_there) tg_set_bit(plan->slots_on_hosts, (int64_t)rank * plan->slot_count + s);
        bool is_own = marks[s] & (ON_CORES | ON_GPU);
        if (!is_saved(draft, slot) || !(is_own || slot->kind == TG_MEMORY_WEIGHTS)) continue;
        saved += slot->bytes;
        saved_from_elsewhere += is_there ? 0 : slot->bytes;
    }
    for (int d = 0; d < machine->device_count; d++)
        if (machine->devices[d].rank == rank && machine->devices[d].kind == TG_DEVICE_CPU)
            add_workers(draft, &timelines[d], &use);
    use.bytes[TG_MEMORY_SAVING] = machine->devices[0].kind == TG_DEVICE_CPU
                                      ? tg_max64(saved - tg_total_bytes(&use), 0)
                                      : saved_from_elsewhere;
    return use;
}

void tg_outline_memory(tg_draft *draft, const tg_timeline *timelines) {
    tg_plan *plan = draft->plan;
    const tg_machine *machine = draft->mesh.machine;
    uint8_t *marks = TG_NEW(draft->arena, uint8_t, plan->slot_count + 1);
    plan->outline.devices = TG_NEW(&plan->arena, tg_memory_use, machine->device_count);
    int ranks = 1;
    for (int d = 0; d < machine->device_count; d++) {
        plan->outline.devices[d] = use_of_device(draft, &timelines[d], marks);
        ranks = (int)tg_max64(ranks, machine->devices[d].rank + 1);
    }
    plan->slots_on_hosts =
        TG_NEW(&plan->arena, uint64_t, tg_words_for_bits((int64_t)ranks * plan->slot_count));
    plan->outline.hosts = TG_NEW(&plan->arena, tg_memory_use, ranks);
    for (int rank = 0; rank < ranks; rank++)
        plan->outline.hosts[rank] = use_of_host(draft, timelines, rank, marks);
}
