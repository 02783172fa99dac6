/* Lets a weight whose home is the host reach several GPUs with one crossing of PCIe. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_RELAYS_H
#define TG_SCHEDULER_PLANNER_LOWER_RELAYS_H

#include "scheduler/planner/lower/materializations.h"

/* Left to themselves, all the GPUs that read the weight would fetch it from the host. So the GPU
 * that owns a tile *relays* it: it makes a copy, which the others then fetch from there. `first`
 * is the list of the weight's materializations, before any node has read them. */
void tg_relay_weight(tg_draft *draft, int value, tg_materialization *first);

#endif
