/* A step has hundreds of small calls of a few ops, such as one update for each weight, and a GPU
 * spends longer on launching one than on its work. So a job that can share a launch is put off: it
 * waits in an open batch, which like jobs join, until another job needs it or its task ends.
 *
 * A batch needs only batches that were opened before it, so they cannot form a cycle. */
#include "runtime/ir/planned_account.h"
#include "scheduler/planner/core/tile_ops.h"

#include <string.h>

enum {
    MOST_OPEN = 32,
    TINY_BYTES =
        256 /* a job on a few scalars follows the batch that it needs, and leaves it open */
};

/* A job that is put off keeps its inputs alive. Those that would have been dead may take this share
 * of the GPU's memory. */
#define SHARE_KEPT_ALIVE 1e-3

typedef struct {
    int room; /* 0 once it has been closed */
    int count;
    int *jobs;
    int follower_count;
    int *followers;
} batch;

typedef struct {
    int task;     /* the only one to use it, or TG_NONE if it is there for a whole task anyway */
    int last_job; /* TG_NONE until one has used it */
    int waiting_users;
    bool is_past_last_job;
} buffer_use;

typedef struct {
    tg_draft *draft;
    buffer_use *uses;
    int *batch_of_job; /* TG_NONE unless it is waiting */
    int batch_count;
    batch *batches;
    int first_open;
    int64_t bytes_kept_alive;
    tg_draft_task *task; /* the one at hand, whose list of jobs is written anew */
} batcher;

static tg_plan_call *first_call_of(const tg_draft *draft, int job) {
    return &draft->calls[draft->jobs[job].first_call];
}

static int operand_count(const tg_plan_call *call) {
    return call->input_count + call->output_count;
}

typedef void (*buffer_visitor)(batcher *self, int job, int buffer);

static void visit_buffers(batcher *self, int job, buffer_visitor visit) {
    const tg_plan_call *calls = first_call_of(self->draft, job);
    for (int c = 0; c < self->draft->jobs[job].call_count; c++)
        for (int k = 0; k < operand_count(&calls[c]); k++)
            if (calls[c].operands[k].access != TG_NO_DATA)
                visit(self, job, calls[c].operands[k].access);
}

static void note_use(batcher *self, int job, int b) {
    const tg_draft_buffer *buffer = &self->draft->buffers[b];
    buffer_use *use = &self->uses[b];
    int task = (int)(self->task - self->draft->tasks);
    bool is_local = buffer->input == TG_NONE && !buffer->is_output &&
                    (use->last_job == TG_NONE || use->task == task);
    *use = (buffer_use){.task = is_local ? task : TG_NONE, .last_job = job};
}

static void note_waiting(batcher *self, int job, int b) {
    (void)job;
    self->uses[b].waiting_users++;
}

static void note_passed(batcher *self, int job, int b) {
    buffer_use *use = &self->uses[b];
    if (use->task == TG_NONE || use->last_job != job || use->is_past_last_job) return;
    use->is_past_last_job = true;
    if (use->waiting_users > 0) self->bytes_kept_alive += self->draft->buffers[b].bytes;
}

static void note_done_waiting(batcher *self, int job, int b) {
    (void)job;
    buffer_use *use = &self->uses[b];
    if (--use->waiting_users == 0 && use->is_past_last_job)
        self->bytes_kept_alive -= self->draft->buffers[b].bytes;
}

/* Only the first call pays for a launch. A batch of several modules' calls belongs to none. */
static void mark_calls(batcher *self, const batch *closed) {
    tg_draft *draft = self->draft;
    double launch = draft->crew.machine->devices[self->task->device].kernel_time;
    const char *label = first_call_of(draft, closed->jobs[0])->label;
    for (int j = 1; j < closed->count; j++) {
        tg_plan_call *call = first_call_of(draft, closed->jobs[j]);
        if (call->label != label) label = NULL;
        call->time -= launch;
        draft->jobs[closed->jobs[j]].time -= launch;
        self->task->duration -= launch;
    }
    for (int j = 0; j < closed->count; j++) {
        tg_plan_call *call = first_call_of(draft, closed->jobs[j]);
        call->batch_size = closed->count;
        call->place_in_batch = j;
        call->label = label;
    }
}

