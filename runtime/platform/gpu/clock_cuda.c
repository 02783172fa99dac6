/* CUDA only tells the time between two events, as a float. So each GPU has a recent reference event
 * whose time on the host's clock is known, and stamps are measured from that. */
#include "runtime/platform/gpu/clock.h"

#include "runtime/platform/gpu/guard_cuda.h"
#include "runtime/platform/wait.h"

#include <cuda_runtime_api.h>
#include <math.h>

typedef struct {
    cudaStream_t stream; /* an idle one */
    cudaEvent_t event;
    double time;
    bool is_recent;
} reference;

static reference references[STARPU_MAXCUDADEVS];

/* NULL if CUDA refuses. A failed GPU is for the tasks to report, so the error is dropped. */
static cudaEvent_t record_event(int gpu, cudaStream_t *stream) {
    int current = tg_gpu_keep_to_own();
    cudaError_t status = current == gpu ? cudaSuccess : cudaSetDevice(gpu);
    if (status == cudaSuccess && !*stream)
        status = cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
    cudaEvent_t event = NULL;
    if (status == cudaSuccess) status = cudaEventCreate(&event);
    if (status == cudaSuccess && cudaEventRecord(event, *stream) != cudaSuccess) {
        cudaEventDestroy(event);
        event = NULL;
    }
    if (current != gpu) cudaSetDevice(current);
    if (!event) cudaGetLastError();
    return event;
}

static void destroy_event(cudaEvent_t event) {
    if (!event) return;
    tg_gpu_keep_to_own();
    cudaEventDestroy(event);
}

/* NaN if CUDA cannot tell, which fmin and fmax pass over. */
static double seconds_between(cudaEvent_t from, cudaEvent_t to) {
    float milliseconds;
    tg_gpu_keep_to_own();
    bool is_known = from && to && cudaEventElapsedTime(&milliseconds, from, to) == cudaSuccess;
    return is_known ? milliseconds * 1e-3 : NAN;
}

/* Records a new reference event. The host only knows that it fell between two readings of its own
 * clock. Within those bounds, the time that the GPU measured since the old event is used, so that
 * tasks of consecutive replays do not seem to overlap. */
static void renew(reference *own, int gpu) {
    double earliest = tg_now();
    cudaEvent_t event = record_event(gpu, &own->stream);
    if (event) cudaEventSynchronize(event);
    own->time = fmin(fmax(own->time + seconds_between(own->event, event), earliest), tg_now());
    destroy_event(own->event);
    own->event = event;
    own->is_recent = true;
}

tg_stamp tg_take_stamp(int gpu, void *stream) {
    tg_stamp stamp = {.time = tg_now(), .gpu = gpu};
    if (stream) stamp.event = record_event(gpu, &(cudaStream_t){stream});
    return stamp;
}

bool tg_stamp_has_passed(const tg_stamp *stamp) {
    return !stamp->event || cudaEventQuery(stamp->event) != cudaErrorNotReady;
}

double tg_stamp_settle(tg_stamp *stamp) {
    if (!stamp->event) return stamp->time;
    reference *own = &references[stamp->gpu];
    if (!own->is_recent) renew(own, stamp->gpu);
    stamp->time = fmax(stamp->time, own->time - seconds_between(stamp->event, own->event));
    tg_stamp_drop(stamp);
    return stamp->time;
}

void tg_stamp_drop(tg_stamp *stamp) {
    destroy_event(stamp->event);
    stamp->event = NULL;
}

void tg_gpu_clocks_expire(void) {
    for (int gpu = 0; gpu < STARPU_MAXCUDADEVS; gpu++) references[gpu].is_recent = false;
}

void tg_gpu_clocks_stop(void) {
    for (reference *own = references; own < references + STARPU_MAXCUDADEVS; own++) {
        destroy_event(own->event);
        if (own->stream) cudaStreamDestroy(own->stream);
        *own = (reference){0};
    }
}
