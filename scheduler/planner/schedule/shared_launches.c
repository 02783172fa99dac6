/* Multi-tensor launches. A step has hundreds of small calls of a few ops, such as one update for
 * each weight, and a GPU spends longer on launching one than on its work. So a tile op that can
 * share a launch is put off: it waits in an *open* launch, which like tile ops join. The launch is
 * *closed*, and its tile ops take their place in the task, when another tile op needs one of their
 * results or the task ends.
 *
 * A launch needs only launches that were opened before it, so they cannot form a cycle. */
#include "runtime/ir/planned_account.h"
#include "scheduler/planner/core/tile_ops.h"
#include "scheduler/planner/schedule/schedule.h"

#include <string.h>

enum {
    MOST_OPEN = 32,
    /* A tile op on so few bytes does not close a launch that it needs. It is put off too, as a
     * *follower* that runs just after that launch. */
    TINY_BYTES = 256
};

/* A tile op that is put off keeps its inputs alive. Those that would have been dead may take this
 * share of the GPU's memory. */
#define SHARE_KEPT_ALIVE 1e-3

typedef struct {
    int room; /* the most tile ops that it may have; 0 once it has been closed */
    int count;
    int *tile_ops;
    int follower_count;
    int *followers;
} shared_launch;

typedef struct {
    /* The only task to use the buffer. TG_NONE if the buffer outlives a task, so that putting a
     * tile op off cannot lengthen its life. */
    int task;
    int last_tile_op; /* the last to use it, in the old order; TG_NONE if none does */
    int waiting_users;
    bool is_past_last_tile_op;
} buffer_use;

typedef struct {
    tg_draft *draft;
    buffer_use *uses;
    int *launch_of_tile_op; /* the open launch in which or after which it waits, or TG_NONE */
    int launch_count;
    shared_launch *launches;
    int first_open;
    int64_t bytes_kept_alive;
    tg_draft_task *task; /* the one at hand, whose list of tile ops is written anew */
} launch_packer;

static tg_plan_call *first_call_of(const tg_draft *draft, int tile_op) {
    return &draft->calls[draft->tile_ops[tile_op].first_call];
}

static int operand_count(const tg_plan_call *call) {
    return call->input_count + call->output_count;
}

typedef void (*buffer_visitor)(launch_packer *self, int tile_op, int buffer);

static void visit_buffers(launch_packer *self, int tile_op, buffer_visitor visit) {
    const tg_plan_call *calls = first_call_of(self->draft, tile_op);
    for (int c = 0; c < self->draft->tile_ops[tile_op].call_count; c++)
        for (int k = 0; k < operand_count(&calls[c]); k++)
            if (calls[c].operands[k].access != TG_NO_DATA)
                visit(self, tile_op, calls[c].operands[k].access);
}

static void note_use(launch_packer *self, int tile_op, int b) {
    const tg_draft_buffer *buffer = &self->draft->buffers[b];
    buffer_use *use = &self->uses[b];
    int task = (int)(self->task - self->draft->tasks);
    bool is_local = buffer->input == TG_NONE && !buffer->is_output &&
                    (use->last_tile_op == TG_NONE || use->task == task);
    *use = (buffer_use){.task = is_local ? task : TG_NONE, .last_tile_op = tile_op};
}

static void note_waiting(launch_packer *self, int tile_op, int b) {
    (void)tile_op;
    self->uses[b].waiting_users++;
}

static void note_passed(launch_packer *self, int tile_op, int b) {
    buffer_use *use = &self->uses[b];
    if (use->task == TG_NONE || use->last_tile_op != tile_op || use->is_past_last_tile_op) return;
    use->is_past_last_tile_op = true;
    if (use->waiting_users > 0) self->bytes_kept_alive += self->draft->buffers[b].bytes;
}

static void note_done_waiting(launch_packer *self, int tile_op, int b) {
    (void)tile_op;
    buffer_use *use = &self->uses[b];
    if (--use->waiting_users == 0 && use->is_past_last_tile_op)
        self->bytes_kept_alive -= self->draft->buffers[b].bytes;
}

/* Marks the calls as one launch, whose fixed time only the first of them pays. If they come from
 * several modules, they lose their labels. */
static void mark_calls(launch_packer *self, const shared_launch *closed) {
    tg_draft *draft = self->draft;
    double launch = draft->mesh.machine->devices[self->task->device].kernel_time;
    const char *label = first_call_of(draft, closed->tile_ops[0])->label;
    for (int j = 1; j < closed->count; j++) {
        tg_plan_call *call = first_call_of(draft, closed->tile_ops[j]);
        if (call->label != label) label = NULL;
        call->time -= launch;
        draft->tile_ops[closed->tile_ops[j]].time -= launch;
        self->task->duration -= launch;
    }
    for (int j = 0; j < closed->count; j++) {
        tg_plan_call *call = first_call_of(draft, closed->tile_ops[j]);
        call->calls_in_launch = closed->count;
        call->place_in_launch = j;
        call->label = label;
    }
}

