/* Finds the idle intervals from the plan's accesses, one slot at a time, and says for each what
 * releasing it would take. */
#include "scheduler/planner/memory/idle_intervals.h"

#include "scheduler/planner/core/tile_ops.h"

#include <string.h>

typedef struct {
    int task;
    int device;
    int mode;
    int writer;     /* the last use up to this one that writes, or TG_NONE */
    int next_write; /* the first after it, or the count of uses */
    /* The next use on the same device. It is past the count of uses if that is in the next
     * replay. */
    int next_here;
} use;

typedef struct {
    tg_draft *draft;
    tg_timeline *timelines;
    int *position; /* of each task among its device's */
    int slot;      /* the one at hand, and its uses */
    int count;
    use *uses;
    /* If the slot is a tile of a frozen weight: for each rank, the GPU that owns it. */
    bool is_frozen;
    int *owners;
    int *readers;         /* and how many GPUs read it */
    int64_t *owned_bytes; /* by GPU, of the frozen weights so far */
    int *next_on;         /* by device, for link_uses */
} finder;

static void link_uses(finder *self) {
    use *uses = self->uses;
    int *next_on = self->next_on;
    for (int u = self->count - 1; u >= 0; u--) next_on[uses[u].device] = self->count + u;
    for (int u = self->count - 1, next_write = self->count; u >= 0; u--) {
        uses[u].next_here = next_on[uses[u].device];
        uses[u].next_write = next_write;
        next_on[uses[u].device] = u;
        if (uses[u].mode & TG_WRITE) next_write = u;
    }
    for (int u = 0, writer = TG_NONE; u < self->count; u++)
        uses[u].writer = writer = uses[u].mode & TG_WRITE ? u : writer;
}

/* The use that wrote what the slot holds after use u. Before the first write of this replay, as for
 * a weight, that is the last write of the replay before. TG_NONE if the plan never writes it. */
static int origin(const finder *self, int u) {
    return u >= 0 && self->uses[u].writer != TG_NONE ? self->uses[u].writer
                                                     : self->uses[self->count - 1].writer;
}

static double share_owned(const finder *self, int gpu, int64_t more) {
    return (double)(self->owned_bytes[gpu] + more) /
           (double)self->draft->mesh.machine->devices[gpu].memory;
}

/* No update gives a frozen weight an owner, so on each rank it gets the least burdened of the GPUs
 * that read it. The others can then drop their copies and fetch them from the owner, which is
 * quicker than from the host. Slots are in the order of their first use, so the weights of a layer
 * come over different links. */
static void choose_owners(finder *self) {
    const tg_device *devices = self->draft->mesh.machine->devices;
    const tg_plan_slot *slot = &self->draft->plan->slots[self->slot];
    self->is_frozen = slot->input != TG_NONE && origin(self, 0) == TG_NONE &&
                      self->draft->values[slot->input].declared.role == TG_ROLE_FROZEN;
    if (!self->is_frozen) return;
    for (int u = 0; u < self->count; u++) self->readers[devices[self->uses[u].device].rank] = 0;
    for (const use *own = self->uses; own < self->uses + self->count; own++) {
        int gpu = own->device, rank = devices[gpu].rank, *owner = &self->owners[rank];
        bool is_last_there = own->next_here >= self->count;
        if (devices[gpu].kind == TG_DEVICE_CPU || !is_last_there) continue;
        if (self->readers[rank]++ > 0) {
            if (share_owned(self, gpu, slot->bytes) >= share_owned(self, *owner, 0)) continue;
            self->owned_bytes[*owner] -= slot->bytes;
        }
        *owner = gpu;
        self->owned_bytes[gpu] += slot->bytes;
    }
}

static int owner_for(const finder *self, int gpu) {
    return self->owners[self->draft->mesh.machine->devices[gpu].rank];
}

/* The first of the uses from u to `last` on the cores of u's rank, if only cores follow it. */
static int first_use_on_cores(const finder *self, int u, int last) {
    const tg_device *devices = self->draft->mesh.machine->devices;
    const tg_device *gpu = &devices[self->uses[u].device];
    int first = TG_NONE;
    for (; last > u; first = last--) {
        const tg_device *user = &devices[self->uses[last].device];
        if (user->kind != TG_DEVICE_CPU || user->rank != gpu->rank) break;
    }
    return first;
}

/* Sets how and when the copy could go after use u. If the content is needed again, the device that
 * wrote it must write it back, and others can just drop theirs. A frozen weight's owner counts as
 * its writer. Otherwise the copy goes, at no cost, once its last reader is done. */
static void choose_release(const finder *self, int u, tg_idle_interval *interval) {
    const use *uses = self->uses;
    const tg_plan_slot *slot = &self->draft->plan->slots[self->slot];
    int write = uses[u].next_write;
    bool is_updated = write < self->count && uses[write].mode & TG_READ;
    int last = is_updated ? write : write - 1;
    bool survives = write == self->count && (slot->input != TG_NONE || slot->is_output);
    interval->version = origin(self, u);
    interval->is_clean = interval->version == TG_NONE;
    bool is_holder = interval->is_clean || uses[interval->version].device == uses[u].device;
    if (self->is_frozen) is_holder = owner_for(self, uses[u].device) == uses[u].device;
    int on_cores = first_use_on_cores(self, u, last);
    if (survives || uses[u].next_here <= last || (!is_holder && last > u)) {
        interval->release = is_holder ? TG_WRITE_BACK : TG_DROP;
        interval->after = uses[u].task;
    } else if (is_holder && !interval->is_clean && on_cores != TG_NONE) {
        interval->release = TG_WRITE_BACK;
        interval->after = uses[on_cores - 1].task;
        interval->recipient = uses[on_cores].task;
    } else {
        interval->release = is_updated ? TG_DROP : TG_DISCARD;
        interval->after = uses[last].task;
    }
}

