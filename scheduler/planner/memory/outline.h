/* Writing the plan's outline (runtime/ir/plan_outline.h). Nothing here changes the plan. */
#ifndef TG_SCHEDULER_PLANNER_MEMORY_OUTLINE_H
#define TG_SCHEDULER_PLANNER_MEMORY_OUTLINE_H

#include "scheduler/planner/memory/idle_intervals.h"

/* What the memory of each of the draft's values is for. */
const tg_memory_kind *tg_kinds_of_values(const tg_draft *draft);

/* These two take the finished plan, and the timelines with their releases. */
void tg_outline_memory(tg_draft *draft, const tg_timeline *timelines);
void tg_outline_strategy(tg_draft *draft, const tg_timeline *timelines);

#endif
