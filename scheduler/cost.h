/* The analytic cost model, and the places that a plan's parts go to. */
#ifndef TG_SCHEDULER_COST_H
#define TG_SCHEDULER_COST_H

#include "scheduler/planner.h"

/* Seconds for one kernel call on one worker. */
double tg_kernel_time(const tg_device *device, bool is_product, double flops, double bytes);

/* How many parts can run at once: one per GPU or, with none, one per CPU worker. */
int tg_place_count(const tg_planner_options *options);

/* Parts numbered from here on go to the CPU, whatever else the machine has. */
#define TG_FIRST_CPU_PART (1 << 30)

/* `part` itself, or its number among the CPU's parts if the op has no kernel for the GPUs. */
int tg_part_for_op(const tg_planner_options *options, const tg_op *op, int part);

/* Whether the machine has any device that can run the op. */
bool tg_can_place(const tg_planner_options *options, const tg_op *op);

/* Where part `part` of a node runs; a negative part is a node left in one piece. */
int tg_device_of_part(const tg_planner_options *options, int part);
int tg_worker_of_part(const tg_planner_options *options, int part);

#endif
