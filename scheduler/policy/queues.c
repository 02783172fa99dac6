#include "scheduler/policy/queues.h"

#include <limits.h>
#include <math.h>

/* An idle worker has this long to take a task from its own queue before others may steal it. A
 * worker that needs longer is asleep, or has lost its core to the submitting thread. */
#define GRACE_SECONDS 20e-6

/* A thief compares only a few victims, because reading each one's queue costs it a cache miss. */
enum { MOST_VICTIMS_WEIGHED = 8, NOBODY = -1 };

/* Stores a value that other threads read only as a hint. A stale hint costs a worse choice and
 * never a wrong result, so no fence is needed. */
#define ADVISE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

static bool has(const tg_member_set *set, int member) {
    return set->words[member / 64] >> member % 64 & 1;
}

static void include(tg_member_set *set, int member) {
    set->words[member / 64] |= (uint64_t)1 << member % 64;
}

static void exclude(tg_member_set *set, int member) {
    set->words[member / 64] &= ~((uint64_t)1 << member % 64);
}

static bool is_empty(const tg_member_set *set, int count) {
    for (int word = 0; word * 64 < count; word++)
        if (set->words[word]) return false;
    return true;
}

/* Visits the workers of a set in rings, from the nearest to the farthest. Within a ring it
 * starts just after the searching worker, so that different thieves try different victims first. */
typedef struct {
    const tg_queues *queues;
    const tg_member_set *set;
    int distance;
    int low, high; /* the members within that distance, both included */
    int nearer;    /* the lowest of those that are nearer */
    int at;
} search;

static search search_from(const tg_queues *queues, const tg_member_set *set, int own) {
    return (search){.queues = queues, .set = set, .low = own, .high = own};
}

/* Moves on to the next ring. False if there is none. */
static bool widen(search *self) {
    const tg_queue *members = self->queues->members;
    int last = self->queues->count - 1;
    int below = self->low > 0 ? members[self->low - 1].distance_to_next : INT_MAX;
    int above = self->high < last ? members[self->high].distance_to_next : INT_MAX;
    self->distance = below < above ? below : above;
    self->nearer = self->low;
    self->at = self->high;
    while (self->low > 0 && members[self->low - 1].distance_to_next <= self->distance) self->low--;
    while (self->high < last && members[self->high].distance_to_next <= self->distance)
        self->high++;
    return self->distance != INT_MAX;
}

/* The set's next worker in the present ring, or NOBODY. */
static int next_found(search *self) {
    for (;;) {
        self->at = self->at == self->high ? self->low : self->at + 1;
        if (self->at == self->nearer) return NOBODY;
        if (has(self->set, self->at)) return self->at;
    }
}

void tg_queues_start(tg_queues *queues) {
    for (int m = 0; m < queues->count; m++) {
        tg_monitor_init(&queues->members[m].monitor);
        starpu_task_list_init(&queues->members[m].tasks);
    }
}

void tg_queues_stop(tg_queues *queues) {
    for (int m = 0; m < queues->count; m++) tg_monitor_destroy(&queues->members[m].monitor);
}

static void insert_by_priority(struct starpu_task_list *list, struct starpu_task *task) {
    struct starpu_task *before = starpu_task_list_back(list);
    if (!before || starpu_task_list_front(list)->priority < task->priority) {
        starpu_task_list_push_front(list, task);
        return;
    }
    while (before->priority < task->priority) before = before->prev;
    if (!before->next) {
        starpu_task_list_push_back(list, task);
        return;
    }
    task->prev = before;
    task->next = before->next;
    task->next->prev = before->next = task;
}

static bool stays(const struct starpu_task *task) {
    return isinf(task->predicted_transfer);
}

/* Updates the hints that thieves read, after a task has joined the queue (`change` is +1) or
 * left it (-1). The caller is inside the queue's monitor. */
static void publish(tg_queues *queues, int member, const struct starpu_task *task, int change) {
    tg_queue *own = &queues->members[member];
    int count = own->count + change;
    ADVISE(own->count, count);
    ADVISE(own->queued_time, count ? own->queued_time + change * task->predicted * 1e-6 : 0);
    const struct starpu_task *first = starpu_task_list_front(&own->tasks);
    if (count == 0 || stays(first)) {
        exclude(&queues->waiting, member);
        return;
    }
    ADVISE(own->first_priority, first->priority);
    ADVISE(own->first_moving_time, first->predicted_transfer * 1e-6);
    if (!has(&queues->waiting, member)) include(&queues->waiting, member);
}

static void wake(tg_queues *queues, int member) {
    tg_monitor *monitor = &queues->members[member].monitor;
    tg_monitor_enter(monitor);
    exclude(&queues->asleep, member);
    tg_monitor_leave(monitor);
    tg_monitor_wake(monitor);
}

static int nearest_sleeper(const tg_queues *queues, int member) {
    if (is_empty(&queues->asleep, queues->count)) return NOBODY;
    int sleeper = NOBODY;
    for (search around = search_from(queues, &queues->asleep, member);
         sleeper == NOBODY && widen(&around);)
        sleeper = next_found(&around);
    return sleeper;
}

