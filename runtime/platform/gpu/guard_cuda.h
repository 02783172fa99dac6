#ifndef TG_RUNTIME_PLATFORM_GPU_GUARD_CUDA_H
#define TG_RUNTIME_PLATFORM_GPU_GUARD_CUDA_H

#include <cuda_runtime_api.h>

/* Makes an error a lasting failure, and returns success in its place. */
cudaError_t tg_gpu_note(cudaError_t status);

/* A thread starts on CUDA's device 0, and most calls make a context on the current device. If that
 * card is not ours, this takes hundreds of megabytes from its user, or is refused. So this moves
 * the calling thread to one of ours, unless it is on one. It returns that device. */
int tg_gpu_keep_to_own(void);

#endif
