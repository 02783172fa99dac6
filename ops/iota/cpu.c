/* iota on the CPU: each element is its position in the whole vector. */
#include "ops/iota/iota.h"

TG_CPU_KERNEL(iota) {
    const tg_view *result = &call->outputs[0];
    for (int64_t i = 0; i < result->dims[0]; i++)
        ((int64_t *)result->data)[i] = result->origin[0] + i;
    return true;
}
