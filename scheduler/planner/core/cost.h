/* The analytic cost model. All times are in seconds. */
#ifndef TG_SCHEDULER_PLANNER_CORE_COST_H
#define TG_SCHEDULER_PLANNER_CORE_COST_H

#include "runtime/ir/planned_account.h"

/* A kernel that makes one pass over some data, on one worker. This is the price of a node until it
 * has been cut into calls. */
double tg_kernel_time(const tg_device *device, tg_work work, double flops, double bytes);

/* One call, given its account: the list of what its op says that it launches on this device. A GPU
 * pays for each launch in the account. A core makes one pass, with the operations that the op's
 * rule states. A spread call takes as long as its largest part, and the forking and joining. */
double tg_call_time(const tg_device *device, const tg_plan_call *call, const tg_account *account);

/* The same call, by all that the description says of a GPU: its sustained rate, its rates for TF32,
 * attention and instructions, and the op's factor. This is the forecast's price. The search keeps
 * to the main rates, which a real card and its machine file have in common. */
double tg_finer_call_time(const tg_device *device, const tg_plan_call *call,
                          const tg_account *account);

/* A rank's cores as one worker that has their joint rates. */
tg_device tg_as_one_worker(const tg_device *cores);

/* What spreading a call in that many parts adds to the time of its largest. */
double tg_fork_join_time(const tg_device *cores, int parts);

/* A copy between the memories of two different devices. */
double tg_transfer_time(const tg_machine *machine, int from, int to, double bytes);

/* A copy between a GPU and its host, in either direction. */
double tg_host_transfer_time(const tg_device *gpu, double bytes);

#endif