static void note_workspace(batcher *self, const batch *closed) {
    int device = self->task->device;
    int64_t bytes = 0;
    for (int j = 0; j < closed->count; j++) {
        tg_account account;
        tg_account_of(first_call_of(self->draft, closed->jobs[j]),
                      &self->draft->crew.machine->devices[device], false, &account);
        bytes += account.workspace_bytes[TG_FOR_KERNEL];
    }
    tg_note_workspace(self->draft, device, TG_FOR_KERNEL, bytes);
}

static void close_batch(batcher *self, int b);

static void close_batches_needed_by(batcher *self, int j) {
    const tg_draft_job *job = &self->draft->jobs[j];
    for (int d = 0; d < job->dependency_count; d++)
        if (self->batch_of_job[job->dependencies[d]] != TG_NONE)
            close_batch(self, self->batch_of_job[job->dependencies[d]]);
}

static void release_jobs(batcher *self, const int *jobs, int count) {
    for (int j = 0; j < count; j++) {
        self->batch_of_job[jobs[j]] = TG_NONE;
        self->task->jobs[self->task->job_count++] = jobs[j];
        visit_buffers(self, jobs[j], note_done_waiting);
    }
}

static void close_batch(batcher *self, int b) {
    batch *closed = &self->batches[b];
    if (closed->room == 0) return;
    closed->room = 0;
    for (int j = 0; j < closed->count; j++) close_batches_needed_by(self, closed->jobs[j]);
    for (int j = 0; j < closed->follower_count; j++)
        close_batches_needed_by(self, closed->followers[j]);
    release_jobs(self, closed->jobs, closed->count);
    release_jobs(self, closed->followers, closed->follower_count);
    if (closed->count == 1) return;
    note_workspace(self, closed);
    mark_calls(self, closed);
}

static void close_batches_before(batcher *self, int end) {
    for (; self->first_open < end; self->first_open++) close_batch(self, self->first_open);
}

