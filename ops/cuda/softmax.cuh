/* The online softmax: a row group finds a row's maximum and its sum of exponentials in one pass, by
 * scaling the sum down whenever a larger element turns up. */
#ifndef TG_OPS_CUDA_SOFTMAX_CUH
#define TG_OPS_CUDA_SOFTMAX_CUH

#include "ops/cuda/pack.cuh"
#include "ops/cuda/row_group.cuh"
#include "ops/real_math.h"

/* The calling thread's share of a contiguous row, a pack at a time. */
#define TG_FOR_EACH_SPAN(span, length)                                                             \
    for (tg_span span = {(int64_t)threadIdx.x * TG_LANES, 1, 0};                                   \
         (span.count = (int)min((length)-span.offset, (int64_t)TG_LANES)) > 0;                     \
         span.offset += blockDim.x * TG_LANES)

template <typename real> struct tg_running_softmax {
    real largest = -INFINITY;
    real total = 0; /* of exp(x - largest) */

    /* While there has been nothing but -inf, a shift by it would give NaN. */
    __device__ real shift() const {
        return largest == -INFINITY ? 0 : largest;
    }

    __device__ void raise_to(real new_largest) {
        real old = largest;
        largest = new_largest;
        total *= real_exp(old - shift());
    }

    __device__ void add(tg_pack<real> x, int count) {
        real most = largest;
        TG_FOR_EACH_LANE(l, TG_LANES) {
            if (l < count) most = fmax(most, x.at[l]);
        }
        if (most > largest) raise_to(most);
        TG_FOR_EACH_LANE(l, TG_LANES) {
            if (l < count) total += real_exp(x.at[l] - shift());
        }
    }

    /* Combines the threads' figures, after which each has those of the whole row. */
    __device__ void join_group() {
        raise_to(tg_row_group_max(largest));
        total = tg_row_group_sum(total);
    }
};

#endif
