/* A copy between any two sets of strides. The planner adds it where tiles or strides do not
 * suit. */
#ifndef TG_OPS_COPY_COPY_H
#define TG_OPS_COPY_COPY_H

#include "ops/loop.h"

TG_DECLARE_KERNELS(copy);

/* In a loop over the result and the source: the outer dimension along which the source is
 * contiguous, if its innermost is not; otherwise -1. Such a copy is best done in square blocks. */
static inline int tg_transposed_dimension(const tg_loop *loop) {
    for (int d = 0; d < loop->rank - 1 && tg_loop_step(loop, 1) > 1; d++)
        if (loop->strides[1][d] == 1) return d;
    return -1;
}

#endif
