/* The part of the search that trades time for memory: micro-batches, activation checkpointing,
 * sharded gradients, and the homes of the weights' state. */
#ifndef TG_SCHEDULER_PLANNER_MEMORY_SEARCH_H
#define TG_SCHEDULER_PLANNER_MEMORY_SEARCH_H

#include "scheduler/planner/search.h"

/* The search has tried its mesh shapes. This makes no attempt if those have enough memory. */
void tg_try_trading_time_for_memory(tg_search *search);

#endif
