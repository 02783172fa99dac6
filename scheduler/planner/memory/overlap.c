/* Overlaps a GPU's transfers with its tasks. As residency.c leaves it, a released copy is gone
 * before the GPU's next task, and comes back only when it is needed. That takes the least memory,
 * but every transfer is a wait. This plays the GPU's tasks through, and spends the room that is
 * left on letting write-backs finish later and fetches start sooner (prefetching). */
#include "scheduler/planner/memory/overlap.h"

#include <math.h>
#include <stdlib.h>

enum { FROM_HOST, FROM_PEERS, LINKS };
enum { LOOKAHEAD = 64 };

/* Transfers are allowed this multiple of their predicted time, so that a task does not have to wait
 * for one that is a little late. */
#define MARGIN 1.2

/* Tasks and transfers drift from their predicted times, and GPUs compete for the host's links, so
 * this share of the traffic with the host is taken to show even where it would fit. */
#define NEVER_HIDDEN 0.2

typedef struct {
    tg_idle_interval *interval;
    double ends_at;
    /* A release may still be under way until this time, if it is late. A fetch need not start
     * before it, by the schedule. */
    double due_at;
} transfer;

typedef struct {
    int count;
    transfer *items;
    int next;
} queue;

typedef struct {
    const tg_draft *draft;
    tg_timeline *timeline;
    int64_t memory;
    queue releases; /* by their first task */
    queue leaving;  /* those under way */
    queue fetches[LINKS];
    double inward_free_at[LINKS];
    double outward_free_at;
    double host_traffic; /* seconds, in both directions */
    double delay;        /* behind the schedule */
} player;

static const tg_plan_task *task_at(const player *self, int position) {
    return &self->draft->plan->tasks[self->timeline->tasks[position]];
}

static double planned_end(const player *self, int task) {
    return self->draft->plan->tasks[task].start + self->draft->plan->tasks[task].duration;
}

/* Holds `bytes` more during a range of tasks, if that stays within the limit. */
static bool take_room(player *self, int first, int end, int64_t bytes, int64_t limit) {
    tg_occupancy *occupancy = &self->timeline->occupancy;
    if (first < end && tg_most_occupied(occupancy, first, end) + bytes > limit) return false;
    tg_occupy(occupancy, first, end, bytes);
    return true;
}

static void begin_releases(player *self, int position, double now) {
    const tg_device *device = &self->draft->mesh.machine->devices[self->timeline->device];
    for (queue *all = &self->releases;
         all->next < all->count && all->items[all->next].interval->first <= position;) {
        tg_idle_interval *interval = all->items[all->next++].interval;
        double ends_at = now;
        double slack = 0;
        if (interval->release == TG_WRITE_BACK && !interval->is_clean) {
            double time = tg_host_transfer_time(device, (double)interval->bytes);
            ends_at = self->outward_free_at = fmax(self->outward_free_at, now) + time;
            self->host_traffic += time;
        } else if (self->draft->plan->tasks[interval->after].device != self->timeline->device) {
            ends_at = fmax(now, planned_end(self, interval->after) + self->delay);
            slack = self->draft->slack;
        }
        double began = interval->first < self->timeline->task_count
                           ? task_at(self, interval->first)->start + self->delay
                           : now;
        self->leaving.items[self->leaving.count++] = (transfer){
            interval, ends_at, ends_at + (MARGIN - 1) * fmax(ends_at - began, 0) + slack};
    }
}

/* Returns the time at which there is room for the task at `position`. A release that is still under
 * way may go on during the task if there is room for both, and those that began last get that room
 * first. The task waits for the others. */
static double await_releases(player *self, int position, double now) {
    double room_at = now;
    queue *leaving = &self->leaving;
    for (transfer *t = leaving->items + leaving->count; t-- > leaving->items;) {
        if (t->interval->end == position)
            t->interval->is_released = false;
        else if (t->due_at > now &&
                 take_room(self, position, position + 1, t->interval->bytes, self->memory))
            continue;
        else {
            t->interval->waiter = position;
            room_at = fmax(room_at, t->ends_at);
        }
        t->interval = NULL;
    }
    int kept = 0;
    for (int t = 0; t < leaving->count; t++)
        if (leaving->items[t].interval) leaving->items[kept++] = leaving->items[t];
    leaving->count = kept;
    return room_at;
}

static bool can_start_early(const player *self, const tg_idle_interval *interval, int position) {
    const tg_plan_task *task = task_at(self, position);
    bool has_left = interval->waiter != TG_NONE || interval->end >= self->timeline->task_count;
    return has_left && (interval->producer == TG_NONE ||
                        planned_end(self, interval->producer) <= task->start + task->duration);
}

/* Starts the fetches that the task at `position` needs, and as many more as keep the link busy
 * while it runs. Returns the time at which the task has its data. */
static double begin_fetches(player *self, int link, int position, double now) {
    queue *all = &self->fetches[link];
    double *free_at = &self->inward_free_at[link];
    double ready_at = now;
    for (int f = all->next, passed_over = 0; f < all->count && passed_over < LOOKAHEAD; f++) {
        tg_idle_interval *interval = all->items[f].interval;
        int needed = tg_next_use(self->timeline, interval);
        if (needed > position && *free_at > ready_at + MARGIN * task_at(self, position)->duration)
            break;
        if (needed > position &&
            all->items[f].due_at > planned_end(self, self->timeline->tasks[position]))
            break;
        if (interval->is_released && interval->gate == TG_NONE) {
            if (needed > position && !can_start_early(self, interval, position)) {
                passed_over++;
                continue;
            }
            if (!take_room(self, position, needed, interval->bytes,
                           self->memory - self->timeline->staging / 2))
                break;
            interval->gate = position;
            double time =
                tg_fetch_time(self->draft->mesh.machine, self->timeline->device, interval);
            all->items[f].ends_at = *free_at = fmax(*free_at, now) + time;
            if (link == FROM_HOST) self->host_traffic += time;
        }
        if (needed > position) continue;
        ready_at = fmax(ready_at, all->items[f].ends_at);
        all->next = f + 1;
    }
    return ready_at;
}

