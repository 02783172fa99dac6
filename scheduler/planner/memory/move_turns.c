/* Copies that wait for the same link go in the order in which their results are needed. So a weight
 * that is fetched long ahead holds up no more urgent one, and the gradients that are still on a GPU
 * when the backward pass ends leave in the order of their updates. */
#include "scheduler/planner/memory/memory.h"

#include <limits.h>

void tg_order_moves(tg_draft *draft) {
    tg_plan *plan = draft->plan;
    /* Going from the end of the plan to its start: the turn of each slot's next user, plus one. */
    int *next_use = TG_NEW(draft->arena, int, plan->slot_count);
    int position = plan->task_count;
    for (int m = plan->move_count - 1; m >= 0; m--) {
        tg_plan_move *move = &plan->moves[m];
        while (position > move->position) {
            const tg_plan_task *task = &plan->tasks[--position];
            for (int a = 0; a < task->access_count; a++)
                next_use[task->accesses[a].slot] = task->turn + 1;
        }
        int count = plan->task_count;
        int turn = move->kind == TG_FETCH
                       ? INT_MAX
                       : plan->tasks[move->partner % count].turn + move->partner / count * count;
        for (int s = 0; s < move->slot_count; s++)
            if (next_use[move->slots[s]] > 0)
                turn = (int)tg_min64(turn, next_use[move->slots[s]] - 1);
        move->turn = turn;
    }
}
