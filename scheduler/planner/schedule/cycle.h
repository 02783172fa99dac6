/* Steps follow each other without a pause, so what has to be short is the *period* of their cycle,
 * and not one step from rest. The two differ where the cores update weights for GPUs: those updates
 * are *carried* into the next step, whose forward pass needs only one weight at a time.
 *
 * A cycle is one period's work. It runs from the end of one backward pass to the end of the next,
 * and so holds the carried work of one step and the rest of the step after it. Its items are the
 * draft's tasks and, numbered after them, its transfers. */
#ifndef TG_SCHEDULER_PLANNER_SCHEDULE_CYCLE_H
#define TG_SCHEDULER_PLANNER_SCHEDULE_CYCLE_H

#include "scheduler/planner/core/draft.h"
#include "scheduler/planner/core/heap.h"

typedef struct {
    int count;
    int *task_of_tile_op;
    tg_numbers *in_step;      /* for each item, those of its own step that wait for it */
    tg_numbers *in_next_step; /* for a carried task, the items that read what it has updated */
    bool *is_carried;
    /* The items from the most urgent on, and each item's place in that list. Earlier in the graph
     * is more urgent, which frees memory as soon as the program's own order would. But where tasks
     * are carried, the cores do theirs in the order in which the GPUs need the results. */
    int *by_urgency;
    int *urgency;
} tg_cycle;

/* No transfer that feeds the carried tasks is carried yet. The caller may carry those too. */
tg_cycle tg_cycle_of(const tg_draft *draft);

/* Whether an item waits within the cycle for an earlier one of its own step. A carried item does
 * not wait for the others, since those have ended in the period before. */
static inline bool tg_waits_in_cycle(const tg_cycle *cycle, int earlier, int later) {
    return cycle->is_carried[earlier] || !cycle->is_carried[later];
}

#endif
