#include "runtime/platform/wait.h"

#include <sched.h>
#include <time.h>

double tg_now(void) {
    return starpu_timing_now() * 1e-6;
}

void tg_yield(void) {
    sched_yield();
}

void tg_stir(int worker) {
    (void)worker;
}

void tg_monitor_init(tg_monitor *monitor) {
    starpu_pthread_mutex_init(&monitor->mutex, NULL);
    starpu_pthread_cond_init(&monitor->changed, NULL);
}

void tg_monitor_destroy(tg_monitor *monitor) {
    starpu_pthread_cond_destroy(&monitor->changed);
    starpu_pthread_mutex_destroy(&monitor->mutex);
}

void tg_monitor_enter(tg_monitor *monitor) {
    starpu_pthread_mutex_lock(&monitor->mutex);
}

void tg_monitor_leave(tg_monitor *monitor) {
    starpu_pthread_mutex_unlock(&monitor->mutex);
}

void tg_monitor_wake(tg_monitor *monitor) {
    starpu_pthread_cond_broadcast(&monitor->changed);
}

void tg_monitor_wait(tg_monitor *monitor) {
    starpu_pthread_cond_wait(&monitor->changed, &monitor->mutex);
}

void tg_monitor_wait_for(tg_monitor *monitor, double seconds) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long nanoseconds = until.tv_nsec + (long)(seconds * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    starpu_pthread_cond_timedwait(&monitor->changed, &monitor->mutex, &until);
}
