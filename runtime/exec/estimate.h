/* How long a task will take: the planner's analytic cost, refined by how long the same task of the
 * same plan took lately. Only policies see the result, so it never changes a plan. Nothing is kept
 * between processes. */
#ifndef TG_RUNTIME_EXEC_ESTIMATE_H
#define TG_RUNTIME_EXEC_ESTIMATE_H

#include "runtime/exec/replay.h"

/* The analytic seconds of a task on a device that it was not planned for. */
typedef double (*tg_cost_model)(const tg_plan *plan, const tg_plan_task *task,
                                const tg_device *device);

void tg_estimates_start(tg_cost_model model);

/* Makes room for the plan's timings, before each replay. False after raising an error. */
bool tg_estimates_prepare(tg_plan *plan);

/* The cost model's seconds on one worker of this device of tg_this_machine, with no correction. */
double tg_analytic_time(const tg_plan *plan, const tg_plan_task *task, int device);

/* From any thread: seconds on one worker of this device of tg_this_machine. */
double tg_estimate(const tg_submitted *submitted, int device);

/* Takes a sample of the task's time. Called on the worker that ran it, as soon as the host knows
 * that it has ended. */
void tg_measure(const tg_submitted *submitted);

#endif
