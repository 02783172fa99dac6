/* Decides what each GPU holds, and when. With room for everything, a GPU only fetches what others
 * have written. Without, it releases the idle intervals that free the most for the least traffic,
 * until it fits. Dropping its copy of another GPU's weight is ZeRO's sharding, and writing a buffer
 * back to the host is offload. */
#include "scheduler/planner/memory/memory.h"
#include "scheduler/planner/memory/outline.h"
#include "scheduler/planner/memory/overlap.h"

#include <math.h>
#include <stdlib.h>

/* The share of an offloading GPU's memory that is kept free for transfers under way. */
#define STAGING_SHARE 0.1

/* One fetch takes several slots, if their contents are ready in the same span of this many
 * seconds. */
#define READY_TOGETHER 250e-6

typedef struct {
    tg_idle_interval *interval;
    bool is_free; /* releasing it adds no transfer */
    double worth;
} candidate;

/* What the cores are to read goes to the host whether or not the GPU releases it. */
static bool adds_write_back(const tg_idle_interval *interval) {
    return interval->release == TG_WRITE_BACK && !interval->is_clean &&
           interval->recipient == TG_NONE;
}

/* An interval's worth is the bytes that it frees times its length, over the time that its transfers
 * and their submission take. */
static candidate appraise(const tg_draft *draft, const tg_timeline *timeline,
                          tg_idle_interval *interval) {
    const tg_machine *machine = draft->mesh.machine;
    const tg_plan *plan = draft->plan;
    double traffic = 0;
    if (adds_write_back(interval))
        traffic +=
            tg_host_transfer_time(&machine->devices[timeline->device], (double)interval->bytes);
    if (interval->is_read && !interval->is_stale)
        traffic += (1 + interval->dependents) * tg_fetch_time(machine, timeline->device, interval);
    double length = plan->tasks[timeline->tasks[tg_next_use(timeline, interval)]].start -
                    plan->tasks[interval->after].start +
                    (interval->end >= timeline->task_count ? plan->duration : 0);
    return (candidate){interval, traffic == 0,
                       length * (double)interval->bytes / (traffic + 3 * machine->submit_time)};
}

static int by_worth(const void *a, const void *b) {
    const candidate *first = a;
    const candidate *second = b;
    if (first->is_free != second->is_free) return second->is_free - first->is_free;
    if (first->worth != second->worth) return first->worth > second->worth ? -1 : 1;
    return first->interval < second->interval ? -1 : 1;
}

static int64_t peak_of(const tg_timeline *timeline) {
    return tg_most_occupied(&timeline->occupancy, 0, timeline->task_count);
}

/* Releases intervals from the worthiest down, but only those during which the GPU is too full. If
 * the free ones are enough to make the plan fit, it pays for no transfer. */
static void release_idle_intervals(const tg_draft *draft, tg_timeline *timeline, int64_t memory) {
    candidate *all = TG_NEW(draft->arena, candidate, timeline->interval_count);
    for (int g = 0; g < timeline->interval_count; g++)
        all[g] = appraise(draft, timeline, &timeline->intervals[g]);
    qsort(all, (size_t)timeline->interval_count, sizeof *all, by_worth);
    timeline->staging = (int64_t)(STAGING_SHARE * (double)memory);
    for (int g = 0; g < timeline->interval_count; g++) {
        tg_idle_interval *interval = all[g].interval;
        bool starts_paying = !all[g].is_free && (g == 0 || all[g - 1].is_free);
        if (starts_paying && peak_of(timeline) <= memory) break;
        if (tg_most_occupied(&timeline->occupancy, interval->first, interval->end) <=
            memory - timeline->staging)
            continue;
        interval->is_released = true;
        tg_occupy(&timeline->occupancy, interval->first, interval->end, -interval->bytes);
    }
}

/* How much more the GPU could hold before it had to release an interval that costs traffic with
 * the host. */
static int64_t room_left(const tg_draft *draft, const tg_timeline *timeline, int64_t memory) {
    tg_occupancy least = tg_occupancy_new(draft->arena, timeline->task_count, timeline->held_bytes);
    for (const tg_idle_interval *interval = timeline->intervals;
         interval < timeline->intervals + timeline->interval_count; interval++) {
        bool adds_fetch = interval->is_read && !interval->is_stale && interval->source == TG_NONE;
        if (!adds_write_back(interval) && !adds_fetch)
            tg_occupy(&least, interval->first, interval->end, -interval->bytes);
    }
    return (int64_t)((1 - STAGING_SHARE) * (double)memory) -
           tg_most_occupied(&least, 0, timeline->task_count);
}

