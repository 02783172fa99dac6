#include "runtime/gpu.h"

#include <stdio.h>

const char *tg_gpu_libraries(void) {
    return "no CUDA";
}

int tg_gpu_visible_count(void) {
    return 0;
}

int tg_gpu_count(char *reason, size_t size) {
    snprintf(reason, size, "this build has no CUDA");
    return 0;
}

/* With no GPU worker, the rest have nothing to act on. */

void tg_gpu_describe(int nth, tg_device *device, char *text, size_t size) {
    (void)nth, (void)device, (void)text, (void)size;
}

void tg_gpu_guard_starpu(bool uses_gpus) {
    (void)uses_gpus;
}

void *tg_gpu_stream(void) {
    return NULL;
}

void tg_gpu_finish_stream(void) {}

void tg_gpu_fill(void *data, int byte, size_t bytes) {
    (void)data, (void)byte, (void)bytes;
}
