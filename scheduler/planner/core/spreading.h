/* Cuts a call that is planned for all of a rank's cores into parts; see runtime/ir/spread.h. */
#ifndef TG_SCHEDULER_PLANNER_CORE_SPREADING_H
#define TG_SCHEDULER_PLANNER_CORE_SPREADING_H

#include "scheduler/planner/core/draft.h"

typedef struct {
    int count;
    tg_plan_call *items;
} tg_call_list;

/* The calls that take the place of one call of the draft's last tile op. The first is that call
 * with the cut that ends it soonest, which may be none. If its parts make partial results, it
 * writes them to new buffers, and the other calls combine them in a fixed order. */
tg_call_list tg_spread_call(tg_draft *draft, const tg_device *cores, tg_plan_call call);

#endif
