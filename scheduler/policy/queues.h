/* Work stealing within one device. Each of the device's workers, called its members here, has a
 * queue of ready tasks. A member whose queue is empty steals from the nearest one that has a
 * task to spare. That makes up for wrong estimates, and cannot change a result because the
 * members are alike.
 *
 * The queues read three fields of a task: `priority`, its time in `predicted`, and in
 * `predicted_transfer` the time to move its data from its owner's cache to another. Both times
 * are in microseconds, as StarPU has them. A task whose second time is infinite is never stolen. */
#ifndef TG_SCHEDULER_POLICY_QUEUES_H
#define TG_SCHEDULER_POLICY_QUEUES_H

#include "runtime/platform/wait.h"

#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    _Alignas(64) tg_monitor monitor;
    struct starpu_task_list tasks; /* the most urgent first */
    int distance_to_next;          /* in levels of hwloc's tree, to the next member */

    atomic_bool is_roused;

    /* Hints, which thieves read without the lock. Times are in seconds. */
    atomic_int count;
    atomic_int in_progress; /* taken and not yet finished; a GPU has several */
    atomic_int first_priority;
    _Atomic double first_moving_time;
    _Atomic double waiting_since; /* when the queue last ceased to be empty */
    _Atomic double queued_time;
    _Atomic double busy_until;
} tg_queue;

/* A bit for each member, so that an idle worker polls a few words and not every queue. */
typedef struct {
    _Alignas(64) _Atomic uint64_t words[(STARPU_NMAXWORKERS + 63) / 64];
} tg_member_set;

typedef struct {
    int count;
    tg_queue *members;   /* those that share a cache or a NUMA node are consecutive */
    int shared_distance; /* members no farther apart than this share both */
    tg_member_set waiting;
    tg_member_set asleep;
} tg_queues;

/* The caller has zeroed everything, and set `count`, `members`, `shared_distance` and
 * each `distance_to_next`. */
void tg_queues_start(tg_queues *queues);
void tg_queues_stop(tg_queues *queues);

/* Queues the task, and wakes its owner or a neighbour if need be. */
void tg_queues_give(tg_queues *queues, int owner, struct starpu_task *task, double now);

/* Ends the member's sleep, or prevents its next, since StarPU itself has a task for it. */
void tg_queues_rouse(tg_queues *queues, int member);

/* The member's most urgent task, or else another's, or NULL. */
struct starpu_task *tg_queues_take(tg_queues *queues, int member, double now);

/* The member begins, or has finished, a task that it took. */
void tg_queues_begin(tg_queues *queues, int member, const struct starpu_task *task, double now);
void tg_queues_finish(tg_queues *queues, int member);

/* Sleeps until there may be a task to take, or for `seconds`. True in the first case. */
bool tg_queues_sleep(tg_queues *queues, int member, double seconds);

/* The estimated seconds until the member has done all that it has. */
double tg_queues_backlog(const tg_queues *queues, int member, double now);

#endif
