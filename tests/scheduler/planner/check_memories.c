/* Follows every slot through a plan's tasks and moves, as runtime/exec/moves.c carries them out:
 * which memories have its content, and which devices have set room aside for it. The plan is played
 * twice, and only the second time counts, since the first also has to bring the weights. */
#include "runtime/ir/planned_account.h"
#include "runtime/ir/spread.h"
#include "tests/scheduler/planner/checker.h"

#include <inttypes.h>

/* A set of devices, or of memories. The hosts of the ranks are numbered after the devices. */
typedef uint64_t set;
enum { FIRST_HOST = 32 };

typedef struct {
    set has_content;
    set has_room;
    set was_offloaded_by;
} slot_state;

typedef struct {
    const tg_plan *plan;
    const tg_machine *machine;
    slot_state *slots;
    bool counts;
    int64_t held[FIRST_HOST];
    int64_t most_held[FIRST_HOST];
} player;

static set only(int member) {
    return (set)1 << member;
}

static bool is_gpu(const player *self, int device) {
    return self->machine->devices[device].kind != TG_DEVICE_CPU;
}

static set host_of(const player *self, int device) {
    return only(FIRST_HOST + self->machine->devices[device].rank);
}

static void set_room(player *self, int device, int slot, bool has_room) {
    set *rooms = &self->slots[slot].has_room;
    if (((*rooms & only(device)) != 0) == has_room) return;
    *rooms ^= only(device);
    self->held[device] += (has_room ? 1 : -1) * self->plan->slots[slot].bytes;
}

/* A release may go on until its partner starts, even in the next replay, and a fetch may begin as
 * soon as its partner could. */
static void settle_room_for(player *self, int partner) {
    const tg_plan_move *end = self->plan->moves + self->plan->move_count;
    for (int fetches = 0; fetches <= 1; fetches++)
        for (const tg_plan_move *move = self->plan->moves; move < end; move++)
            for (int s = 0;
                 s < move->slot_count && move->partner % self->plan->task_count == partner; s++)
                if ((move->kind == TG_FETCH) == fetches && move->partner >= 0)
                    set_room(self, move->device, move->slots[s], fetches);
}

static const char *move_slot(player *self, const tg_plan_move *move, int slot) {
    slot_state *state = &self->slots[slot];
    set own = is_gpu(self, move->device) ? only(move->device) : host_of(self, move->device);
    switch (move->kind) {
    case TG_FETCH:
        if (!state->has_content) return "fetches a content that is lost";
        if (self->counts && move->partner < 0 && !(state->has_room & only(move->device)))
            return "waits for no room, although the GPU has none";
        state->has_content |= own;
        break;
    case TG_WRITE_BACK:
        if (state->has_content) state->has_content |= host_of(self, move->device);
        state->has_content &= ~own;
        state->was_offloaded_by |= own;
        break;
    case TG_DROP:
        if (state->has_content == own) return "drops the only copy";
        state->has_content &= ~own;
        break;
    case TG_DISCARD: state->has_content = 0; break;
    }
    return NULL;
}

static const char *play_move(player *self, int m) {
    const tg_plan_move *move = &self->plan->moves[m];
    bool is_timely =
        move->kind == TG_FETCH ? move->partner <= move->position : move->partner >= move->position;
    if (!is_timely ||
        (move->partner >= 0 &&
         self->plan->tasks[move->partner % self->plan->task_count].device != move->device))
        return fault("move %d has the wrong partner", m);
    for (int s = 0; s < move->slot_count; s++) {
        const char *problem = move_slot(self, move, move->slots[s]);
        if (problem) return fault("move %d of slot %d %s", m, move->slots[s], problem);
    }
    return NULL;
}

/* StarPU brings a core what it reads, so only GPUs need fetches. */
static const char *play_task(player *self, int t) {
    const tg_plan_task *task = &self->plan->tasks[t];
    int device = task->device;
    set own = is_gpu(self, device) ? only(device) : host_of(self, device);
    settle_room_for(self, t);
    for (const tg_plan_access *a = task->accesses; a < task->accesses + task->access_count; a++) {
        set *has_content = &self->slots[a->slot].has_content;
        if (a->mode & TG_READ && !*has_content)
            return fault("task %d reads slot %d, whose content is lost", t, a->slot);
        if (a->mode & TG_READ && self->counts && is_gpu(self, device) && !(*has_content & own))
            return fault("task %d reads slot %d, which no move has fetched", t, a->slot);
        *has_content = a->mode & TG_WRITE ? own : *has_content | own;
        set_room(self, device, a->slot, true);
    }
    if (self->counts)
        self->most_held[device] = tg_max64(self->most_held[device], self->held[device]);
    return NULL;
}

/* An input that the plan does not update, such as a batch, may be a new one in each replay, unless
 * it is a weight. */