static void note_workspace(launch_packer *self, const shared_launch *closed) {
    int device = self->task->device;
    int64_t bytes = 0;
    for (int j = 0; j < closed->count; j++) {
        tg_account account;
        tg_account_of(first_call_of(self->draft, closed->tile_ops[j]),
                      &self->draft->mesh.machine->devices[device], false, &account);
        bytes += account.workspace_bytes[TG_FOR_KERNEL];
    }
    tg_note_workspace(self->draft, device, TG_FOR_KERNEL, bytes);
}

static void close_launch(launch_packer *self, int b);

static void close_launches_needed_by(launch_packer *self, int j) {
    const tg_tile_op *tile_op = &self->draft->tile_ops[j];
    for (int d = 0; d < tile_op->dependency_count; d++)
        if (self->launch_of_tile_op[tile_op->dependencies[d]] != TG_NONE)
            close_launch(self, self->launch_of_tile_op[tile_op->dependencies[d]]);
}

static void release_tile_ops(launch_packer *self, const int *tile_ops, int count) {
    for (int j = 0; j < count; j++) {
        self->launch_of_tile_op[tile_ops[j]] = TG_NONE;
        self->task->tile_ops[self->task->tile_op_count++] = tile_ops[j];
        visit_buffers(self, tile_ops[j], note_done_waiting);
    }
}

static void close_launch(launch_packer *self, int b) {
    shared_launch *closed = &self->launches[b];
    if (closed->room == 0) return;
    closed->room = 0;
    for (int j = 0; j < closed->count; j++) close_launches_needed_by(self, closed->tile_ops[j]);
    for (int j = 0; j < closed->follower_count; j++)
        close_launches_needed_by(self, closed->followers[j]);
    release_tile_ops(self, closed->tile_ops, closed->count);
    release_tile_ops(self, closed->followers, closed->follower_count);
    if (closed->count == 1) return;
    note_workspace(self, closed);
    mark_calls(self, closed);
}

static void close_launches_before(launch_packer *self, int end) {
    for (; self->first_open < end; self->first_open++) close_launch(self, self->first_open);
}

static int sharing_limit_of(const launch_packer *self, int tile_op) {
    const tg_plan_call *planned = first_call_of(self->draft, tile_op);
    if (self->draft->tile_ops[tile_op].call_count != 1 || !planned->op->sharing_limit) return 0;
    tg_call call =
        tg_call_without_data(planned, &self->draft->mesh.machine->devices[self->task->device]);
    return planned->op->sharing_limit(&call);
}

static bool are_alike(const tg_plan_call *a, const tg_plan_call *b) {
    if (a->op != b->op || a->phase != b->phase || a->input_count != b->input_count ||
        a->output_count != b->output_count)
        return false;
    for (int k = 0; k < operand_count(a); k++)
        if (a->operands[k].view.dtype != b->operands[k].view.dtype) return false;
    return a->op->attrs_size == 0 || memcmp(a->attrs, b->attrs, a->op->attrs_size) == 0;
}

/* The latest of the open launches whose results the tile op needs, or TG_NONE. */
static int last_launch_needed_by(const launch_packer *self, int j) {
    const tg_tile_op *tile_op = &self->draft->tile_ops[j];
    int64_t last = TG_NONE;
    for (int d = 0; d < tile_op->dependency_count; d++)
        last = tg_max64(last, self->launch_of_tile_op[tile_op->dependencies[d]]);
    return (int)last;
}

static void wait_for_launch(launch_packer *self, int tile_op, int b) {
    self->launch_of_tile_op[tile_op] = b;
    visit_buffers(self, tile_op, note_waiting);
}

static void follow_launch(launch_packer *self, int tile_op, int b) {
    shared_launch *followed = &self->launches[b];
    *TG_APPEND(self->draft->arena, followed->followers, followed->follower_count) = tile_op;
    wait_for_launch(self, tile_op, b);
}

