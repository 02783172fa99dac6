/* An *idle interval* is the time between two uses of a slot on one GPU. Through it, the GPU either
 * holds its copy or releases it. ZeRO's sharding of weights (stage 3), offloaded optimizer state
 * and offloaded activations are all just released idle intervals.
 *
 * A plan is replayed step after step, so the interval after a slot's last use ends at its first use
 * in the next replay. */
#ifndef TG_SCHEDULER_PLANNER_MEMORY_IDLE_INTERVALS_H
#define TG_SCHEDULER_PLANNER_MEMORY_IDLE_INTERVALS_H

#include "scheduler/planner/core/draft.h"
#include "scheduler/planner/memory/occupancy.h"

/* `first`, `end` and `gate` count the GPU's own tasks. Other numbers are the plan's. */
typedef struct {
    int slot;
    int64_t bytes;
    /* The last task to need the copy. It may be on another device, which reads the copy from
     * here. */
    int after;
    int first; /* the first task to run without the copy */
    /* The next task to use the slot. It is past the count of tasks if that is in the next
     * replay. */
    int end;
    tg_move_kind release;
    bool is_clean; /* the host has the content, or will have by then, so writing back is free */
    bool is_read;  /* the next use reads the content, rather than only write it */
    /* The next use needs a fetch even if the copy is held, since the content changes elsewhere. */
    bool is_stale;
    /* The task that writes what the next use reads, or TG_NONE if that was before this replay. */
    int producer;
    int source; /* where to fetch from: a GPU of the same rank, or TG_NONE for the host */
    /* If the GPU is done with content that it wrote and its rank's cores have yet to read, as with
     * the gradient of a weight whose home is the host: their first task to do so. Else TG_NONE. */
    int recipient;
    /* Of a frozen weight on its owner: how many other GPUs count on fetching this copy. */
    int dependents;
    int version; /* equal for idle intervals over the same content */

    /* The rest is what residency.c and overlap.c decide. */
    bool is_released;
    /* The GPU's task that waits for the release, which like `end` may be in the next replay. */
    int waiter;
    /* The fetch starts when this task could. TG_NONE starts it as soon as the data exists. */
    int gate;
} tg_idle_interval;

typedef struct {
    int device;
    int task_count;
    int *tasks;
    int interval_count;
    tg_idle_interval *intervals;
    int64_t held_bytes; /* if no idle interval is released */
    tg_occupancy occupancy;
    int64_t staging; /* the room that is left for transfers under way */
} tg_timeline;

/* Returns a timeline for each device: its tasks in order and, for a GPU, its idle intervals. */
tg_timeline *tg_find_idle_intervals(tg_draft *draft);

/* The position among the GPU's tasks of the one that ends the interval. */
static inline int tg_next_use(const tg_timeline *timeline, const tg_idle_interval *interval) {
    return interval->end % timeline->task_count;
}

static inline double tg_fetch_time(const tg_machine *machine, int device,
                                   const tg_idle_interval *interval) {
    return interval->source == TG_NONE
               ? tg_host_transfer_time(&machine->devices[device], (double)interval->bytes)
               : tg_transfer_time(machine, interval->source, device, (double)interval->bytes);
}

#endif
