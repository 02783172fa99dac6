/* The parts of the simulated machine. SimGrid runs one thread at a time, and switches only when
 * that one sleeps or waits, so they need no locks. */
#ifndef TG_SIMULATION_SIMGRID_WORLD_H
#define TG_SIMULATION_SIMGRID_WORLD_H

#include "runtime/exec/codelet.h"
#include "runtime/platform/journal.h"
#include "simulation/assumed.h"

/* Writes the hosts and links in SimGrid's format. */
void tg_write_platform(const tg_hardware *hardware, FILE *out);

/* The first returns false after raising an error. */
bool tg_cores_start(void);
void tg_cores_stop(void);

/* These let the calling thread's time pass. `noise` multiplies a kernel's time. */
void tg_run_on_core(const tg_call *call, const tg_plan_call *planned, double noise);
void tg_launch_on_gpu(const tg_call *call, const tg_plan_call *planned, double noise);
void tg_work_on_host(double seconds);
void tg_spend(double seconds);

/* When the GPU will have run the kernels launched so far. */
double tg_stream_ends_at(int gpu);

/* When the GPU last had a kernel or a copy under way. If it still has, that is now or later. */
double tg_gpu_busy_until(int gpu);

/* The same for the cores, and for the thread that submits. */
double tg_cores_busy_until(void);

/* The first is called before SimGrid starts, and the second in its first simulated thread. */
void tg_drivers_start(void);
void tg_gpus_start(void);

/* The first is called as a copy between two of StarPU's memory nodes begins. The second then gives
 * what that copy carries, when its turn on the link has come. */
void tg_queue_copied_tile(unsigned from, unsigned to);
tg_content tg_next_copied_tile(unsigned from, unsigned to);

#endif