/* Where even a frozen weight's owner has to let it go, the other GPUs get it from the host too. */
static void fetch_unowned_from_host(const tg_draft *draft, tg_timeline *timelines) {
    const tg_machine *machine = draft->mesh.machine;
    /* For each rank, the set of slots that their owner there releases. */
    size_t words = tg_words_for_bits(draft->plan->slot_count);
    uint64_t *sets = TG_NEW(draft->arena, uint64_t, words * (size_t)tg_ranks_of_machine(machine));
    for (const tg_timeline *own = timelines; own < timelines + machine->device_count; own++) {
        uint64_t *unowned = sets + words * (size_t)machine->devices[own->device].rank;
        for (int i = 0; i < own->interval_count; i++)
            if (own->intervals[i].is_released && own->intervals[i].dependents > 0)
                tg_set_bit(unowned, own->intervals[i].slot);
    }
    for (tg_timeline *own = timelines; own < timelines + machine->device_count; own++) {
        const uint64_t *unowned = sets + words * (size_t)machine->devices[own->device].rank;
        for (int i = 0; i < own->interval_count; i++)
            if (tg_has_bit(unowned, own->intervals[i].slot)) own->intervals[i].source = TG_NONE;
    }
}

/* Once one interval has written a version of a slot back, later ones need not. This relies on each
 * slot's intervals being consecutive and in order. */
static void spare_repeated_write_backs(tg_timeline *timeline) {
    const tg_idle_interval *written = NULL;
    for (tg_idle_interval *interval = timeline->intervals;
         interval < timeline->intervals + timeline->interval_count; interval++) {
        if (!interval->is_released || interval->release != TG_WRITE_BACK) continue;
        interval->is_clean |=
            written && written->slot == interval->slot && written->version == interval->version;
        written = interval;
    }
}

/* For each slot, the rank whose cores use it, plus one. Those slots count in the cores' peak. */
static int *ranks_of_cores(const tg_draft *draft) {
    const tg_plan *plan = draft->plan;
    int *ranks = TG_NEW(draft->arena, int, plan->slot_count);
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        const tg_device *device = &draft->mesh.machine->devices[task->device];
        for (int a = 0; a < task->access_count && device->kind == TG_DEVICE_CPU; a++)
            ranks[task->accesses[a].slot] = device->rank + 1;
    }
    return ranks;
}

/* What the GPU adds to its host's memory. `counted_for` starts as the list above, and comes to name
 * the rank for these slots too: a weight that several GPUs only read has one place on their host.
 */
static int64_t offloaded_bytes(const tg_timeline *timeline, int rank, int *counted_for) {
    int64_t bytes = 0;
    for (const tg_idle_interval *interval = timeline->intervals;
         interval < timeline->intervals + timeline->interval_count; interval++) {
        if (!interval->is_released || interval->release != TG_WRITE_BACK ||
            counted_for[interval->slot] == rank + 1)
            continue;
        bytes += interval->bytes;
        counted_for[interval->slot] = rank + 1;
    }
    return bytes;
}

typedef struct {
    int key[5]; /* moves with equal keys can be one */
    tg_plan_move move;
} keyed_move;

static keyed_move keyed(tg_plan_move move, const tg_idle_interval *interval, int ready) {
    move.slot_count = 1;
    move.slots[0] = interval->slot;
    return (keyed_move){{move.position, (int)move.kind, move.device, move.partner, ready}, move};
}

static int compare_keys(const keyed_move *a, const keyed_move *b) {
    for (size_t k = 0; k < sizeof a->key / sizeof *a->key; k++)
        if (a->key[k] != b->key[k]) return a->key[k] < b->key[k] ? -1 : 1;
    return 0;
}

static int by_key(const void *a, const void *b) {
    int order = compare_keys(a, b);
    return order != 0
               ? order
               : ((const keyed_move *)a)->move.slots[0] - ((const keyed_move *)b)->move.slots[0];
}

