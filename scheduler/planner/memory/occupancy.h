/* The bytes that a device holds during each of its tasks. Ranges are half-open, and one that runs
 * past the last task goes on from the first, since a plan is replayed again and again. */
#ifndef TG_SCHEDULER_PLANNER_MEMORY_OCCUPANCY_H
#define TG_SCHEDULER_PLANNER_MEMORY_OCCUPANCY_H

#include "runtime/base/arena.h"

#include <stdint.h>

/* A segment tree, so that both operations take logarithmic time. */
typedef struct {
    int count;
    int leaves;     /* a power of two */
    int64_t *added; /* to all of a node's range */
    int64_t *most;  /* within it, counting what was added from there down */
} tg_occupancy;

/* For `count` tasks, during each of which `bytes` are held. */
tg_occupancy tg_occupancy_new(tg_arena *arena, int count, int64_t bytes);
/* Adds `bytes`, which may be negative, during the tasks of a range. */
void tg_occupy(tg_occupancy *occupancy, int first, int end, int64_t bytes);

/* The most bytes held during any task of the range; 0 for an empty range. */
int64_t tg_most_occupied(const tg_occupancy *occupancy, int first, int end);

#endif
