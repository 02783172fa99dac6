/* The limits that Slurm and containers set through control groups, of either version. hwloc does
 * not report them. Each is INT64_MAX if there is none. */
#ifndef TG_RUNTIME_PLATFORM_CGROUP_H
#define TG_RUNTIME_PLATFORM_CGROUP_H

#include <stdint.h>

int64_t tg_cgroup_memory(void);

/* The whole cores' worth of time that the process may use, and at least 1. */
int64_t tg_cgroup_cores(void);

#endif
