/* When the write-backs and fetches of released idle intervals take place. */
#ifndef TG_SCHEDULER_PLANNER_MEMORY_OVERLAP_H
#define TG_SCHEDULER_PLANNER_MEMORY_OVERLAP_H

#include "scheduler/planner/memory/idle_intervals.h"

/* Sets each released idle interval's waiter and gate, so that transfers overlap the tasks as far as
 * the memory allows. Returns how many seconds longer the GPU then takes. */
double tg_time_transfers(const tg_draft *draft, tg_timeline *timeline);

#endif
