/* Accounts for every moment of every worker, and finds the root causes of idle time.
 *
 * An idle worker's state follows from the task that it ran next: that task's dependencies had
 * not ended, or it had not been submitted, or nothing stood in its way. One sweep through all
 * changes of state, in order of time, then refines those states by what else was going on, such
 * as a transfer.
 *
 * Waiting for another task is only a symptom. So at each moment the time of the workers that
 * wait in that way is divided among the other workers, and counted under what those were doing.
 * Workers count by their weights. Devices that ran nothing are left to imbalance.c.
 *
 * Each change costs the same however many workers there are, because nothing is added up for
 * each worker as time passes. Instead each device keeps running integrals, and a worker reads
 * them when its own state changes. */
#include "scheduler/report/analysis/analysis.h"

#include <stdlib.h>

typedef enum { BLOCKED, BLOCKED_BY_REUSE, UNSUBMITTED, RUNNABLE, RUNNING, STATES } worker_state;

typedef enum { WORKER, QUEUED_TASK, TRANSFER, ALLOCATION, HOST } subject;

typedef struct {
    double time;
    int index; /* of a task or another event; for a worker's last state, -1 - worker */
    int8_t subject;
    int8_t value; /* a worker's new state; for the rest 1 at the start and -1 at the end */
} change;

/* The weight of the workers in each of the refined states. */
typedef struct {
    int64_t running;
    int64_t stalled;
    int64_t passed_over; /* blocked, though a ready task sat in the queue of a busy worker */
    int64_t reusing;
    int64_t unsubmitted;
    int64_t fetching;
    int64_t allocating;
    int64_t starting;
} headcount;

typedef struct {
    double busy;         /* time in which a worker was running */
    double without_data; /* time that each of its runnable workers was fetching or allocating */
    double passed_over;  /* time that each of its blocked workers was passed over */
} integrals;

typedef struct {
    int workers[STATES];
    int queued;
    int transfers;
    int allocations;
    double updated_at;
    integrals so_far;
} device_state;

typedef struct {
    worker_state state;
    int task;
    double since;
    integrals device_then;
    double idled_then;
} worker_record;

typedef struct {
    tg_analysis *analysis;
    const tg_trace *trace;
    TG_LIST(change) changes;
    device_state *devices;
    worker_record *workers;
    int *device_of_memory; /* by text; -1 where no device that is used has that memory */
    headcount everyone;
    int host[TG_ACTIVITY_COUNT];
    double idled; /* how long the mean worker has waited for each unit of the others' weight */
} sweep;

static double clamp(double value, double least, double most) {
    return fmin(fmax(value, least), most);
}

static void add_change(sweep *self, double time, subject who, int index, int value) {
    *TG_ADD(&self->analysis->trace->arena, self->changes) =
        (change){time, index, (int8_t)who, (int8_t)value};
}

static void add_span(sweep *self, tg_span span, subject who, int index) {
    tg_span window = self->analysis->window;
    if (tg_overlap(span, window) == 0) return;
    add_change(self, fmax(span.start, window.start), who, index, 1);
    add_change(self, fmin(span.end, window.end), who, index, -1);
}

/* Adds the states that the task's worker went through, from `now`, when its previous task ended,
 * to the end of this one. Returns that end. */
static double add_task(sweep *self, int t, double now) {
    const tg_trace *trace = self->trace;
    const tg_traced_task *task = &trace->tasks.items[t];
    double ends[STATES] = {[UNSUBMITTED] = task->submit, [RUNNABLE] = task->span.start};
    /* A part also waits for the earlier calls of its task. */
    if (task->is_part) ends[BLOCKED] = task->ready;
    for (int d = 0; d < task->dependencies.count; d++) {
        tg_traced_dependency earlier = trace->dependencies.items[task->dependencies.first + d];
        double *end = &ends[earlier.is_reuse ? BLOCKED_BY_REUSE : BLOCKED];
        *end = fmax(*end, trace->tasks.items[earlier.task].span.end);
    }
    double ready =
        fmax(fmax(ends[BLOCKED], ends[BLOCKED_BY_REUSE]), fmax(task->submit, task->ready));
    add_span(self, (tg_span){ready, fmin(now, task->span.start)}, QUEUED_TASK, t);
    for (worker_state state = 0; state < STATES; state++) {
        double end = state == RUNNING ? task->span.end : fmin(ends[state], task->span.start);
        end = clamp(end, now, self->analysis->window.end);
        if (end > now) add_change(self, now, WORKER, t, (int)state);
        now = end;
    }
    return now;
}

