/* Cheaper mutexes and condition variables in the place of SimGrid's. Each call of SimGrid's own
 * switches to its scheduler and back. StarPU makes thousands of such calls for a task, and nearly
 * all find the mutex free, so these switch only when a thread has to wait or to be woken. */
#include "simulation/simgrid/redirect.h"

#include <simgrid/actor.h>
#include <simgrid/cond.h>
#include <simgrid/mutex.h>
#include <simgrid/semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <xbt/sysdep.h>

/* SimGrid declares these with no prototype. */
sg_mutex_t sg_mutex_init(void); /* NOLINT(readability-redundant-declaration) */
sg_cond_t sg_cond_init(void);   /* NOLINT(readability-redundant-declaration) */

REDIRECT(sg_mutex_init);
REDIRECT(sg_mutex_destroy);
REDIRECT(sg_mutex_lock);
REDIRECT(sg_mutex_try_lock);
REDIRECT(sg_mutex_unlock);
REDIRECT(sg_cond_init);
REDIRECT(sg_cond_destroy);
REDIRECT(sg_cond_wait);
REDIRECT(sg_cond_wait_for);
REDIRECT(sg_cond_notify_one);
REDIRECT(sg_cond_notify_all);

#define FOR_EVER (-1.0)

/* A thread in a queue. It sleeps on its own semaphore, `alarm`. */
typedef struct waiter {
    struct waiter *next;
    sg_sem_t alarm;
    bool is_called; /* it has been taken off the queue, and its alarm is about to be released */
} waiter;

/* A mutex or a condition. */
typedef struct {
    waiter *first;
    bool is_held;
} queue;

/* Kept for reuse, with their semaphores. */
static waiter *spare_waiters;

static waiter *join(queue *line) {
    waiter *self = spare_waiters;
    if (self) {
        spare_waiters = self->next;
    } else {
        self = xbt_malloc0(sizeof *self);
    }
    *self = (waiter){.alarm = self->alarm};
    waiter **end = &line->first;
    while (*end) end = &(*end)->next;
    *end = self;
    /* Making a semaphore lets other threads run, so it is made only once this one is in the queue.
     */
    if (!self->alarm) self->alarm = sg_sem_init(0);
    return self;
}

/* False if the time ran out first. */
static bool wait_in(queue *line, waiter *self, double seconds) {
    bool timed_out = seconds != FOR_EVER && sg_sem_acquire_timeout(self->alarm, seconds);
    bool is_called = self->is_called || !timed_out;
    if (seconds == FOR_EVER || (timed_out && is_called)) sg_sem_acquire(self->alarm);
    if (!is_called) {
        waiter **place = &line->first;
        while (*place != self) place = &(*place)->next;
        *place = self->next;
    }
    self->next = spare_waiters;
    spare_waiters = self;
    return is_called;
}

/* Wakes the waiters that `take` returned. Other threads may run before this returns, and may even
 * free the queue. */
static void call(waiter *first) {
    for (waiter *next; first; first = next) {
        next = first->next;
        while (!first->alarm) sg_actor_yield();
        sg_sem_release(first->alarm);
    }
}

static waiter *take(queue *line, bool takes_all) {
    waiter *first = line->first;
    if (!first) return NULL;
    line->first = takes_all ? NULL : first->next;
    if (!takes_all) first->next = NULL;
    for (waiter *taken = first; taken; taken = taken->next) taken->is_called = true;
    return first;
}

sg_mutex_t INSTEAD_OF(sg_mutex_init)(void) {
    return xbt_malloc0(sizeof(queue));
}

void INSTEAD_OF(sg_mutex_destroy)(const_sg_mutex_t mutex) {
    free((void *)mutex);
}

int INSTEAD_OF(sg_mutex_try_lock)(sg_mutex_t mutex) {
    queue *line = (queue *)mutex;
    bool was_free = !line->is_held;
    line->is_held = true;
    return was_free;
}

void INSTEAD_OF(sg_mutex_lock)(sg_mutex_t mutex) {
    if (INSTEAD_OF(sg_mutex_try_lock)(mutex)) return;
    wait_in((queue *)mutex, join((queue *)mutex), FOR_EVER);
}

/* If a thread is waiting, the mutex stays held and passes straight to that thread. */
void INSTEAD_OF(sg_mutex_unlock)(sg_mutex_t mutex) {
    queue *line = (queue *)mutex;
    line->is_held = line->first != NULL;
    call(take(line, false));
}

sg_cond_t INSTEAD_OF(sg_cond_init)(void) {
    return xbt_malloc0(sizeof(queue));
}

void INSTEAD_OF(sg_cond_destroy)(const_sg_cond_t condition) {
    free((void *)condition);
}

int INSTEAD_OF(sg_cond_wait_for)(sg_cond_t condition, sg_mutex_t mutex, double seconds) {
    waiter *self = join((queue *)condition);
    INSTEAD_OF(sg_mutex_unlock)(mutex);
    bool is_called = wait_in((queue *)condition, self, seconds);
    INSTEAD_OF(sg_mutex_lock)(mutex);
    return !is_called;
}

void INSTEAD_OF(sg_cond_wait)(sg_cond_t condition, sg_mutex_t mutex) {
    INSTEAD_OF(sg_cond_wait_for)(condition, mutex, FOR_EVER);
}

void INSTEAD_OF(sg_cond_notify_one)(sg_cond_t condition) {
    call(take((queue *)condition, false));
}

void INSTEAD_OF(sg_cond_notify_all)(sg_cond_t condition) {
    call(take((queue *)condition, true));
}
