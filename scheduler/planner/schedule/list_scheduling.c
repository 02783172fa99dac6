/* Predicts when each task starts, by list scheduling with the rules that our policy follows at run
 * time: a worker takes the most urgent of its own ready tasks, or else steals one from a busy
 * worker of the same device. It plays one period of the cycle (cycle.h) through.
 *
 * A GPU that is short of memory keeps strictly to the order found here, and GPUs drift apart. So
 * while a GPU has other work, it puts off a task whose data has only just come from another GPU,
 * as that of a gradient's reduction has. Otherwise each such task would hold it up until the
 * slowest GPU had caught up.
 *
 * Transfers are simulated as further tasks. They run on further workers, which stand for links. */
#include "scheduler/planner/schedule/cycle.h"
#include "scheduler/planner/schedule/schedule.h"

#include <math.h>

/* Each device has a link into it. A GPU also has one out to its host and, if the other GPUs reach
 * it by NVLink, one of its own from that host. */
enum { INWARD, FROM_HOST, TO_HOST, LINKS };

/* The draft's slack, as a share of the busiest GPU's work. */
#define SLACK_SHARE 0.01

typedef struct {
    int device;       /* TG_NONE for a link */
    tg_numbers ready; /* a min-heap of the urgencies of its ready items */
    int item;         /* the one that it runs, or TG_NONE */
    double free_at;
} worker;

typedef struct {
    const tg_draft *draft;
    const tg_cycle *cycle;
    int worker_count;
    worker *workers;
    int first_link;
    bool can_steal; /* some device has several workers */
    int *owners;    /* each item's worker */
    int *waiting_for;
    double *put_off_until; /* by item */
    tg_numbers passed_over;
    int ready_count;
    /* Tasks are sorted by micro-batch, and those from this number on may not start yet, unless they
     * are carried. */
    int admitted;
    int unstarted; /* of the admitted ones */

    double *starts; /* by item */
    tg_numbers tasks_by_start;
    double period;
} simulation;

static int source_of(const simulation *self, const tg_draft_transfer *transfer) {
    const tg_draft *draft = self->draft;
    return transfer->from_tile_op == TG_NONE
               ? tg_place_of(&draft->mesh, draft->buffers[transfer->buffer].part).device
               : draft->tasks[self->cycle->task_of_tile_op[transfer->from_tile_op]].device;
}

static int link_for(const simulation *self, const tg_draft_transfer *transfer) {
    const tg_draft *draft = self->draft;
    const tg_device *devices = draft->options->machine->devices;
    int from = source_of(self, transfer);
    int to = draft->tasks[self->cycle->task_of_tile_op[transfer->to_tile_op]].device;
    if (devices[from].rank != devices[to].rank || devices[from].kind == devices[to].kind)
        return LINKS * to + INWARD;
    if (devices[to].kind == TG_DEVICE_CPU) return LINKS * from + TO_HOST;
    return LINKS * to + (devices[to].wiring.nvlink_rate > 0 ? FROM_HOST : INWARD);
}

static int add_workers(simulation *self, int device, int count) {
    for (int w = 0; w < count; w++)
        *TG_APPEND(self->draft->arena, self->workers, self->worker_count) =
            (worker){.device = device, .item = TG_NONE};
    return self->worker_count - count;
}

/* Makes only the workers and links that have work. Cores over which tasks are spread are one
 * worker. */
static void assign_owners(simulation *self) {
    const tg_draft *draft = self->draft;
    const tg_machine *machine = draft->options->machine;
    int *counts = TG_NEW(draft->arena, int, machine->device_count);
    int *first_worker = TG_NEW(draft->arena, int, machine->device_count);
    for (const tg_draft_task *task = draft->tasks; task < draft->tasks + draft->task_count; task++)
        counts[task->device] = task->worker == TG_ALL_CORES || counts[task->device] == 1
                                   ? 1
                                   : machine->devices[task->device].workers;
    for (int d = 0; d < machine->device_count; d++) {
        first_worker[d] = add_workers(self, d, counts[d]);
        self->can_steal |= counts[d] > 1;
    }
    for (int t = 0; t < draft->task_count; t++) {
        const tg_draft_task *task = &draft->tasks[t];
        self->owners[t] = first_worker[task->device] +
                          (task->worker < 0 ? 0 : task->worker % counts[task->device]);
    }
    self->first_link = self->worker_count;
    int *links = TG_NEW(draft->arena, int, machine->device_count *LINKS);
    for (int t = 0; t < draft->transfer_count; t++) {
        int *link = &links[link_for(self, &draft->transfers[t])];
        if (*link == 0) *link = add_workers(self, TG_NONE, 1);
        self->owners[draft->task_count + t] = *link;
    }
}