static int by_start(const void *a, const void *b, void *tasks) {
    double first = ((const tg_traced_task *)tasks)[*(const int *)a].span.start;
    double second = ((const tg_traced_task *)tasks)[*(const int *)b].span.start;
    return (first > second) - (first < second);
}

static int by_time(const void *a, const void *b) {
    double first = ((const change *)a)->time;
    double second = ((const change *)b)->time;
    return (first > second) - (first < second);
}

static void list_changes(sweep *self) {
    tg_trace *trace = self->analysis->trace;
    tg_span window = self->analysis->window;
    size_t count = (size_t)trace->tasks.count;
    int *order = tg_arena_copy(&trace->arena, trace->in_order, count, sizeof *order);
    qsort_r(order, count, sizeof *order, by_start, trace->tasks.items);
    double *busy_until = TG_NEW(&trace->arena, double, trace->workers.count);
    for (size_t i = 0; i < count; i++) {
        double *until = &busy_until[trace->tasks.items[order[i]].worker];
        *until = add_task(self, order[i], fmax(*until, window.start));
    }
    for (int w = 0; w < trace->workers.count; w++)
        add_change(self, fmax(busy_until[w], window.start), WORKER, -1 - w, BLOCKED);
    for (int t = 0; t < trace->transfers.count; t++)
        add_span(self, trace->transfers.items[t].span, TRANSFER, t);
    for (int a = 0; a < trace->allocations.count; a++)
        add_span(self, trace->allocations.items[a].span, ALLOCATION, a);
    for (int s = 0; s < trace->host_spans.count; s++)
        add_span(self, trace->host_spans.items[s].span, HOST, s);
    qsort(self->changes.items, (size_t)self->changes.count, sizeof(change), by_time);
}

static int passed_over(const device_state *device) {
    return (int)clamp(device->queued, 0, device->workers[BLOCKED]);
}

/* A call of the allocator holds up one worker. It does so even while a transfer is under way, since
 * that worker can start neither a task nor the next copy. */
static int allocating(const device_state *device) {
    return (int)clamp(device->allocations, 0, device->workers[RUNNABLE]);
}

static int fetching(const device_state *device) {
    return device->transfers > 0 ? device->workers[RUNNABLE] - allocating(device) : 0;
}

static void count_heads(sweep *self, int d, int sign) {
    const tg_analysis *analysis = self->analysis;
    const device_state *device = &self->devices[d];
    headcount *total = &self->everyone;
    if (!analysis->devices[d].is_used) return;
    int64_t each = sign * analysis->classes[analysis->devices[d].class_index].weight;
    total->running += each * device->workers[RUNNING];
    total->stalled += each * (device->workers[BLOCKED] - passed_over(device));
    total->passed_over += each * passed_over(device);
    total->reusing += each * device->workers[BLOCKED_BY_REUSE];
    total->unsubmitted += each * device->workers[UNSUBMITTED];
    total->fetching += each * fetching(device);
    total->allocating += each * allocating(device);
    total->starting += each * (device->workers[RUNNABLE] - fetching(device) - allocating(device));
}

