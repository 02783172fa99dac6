/* The analytic cost model. All times are in seconds. */
#ifndef TG_SCHEDULER_COST_H
#define TG_SCHEDULER_COST_H

#include "runtime/machine.h"

/* One kernel call on one worker. */
double tg_kernel_time(const tg_device *device, tg_work work, double flops, double bytes);

/* Between the memories of two different devices. */
double tg_transfer_time(const tg_machine *machine, int from, int to, double bytes);

/* Between a GPU and its host. */
double tg_host_transfer_time(const tg_device *gpu, double bytes);

#endif
