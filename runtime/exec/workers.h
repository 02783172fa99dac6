/* Starting and stopping StarPU on the cores and GPUs that the process was given. */
#ifndef TG_RUNTIME_EXEC_WORKERS_H
#define TG_RUNTIME_EXEC_WORKERS_H

#include "runtime/platform/topology.h"

#include <tilegrad/runtime.h>

struct starpu_sched_policy;

/* A machine to take in place of the one at hand, with its workers chosen. */
typedef struct {
    tg_machine machine;
    const char *cpu_name;
    int cores;
    int64_t host_memory;
    char gpu_report[2048];
} tg_description;

/* For every later start of a simulating StarPU. */
void tg_use_description(const tg_description *described);

/* `follows_plans`: the policy runs each task on its planned device. */
tg_status tg_workers_start(const tg_init_options *options, struct starpu_sched_policy *policy,
                           bool follows_plans);

/* No run may be in flight. */
void tg_workers_stop(void);

/* The rest hold from the moment that StarPU starts the policy, until tg_workers_stop. */
const tg_machine *tg_this_machine(void);
const tg_topology *tg_this_topology(void);
const char *tg_gpu_report(void);
const char *tg_cores_in_use(void);

/* These change the limits that plans are made for. The graph lock is held. */
void tg_set_device_memory(int device, int64_t bytes);
void tg_set_host_memory(int64_t bytes);

/* On every GPU, before the first plan. */
void tg_set_refused_paths(uint32_t paths);

/* "real", "emulated" or "simulated": what any figure of this process must be labelled with. */
const char *tg_hardware_kind(void);

/* Whether this process has workers on GPUs that are not simulated. It may be asked at any time. */
bool tg_drives_gpus(void);

/* The place in tg_this_machine's devices of a StarPU worker. */
int tg_device_of_worker(int worker);

/* The tg_thread_distance of the threads that two StarPU workers are bound to. */
int tg_distance_between_workers(int a, int b);

#endif
