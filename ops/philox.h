/* One block of Philox4x32-10, from Random123 on a CPU and from cuRAND on a GPU. */
#ifndef TG_OPS_PHILOX_H
#define TG_OPS_PHILOX_H

#include "runtime/base/numeric.h"

typedef struct {
    uint32_t w[4];
} tg_words;

#ifdef __cplusplus
#include <cuda_runtime.h>
#include <curand_philox4x32_x.h>

/* Qualifies a function that calls tg_philox. In a .cu file it must be a device function, because
 * cuRAND's Philox is one. */
#define TG_PHILOX_USER static __device__ __forceinline__

/* What curand4 returns after curand_init(seed, call, 4 * block), with no state to keep. */
TG_PHILOX_USER tg_words tg_philox(uint64_t seed, uint64_t call, uint64_t block) {
    uint4 words = curand_Philox4x32_10(
        {(uint32_t)block, (uint32_t)(block >> 32), (uint32_t)call, (uint32_t)(call >> 32)},
        {(uint32_t)seed, (uint32_t)(seed >> 32)});
    return {{words.x, words.y, words.z, words.w}};
}
#else
#include <Random123/philox.h>

#define TG_PHILOX_USER TG_INLINE

TG_PHILOX_USER tg_words tg_philox(uint64_t seed, uint64_t call, uint64_t block) {
    philox4x32_ctr_t counter = {
        {(uint32_t)block, (uint32_t)(block >> 32), (uint32_t)call, (uint32_t)(call >> 32)}};
    philox4x32_ctr_t words =
        philox4x32(counter, ((philox4x32_key_t){{(uint32_t)seed, (uint32_t)(seed >> 32)}}));
    return (tg_words){{words.v[0], words.v[1], words.v[2], words.v[3]}};
}
#endif

#endif
