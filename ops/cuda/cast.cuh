/* For a kernel that must have an operand in another type or layout before it can start. */
#ifndef TG_OPS_CUDA_CAST_CUH
#define TG_OPS_CUDA_CAST_CUH

#include "ops/elementwise/program.h"

/* The views have the same extents, none of them 0, and need no origin. */
static inline bool tg_cuda_cast(const tg_call *call, const tg_view &to, const tg_view &from) {
    const tg_program load = {1, {{TG_CODE_LOAD, (uint8_t)to.dtype, {0}}}};
    tg_call cast = *call;
    cast.attrs = &load;
    cast.input_count = cast.output_count = 1;
    cast.inputs[0] = from;
    cast.outputs[0] = to;
    return tg_elementwise_cuda(&cast);
}

#endif
