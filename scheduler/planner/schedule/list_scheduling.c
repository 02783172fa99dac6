/* Predicts when each task starts, by list scheduling with the rules that our policy follows at run
 * time: a worker takes the most urgent of its own ready tasks, or else steals one from a busy
 * worker of the same device. Earlier in the graph is more urgent, which frees memory as soon as the
 * program's own order would.
 *
 * Transfers are simulated as further tasks, numbered after the real ones. They run on one more
 * worker for each device, which stands for the link into that device. */
#include "scheduler/planner/core/heap.h"
#include "scheduler/planner/schedule/schedule.h"

#include <math.h>

typedef struct {
    int device;       /* TG_NONE for a link */
    tg_numbers ready; /* a min-heap of the numbers of its ready tasks */
    int task;         /* the one that it runs, or TG_NONE */
    double free_at;
} worker;

typedef struct {
    tg_draft *draft;
    int worker_count;
    worker *workers;
    int first_worker[TG_MAX_DEVICES];
    int first_link;
    bool can_steal; /* some device has several workers */
    int *task_of_tile_op;
    tg_numbers *successors;
    int *waiting_for;
    int ready_count;
    int started;
    /* Tasks are sorted by micro-batch, and those from this number on may not start yet. */
    int admitted;
    tg_draft_task *in_order;
} simulation;

static void add_edge(simulation *self, int earlier, int later) {
    tg_numbers *successors = &self->successors[earlier];
    if (earlier == later ||
        (successors->count > 0 && successors->items[successors->count - 1] == later))
        return;
    *TG_APPEND(self->draft->arena, successors->items, successors->count) = later;
    self->waiting_for[later]++;
}

static void link_tasks(simulation *self) {
    tg_draft *draft = self->draft;
    const int *task_of_tile_op = self->task_of_tile_op = tg_tasks_of_tile_ops(draft);
    for (int j = 0; j < draft->tile_op_count; j++)
        for (int d = 0; d < draft->tile_ops[j].dependency_count; d++)
            add_edge(self, task_of_tile_op[draft->tile_ops[j].dependencies[d]], task_of_tile_op[j]);
    for (int t = 0; t < draft->transfer_count; t++) {
        const tg_draft_transfer *transfer = &draft->transfers[t];
        if (transfer->from_tile_op != TG_NONE)
            add_edge(self, task_of_tile_op[transfer->from_tile_op], draft->task_count + t);
        add_edge(self, draft->task_count + t, task_of_tile_op[transfer->to_tile_op]);
    }
}

static void make_ready(simulation *self, int t) {
    const tg_draft *draft = self->draft;
    bool is_task = t < draft->task_count;
    const tg_draft_task *task =
        &draft->tasks
             [is_task ? t
                      : self->task_of_tile_op[draft->transfers[t - draft->task_count].to_tile_op]];
    int w = is_task ? self->first_worker[task->device] + (task->worker < 0 ? 0 : task->worker)
                    : self->first_link + task->device;
    tg_heap_push(draft->arena, &self->workers[w].ready, t);
    self->ready_count += is_task;
}

/* A micro-batch may begin once every task of the one before has started, so that at most two hold
 * memory at a time. */
static void admit_next_micro_batch(simulation *self) {
    const tg_draft_task *tasks = self->draft->tasks;
    for (int first = self->admitted; self->admitted < self->draft->task_count &&
                                     tasks[self->admitted].micro_batch == tasks[first].micro_batch;
         self->admitted++)
        if (--self->waiting_for[self->admitted] == 0) make_ready(self, self->admitted);
}

static void start(simulation *self, worker *runner, worker *owner, double now) {
    runner->task = tg_heap_pop(&owner->ready);
    if (runner->device == TG_NONE) {
        runner->free_at = now + self->draft->transfers[runner->task - self->draft->task_count].time;
        return;
    }
    self->ready_count--;
    tg_draft_task *task = &self->in_order[self->started++];
    *task = self->draft->tasks[runner->task];
    task->start = now;
    runner->free_at =
        now + task->duration + self->draft->options->machine->devices[task->device].task_time;
    if (self->started == self->admitted) admit_next_micro_batch(self);
}

static void start_what_can(simulation *self, double now) {
    worker *end = self->workers + self->worker_count;
    for (worker *w = self->workers; w < end; w++)
        if (w->task == TG_NONE && w->ready.count > 0) start(self, w, w, now);
    end = self->workers + (self->can_steal ? self->first_link : 0);
    for (worker *thief = self->workers; thief < end && self->ready_count > 0; thief++) {
        worker *victim = NULL;
        for (worker *w = self->workers; w < end && thief->task == TG_NONE; w++)
            if (w->device == thief->device && w->ready.count > 0 &&
                (!victim || w->ready.items[0] < victim->ready.items[0]))
                victim = w;
        if (victim) start(self, thief, victim, now);
    }
}

/* Ends the tasks that end next, and returns when that is. */
static double finish_next(simulation *self) {
    double now = INFINITY;
    worker *end = self->workers + self->worker_count;
    for (const worker *w = self->workers; w < end; w++)
        if (w->task != TG_NONE) now = fmin(now, w->free_at);
    for (worker *w = self->workers; w < end; w++) {
        if (w->task == TG_NONE || w->free_at > now) continue;
        const tg_numbers *successors = &self->successors[w->task];
        for (int s = 0; s < successors->count; s++)
            if (--self->waiting_for[successors->items[s]] == 0)
                make_ready(self, successors->items[s]);
        w->task = TG_NONE;
    }
    return now;
}

void tg_schedule_tasks(tg_draft *draft) {
    const tg_machine *machine = draft->options->machine;
    int count = draft->task_count + draft->transfer_count;
    simulation self = {.draft = draft,
                       .successors = TG_NEW(draft->arena, tg_numbers, count),
                       .waiting_for = TG_NEW(draft->arena, int, count),
                       .in_order = TG_NEW(draft->arena, tg_draft_task, draft->task_count)};
    bool has_tasks[TG_MAX_DEVICES] = {false};
    for (int t = 0; t < draft->task_count; t++) has_tasks[draft->tasks[t].device] = true;
    for (int d = 0; d < machine->device_count; d++) {
        self.first_worker[d] = self.worker_count;
        self.can_steal |= has_tasks[d] && machine->devices[d].workers > 1;
        for (int w = 0; w < machine->devices[d].workers && has_tasks[d]; w++)
            *TG_APPEND(draft->arena, self.workers, self.worker_count) =
                (worker){.device = d, .task = TG_NONE};
    }
    self.first_link = self.worker_count;
    for (int d = 0; d < machine->device_count; d++)
        *TG_APPEND(draft->arena, self.workers, self.worker_count) =
            (worker){.device = TG_NONE, .task = TG_NONE};
    link_tasks(&self);
    for (int t = draft->task_count; t < count; t++)
        if (self.waiting_for[t] == 0) make_ready(&self, t);
    /* Each task also waits for its micro-batch to be admitted. */
    for (int t = 0; t < draft->task_count; t++) self.waiting_for[t]++;
    admit_next_micro_batch(&self);
    for (double now = 0; isfinite(now); now = finish_next(&self)) {
        draft->plan->duration = now;
        start_what_can(&self, now);
    }
    draft->tasks = self.in_order;
    /* One thread submits all the tasks, and the step cannot be quicker than that thread. */
    draft->plan->duration = fmax(draft->plan->duration, draft->task_count * machine->submit_time);
}
