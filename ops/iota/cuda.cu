/* iota on a GPU: each element is its position in the whole vector. */
#include "ops/cuda/launch.cuh"
#include "ops/iota/iota.h"

static __global__ void count_up(int64_t *result, int64_t first, int64_t count) {
    TG_FOR_EACH_ITEM(i, count) result[i] = first + i;
}

bool tg_iota_cuda(const tg_call *call) {
    const tg_view &result = call->outputs[0];
    return tg_launch(call, count_up, tg_grid_for(result.dims[0]), (int64_t *)result.data,
                     result.origin[0], result.dims[0]);
}