static device_state *update_device(sweep *self, int d, double now) {
    device_state *device = &self->devices[d];
    double elapsed = now - device->updated_at;
    device->updated_at = now;
    if (device->workers[RUNNING] > 0) device->so_far.busy += elapsed;
    if (device->workers[RUNNABLE] > 0)
        device->so_far.without_data +=
            elapsed * (fetching(device) + allocating(device)) / device->workers[RUNNABLE];
    if (device->workers[BLOCKED] > 0)
        device->so_far.passed_over += elapsed * passed_over(device) / device->workers[BLOCKED];
    return device;
}

static void adjust(sweep *self, int d, int *count, int by) {
    count_heads(self, d, -1);
    *count += by;
    count_heads(self, d, 1);
}

static void change_worker(sweep *self, int w, worker_state state, int task, double now) {
    int d = self->trace->workers.items[w].device;
    device_state *device = update_device(self, d, now);
    worker_record *worker = &self->workers[w];
    double *times = self->analysis->workers[w];
    double elapsed = now - worker->since;
    double refined = 0;
    switch (worker->state) {
    case BLOCKED:
        refined = clamp(device->so_far.passed_over - worker->device_then.passed_over, 0, elapsed);
        times[TG_TIME_OVERHEAD] += refined;
        times[TG_TIME_NO_READY_TASK] += elapsed - refined;
        break;
    case BLOCKED_BY_REUSE: times[TG_TIME_NO_READY_TASK] += elapsed; break;
    case UNSUBMITTED: times[TG_TIME_SUBMISSION] += elapsed; break;
    case RUNNABLE:
        refined = clamp(device->so_far.without_data - worker->device_then.without_data, 0, elapsed);
        times[TG_TIME_DATA] += refined;
        times[TG_TIME_OVERHEAD] += elapsed - refined;
        break;
    default:
        times[TG_TIME_BUSY] += elapsed;
        self->analysis->devices[d].work += elapsed;
        self->analysis->mean_busy += elapsed * tg_share_of_worker(self->analysis, w);
        self->analysis->idled_by[worker->task] +=
            (self->idled - worker->idled_then) * (double)tg_weight_of_worker(self->analysis, w);
    }
    adjust(self, d, &device->workers[worker->state], -1);
    adjust(self, d, &device->workers[state], 1);
    *worker = (worker_record){state, task, now, device->so_far, self->idled};
}

/* A transfer counts as hidden while the device that receives it computes. If that device runs no
 * tasks, as the host does not during offload, the sender counts in its place, since the sender
 * may be waiting for the memory that the transfer frees. */
static void change_transfer(sweep *self, const change *next) {
    const tg_transfer *transfer = &self->trace->transfers.items[next->index];
    int to = self->device_of_memory[transfer->to];
    int d = to >= 0 ? to : self->device_of_memory[transfer->from];
    if (d < 0) return;
    device_state *device = update_device(self, d, next->time);
    self->analysis->hidden[next->index] -= next->value * device->so_far.busy;
    adjust(self, d, &device->transfers, next->value);
}

/* A worker holds up its own device, whichever memory it allocates in. Any other thread holds up the
 * device that has the memory. */
static void change_allocation(sweep *self, const change *next) {
    const tg_allocation *call = &self->trace->allocations.items[next->index];
    int d = call->worker >= 0 ? self->trace->workers.items[call->worker].device
                              : self->device_of_memory[call->memory];
    if (d >= 0) adjust(self, d, &update_device(self, d, next->time)->allocations, next->value);
}

static void apply(sweep *self, const change *next) {
    const tg_trace *trace = self->trace;
    if (next->subject == TRANSFER) {
        change_transfer(self, next);
    } else if (next->subject == ALLOCATION) {
        change_allocation(self, next);
    } else if (next->subject == HOST) {
        self->host[trace->host_spans.items[next->index].activity] += next->value;
    } else if (next->subject == WORKER) {
        int w = next->index < 0 ? -1 - next->index : trace->tasks.items[next->index].worker;
        change_worker(self, w, (worker_state)next->value, next->index, next->time);
    } else {
        int d = trace->workers.items[trace->tasks.items[next->index].worker].device;
        adjust(self, d, &update_device(self, d, next->time)->queued, next->value);
    }
}