static int by_first(const void *a, const void *b) {
    const tg_idle_interval *first = ((const transfer *)a)->interval;
    const tg_idle_interval *second = ((const transfer *)b)->interval;
    return first->first != second->first ? first->first - second->first
                                         : first->slot - second->slot;
}

static int by_next_use(const void *a, const void *b, void *timeline) {
    const tg_idle_interval *first = ((const transfer *)a)->interval;
    const tg_idle_interval *second = ((const transfer *)b)->interval;
    int sooner = tg_next_use(timeline, first) - tg_next_use(timeline, second);
    return sooner != 0 ? sooner : first->slot - second->slot;
}

/* Other GPUs are quick to deliver, and room that a fetch takes long before its time is missing for
 * a more urgent one whose data comes later. So each is due only when it would otherwise be late,
 * were all the GPUs to share its link. */
static void date_fetches_from_peers(player *self) {
    const tg_machine *machine = self->draft->mesh.machine;
    int device = self->timeline->device;
    int peers = -1;
    for (const tg_device *other = machine->devices;
         other < machine->devices + machine->device_count; other++)
        peers += other->kind != TG_DEVICE_CPU && other->rank == machine->devices[device].rank;
    const queue *all = &self->fetches[FROM_PEERS];
    double latest = INFINITY;
    for (transfer *t = all->items + all->count; t-- > all->items;) {
        latest = fmin(latest, task_at(self, tg_next_use(self->timeline, t->interval))->start) -
                 peers * tg_fetch_time(machine, device, t->interval);
        t->due_at = latest - self->draft->slack;
    }
}

/* A copy that the GPU holds is not timed, and so is fetched anew as soon as its content exists.
 * Only its owner has that then. StarPU would serve a later fetch from the first GPU that has a
 * copy, and all that are a little behind would queue at that one's link. */
static void list_transfers(player *self) {
    tg_timeline *timeline = self->timeline;
    queue *all[] = {&self->releases, &self->leaving, &self->fetches[0], &self->fetches[1]};
    for (size_t q = 0; q < sizeof all / sizeof(queue *); q++)
        all[q]->items = TG_NEW(self->draft->arena, transfer, timeline->interval_count);
    for (tg_idle_interval *interval = timeline->intervals;
         interval < timeline->intervals + timeline->interval_count; interval++) {
        queue *fetches = &self->fetches[interval->source == TG_NONE ? FROM_HOST : FROM_PEERS];
        if (interval->is_released) self->releases.items[self->releases.count++].interval = interval;
        if (interval->is_released && interval->is_read)
            fetches->items[fetches->count++].interval = interval;
    }
    qsort(self->releases.items, (size_t)self->releases.count, sizeof(transfer), by_first);
    for (queue *q = self->fetches; q < self->fetches + LINKS; q++)
        qsort_r(q->items, (size_t)q->count, sizeof(transfer), by_next_use, timeline);
}

/* The releases that are under way when the replay ends go on into the next, for as long as that has
 * room for them. Returns the longest that one of its tasks then has to wait. */
static double await_releases_in_next_replay(player *self) {
    int count = self->timeline->task_count;
    double period = self->draft->plan->duration + self->delay;
    double longest = 0;
    for (transfer *t = self->leaving.items + self->leaving.count; t-- > self->leaving.items;) {
        int position = 0;
        while (position < tg_min64(t->interval->end - count, count - 1) &&
               t->due_at > period + task_at(self, position)->start &&
               take_room(self, position, position + 1, t->interval->bytes, self->memory))
            position++;
        t->interval->waiter = count + position;
        longest = fmax(longest, t->ends_at - period - task_at(self, position)->start);
    }
    return longest;
}

double tg_time_transfers(const tg_draft *draft, tg_timeline *timeline) {
    player self = {.draft = draft,
                   .timeline = timeline,
                   .memory = draft->mesh.machine->devices[timeline->device].memory};
    list_transfers(&self);
    date_fetches_from_peers(&self);
    double idle_at = 0;
    for (int position = 0; position < timeline->task_count; position++) {
        const tg_plan_task *task = task_at(&self, position);
        begin_releases(&self, position, idle_at);
        double room_at = await_releases(&self, position, idle_at);
        double start = task->start + self.delay;
        for (int link = 0; link < LINKS; link++)
            start = fmax(start, begin_fetches(&self, link, position, room_at));
        self.delay = start - task->start;
        idle_at = start + task->duration;
    }
    begin_releases(&self, timeline->task_count, idle_at);
    self.delay += await_releases_in_next_replay(&self);
    /* On a GPU that is short of memory each task waits for the one before it, so none is launched
     * ahead of time, and each shows its overhead. */
    double launches =
        timeline->task_count * draft->mesh.machine->devices[timeline->device].task_time;
    return fmax(self.delay, NEVER_HIDDEN * self.host_traffic) + launches;
}