/* Sets what the next use on the same device would have to fetch, and from where. */
static void describe_fetch(const finder *self, int u, tg_idle_interval *interval) {
    const tg_device *devices = self->draft->mesh.machine->devices;
    const use *own = &self->uses[u];
    int next = own->next_here % self->count;
    int write = origin(self, next - 1);
    interval->is_read = self->uses[next].mode & TG_READ;
    interval->producer = write != TG_NONE && write < next ? self->uses[write].task : TG_NONE;
    interval->source = TG_NONE;
    if (self->is_frozen) {
        if (owner_for(self, own->device) != own->device)
            interval->source = owner_for(self, own->device);
        else
            interval->dependents = self->readers[devices[own->device].rank] - 1;
        return;
    }
    if (write == TG_NONE || (write >= next && self->draft->plan->slots[self->slot].is_spent)) {
        /* The plan leaves nothing in this slot for its next replay, which may bind it to other
         * data, such as a new batch. */
        interval->is_stale = own->next_here >= self->count;
        return;
    }
    int holder = self->uses[write].device;
    /* The versions can be equal although a write lies between the uses: the content from before it
     * then came from that same write, in the replay before. */
    bool is_new =
        write != interval->version ||
        (own->next_here >= self->count ? write < next || write > u : write > u && write < next);
    interval->is_stale = interval->is_read && holder != own->device && is_new;
    if (holder != own->device && devices[holder].kind != TG_DEVICE_CPU &&
        devices[holder].rank == devices[own->device].rank)
        interval->source = holder;
}

/* How many of the device's tasks come no later in the plan than this one. */
static int tasks_up_to(const tg_timeline *timeline, int task) {
    int low = 0;
    for (int high = timeline->task_count; low < high;) {
        int middle = low + (high - low) / 2;
        if (timeline->tasks[middle] <= task)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_intervals(finder *self) {
    int64_t bytes = self->draft->plan->slots[self->slot].bytes;
    link_uses(self);
    choose_owners(self);
    for (int u = 0; u < self->count; u++) {
        const use *own = &self->uses[u];
        tg_timeline *timeline = &self->timelines[own->device];
        bool wraps = own->next_here >= self->count;
        if (wraps) timeline->held_bytes += bytes;
        if (self->draft->mesh.machine->devices[own->device].kind == TG_DEVICE_CPU) continue;
        tg_idle_interval interval = {.slot = self->slot,
                                     .bytes = bytes,
                                     .recipient = TG_NONE,
                                     .waiter = TG_NONE,
                                     .gate = TG_NONE};
        choose_release(self, u, &interval);
        describe_fetch(self, u, &interval);
        interval.first = tasks_up_to(timeline, interval.after);
        interval.end = self->position[self->uses[own->next_here % self->count].task] +
                       (wraps ? timeline->task_count : 0);
        if (interval.first < interval.end || interval.is_stale || interval.recipient != TG_NONE)
            *TG_APPEND(self->draft->arena, timeline->intervals, timeline->interval_count) =
                interval;
    }
}

tg_timeline *tg_find_idle_intervals(tg_draft *draft) {
    const tg_plan *plan = draft->plan;
    const tg_machine *machine = draft->mesh.machine;
    finder self = {.draft = draft,
                   .timelines = TG_NEW(draft->arena, tg_timeline, machine->device_count),
                   .position = TG_NEW(draft->arena, int, plan->task_count),
                   .owners = TG_NEW(draft->arena, int, tg_ranks_of_machine(machine)),
                   .readers = TG_NEW(draft->arena, int, tg_ranks_of_machine(machine)),
                   .owned_bytes = TG_NEW(draft->arena, int64_t, machine->device_count),
                   .next_on = TG_NEW(draft->arena, int, machine->device_count)};
    int *ends = TG_NEW(draft->arena, int, plan->slot_count + 1);
    for (int t = 0; t < plan->task_count; t++) {
        tg_timeline *timeline = &self.timelines[plan->tasks[t].device];
        self.position[t] = timeline->task_count;
        *TG_APPEND(draft->arena, timeline->tasks, timeline->task_count) = t;
        for (int a = 0; a < plan->tasks[t].access_count; a++)
            ends[plan->tasks[t].accesses[a].slot + 1]++;
    }
    for (int s = 0; s < plan->slot_count; s++) ends[s + 1] += ends[s];
    use *uses = TG_NEW(draft->arena, use, ends[plan->slot_count]);
    for (int t = 0; t < plan->task_count; t++) {
        const tg_plan_task *task = &plan->tasks[t];
        for (int a = 0; a < task->access_count; a++)
            uses[ends[task->accesses[a].slot]++] =
                (use){.task = t, .device = task->device, .mode = task->accesses[a].mode};
    }
    for (self.uses = uses; self.slot < plan->slot_count; self.uses = uses + ends[self.slot++]) {
        self.count = (int)(uses + ends[self.slot] - self.uses);
        add_intervals(&self);
    }
    for (int d = 0; d < machine->device_count; d++) {
        self.timelines[d].device = d;
        if (self.timelines[d].task_count > 0)
            self.timelines[d].held_bytes +=
                (tg_scratch_of_worker(plan, machine, d) + tg_workspaces_of_worker(draft, d)) *
                machine->devices[d].workers;
    }
    return self.timelines;
}
