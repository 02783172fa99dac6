#ifndef TG_RUNTIME_GPU_GUARD_CUDA_H
#define TG_RUNTIME_GPU_GUARD_CUDA_H

#include <cuda_runtime_api.h>

/* Makes an error a lasting failure, and returns success in its place. */
cudaError_t tg_gpu_note(cudaError_t status);

#endif
