/* StarPU aborts when a CUDA call fails, often with its locks held, and once a kernel has crashed
 * every call on that device fails. There is no hook for this, and the error can arrive between any
 * check of ours and StarPU's next call. So StarPU's own calls are sent through the functions below,
 * which record the error and report success. Its tasks and transfers then drain, ours do nothing,
 * and the caller gets the error at its next read. The calls are redirected at run time, and not by
 * a patch, so that a site's own StarPU is guarded too. */
#include "runtime/platform/gpu/guard_cuda.h"

#include "runtime/platform/gpu/gpu.h"
#include "runtime/platform/imports.h"
#include "runtime/platform/numa.h"
#include "runtime/platform/outcome.h"

#include <errno.h>
#include <starpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The GPUs that this process drives, as a bit for each, by CUDA's numbers. It is global because the
 * guards have the signatures of CUDA's functions, which carry no context. */
static uint64_t own_gpus;

static int current_gpu(void) {
    int gpu = 0;
    cudaGetDevice(&gpu);
    return gpu;
}

static cudaError_t note_failure_of(int gpu, cudaError_t status) {
    char message[200];
    snprintf(message, sizeof message, "GPU %d failed: %s", gpu, cudaGetErrorString(status));
    tg_fail_for_good(status == cudaErrorMemoryAllocation ? TG_ERROR_MEMORY : TG_ERROR_DEVICE,
                     message);
    return cudaSuccess;
}

cudaError_t tg_gpu_note(cudaError_t status) {
    if (status == cudaSuccess || status == cudaErrorNotReady) return status;
    return note_failure_of(current_gpu(), status);
}

static cudaError_t guard_cudaSetDevice(int gpu) {
    cudaError_t status = cudaSetDevice(gpu);
    return status == cudaSuccess ? status : note_failure_of(gpu, status);
}

int tg_gpu_keep_to_own(void) {
    int gpu = current_gpu();
    if (own_gpus == 0 || (gpu < STARPU_MAXCUDADEVS && own_gpus >> gpu & 1)) return gpu;
    gpu = __builtin_ctzll(own_gpus);
    guard_cudaSetDevice(gpu);
    return gpu;
}

/* The calls whose guard only records the error. Asynchronous copies need no guard, since StarPU
 * answers a failed one by trying a synchronous one. */
#define PLAIN_CALLS(X)                                                                             \
    X(cudaDeviceSynchronize, (void), ())                                                           \
    X(cudaStreamQuery, (cudaStream_t stream), (stream))                                            \
    X(cudaStreamSynchronize, (cudaStream_t stream), (stream))                                      \
    X(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), (event, stream))                  \
    X(cudaEventQuery, (cudaEvent_t event), (event))                                                \
    X(cudaEventSynchronize, (cudaEvent_t event), (event))                                          \
    X(cudaEventDestroy, (cudaEvent_t event), (event))                                              \
    X(cudaMemcpy, (void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind),            \
      (to, from, bytes, kind))                                                                     \
    X(cudaMemcpyPeer, (void *to, int to_gpu, const void *from, int from_gpu, size_t bytes),        \
      (to, to_gpu, from, from_gpu, bytes))

#define DEFINE_GUARD(name, parameters, arguments)                                                  \
    static cudaError_t guard_##name parameters {                                                   \
        return tg_gpu_note(name arguments);                                                        \
    }
PLAIN_CALLS(DEFINE_GUARD)

/* After a failure StarPU goes on to use the event or stream. CUDA refuses a null event cleanly and
 * takes a null stream for its default one, whereas a handle that was never set could be anything.
 */
static cudaError_t guard_cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    *event = NULL;
    return tg_gpu_note(cudaEventCreateWithFlags(event, flags));
}

static cudaError_t guard_cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    *stream = NULL;
    return tg_gpu_note(cudaStreamCreateWithFlags(stream, flags));
}

bool tg_gpu_has_allocated(cudaError_t status) {
    if (status == cudaErrorMemoryAllocation)
        cudaGetLastError();
    else
        tg_gpu_note(status);
    return status == cudaSuccess;
}

/* Where CUDA cannot pin memory that it did not allocate, the block stays unpinned. Copies are then
 * slower, but right. */
static void *pin_near_cores(size_t bytes) {
    void *block = tg_map_near_cores(bytes);
    if (!block) return NULL;
    cudaError_t status =
        cudaHostRegister(block, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped);
    if (status != cudaSuccess) cudaGetLastError();
    tg_settle_mapping(block, bytes);
    if (status != cudaErrorMemoryAllocation) return block;
    munmap(block, bytes);
    return NULL;
}

/* StarPU's own allocator of host memory aborts if it cannot pin more, but it has a hook that
 * replaces it. Pinned memory is also mapped for the GPUs, since kernels write their fault reports
 * there. */
static int allocate_on_host(unsigned node, void **memory, size_t bytes, int flags) {
    (void)node;
    if (!(flags & STARPU_MALLOC_PINNED)) return -posix_memalign(memory, TG_ALIGNMENT, bytes);
    tg_gpu_keep_to_own();
    if (tg_spans_nodes(bytes)) {
        *memory = pin_near_cores(bytes);
        return *memory ? 0 : -ENOMEM;
    }
    if (tg_gpu_has_allocated(
            cudaHostAlloc(memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped)))
        return 0;
    *memory = NULL;
    return -ENOMEM;
}

static int free_on_host(unsigned node, void *memory, size_t bytes, int flags) {
    (void)node;
    if (flags & STARPU_MALLOC_PINNED && tg_spans_nodes(bytes)) {
        tg_gpu_keep_to_own();
        if (cudaHostUnregister(memory) != cudaSuccess) cudaGetLastError();
        munmap(memory, bytes);
    } else if (flags & STARPU_MALLOC_PINNED) {
        tg_gpu_keep_to_own();
        tg_gpu_note(cudaFreeHost(memory));
    } else {
        free(memory);
    }
    return 0;
}

#define LIST_GUARD(name, ...) {#name, (void (*)(void))guard_##name},

tg_status tg_gpu_guard_starpu(const tg_device *gpus, int count) {
    /* clang-format off */
    static const tg_import guards[] = {
        PLAIN_CALLS(LIST_GUARD)
        LIST_GUARD(cudaSetDevice, )
        LIST_GUARD(cudaEventCreateWithFlags, )
        LIST_GUARD(cudaStreamCreateWithFlags, )
    };
    /* clang-format on */
    own_gpus = 0;
    for (int g = 0; g < count; g++) own_gpus |= (uint64_t)1 << gpus[g].index;
    bool uses_gpus = count > 0;
    starpu_malloc_set_hooks(uses_gpus ? allocate_on_host : NULL, uses_gpus ? free_on_host : NULL);
    char reason[200];
    if (!uses_gpus ||
        tg_redirect_imports("libstarpu", guards, TG_COUNT_OF(guards), reason, sizeof reason))
        return TG_OK;
    return tg_raise(TG_ERROR_DEVICE,
                    "the GPUs cannot be used, because StarPU would abort on a CUDA error and its "
                    "calls cannot be guarded: %s; StarPU and its CUDA runtime must both be shared "
                    "libraries",
                    reason);
}
