/* Gives buffers their memory by liveness, as a compiler gives variables registers. A buffer that
 * never leaves its task lies in the worker's scratch memory, which stays in that worker's cache and
 * costs StarPU nothing. Each of the others gets a *slot*, which a replay binds to a StarPU handle.
 * Reusing a slot makes the new writer wait for the old readers, so it is done only where that would
 * not have delayed the predicted schedule. */
#include "scheduler/planner/memory/memory.h"
#include "scheduler/planner/memory/outline.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    BUCKETS = 61,
    MOST_CANDIDATES = 64,
    WORTH_SHARING = 64 << 10, /* smaller slots are not passed between workers */
    NAME_SIZE = 96
};

/* Devices drift from their predicted times. So a slot that another device has read is not reused
 * until this share of the plan's duration has passed. */
#define REST_AFTER_TRAVEL 0.1

typedef struct {
    int first_task; /* TG_NONE if no task uses it */
    int last_task;
    int last_call;
    double idle_at;
    int slot;
    int64_t scratch_offset;
    int access_task; /* the last task to list it, and where */
    int access;
} lifetime;

typedef struct {
    int next;
    int worker;
    double idle_at;
} free_slot;

typedef struct {
    int64_t offset;
    int64_t end;
    int last_call;
    const tg_draft_buffer *buffer;
} scratch_block;

typedef struct {
    tg_draft *draft;
    const tg_memory_kind *kinds; /* per value */
    lifetime *lives;
    free_slot *free_slots; /* per slot */
    int buckets[BUCKETS];
    int block_count;
    scratch_block *blocks; /* those of the task at hand, by offset */
    tg_plan_access *accesses;
    int *accessed;
} assigner;

/* Names a task after its first few ops, for traces and for `tilegrad plan`. */
static void name_task(tg_plan *plan, tg_plan_task *task) {
    char name[NAME_SIZE] = "";
    size_t length = 0;
    for (int c = task->first_call; c < task->first_call + task->call_count; c++) {
        const tg_plan_call *call = &plan->calls[c];
        if (call->place_in_launch > 0 ||
            (c > task->first_call && call->op == call[-1].op && call->attrs == call[-1].attrs))
            continue;
        char own[NAME_SIZE / 2];
        tg_describe_op(call->op, call->attrs, own, sizeof own);
        bool fits = length + strlen(own) + sizeof ", , ..." <= sizeof name;
        length += (size_t)snprintf(name + length, sizeof name - length, "%s%s", length ? ", " : "",
                                   fits ? own : "...");
        if (!fits) break;
    }
    task->name = tg_arena_copy(&plan->arena, name, length + 1, 1);
}

static void copy_tasks(const tg_draft *draft) {
    tg_plan *plan = draft->plan;
    plan->task_count = draft->task_count;
    plan->tasks = TG_NEW(&plan->arena, tg_plan_task, draft->task_count);
    plan->calls = TG_NEW(&plan->arena, tg_plan_call, draft->call_count);
    for (int t = 0; t < draft->task_count; t++) {
        const tg_draft_task *from = &draft->tasks[t];
        tg_plan_task *task = &plan->tasks[t];
        *task = (tg_plan_task){.number = from->number,
                               .device = from->device,
                               .worker = from->worker,
                               .first_call = plan->call_count,
                               .start = from->start,
                               .duration = from->duration,
                               .turn = from->turn};
        double longest = -1;
        for (int j = 0; j < from->tile_op_count; j++) {
            const tg_tile_op *tile_op = &draft->tile_ops[from->tile_ops[j]];
            if (tile_op->time > longest) task->phase = tile_op->phase;
            longest = fmax(longest, tile_op->time);
            for (int c = 0; c < tile_op->call_count; c++)
                plan->calls[plan->call_count++] = draft->calls[tile_op->first_call + c];
        }
        task->call_count = plan->call_count - task->first_call;
        name_task(plan, task);
    }
}

static void find_lifetimes(assigner *self) {
    const tg_plan *plan = self->draft->plan;
    for (int b = 0; b < self->draft->buffer_count; b++)
        self->lives[b] = (lifetime){.first_task = TG_NONE, .slot = TG_NONE, .access_task = TG_NONE};
    for (int t = 0; t < plan->task_count; t++) {
        const tg_plan_task *task = &plan->tasks[t];
        for (int c = task->first_call; c < task->first_call + task->call_count; c++) {
            const tg_plan_call *call = &plan->calls[c];
            for (int k = 0; k < call->input_count + call->output_count; k++) {
                if (call->operands[k].access == TG_NO_DATA) continue;
                lifetime *life = &self->lives[call->operands[k].access];
                if (life->first_task == TG_NONE) life->first_task = t;
                life->last_task = t;
                /* The calls of a shared launch run at once, so none may reuse the memory of
                 * another. */
                life->last_call = call->calls_in_launch > 0
                                      ? c - call->place_in_launch + call->calls_in_launch - 1
                                      : c;
                bool has_travelled = task->device != plan->tasks[life->first_task].device;
                life->idle_at =
                    fmax(life->idle_at, task->start + task->duration +
                                            has_travelled * REST_AFTER_TRAVEL * plan->duration);
            }
        }
    }
}

