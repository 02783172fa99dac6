/* Every clock and every wait of the library, in StarPU's terms so that a simulated build can put
 * its own time in their place. */
#ifndef TG_RUNTIME_PLATFORM_WAIT_H
#define TG_RUNTIME_PLATFORM_WAIT_H

#include <starpu.h>
#include <stdbool.h>

/* Whether this file is being compiled for the simulator. */
#ifdef STARPU_SIMGRID
#define TG_IS_SIMULATED true
#else
#define TG_IS_SIMULATED false
#endif

/* Seconds since tg_init. */
double tg_now(void);

/* Lets another thread on this core run, such as the one that submits. */
void tg_yield(void);

/* Tells an idle worker that there is a task for it. It does nothing in a real build, whose workers
 * poll. The simulator replaces it, since its idle workers sleep. */
void tg_stir(int worker);

/* A lock, and a way to sleep until what it guards has changed. */
typedef struct {
    starpu_pthread_mutex_t mutex;
    starpu_pthread_cond_t changed;
} tg_monitor;

void tg_monitor_init(tg_monitor *monitor);
void tg_monitor_destroy(tg_monitor *monitor);
void tg_monitor_enter(tg_monitor *monitor);
void tg_monitor_leave(tg_monitor *monitor);
void tg_monitor_wake(tg_monitor *monitor);

/* Both are called inside the monitor, and may return early. */
void tg_monitor_wait(tg_monitor *monitor);
void tg_monitor_wait_for(tg_monitor *monitor, double seconds);

#endif
