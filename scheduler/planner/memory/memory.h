/* Pass 5 of 5, memory: decides where each buffer lies, and what a GPU that cannot hold everything
 * gives up between uses (ZeRO's sharding of weights, and offload to the host).
 *
 * Takes: the scheduled tasks, whose calls name buffers.
 * Leaves: the finished plan, with its tasks, calls, slots, moves and peaks. Its duration now
 * includes the waits for released data. It may still be too large, which planner.c finds out. */
#ifndef TG_SCHEDULER_PLANNER_MEMORY_MEMORY_H
#define TG_SCHEDULER_PLANNER_MEMORY_MEMORY_H

#include "scheduler/planner/core/draft.h"

/* Gives each buffer a slot or a place in its task's scratch memory, and writes the plan's tasks. */
void tg_assign_slots(tg_draft *draft);

/* Decides what each GPU holds when, and writes the plan's moves, peaks and outline. */
void tg_plan_residency(tg_draft *draft);

/* Gives each of those moves its turn. */
void tg_order_moves(tg_draft *draft);

#endif
