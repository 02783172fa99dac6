/* Time stamps for traces. A GPU runs its kernels after the host has launched them, so a stamp on
 * its stream is a CUDA event, which is later turned into a time on tg_now's clock. */
#ifndef TG_RUNTIME_PLATFORM_GPU_CLOCK_H
#define TG_RUNTIME_PLATFORM_GPU_CLOCK_H

#include <stdbool.h>

typedef struct {
    double time; /* while it has an event: when the host asked for it */
    void *event;
    int gpu;
} tg_stamp;

/* The moment when this stream of the GPU will have done what it has been given so far. With no
 * stream, or if CUDA refuses the event, it is now. */
tg_stamp tg_take_stamp(int gpu, void *stream);

bool tg_stamp_has_passed(const tg_stamp *stamp);

/* Sets the GPUs' clocks against the host's afresh, for the stamps that have passed by now. */
void tg_gpu_clocks_expire(void);
void tg_gpu_clocks_stop(void);

/* Gives the time of a stamp that has passed, and frees its event. */
double tg_stamp_settle(tg_stamp *stamp);
void tg_stamp_drop(tg_stamp *stamp);

#endif
