/* Launching a kernel on its call's stream, and reporting from inside one. */
#ifndef TG_OPS_CUDA_LAUNCH_CUH
#define TG_OPS_CUDA_LAUNCH_CUH

#include "runtime/ir/kernel.h"

#include <cuda_runtime.h>

#define TG_DEVICE static __device__ __forceinline__

/* For a struct that a kernel indexes or passes by reference, which each thread would otherwise copy
 * to local memory. */
#define TG_PARAMETER __grid_constant__ const

constexpr int TG_WARP = 32;
constexpr int TG_THREADS = 256;

/* The most blocks in a grid: enough to fill any card several times over. It is a constant and not
 * asked of the card, so that sums are cut up, and round, alike on all cards. */
constexpr int64_t TG_MOST_BLOCKS = 1 << 14;

static inline bool tg_cuda_succeeded(const tg_call *call, cudaError_t status) {
    return status == cudaSuccess ||
           tg_call_fail(call,
                        status == cudaErrorMemoryAllocation ? TG_ERROR_MEMORY : TG_ERROR_DEVICE,
                        "CUDA failed: %s", cudaGetErrorString(status));
}

static inline cudaStream_t tg_stream_of(const tg_call *call) {
    return static_cast<cudaStream_t>(call->stream);
}

struct tg_grid {
    dim3 blocks;
    dim3 threads;
    size_t shared_bytes;
};

/* For a kernel that loops until its blocks have covered all the items. */
static inline unsigned tg_blocks_for(int64_t items, int64_t per_block) {
    return (unsigned)tg_max64(tg_min64(tg_ceil_div(items, per_block), TG_MOST_BLOCKS), 1);
}

/* For a kernel that loops by TG_FOR_EACH_ITEM. */
static inline tg_grid tg_grid_for(int64_t items, int most_threads = TG_THREADS) {
    int64_t threads = tg_min64(tg_round_up(tg_max64(items, 1), TG_WARP), most_threads);
    return {tg_blocks_for(items, threads), (unsigned)threads, 0};
}

#define TG_FOR_EACH_ITEM(item, count)                                                              \
    for (int64_t item = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; item < (count);            \
         item += (int64_t)gridDim.x * blockDim.x)

/* The smallest power of two that is at least `wanted`, or else `most`. */
static inline unsigned tg_power_of_two(int64_t wanted, unsigned most) {
    unsigned power = 1;
    while (power < wanted && power < most) power *= 2;
    return power;
}

template <typename... Parameters, typename... Arguments>
static bool tg_launch(const tg_call *call, void (*kernel)(Parameters...), tg_grid grid,
                      const Arguments &...arguments) {
    cudaLaunchConfig_t config = {};
    config.gridDim = grid.blocks;
    config.blockDim = grid.threads;
    config.dynamicSmemBytes = grid.shared_bytes;
    config.stream = tg_stream_of(call);
    return tg_cuda_succeeded(call, cudaLaunchKernelEx(&config, kernel, arguments...));
}

/* What a GPU kernel needs in order to report a bad value, as tg_call_fault does on the CPU. */
struct tg_reporter {
    tg_fault *fault;
    int64_t call;
};

static inline tg_reporter tg_reporter_of(const tg_call *call) {
    return {call->fault, call->number};
}

TG_DEVICE void tg_report_fault(const tg_reporter &reporter, int64_t position, int64_t value) {
    if (atomicExch(&reporter.fault->claimed, 1U)) return;
    volatile tg_fault *fault = reporter.fault;
    fault->call = reporter.call;
    fault->position = position;
    fault->value = value;
    __threadfence_system();
    fault->ready = 1;
}

#endif
