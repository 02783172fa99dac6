/* Made-up machines for the planner's tests. Their rates are round and very low, so that times can
 * be worked out by hand, and so that a graph of a few kilobytes poses the choices that a real model
 * poses on real hardware. */
#ifndef TG_TESTS_SCHEDULER_PLANNER_MACHINES_H
#define TG_TESTS_SCHEDULER_PLANNER_MACHINES_H

#include "runtime/ir/machine.h"

#define AMPLE_MEMORY ((int64_t)1 << 40)

/* Each rank has the given GPUs and cores, and every memory is ample. */
tg_machine made_up_machine(int ranks, int gpus, int cores);

/* Limits the memory of each GPU or, on a machine without any, of the host. Copies of the machine
 * keep their limits. */
void limit_memory(tg_machine *machine, int64_t bytes);

#endif
