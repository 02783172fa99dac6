/* The CUDA kernel of custom_op.c. */
#include <cuda_runtime.h>
#include <tilegrad/custom.h>

static __global__ void snake_kernel(const float *x, float *y, float a, int64_t count) {
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = x[i] + sinf(a * x[i]) * sinf(a * x[i]) / a;
}

extern "C" void snake_on_cuda(const tg_tile *tile) {
    int64_t count = tg_tile_extent(tile, '*');
    cudaLaunchConfig_t launch = {};
    launch.blockDim = dim3(256);
    launch.gridDim = dim3((unsigned)((count + 255) / 256));
    launch.stream = (cudaStream_t)tg_tile_stream(tile);
    cudaError_t error =
        cudaLaunchKernelEx(&launch, snake_kernel, (const float *)tg_tile_input(tile, 0),
                           (float *)tg_tile_result(tile, 0), (float)tg_tile_number(tile, 0), count);
    if (error != cudaSuccess) tg_tile_fail(tile, TG_ERROR_DEVICE, cudaGetErrorString(error));
}