static bool lasts(const tg_plan_slot *slot) {
    return slot->input >= 0 &&
           (slot->is_output || (slot->kind == TG_MEMORY_WEIGHTS && !slot->is_spent));
}

static const char *replay(player *self) {
    const tg_plan *plan = self->plan;
    for (int s = 0; s < plan->slot_count; s++)
        if (!lasts(&plan->slots[s]) || !self->counts)
            self->slots[s].has_content = plan->slots[s].input < 0 ? 0 : only(FIRST_HOST);
    const char *found = NULL;
    for (int t = 0, m = 0; t <= plan->task_count && !found; t++) {
        while (m < plan->move_count && plan->moves[m].position == t && !found)
            found = play_move(self, m++);
        if (t < plan->task_count && !found) found = play_task(self, t);
    }
    for (int s = 0; s < plan->slot_count && !found; s++)
        if ((plan->slots[s].input >= 0 || plan->slots[s].is_output) && !self->slots[s].has_content)
            found = fault("slot %d outlives the plan, but its content is lost", s);
    return found;
}

static void note_workspaces(const tg_plan_call *call, const tg_device *device, int64_t *most) {
    for (int part = 0; part < tg_part_count(call); part++) {
        tg_call_part room;
        tg_account account;
        tg_account_of(tg_part_of_call(call, part, &room), device, false, &account);
        for (int use = 0; use < TG_WORKSPACE_COUNT; use++)
            most[use] = tg_max64(most[use], account.workspace_bytes[use]);
    }
}

/* Each worker has scratch memory for any task on its kind of device, and for each use the largest
 * workspace that is asked for. For a GPU, that is the largest on any GPU. The cores as one worker
 * have no scratch memory. */
static int64_t bytes_of_workers(const tg_plan *plan, const tg_machine *machine, int d) {
    tg_device_kind kind = machine->devices[d].kind;
    bool has_tasks = false;
    int64_t bytes = 0, workspaces[TG_WORKSPACE_COUNT] = {0};
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        const tg_device *device = &machine->devices[task->device];
        has_tasks |= task->device == d;
        if (task->device == d && task->worker != TG_ALL_CORES) bytes = plan->scratch_bytes[kind];
        bool counts = task->device == d || (kind == TG_DEVICE_CUDA && device->kind == kind);
        for (int c = 0; c < task->call_count && counts; c++)
            note_workspaces(&plan->calls[task->first_call + c], device, workspaces);
    }
    if (!has_tasks) return 0;
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++)
        bytes += workspaces[use] > 0 ? tg_size_class(workspaces[use]) : 0;
    return bytes * machine->devices[d].workers;
}

/* What the cores of a rank use counts in their peak, and not again if a GPU offloads it. */
static set cores_beside(const player *self, int gpu) {
    set cores = 0;
    for (int d = 0; d < self->machine->device_count; d++)
        if (!is_gpu(self, d) && host_of(self, d) == host_of(self, gpu)) cores |= only(d);
    return cores;
}

static const char *check_peaks(const player *self) {
    const tg_plan *plan = self->plan;
    int64_t offloaded[FIRST_HOST] = {0}; /* by rank */
    set earlier[FIRST_HOST] = {0};       /* by rank: the devices that have been counted */
    for (int d = 0; d < self->machine->device_count; d++) {
        int64_t peak = self->most_held[d] + bytes_of_workers(plan, self->machine, d);
        /* Only a device that releases copies keeps a margin, for transfers. */
        if (plan->is_short_of_memory[d] ? peak > plan->peak_bytes[d] : peak != plan->peak_bytes[d])
            return fault("device %d peaks at %" PRId64 " bytes, but the plan states %" PRId64, d,
                         peak, plan->peak_bytes[d]);
        int rank = self->machine->devices[d].rank;
        int64_t *on_host = &offloaded[rank];
        for (int s = 0; s < plan->slot_count; s++)
            if (self->slots[s].was_offloaded_by & only(d) &&
                !(self->slots[s].was_offloaded_by & earlier[rank]) &&
                !(self->slots[s].has_room & cores_beside(self, d)))
                *on_host += plan->slots[s].bytes;
        earlier[rank] |= only(d);
        if (*on_host > plan->offloaded_bytes)
            return fault("%" PRId64 " bytes are offloaded, but the plan states %" PRId64, *on_host,
                         plan->offloaded_bytes);
    }
    return NULL;
}

const char *check_memories(const tg_plan *plan, const tg_machine *machine) {
    if (machine->device_count > FIRST_HOST) return "the check cannot follow so many devices";
    tg_arena arena = {0};
    player self = {plan, machine, .slots = TG_NEW(&arena, slot_state, plan->slot_count)};
    const char *found = replay(&self);
    self.counts = true;
    if (!found) found = replay(&self);
    if (!found) found = check_peaks(&self);
    tg_arena_free(&arena);
    return found;
}
