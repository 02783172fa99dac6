/* The *agenda* is all that the runtime submits for some replays of a plan in a row, in that order,
 * with what each entry waits for. It follows runtime/exec/submit.c and moves.c. */
#ifndef TG_SCHEDULER_PLANNER_FORECAST_AGENDA_H
#define TG_SCHEDULER_PLANNER_FORECAST_AGENDA_H

#include "runtime/ir/plan.h"
#include "scheduler/planner/core/heap.h"

/* An entry with neither a task nor a move marks the end of a replay. */
typedef struct {
    const tg_plan_task *task;
    const tg_plan_move *move;
    int turn;        /* of the task or move, counted through all the replays */
    int waiting_for; /* how many earlier entries must end first */
    tg_numbers successors;
} tg_agenda_entry;

typedef struct {
    int count;
    tg_agenda_entry *entries;
    int *by_turn; /* the entries of the tasks */
} tg_agenda;

tg_agenda tg_agenda_of(tg_arena *arena, const tg_plan *plan, int replays);

#endif
