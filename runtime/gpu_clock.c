#include "runtime/gpu_clock.h"

#include "runtime/wait.h"

tg_stamp tg_take_stamp(int gpu, void *stream) {
    (void)stream;
    return (tg_stamp){.time = tg_now(), .gpu = gpu};
}

bool tg_stamp_has_passed(const tg_stamp *stamp) {
    return !stamp->event;
}

void tg_gpu_clocks_expire(void) {}

double tg_stamp_settle(tg_stamp *stamp) {
    return stamp->time;
}

void tg_stamp_drop(tg_stamp *stamp) {
    stamp->event = NULL;
}
