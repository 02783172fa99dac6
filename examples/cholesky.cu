/* The CUDA kernels of cholesky.c. They are plain, not fast: a study would call cuBLAS and cuSOLVER
 * on the tile's stream. */
#include <cuda_runtime.h>
#include <tilegrad/custom.h>

enum { THREADS = 128 };

static __device__ float dot(const float *a, const float *b, int64_t count) {
    float sum = 0;
    for (int64_t k = 0; k < count; k++) sum += a[k] * b[k];
    return sum;
}

/* Each column needs those before it, so a single block goes through them, and shares out the rows.
 */
static __global__ void potrf_kernel(float *a, int64_t n) {
    for (int64_t j = 0; j < n; j++) {
        float *pivots = &a[j * n];
        if (threadIdx.x == 0) pivots[j] = sqrtf(pivots[j] - dot(pivots, pivots, j));
        __syncthreads();
        for (int64_t i = j + 1 + threadIdx.x; i < n; i += blockDim.x) {
            a[i * n + j] = (a[i * n + j] - dot(&a[i * n], pivots, j)) / pivots[j];
            pivots[i] = 0;
        }
        __syncthreads();
    }
}

/* A thread for each row. */
static __global__ void trsm_kernel(float *b, int64_t n, const float *l) {
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    for (int64_t j = 0; j < n && i < n; j++)
        b[i * n + j] = (b[i * n + j] - dot(&b[i * n], &l[j * n], j)) / l[j * n + j];
}

/* c -= a b', with a thread for each element. */
static __global__ void subtract_kernel(float *c, int64_t n, const float *a, const float *b,
                                       bool only_lower) {
    int64_t at = (int64_t)blockIdx.x * blockDim.x + threadIdx.x, i = at / n, j = at % n;
    if (i < n && (j <= i || !only_lower)) c[at] -= dot(&a[i * n], &b[j * n], n);
}

/* Every kernel takes the tile to update and its size first. */
template <typename... Rest>
static void launch(const tg_tile *tile, void (*kernel)(float *, int64_t, Rest...), int64_t threads,
                   Rest... rest) {
    cudaLaunchConfig_t config = {};
    config.blockDim = dim3(THREADS);
    config.gridDim = dim3((unsigned)((threads + THREADS - 1) / THREADS));
    config.stream = (cudaStream_t)tg_tile_stream(tile);
    cudaError_t error = cudaLaunchKernelEx(&config, kernel, (float *)tg_tile_result(tile, 0),
                                           tg_tile_extent(tile, 'N'), rest...);
    if (error != cudaSuccess) tg_tile_fail(tile, TG_ERROR_DEVICE, cudaGetErrorString(error));
}

static const float *input(const tg_tile *tile, size_t index) {
    return (const float *)tg_tile_input(tile, index);
}

static int64_t elements(const tg_tile *tile) {
    return tg_tile_extent(tile, 'M') * tg_tile_extent(tile, 'N');
}

extern "C" void potrf_on_cuda(const tg_tile *tile) {
    launch(tile, potrf_kernel, THREADS);
}

extern "C" void trsm_on_cuda(const tg_tile *tile) {
    launch(tile, trsm_kernel, tg_tile_extent(tile, 'M'), input(tile, 1));
}

extern "C" void syrk_on_cuda(const tg_tile *tile) {
    launch(tile, subtract_kernel, elements(tile), input(tile, 1), input(tile, 1), true);
}

extern "C" void gemm_on_cuda(const tg_tile *tile) {
    launch(tile, subtract_kernel, elements(tile), input(tile, 1), input(tile, 2), false);
}