static void join_launch(launch_packer *self, int j, int limit) {
    tg_draft *draft = self->draft;
    int b = (int)tg_max64(self->first_open, last_launch_needed_by(self, j) + 1);
    while (
        b < self->launch_count &&
        (self->launches[b].count >= self->launches[b].room ||
         !are_alike(first_call_of(draft, self->launches[b].tile_ops[0]), first_call_of(draft, j))))
        b++;
    if (b == self->launch_count)
        *TG_APPEND(draft->arena, self->launches, self->launch_count) =
            (shared_launch){.room = limit};
    *TG_APPEND(draft->arena, self->launches[b].tile_ops, self->launches[b].count) = j;
    wait_for_launch(self, j, b);
}

static bool takes_memory(const tg_draft *draft, int tile_op) {
    const tg_plan_call *calls = first_call_of(draft, tile_op);
    for (int c = 0; c < draft->tile_ops[tile_op].call_count; c++)
        for (int k = calls[c].input_count; k < operand_count(&calls[c]); k++)
            if (calls[c].operands[k].fresh_bytes > 0) return true;
    return false;
}

static int64_t bytes_kept_alive_by(const launch_packer *self, const shared_launch *open) {
    int64_t bytes = 0;
    for (int j = 0; j < open->count; j++) {
        const tg_plan_call *call = first_call_of(self->draft, open->tile_ops[j]);
        for (int k = 0; k < operand_count(call); k++) {
            int b = call->operands[k].access;
            if (b != TG_NO_DATA && self->uses[b].is_past_last_tile_op)
                bytes += self->draft->buffers[b].bytes;
        }
    }
    return bytes;
}

/* Closes the open launch that keeps the most bytes alive. */
static void close_costliest_launch(launch_packer *self) {
    int costliest = TG_NONE;
    int64_t most = -1;
    for (int b = self->first_open; b < self->launch_count; b++) {
        int64_t bytes =
            self->launches[b].room > 0 ? bytes_kept_alive_by(self, &self->launches[b]) : -1;
        if (bytes > most) costliest = b;
        most = tg_max64(most, bytes);
    }
    close_launch(self, costliest);
}

/* Keeping few launches open bounds the search for one to join, and the depth to which closing one
 * recurses. */
static void close_oldest_if_too_many(launch_packer *self) {
    int open = 0;
    while (self->first_open < self->launch_count && self->launches[self->first_open].room == 0)
        self->first_open++;
    for (int b = self->first_open; b < self->launch_count; b++) open += self->launches[b].room > 0;
    if (open > MOST_OPEN) close_launches_before(self, self->first_open + 1);
}

/* Reorders one task's tile ops. The new order is written over the old one, which is safe since tile
 * ops are only ever put off, so that writing never overtakes reading. */
static void pack_task(launch_packer *self) {
    tg_draft_task *task = self->task;
    double allowance =
        SHARE_KEPT_ALIVE * (double)self->draft->mesh.machine->devices[task->device].memory;
    int count = task->tile_op_count;
    task->tile_op_count = 0;
    for (int position = 0; position < count; position++) {
        int tile_op = task->tile_ops[position];
        while ((double)self->bytes_kept_alive > allowance && takes_memory(self->draft, tile_op))
            close_costliest_launch(self);
        int needed = last_launch_needed_by(self, tile_op);
        int limit = sharing_limit_of(self, tile_op);
        if (limit > 1) {
            join_launch(self, tile_op, limit);
            close_oldest_if_too_many(self);
        } else if (needed != TG_NONE && self->draft->tile_ops[tile_op].bytes <= TINY_BYTES) {
            follow_launch(self, tile_op, needed);
        } else {
            close_launches_needed_by(self, tile_op);
            task->tile_ops[task->tile_op_count++] = tile_op;
        }
        visit_buffers(self, tile_op, note_passed);
    }
    close_launches_before(self, self->launch_count);
}

void tg_share_launches(tg_draft *draft) {
    const tg_device *devices = draft->mesh.machine->devices;
    if (devices[0].kind == TG_DEVICE_CPU) return;
    launch_packer self = {.draft = draft,
                          .uses = TG_NEW(draft->arena, buffer_use, draft->buffer_count),
                          .launch_of_tile_op = TG_NEW(draft->arena, int, draft->tile_op_count)};
    for (int b = 0; b < draft->buffer_count; b++) self.uses[b].last_tile_op = TG_NONE;
    for (int j = 0; j < draft->tile_op_count; j++) self.launch_of_tile_op[j] = TG_NONE;
    tg_draft_task *end = draft->tasks + draft->task_count;
    for (self.task = draft->tasks; self.task < end; self.task++)
        for (int j = 0; j < self.task->tile_op_count; j++)
            visit_buffers(&self, self.task->tile_ops[j], note_use);
    for (self.task = draft->tasks; self.task < end; self.task++)
        if (devices[self.task->device].kind == TG_DEVICE_CUDA) pack_task(&self);
}