static tg_activity host_activity(const sweep *self) {
    static const tg_activity most_telling_first[] = {TG_PLANNING, TG_SUBMITTING, TG_CAPTURING,
                                                     TG_TRACING,  TG_RECORDING,  TG_WAITING};
    for (int a = 0; a < TG_ACTIVITY_COUNT; a++)
        if (self->host[most_telling_first[a]] > 0) return most_telling_first[a];
    return TG_RECORDING;
}

/* Divides a stretch of time in which no state changes among the kinds of loss. */
static void add_losses(sweep *self, double elapsed) {
    headcount heads = self->everyone;
    int64_t workers = self->analysis->used_weight;
    tg_activity activity = host_activity(self);
    if (activity == TG_SUBMITTING) {
        heads.starting += heads.unsubmitted;
        heads.unsubmitted = 0;
    } else if (activity == TG_WAITING && heads.stalled + heads.unsubmitted < workers) {
        heads.stalled += heads.unsubmitted;
        heads.unsubmitted = 0;
    }
    if (heads.stalled == workers) heads = (headcount){.starting = workers};

    double each = elapsed / (double)(workers - heads.stalled);
    double waiting = each * (double)heads.stalled / (double)workers;
    double *losses = self->analysis->losses;
    self->idled += waiting;
    losses[TG_LOSS_SERIAL] += (double)heads.running * waiting;
    losses[TG_LOSS_TRANSFERS] += (double)heads.fetching * each;
    losses[TG_LOSS_ALLOCATION] += (double)heads.allocating * each;
    losses[TG_LOSS_SUBMISSION] += (double)heads.unsubmitted * each;
    losses[TG_LOSS_OVERHEAD] += (double)heads.starting * each;
    losses[TG_LOSS_SCHEDULING] += (double)heads.passed_over * each;
    losses[TG_LOSS_REUSE] += (double)heads.reusing * each;
    self->analysis->lost_during[activity] += (double)heads.unsubmitted * each;
}

static void prepare(sweep *self) {
    tg_analysis *analysis = self->analysis;
    tg_trace *trace = analysis->trace;
    tg_arena *arena = &trace->arena;
    analysis->workers =
        tg_arena_alloc(arena, (size_t)trace->workers.count, sizeof *analysis->workers);
    analysis->idled_by = TG_NEW(arena, double, trace->tasks.count);
    analysis->hidden = TG_NEW(arena, double, trace->transfers.count);
    self->devices = TG_NEW(arena, device_state, trace->devices.count);
    self->workers = TG_NEW(arena, worker_record, trace->workers.count);
    self->device_of_memory = TG_NEW(arena, int, trace->texts.count);

    for (int text = 0; text < trace->texts.count; text++) self->device_of_memory[text] = -1;
    for (int w = 0; w < trace->workers.count; w++) self->workers[w].since = analysis->window.start;
    for (int d = 0; d < trace->devices.count; d++) {
        self->devices[d].workers[BLOCKED] = trace->devices.items[d].worker_count;
        self->devices[d].updated_at = analysis->window.start;
        count_heads(self, d, 1);
        if (analysis->devices[d].is_used)
            self->device_of_memory[trace->devices.items[d].memory] = d;
    }
}

void tg_account_for_time(tg_analysis *analysis) {
    sweep self = {.analysis = analysis, .trace = analysis->trace};
    prepare(&self);
    list_changes(&self);
    double now = analysis->window.start;
    for (const change *next = self.changes.items; next < self.changes.items + self.changes.count;
         next++) {
        if (next->time > now) add_losses(&self, next->time - now);
        now = next->time;
        apply(&self, next);
    }
    for (int w = 0; w < self.trace->workers.count; w++)
        change_worker(&self, w, BLOCKED, -1, analysis->window.end);
    for (int d = 0; d < self.trace->devices.count; d++)
        analysis->devices[d].busy = self.devices[d].so_far.busy;
}
