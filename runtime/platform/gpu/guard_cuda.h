/* The parts of the guard around StarPU's CUDA calls that the runtime's own CUDA calls use too. */
#ifndef TG_RUNTIME_PLATFORM_GPU_GUARD_CUDA_H
#define TG_RUNTIME_PLATFORM_GPU_GUARD_CUDA_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

/* Records a CUDA error as the runtime's lasting failure (runtime/platform/outcome.h), and returns
 * cudaSuccess in its place. cudaErrorNotReady is no error, and is returned as it is. */
cudaError_t tg_gpu_note(cudaError_t status);

/* The same for the status of an allocation, except that lack of memory is not recorded, since the
 * caller may evict something and try again. That error is also cleared, or the next check after a
 * kernel launch would find it in cudaGetLastError and blame the kernel. */
bool tg_gpu_has_allocated(cudaError_t status);

/* A thread starts on CUDA's device 0, and most calls make a context on the current device. If that
 * card is not ours, the context takes hundreds of megabytes from the process that uses it, or is
 * refused. So this function moves the calling thread to one of our cards, unless it is already on
 * one, and returns that card's number. */
int tg_gpu_keep_to_own(void);

#endif