/* One of the things that the item waits for has happened. */
static void count_down(simulation *self, int item) {
    if (--self->waiting_for[item] > 0) return;
    tg_heap_push(self->draft->arena, &self->workers[self->owners[item]].ready,
                 self->cycle->urgency[item]);
    self->ready_count += item < self->draft->task_count;
}

/* A micro-batch may begin once every task of the one before has started, so that at most two hold
 * memory at a time. */
static void admit_next_micro_batch(simulation *self) {
    const tg_draft_task *tasks = self->draft->tasks;
    for (int first = self->admitted; self->admitted < self->draft->task_count; self->admitted++) {
        if (self->unstarted == 0) first = self->admitted;
        if (tasks[self->admitted].micro_batch != tasks[first].micro_batch) return;
        if (self->cycle->is_carried[self->admitted]) continue;
        self->unstarted++;
        count_down(self, self->admitted);
    }
}

/* Takes the most urgent item that is not put off, or else the most urgent of all. */
static int take_item(simulation *self, worker *owner, double now) {
    const int *by_urgency = self->cycle->by_urgency;
    tg_numbers *passed_over = &self->passed_over;
    while (owner->ready.count > 0 && self->put_off_until[by_urgency[owner->ready.items[0]]] > now)
        tg_add_number(self->draft->arena, passed_over, tg_heap_pop(&owner->ready));
    int taken = owner->ready.count > 0 ? tg_heap_pop(&owner->ready) : passed_over->items[0];
    for (; passed_over->count > 0; passed_over->count--)
        if (passed_over->items[passed_over->count - 1] != taken)
            tg_heap_push(self->draft->arena, &owner->ready,
                         passed_over->items[passed_over->count - 1]);
    return by_urgency[taken];
}

static void put_off_receiver(simulation *self, const tg_draft_transfer *transfer, double arrival) {
    const tg_device *devices = self->draft->options->machine->devices;
    int receiver = self->cycle->task_of_tile_op[transfer->to_tile_op];
    if (devices[source_of(self, transfer)].kind != TG_DEVICE_CPU &&
        devices[self->draft->tasks[receiver].device].kind != TG_DEVICE_CPU)
        self->put_off_until[receiver] =
            fmax(self->put_off_until[receiver], arrival + self->draft->slack);
}

static void start(simulation *self, worker *runner, worker *owner, double now) {
    const tg_draft *draft = self->draft;
    int item = runner->item = take_item(self, owner, now);
    self->starts[item] = now;
    if (runner->device == TG_NONE) {
        runner->free_at = now + draft->transfers[item - draft->task_count].time;
        put_off_receiver(self, &draft->transfers[item - draft->task_count], runner->free_at);
        return;
    }
    self->ready_count--;
    tg_add_number(draft->arena, &self->tasks_by_start, item);
    runner->free_at = now + draft->tasks[item].duration +
                      draft->options->machine->devices[runner->device].task_time;
    self->period = fmax(self->period, runner->free_at);
    if (!self->cycle->is_carried[item] && --self->unstarted == 0) admit_next_micro_batch(self);
}

static void start_what_can(simulation *self, double now) {
    worker *end = self->workers + self->worker_count;
    for (worker *w = self->workers; w < end; w++)
        if (w->item == TG_NONE && w->ready.count > 0) start(self, w, w, now);
    end = self->workers + (self->can_steal ? self->first_link : 0);
    for (worker *thief = self->workers; thief < end && self->ready_count > 0; thief++) {
        worker *victim = NULL;
        for (worker *w = self->workers; w < end && thief->item == TG_NONE; w++)
            if (w->device == thief->device && w->ready.count > 0 &&
                (!victim || w->ready.items[0] < victim->ready.items[0]))
                victim = w;
        if (victim) start(self, thief, victim, now);
    }
}

static void count_up(simulation *self, int item) {
    self->waiting_for[item]++;
}

