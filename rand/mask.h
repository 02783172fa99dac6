/* Decides which calls of `random` take the GPU's kernel for masks. It is in a header because the
 * CUDA code and the op's account must agree. */
#ifndef TG_RAND_MASK_H
#define TG_RAND_MASK_H

#include "ops/loop.h"
#include "rand/distributions.h"

enum { TG_MASK_LANES = 16 };

/* Booleans that follow each other both in memory and in the whole tensor, in aligned packs. The
 * loop and the position are those of tg_loop_with_positions. */
static inline bool tg_is_aligned_mask(const tg_call *call, const tg_loop *loop,
                                      int64_t first_position) {
    const tg_view *mask = &call->outputs[0];
    return *(const tg_distribution *)call->attrs == TG_BERNOULLI && mask->dtype == TG_BOOL &&
           loop->rank == 1 && tg_loop_step(loop, 0) == 1 && tg_loop_step(loop, 1) == 1 &&
           loop->dims[0] % TG_MASK_LANES == 0 && first_position % TG_MASK_LANES == 0 &&
           (uintptr_t)mask->data % TG_MASK_LANES == 0;
}

#endif