static void list_moves(const tg_draft *draft, const tg_timeline *timeline, keyed_move **moves,
                       int *count) {
    for (const tg_idle_interval *interval = timeline->intervals;
         interval < timeline->intervals + timeline->interval_count; interval++) {
        if (interval->is_released) {
            tg_plan_move release = {
                .kind = interval->release,
                .device = timeline->device,
                .position = interval->after + 1,
                .partner = timeline->tasks[interval->waiter % timeline->task_count] +
                           interval->waiter / timeline->task_count * draft->plan->task_count};
            *TG_APPEND(draft->arena, *moves, *count) = keyed(release, interval, 0);
        }
        if (!interval->is_released && interval->recipient != TG_NONE) {
            tg_plan_move delivery = {.kind = TG_FETCH,
                                     .device = draft->plan->tasks[interval->recipient].device,
                                     .position = interval->recipient,
                                     .partner = TG_NONE};
            *TG_APPEND(draft->arena, *moves, *count) = keyed(delivery, interval, interval->after);
        }
        if (!interval->is_stale && !(interval->is_released && interval->is_read)) continue;
        tg_plan_move fetch = {.kind = TG_FETCH,
                              .device = timeline->device,
                              .position = timeline->tasks[tg_next_use(timeline, interval)],
                              .partner =
                                  interval->gate < 0 ? TG_NONE : timeline->tasks[interval->gate]};
        const tg_plan_task *producer =
            &draft->plan->tasks[interval->producer < 0 ? 0 : interval->producer];
        double ready =
            interval->producer < 0 ? -1 : (producer->start + producer->duration) / READY_TOGETHER;
        *TG_APPEND(draft->arena, *moves, *count) =
            keyed(fetch, interval, (int)fmin(ready, INT32_MAX));
    }
}

static void write_moves(tg_draft *draft, const tg_timeline *timelines) {
    tg_plan *plan = draft->plan;
    keyed_move *moves = NULL;
    int count = 0;
    for (int d = 0; d < draft->mesh.machine->device_count; d++)
        list_moves(draft, &timelines[d], &moves, &count);
    if (count == 0) return;
    qsort(moves, (size_t)count, sizeof *moves, by_key);
    tg_plan_move *last = NULL;
    for (int m = 0; m < count; m++) {
        if (last && last->slot_count < TG_MOVE_SLOTS &&
            compare_keys(&moves[m], &moves[m - 1]) == 0) {
            last->slots[last->slot_count++] = moves[m].move.slots[0];
            continue;
        }
        last = TG_APPEND(&plan->arena, plan->moves, plan->move_count);
        *last = moves[m].move;
        if (last->kind == TG_FETCH) continue;
        int *first = &plan->tasks[last->partner % plan->task_count].first_release;
        last->next_release = *first;
        *first = plan->move_count - 1;
    }
}

static void choose_releases(tg_draft *draft, tg_timeline *timeline) {
    const tg_device *device = &draft->mesh.machine->devices[timeline->device];
    if (device->kind == TG_DEVICE_CPU) return;
    if (draft->homes.uses_host && timeline->task_count > 0)
        draft->homes.room_left =
            tg_min64(draft->homes.room_left, room_left(draft, timeline, device->memory));
    int64_t room = draft->options->releases_all ? 0 : device->memory;
    if (timeline->held_bytes <= room) return;
    draft->plan->is_short_of_memory[timeline->device] = true;
    timeline->occupancy =
        tg_occupancy_new(draft->arena, timeline->task_count, timeline->held_bytes);
    release_idle_intervals(draft, timeline, room);
    spare_repeated_write_backs(timeline);
}

void tg_plan_residency(tg_draft *draft) {
    tg_plan *plan = draft->plan;
    const tg_machine *machine = draft->mesh.machine;
    tg_timeline *timelines = tg_find_idle_intervals(draft);
    int *counted_for = ranks_of_cores(draft);
    int64_t on_host = 0;
    draft->homes.room_left = INT64_MAX;
    for (int d = 0; d < machine->device_count; d++) choose_releases(draft, &timelines[d]);
    fetch_unowned_from_host(draft, timelines);
    for (int d = 0; d < machine->device_count; d++) {
        tg_timeline *timeline = &timelines[d];
        const tg_device *device = &machine->devices[d];
        for (int p = 0; p < timeline->task_count; p++) {
            plan->tasks[timeline->tasks[p]].previous = p > 0 ? timeline->tasks[p - 1] : TG_NONE;
            plan->tasks[timeline->tasks[p]].first_release = TG_NONE;
        }
        if (d > 0 && device->rank != device[-1].rank) on_host = 0;
        plan->peak_bytes[d] = timeline->held_bytes;
        if (!plan->is_short_of_memory[d]) continue;
        plan->stall = fmax(plan->stall, tg_time_transfers(draft, timeline));
        plan->peak_bytes[d] = peak_of(timeline);
        on_host += offloaded_bytes(timeline, device->rank, counted_for);
        plan->offloaded_bytes = tg_max64(plan->offloaded_bytes, on_host);
    }
    plan->duration += plan->stall;
    write_moves(draft, timelines);
    tg_outline_memory(draft, timelines);
    tg_outline_strategy(draft, timelines);
}