void tg_queues_give(tg_queues *queues, int owner, struct starpu_task *task, double now) {
    tg_queue *own = &queues->members[owner];
    tg_monitor_enter(&own->monitor);
    if (own->count == 0) ADVISE(own->waiting_since, now);
    insert_by_priority(&own->tasks, task);
    publish(queues, owner, task, +1);
    bool has_enough = own->count + own->in_progress > 1;
    bool is_for_owner = stays(task);
    tg_monitor_leave(&own->monitor);

    /* If the owner is awake, a sleeping neighbour is still woken in two cases: the owner has
     * more than it can start now, or the task comes from the program's thread, which may be
     * using the owner's core. */
    int sleeper = has(&queues->asleep, owner)                ? owner
                  : is_for_owner                             ? NOBODY
                  : has_enough || starpu_worker_get_id() < 0 ? nearest_sleeper(queues, owner)
                                                             : NOBODY;
    if (sleeper != NOBODY) wake(queues, sleeper);
}

void tg_queues_rouse(tg_queues *queues, int member) {
    queues->members[member].is_roused = true;
    if (has(&queues->asleep, member)) wake(queues, member);
}

static struct starpu_task *take_first(tg_queues *queues, int member, bool is_theft) {
    tg_queue *from = &queues->members[member];
    if (from->count == 0) return NULL;
    tg_monitor_enter(&from->monitor);
    bool can_take = from->count > 0 && !(is_theft && stays(starpu_task_list_front(&from->tasks)));
    struct starpu_task *task = can_take ? starpu_task_list_pop_front(&from->tasks) : NULL;
    if (task) publish(queues, member, task, -1);
    tg_monitor_leave(&from->monitor);
    return task;
}

/* Whether the victim's first task may be stolen. A victim's only waiting task is left to it if,
 * by the estimates, the victim will be free before the task's data could move to the thief's
 * cache. A victim that has already overrun its estimate is not waited for, so a wrong estimate
 * cannot delay a task for long. */
static bool can_spare(const tg_queue *victim, bool shares_cache, double now) {
    if (victim->count > 1) return true;
    if (victim->in_progress == 0) return now - victim->waiting_since > GRACE_SECONDS;
    double free_in = victim->busy_until - now;
    return shares_cache || free_in <= 0 || free_in > victim->first_moving_time;
}

static int most_urgent_victim(search *around, double now) {
    const tg_queue *members = around->queues->members;
    bool shares_cache = around->distance <= around->queues->shared_distance;
    int best = NOBODY;
    for (int weighed = 0, m;
         weighed < MOST_VICTIMS_WEIGHED && (m = next_found(around)) != NOBODY;) {
        if (!can_spare(&members[m], shares_cache, now)) continue;
        weighed++;
        if (best == NOBODY || members[m].first_priority > members[best].first_priority) best = m;
    }
    return best;
}

struct starpu_task *tg_queues_take(tg_queues *queues, int member, double now) {
    struct starpu_task *task = take_first(queues, member, false);
    if (task || is_empty(&queues->waiting, queues->count)) return task;
    for (search around = search_from(queues, &queues->waiting, member); widen(&around);) {
        int victim = most_urgent_victim(&around, now);
        if (victim != NOBODY) return take_first(queues, victim, true);
    }
    return NULL;
}

void tg_queues_begin(tg_queues *queues, int member, const struct starpu_task *task, double now) {
    tg_queue *own = &queues->members[member];
    double start = own->in_progress > 0 ? fmax(now, own->busy_until) : now;
    ADVISE(own->busy_until, start + task->predicted * 1e-6);
    ADVISE(own->in_progress, own->in_progress + 1);
}

void tg_queues_finish(tg_queues *queues, int member) {
    tg_queue *own = &queues->members[member];
    ADVISE(own->in_progress, own->in_progress - 1);
}

/* No wake-up is lost. tg_queues_give first marks a queue as waiting and then looks for sleepers,
 * while this first marks itself as asleep and then looks for waiting queues. So at least one of
 * the two sees the other's mark. */
bool tg_queues_sleep(tg_queues *queues, int member, double seconds) {
    tg_monitor *monitor = &queues->members[member].monitor;
    tg_monitor_enter(monitor);
    include(&queues->asleep, member);
    tg_queue *own = &queues->members[member];
    bool sleeps = !atomic_exchange(&own->is_roused, false) && own->count == 0 &&
                  is_empty(&queues->waiting, queues->count);
    if (sleeps) tg_monitor_wait_for(monitor, seconds);
    bool was_woken = !has(&queues->asleep, member);
    exclude(&queues->asleep, member);
    tg_monitor_leave(monitor);
    return was_woken || !sleeps;
}

double tg_queues_backlog(const tg_queues *queues, int member, double now) {
    const tg_queue *own = &queues->members[member];
    return own->queued_time + (own->in_progress > 0 ? fmax(own->busy_until - now, 0) : 0);
}