static int sharing_limit_of(const batcher *self, int job) {
    const tg_plan_call *planned = first_call_of(self->draft, job);
    if (self->draft->jobs[job].call_count != 1 || !planned->op->sharing_limit) return 0;
    tg_call call =
        tg_call_without_data(planned, &self->draft->crew.machine->devices[self->task->device]);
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

/* TG_NONE if the job needs none that is open. */
static int last_batch_needed_by(const batcher *self, int j) {
    const tg_draft_job *job = &self->draft->jobs[j];
    int64_t last = TG_NONE;
    for (int d = 0; d < job->dependency_count; d++)
        last = tg_max64(last, self->batch_of_job[job->dependencies[d]]);
    return (int)last;
}

static void wait_for_batch(batcher *self, int job, int b) {
    self->batch_of_job[job] = b;
    visit_buffers(self, job, note_waiting);
}

static void follow_batch(batcher *self, int job, int b) {
    batch *followed = &self->batches[b];
    *TG_APPEND(self->draft->arena, followed->followers, followed->follower_count) = job;
    wait_for_batch(self, job, b);
}

static void join_batch(batcher *self, int j, int limit) {
    tg_draft *draft = self->draft;
    int b = (int)tg_max64(self->first_open, last_batch_needed_by(self, j) + 1);
    while (b < self->batch_count &&
           (self->batches[b].count >= self->batches[b].room ||
            !are_alike(first_call_of(draft, self->batches[b].jobs[0]), first_call_of(draft, j))))
        b++;
    if (b == self->batch_count)
        *TG_APPEND(draft->arena, self->batches, self->batch_count) = (batch){.room = limit};
    *TG_APPEND(draft->arena, self->batches[b].jobs, self->batches[b].count) = j;
    wait_for_batch(self, j, b);
}

static bool takes_memory(const tg_draft *draft, int job) {
    const tg_plan_call *calls = first_call_of(draft, job);
    for (int c = 0; c < draft->jobs[job].call_count; c++)
        for (int k = calls[c].input_count; k < operand_count(&calls[c]); k++)
            if (calls[c].operands[k].fresh_bytes > 0) return true;
    return false;
}

static int64_t bytes_kept_alive_by(const batcher *self, const batch *open) {
    int64_t bytes = 0;
    for (int j = 0; j < open->count; j++) {
        const tg_plan_call *call = first_call_of(self->draft, open->jobs[j]);
        for (int k = 0; k < operand_count(call); k++) {
            int b = call->operands[k].access;
            if (b != TG_NO_DATA && self->uses[b].is_past_last_job)
                bytes += self->draft->buffers[b].bytes;
        }
    }
    return bytes;
}

static void close_costliest_batch(batcher *self) {
    int costliest = TG_NONE;
    int64_t most = -1;
    for (int b = self->first_open; b < self->batch_count; b++) {
        int64_t bytes =
            self->batches[b].room > 0 ? bytes_kept_alive_by(self, &self->batches[b]) : -1;
        if (bytes > most) costliest = b;
        most = tg_max64(most, bytes);
    }
    close_batch(self, costliest);
}

/* This bounds the search for a batch, and the depth to which closing one recurses. */
static void close_oldest_if_too_many(batcher *self) {
    int open = 0;
    while (self->first_open < self->batch_count && self->batches[self->first_open].room == 0)
        self->first_open++;
    for (int b = self->first_open; b < self->batch_count; b++) open += self->batches[b].room > 0;
    if (open > MOST_OPEN) close_batches_before(self, self->first_open + 1);
}

/* The new order is written over the old one, and never overtakes the job that is being read. */
static void batch_task(batcher *self) {
    tg_draft_task *task = self->task;
    double allowance =
        SHARE_KEPT_ALIVE * (double)self->draft->crew.machine->devices[task->device].memory;
    int count = task->job_count;
    task->job_count = 0;
    for (int position = 0; position < count; position++) {
        int job = task->jobs[position];
        while ((double)self->bytes_kept_alive > allowance && takes_memory(self->draft, job))
            close_costliest_batch(self);
        int needed = last_batch_needed_by(self, job);
        int limit = sharing_limit_of(self, job);
        if (limit > 1) {
            join_batch(self, job, limit);
            close_oldest_if_too_many(self);
        } else if (needed != TG_NONE && self->draft->jobs[job].bytes <= TINY_BYTES) {
            follow_batch(self, job, needed);
        } else {
            close_batches_needed_by(self, job);
            task->jobs[task->job_count++] = job;
        }
        visit_buffers(self, job, note_passed);
    }
    close_batches_before(self, self->batch_count);
}

void tg_batch_jobs(tg_draft *draft) {
    const tg_device *devices = draft->crew.machine->devices;
    if (devices[0].kind == TG_DEVICE_CPU) return;
    batcher self = {.draft = draft,
                    .uses = TG_NEW(draft->arena, buffer_use, draft->buffer_count),
                    .batch_of_job = TG_NEW(draft->arena, int, draft->job_count)};
    for (int b = 0; b < draft->buffer_count; b++) self.uses[b].last_job = TG_NONE;
    for (int j = 0; j < draft->job_count; j++) self.batch_of_job[j] = TG_NONE;
    tg_draft_task *end = draft->tasks + draft->task_count;
    for (self.task = draft->tasks; self.task < end; self.task++)
        for (int j = 0; j < self.task->job_count; j++)
            visit_buffers(&self, self.task->jobs[j], note_use);
    for (self.task = draft->tasks; self.task < end; self.task++)
        if (devices[self.task->device].kind == TG_DEVICE_CUDA) batch_task(&self);
}
