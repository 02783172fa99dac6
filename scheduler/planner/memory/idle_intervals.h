/* An idle interval is the time between two uses of a slot on one GPU. Through it, the GPU either
 * holds its copy or releases it. Sharded weights, offloaded optimizer state and offloaded
 * activations are all just released idle intervals. */
#ifndef TG_SCHEDULER_PLANNER_MEMORY_IDLE_INTERVALS_H
#define TG_SCHEDULER_PLANNER_MEMORY_IDLE_INTERVALS_H

#include "scheduler/planner/core/draft.h"
#include "scheduler/planner/memory/occupancy.h"

/* `first`, `end` and `gate` count the GPU's own tasks. Other numbers are the plan's. */
typedef struct {
    int slot;
    int64_t bytes;
    int after; /* the task that needs the copy last; it may be another device's, which reads it */
    int first; /* the first task to run without the copy */
    int end;   /* the next to use it; past the count of tasks if that is in the next run */
    tg_move_kind release;
    bool is_clean; /* the host has the content, or will have by then, so writing back is free */
    bool is_read;  /* by the next use */
    bool is_stale; /* and that needs a fetch even if the copy is held */
    int producer;  /* of what it then reads, or TG_NONE if that is from before the run */
    int source;    /* the GPU of the same rank that has it, or TG_NONE for the host */
    int version;   /* equal for idle intervals over the same content */

    bool is_released;
    int waiter; /* the GPU's task that waits for the release, or TG_NONE */
    int gate;   /* the fetch starts when this task could; TG_NONE for as soon as there is data */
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

/* One for each device. Only those of GPUs have idle intervals. */
tg_timeline *tg_find_idle_intervals(tg_draft *draft);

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
