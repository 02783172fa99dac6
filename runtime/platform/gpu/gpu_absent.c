/* gpu.h and clock.h for a build without CUDA. */
#include "runtime/platform/gpu/gpu.h"

#include "runtime/platform/gpu/clock.h"
#include "runtime/platform/wait.h"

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

tg_data_sheet tg_gpu_data_sheet(const tg_device *gpu) {
    (void)gpu;
    return (tg_data_sheet){0};
}

void tg_gpu_describe(int nth, tg_device *device, char *text, size_t size) {
    (void)nth, (void)device, (void)text, (void)size;
}

bool tg_gpu_describe_links(tg_device *gpus, int count) {
    (void)gpus, (void)count;
    return false;
}

int64_t tg_gpu_free_memory(const tg_device *gpu) {
    return gpu->memory;
}

uint64_t tg_gpu_identity(int nth) {
    return (uint64_t)nth;
}

int tg_gpu_multiprocessors(int gpu) {
    (void)gpu;
    return 0;
}

bool tg_gpu_near_threads(struct hwloc_topology *host, int gpu, struct hwloc_bitmap_s *threads) {
    (void)host, (void)gpu, (void)threads;
    return false;
}

tg_status tg_gpu_guard_starpu(const tg_device *gpus, int count) {
    (void)gpus, (void)count;
    return TG_OK;
}

void *tg_gpu_stream(void) {
    return NULL;
}

void tg_gpu_finish_stream(void) {}

void tg_gpu_fill(void *data, int byte, size_t bytes) {
    (void)data, (void)byte, (void)bytes;
}

void *tg_gpu_allocate(int gpu, size_t bytes) {
    (void)gpu, (void)bytes;
    return NULL;
}

void tg_gpu_free(int gpu, void *memory) {
    (void)gpu, (void)memory;
}

void tg_gpu_wait(int gpu, void *const *streams, int count) {
    (void)gpu, (void)streams, (void)count;
}

void tg_gpu_copy_in_turn(int gpu, void *to, const void *from, size_t bytes,
                         tg_copy_direction direction) {
    (void)gpu, (void)to, (void)from, (void)bytes, (void)direction;
}

void tg_gpu_finish_copies_in_turn(int gpu) {
    (void)gpu;
}

int tg_gpu_copy(void *from, unsigned from_node, void *to, unsigned to_node, size_t bytes,
                void *stream) {
    (void)from, (void)from_node, (void)to, (void)to_node, (void)bytes, (void)stream;
    return 0;
}

tg_stamp tg_take_stamp(int gpu, void *stream) {
    (void)stream;
    return (tg_stamp){.time = tg_now(), .gpu = gpu};
}

bool tg_stamp_has_passed(const tg_stamp *stamp) {
    return !stamp->event;
}

double tg_stamp_settle(tg_stamp *stamp) {
    return stamp->time;
}

void tg_stamp_drop(tg_stamp *stamp) {
    (void)stamp;
}

void tg_gpu_clocks_expire(void) {}

void tg_gpu_clocks_stop(void) {}
