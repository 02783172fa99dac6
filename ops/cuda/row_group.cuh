/* A *row group* is the threads that work on one row of a tensor together: the blockDim.x threads
 * with the same threadIdx.y, a power of two from 1 to TG_THREADS. A block has blockDim.y such
 * groups, so short rows still fill it. A group combines its values in a fixed order and without
 * atomics, so the bits never vary. */
#ifndef TG_OPS_CUDA_ROW_GROUP_CUH
#define TG_OPS_CUDA_ROW_GROUP_CUH

#include "ops/cuda/launch.cuh"

/* The grid for `rows` rows of `length` items each, in blocks of whole warps. */
static inline tg_grid tg_row_groups_for(int64_t rows, int64_t length) {
    /* Up to a warp, more threads in a group make the accesses coalesce. Past a warp the group needs
     * barriers, which pay only if each thread has several items. */
    unsigned group_size =
        tg_power_of_two(tg_max64(tg_min64(length, TG_WARP), length / 4), TG_THREADS);
    unsigned groups =
        tg_power_of_two(tg_max64(rows, TG_WARP / group_size), TG_THREADS / group_size);
    return {tg_blocks_for(rows, groups), dim3(group_size, groups), 0};
}

/* Loops over the calling group's rows. All the groups of a block iterate together, so in the last
 * iteration `row` may be past the end. Such a group must still call the reductions below, because
 * they contain barriers. */
#define TG_FOR_EACH_ROW(row, count)                                                                \
    for (int64_t row = (int64_t)blockIdx.x * blockDim.y + threadIdx.y;                             \
         row - threadIdx.y < (count); row += (int64_t)gridDim.x * blockDim.y)

/* Combines the values of `width` neighbouring lanes of a warp, and gives the result to each of
 * them. */
template <typename T, typename Combine>
TG_DEVICE T tg_warp_reduce(T value, Combine combine, unsigned width = TG_WARP) {
    for (unsigned distance = width / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0U, value, distance));
    return value;
}

/* Combines the values of a row group, and gives the result to each of its threads. It is also a
 * barrier for the group: what one thread read before it, another may overwrite after it. */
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
