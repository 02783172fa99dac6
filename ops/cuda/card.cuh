/* Questions about the calling worker's card. Each returns false after a failure. */
#ifndef TG_OPS_CUDA_CARD_CUH
#define TG_OPS_CUDA_CARD_CUH

#include "ops/cuda/launch.cuh"

static inline bool tg_card_attribute(const tg_call *call, cudaDeviceAttr name, int *value) {
    int gpu = 0;
    return tg_cuda_succeeded(call, cudaGetDevice(&gpu)) &&
           tg_cuda_succeeded(call, cudaDeviceGetAttribute(value, name, gpu));
}

/* The compute capability as one number, such as 90 for 9.0. */
static inline bool tg_card_capability(const tg_call *call, int *capability) {
    int major = 0, minor = 0;
    bool is_known = tg_card_attribute(call, cudaDevAttrComputeCapabilityMajor, &major) &&
                    tg_card_attribute(call, cudaDevAttrComputeCapabilityMinor, &minor);
    *capability = 10 * major + minor;
    return is_known;
}

#endif
