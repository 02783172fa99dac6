/* Choosing the cores and GPUs that this process will use, and describing them for the planner. */
#ifndef TG_RUNTIME_EXEC_DEVICES_H
#define TG_RUNTIME_EXEC_DEVICES_H

#include "runtime/platform/this_machine.h"

#include <tilegrad/runtime.h>

/* Fills in the platform, but for its `cores_in_use`, and gives this rank's counts of workers, which
 * must be 0 before. The ranks share out their hosts here, so all must call it together. */
tg_status tg_find_devices(tg_platform *self, const tg_init_options *options, int *cpus, int *gpus);

#endif