/* First fit among the blocks that are live at call `now`. */
static int64_t place_in_scratch(assigner *self, const tg_draft_buffer *buffer, int now,
                                int last_call) {
    int64_t bytes = buffer->bytes;
    int live = 0;
    for (int b = 0; b < self->block_count; b++)
        if (self->blocks[b].last_call >= now) self->blocks[live++] = self->blocks[b];
    int at = 0;
    int64_t offset = 0;
    for (; at < live && self->blocks[at].offset < offset + bytes; at++)
        offset = self->blocks[at].end;
    memmove(&self->blocks[at + 1], &self->blocks[at], (size_t)(live - at) * sizeof *self->blocks);
    self->blocks[at] =
        (scratch_block){offset, offset + tg_round_up(bytes, TG_ALIGNMENT), last_call, buffer};
    self->block_count = live + 1;
    return offset;
}

static void note_scratch_use(const assigner *self, int device, tg_memory_kind kind) {
    int64_t live = 0, *most = &self->draft->in_scratch[device].bytes[kind];
    for (int b = 0; b < self->block_count; b++)
        if (self->kinds[self->blocks[b].buffer->value] == kind)
            live += self->blocks[b].buffer->bytes;
    *most = tg_max64(*most, live);
}

static void note_slot_use(tg_plan_slot *slot, tg_memory_kind kind, int64_t bytes) {
    if (kind < slot->kind) return;
    slot->used_bytes = kind == slot->kind ? tg_max64(slot->used_bytes, bytes) : bytes;
    slot->kind = kind;
}

/* Takes a free slot of this size that is idle by the task's start, or returns TG_NONE. One that the
 * same worker had before is best, since it may still be in that worker's cache. */
static int reuse_slot(assigner *self, int64_t bytes, const tg_plan_task *task) {
    int *best = NULL;
    int *link = &self->buckets[bytes % BUCKETS];
    for (int tried = 0; *link != TG_NONE && tried < MOST_CANDIDATES; tried++) {
        const tg_plan_slot *slot = &self->draft->plan->slots[*link];
        free_slot *candidate = &self->free_slots[*link];
        if (slot->bytes == bytes && slot->device == task->device &&
            candidate->idle_at <= task->start) {
            if (candidate->worker == task->worker || (!best && bytes >= WORTH_SHARING)) best = link;
            if (candidate->worker == task->worker) break;
        }
        link = &candidate->next;
    }
    if (!best) return TG_NONE;
    int slot = *best;
    *best = self->free_slots[slot].next;
    return slot;
}

/* A buffer that a carried task uses gets a slot of its own. The next replay's use of that slot for
 * an earlier buffer would have to wait for the carried task. */
static int give_slot(assigner *self, int b, const tg_plan_task *task) {
    tg_plan *plan = self->draft->plan;
    const tg_draft_buffer *buffer = &self->draft->buffers[b];
    int64_t bytes = tg_size_class(buffer->bytes);
    bool is_carried = tg_is_carried(plan, &plan->tasks[self->lives[b].last_task]);
    int slot = buffer->input == TG_NONE && !is_carried ? reuse_slot(self, bytes, task) : TG_NONE;
    if (slot == TG_NONE) {
        slot = plan->slot_count;
        *TG_APPEND(&plan->arena, plan->slots, plan->slot_count) = (tg_plan_slot){
            .bytes = bytes, .device = task->device, .input = buffer->input, .tile = buffer->tile};
    }
    plan->slots[slot].is_output = buffer->is_output;
    plan->slots[slot].is_spent =
        buffer->input != TG_NONE && buffer->writer != TG_NONE && !buffer->is_output;
    note_slot_use(&plan->slots[slot], self->kinds[buffer->value], buffer->bytes);
    self->free_slots[slot].worker = task->worker;
    return slot;
}