static void visit_successors(simulation *self, int item, void (*visit)(simulation *, int)) {
    const tg_cycle *cycle = self->cycle;
    for (int s = 0; s < cycle->in_step[item].count; s++)
        if (tg_waits_in_cycle(cycle, item, cycle->in_step[item].items[s]))
            visit(self, cycle->in_step[item].items[s]);
    for (int s = 0; s < cycle->in_next_step[item].count; s++)
        visit(self, cycle->in_next_step[item].items[s]);
}

/* Ends the items that end next, and returns when that is. */
static double finish_next(simulation *self) {
    double now = INFINITY;
    worker *end = self->workers + self->worker_count;
    for (const worker *w = self->workers; w < end; w++)
        if (w->item != TG_NONE && w->free_at < now) now = w->free_at;
    for (worker *w = self->workers; w < end; w++) {
        if (w->item == TG_NONE || w->free_at > now) continue;
        visit_successors(self, w->item, count_down);
        w->item = TG_NONE;
    }
    return now;
}

static simulation play_period(const tg_draft *draft, const tg_cycle *cycle) {
    simulation self = {.draft = draft,
                       .cycle = cycle,
                       .owners = TG_NEW(draft->arena, int, cycle->count),
                       .waiting_for = TG_NEW(draft->arena, int, cycle->count),
                       .put_off_until = TG_NEW(draft->arena, double, cycle->count),
                       .starts = TG_NEW(draft->arena, double, cycle->count)};
    assign_owners(&self);
    /* Each item also waits to be admitted, which all but the step's own tasks are at once. */
    for (int item = 0; item < cycle->count; item++) {
        count_up(&self, item);
        visit_successors(&self, item, count_up);
    }
    for (int item = 0; item < cycle->count; item++)
        if (item >= draft->task_count || cycle->is_carried[item]) count_down(&self, item);
    admit_next_micro_batch(&self);
    for (double now = 0; isfinite(now); now = finish_next(&self)) start_what_can(&self, now);
    return self;
}

/* A gradient that has not reached the host when the period ends travels in the next one, where its
 * update has to wait for it. Returns whether there is any. */
static bool carry_late_transfers(const simulation *played, tg_cycle *cycle) {
    const tg_draft *draft = played->draft;
    bool has_any = false;
    for (int t = 0; t < draft->transfer_count; t++) {
        int item = draft->task_count + t;
        if (cycle->is_carried[item] || !cycle->is_carried[cycle->in_step[item].items[0]] ||
            played->starts[item] + draft->transfers[t].time <= played->period)
            continue;
        has_any = cycle->is_carried[item] = true;
    }
    return has_any;
}

/* Puts the tasks in the order in which they start, and so the carried ones last. */
static void sort_tasks(tg_draft *draft, const simulation *played) {
    tg_draft_task *sorted = TG_NEW(draft->arena, tg_draft_task, draft->task_count);
    int count = 0;
    for (int periods = 0; periods <= 1; periods++)
        for (int turn = 0; turn < draft->task_count; turn++) {
            int t = played->tasks_by_start.items[turn];
            if (played->cycle->is_carried[t] != periods) continue;
            sorted[count] = draft->tasks[t];
            sorted[count].start = played->starts[t] + periods * played->period;
            sorted[count++].turn = turn + periods * draft->task_count;
        }
    draft->tasks = sorted;
}

static double work_of_busiest_gpu(const tg_draft *draft) {
    double *work = TG_NEW(draft->arena, double, draft->plan->device_count);
    double most = 0;
    for (const tg_draft_task *task = draft->tasks; task < draft->tasks + draft->task_count; task++)
        if (draft->options->machine->devices[task->device].kind != TG_DEVICE_CPU)
            most = fmax(most, work[task->device] += task->duration);
    return most;
}

void tg_schedule_tasks(tg_draft *draft) {
    draft->slack = SLACK_SHARE * work_of_busiest_gpu(draft);
    tg_cycle cycle = tg_cycle_of(draft);
    simulation played = play_period(draft, &cycle);
    if (carry_late_transfers(&played, &cycle)) played = play_period(draft, &cycle);
    sort_tasks(draft, &played);
    /* One thread submits all the tasks, and the step cannot be quicker than that thread. */
    draft->plan->duration =
        fmax(played.period, draft->task_count * draft->options->machine->submit_time);
}
