/* The hardware that the workers run on, as tg_init found it (runtime/exec/devices.h). What is here
 * holds from the moment that StarPU starts the scheduling policy until tg_shutdown. */
#ifndef TG_RUNTIME_PLATFORM_THIS_MACHINE_H
#define TG_RUNTIME_PLATFORM_THIS_MACHINE_H

#include "runtime/platform/gpu/data_sheets.h"
#include "runtime/platform/topology.h"

#include <tilegrad/tensor.h>

typedef struct {
    tg_topology topology;
    tg_machine machine;     /* with the devices of all ranks */
    tg_machine own_machine; /* this rank's part of it */
    tg_device own_devices[TG_MAX_OWN_DEVICES];
    /* For each device of that part, the peaks of one worker. Under `tf32`, a GPU's peak for
     * f32 is that of TF32. */
    tg_data_sheet data_sheets[TG_MAX_OWN_DEVICES];
    int rank;                           /* that of this process's devices in `machine` */
    int first_own_gpu;                  /* its place there */
    char gpu_report[TG_MAX_GPUS * 256]; /* a line for each GPU, or the reason why there is none */
    char cores_in_use[1024];
    const struct tg_description *description; /* NULL unless the machine is simulated */
} tg_platform;

/* For the code that starts the workers to fill in. All others use the functions below. */
tg_platform *tg_platform_to_fill(void);

/* A machine to simulate in place of the real one, with its workers chosen. */
typedef struct tg_description {
    tg_machine machine;
    tg_device devices[TG_MAX_OWN_DEVICES]; /* to which `machine` points */
    const char *name;
    uint64_t checksum; /* of its file */
    tg_data_sheet data_sheets[TG_MAX_OWN_DEVICES];
    const char *cpu_name;
    int cores;
    int64_t host_memory;
    char gpu_report[TG_MAX_GPUS * 256];
} tg_description;

/* Makes every later tg_init of the simulator take this machine. */
void tg_use_description(const tg_description *described);

const tg_machine *tg_this_machine(void);
const tg_description *tg_this_description(void); /* NULL unless it is simulated */
const tg_topology *tg_this_topology(void);
const char *tg_gpu_report(void);
const char *tg_cores_in_use(void);

/* What tg_peak_flops gives once the workers have started. */
double tg_peak_of_own_devices(tg_dtype dtype);

/* These change the limits on memory, and the network, that plans are made for. The graph lock is
 * held. */
void tg_set_device_memory(int device, int64_t bytes);
void tg_set_host_memory(int64_t bytes);
void tg_set_network(double rate, double time);

/* Tells every GPU which of the ops' fast paths it must not take. Called before the first plan. */
void tg_set_refused_paths(uint32_t paths);

/* "real", "emulated" or "simulated": what any figure of this process must be labelled with. */
const char *tg_hardware_kind(void);

/* Whether this process has workers on GPUs that are not simulated. It may be asked at any time. */
bool tg_drives_gpus(void);

/* The place in tg_this_machine's devices of a StarPU worker. */
int tg_device_of_worker(int worker);

/* The place in tg_this_machine's devices of this rank's first GPU. Its others follow. */
int tg_first_own_gpu(void);

/* The place of one of those devices among this rank's own, or -1 if it is another rank's. */
int tg_place_among_own(int device);

/* The tg_thread_distance of the threads that two StarPU workers are bound to. */
int tg_distance_between_workers(int a, int b);

#endif