/* The operand names a buffer. Makes it name one of task t's accesses, or its scratch memory. */
static void assign_operand(assigner *self, int t, int c, tg_plan_operand *operand, bool writes) {
    tg_plan_task *task = &self->draft->plan->tasks[t];
    int b = operand->access;
    const tg_draft_buffer *buffer = &self->draft->buffers[b];
    lifetime *life = &self->lives[b];
    bool is_new_here = life->access_task != t;
    life->access_task = t;

    if (buffer->input == TG_NONE && !buffer->is_output && life->first_task == life->last_task &&
        task->worker != TG_ALL_CORES) {
        if (is_new_here) life->scratch_offset = place_in_scratch(self, buffer, c, life->last_call);
        if (is_new_here && self->kinds[buffer->value] != TG_MEMORY_ACTIVATIONS)
            note_scratch_use(self, task->device, self->kinds[buffer->value]);
        task->scratch_bytes = tg_max64(task->scratch_bytes, life->scratch_offset + buffer->bytes);
        operand->access = TG_IN_SCRATCH;
        operand->offset += life->scratch_offset;
        return;
    }
    if (is_new_here) {
        bool has_content = life->slot != TG_NONE || buffer->input != TG_NONE;
        if (life->slot == TG_NONE) life->slot = give_slot(self, b, task);
        life->access = task->access_count++;
        self->accesses[life->access] = (tg_plan_access){life->slot, has_content ? TG_READ : 0};
        self->accessed[life->access] = b;
    }
    if (writes) self->accesses[life->access].mode |= TG_WRITE;
    operand->access = life->access;
}

static void assign_task(assigner *self, int t) {
    tg_plan *plan = self->draft->plan;
    tg_plan_task *task = &plan->tasks[t];
    self->block_count = 0;
    for (int c = task->first_call; c < task->first_call + task->call_count; c++) {
        const tg_plan_call *call = &plan->calls[c];
        for (int k = 0; k < call->input_count + call->output_count; k++)
            if (call->operands[k].access != TG_NO_DATA)
                assign_operand(self, t, c, &call->operands[k], k >= call->input_count);
    }
    task->accesses = tg_arena_copy(&plan->arena, self->accesses, (size_t)task->access_count,
                                   sizeof *task->accesses);
    tg_device_kind kind = self->draft->mesh.machine->devices[task->device].kind;
    /* A GPU's workspaces follow its scratch memory, and must be aligned. */
    int64_t scratch = tg_round_up(task->scratch_bytes, kind == TG_DEVICE_CUDA ? TG_ALIGNMENT : 1);
    plan->scratch_bytes[kind] = tg_max64(plan->scratch_bytes[kind], scratch);

    for (int a = 0; a < task->access_count; a++) {
        const lifetime *life = &self->lives[self->accessed[a]];
        const tg_plan_slot *slot = &plan->slots[life->slot];
        if (life->last_task != t || slot->input != TG_NONE || slot->is_output) continue;
        int *bucket = &self->buckets[slot->bytes % BUCKETS];
        self->free_slots[life->slot].next = *bucket;
        self->free_slots[life->slot].idle_at = life->idle_at;
        *bucket = life->slot;
    }
}

/* All GPUs get the same workspaces, since a policy may run a task on any of them. */
static void size_gpu_workspaces(tg_draft *draft) {
    const tg_machine *machine = draft->mesh.machine;
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++) {
        int64_t *most = &draft->plan->gpu_workspace_bytes[use];
        for (int d = 0; d < machine->device_count; d++)
            if (machine->devices[d].kind == TG_DEVICE_CUDA)
                *most = tg_max64(*most, draft->workspace_bytes[d][use]);
        for (int d = 0; d < machine->device_count; d++)
            if (machine->devices[d].kind == TG_DEVICE_CUDA) draft->workspace_bytes[d][use] = *most;
    }
}

void tg_assign_slots(tg_draft *draft) {
    tg_plan *plan = draft->plan;
    assigner self = {.draft = draft,
                     .kinds = tg_kinds_of_values(draft),
                     .lives = TG_NEW(draft->arena, lifetime, draft->buffer_count),
                     .free_slots = TG_NEW(draft->arena, free_slot, draft->buffer_count),
                     .blocks = TG_NEW(draft->arena, scratch_block, draft->buffer_count),
                     .accesses = TG_NEW(draft->arena, tg_plan_access, draft->buffer_count),
                     .accessed = TG_NEW(draft->arena, int, draft->buffer_count)};
    for (int b = 0; b < BUCKETS; b++) self.buckets[b] = TG_NONE;
    copy_tasks(draft);
    size_gpu_workspaces(draft);
    find_lifetimes(&self);
    for (int t = 0; t < plan->task_count; t++) assign_task(&self, t);
    for (int o = 0; o < plan->output_count; o++) {
        int *slots = plan->outputs[o].slots;
        for (int64_t t = 0; t < tg_tile_count(&plan->outputs[o].tiling); t++)
            slots[t] = slots[t] == TG_NO_DATA ? -1 : self.lives[slots[t]].slot;
    }
}
