/* Threads that share a row of work. A row group is one row of its block: blockDim.x threads, a
 * power of two from 1 to TG_THREADS. They combine their values in a fixed order. */
#ifndef TG_OPS_CUDA_ROW_GROUP_CUH
#define TG_OPS_CUDA_ROW_GROUP_CUH

#include "ops/cuda/launch.cuh"

/* Teams for rows of `length` items each, in blocks of whole warps. */
static inline tg_grid tg_row_groups_for(int64_t rows, int64_t length) {
    /* Up to a warp, more threads make the accesses coalesce. Past it they cost barriers, which only
     * a few items each repay. */
    unsigned group_size =
        tg_power_of_two(tg_max64(tg_min64(length, TG_WARP), length / 4), TG_THREADS);
    unsigned groups =
        tg_power_of_two(tg_max64(rows, TG_WARP / group_size), TG_THREADS / group_size);
    return {tg_blocks_for(rows, groups), dim3(group_size, groups), 0};
}

/* All the row groups of a block take each turn together, so in the last one `row` may be past the
 * end. Such a row group must still make every call below. */
#define TG_FOR_EACH_ROW(row, count)                                                                \
    for (int64_t row = (int64_t)blockIdx.x * blockDim.y + threadIdx.y;                             \
         row - threadIdx.y < (count); row += (int64_t)gridDim.x * blockDim.y)

/* Each thread gets the result for its `width` neighbouring lanes. */
template <typename T, typename Combine>
TG_DEVICE T tg_warp_reduce(T value, Combine combine, unsigned width = TG_WARP) {
    for (unsigned distance = width / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0U, value, distance));
    return value;
}

/* Each thread gets its row group's result. What one read before this, another may then overwrite.
 */
template <typename T, typename Combine> TG_DEVICE T tg_row_group_reduce(T value, Combine combine) {
    if (blockDim.x <= TG_WARP) {
        __syncwarp(); /* shuffles put no order on memory */
        return tg_warp_reduce(value, combine, blockDim.x);
    }
    __shared__ T of_warps[TG_THREADS / TG_WARP];
    unsigned warps = blockDim.x / TG_WARP;
    T *of_group = of_warps + threadIdx.y * warps;
    value = tg_warp_reduce(value, combine);
    __syncthreads(); /* the previous call's results have been read */
    if (threadIdx.x % TG_WARP == 0) of_group[threadIdx.x / TG_WARP] = value;
    __syncthreads();
    value = of_group[0];
    for (unsigned w = 1; w < warps; w++) value = combine(value, of_group[w]);
    return value;
}

template <typename T> TG_DEVICE T tg_row_group_sum(T value) {
    return tg_row_group_reduce(value, [](T a, T b) { return a + b; });
}

/* Passes over NaNs, as fmax does. */
template <typename T> TG_DEVICE T tg_row_group_max(T value) {
    return tg_row_group_reduce(value, [](T a, T b) { return (T)fmax(a, b); });
}

#endif
