/* Matrix products through cuBLASLt. */
#ifndef TG_OPS_CUDA_GEMM_CUH
#define TG_OPS_CUDA_GEMM_CUH

#include "ops/matmul/matmul.h"

/* One matrix for each product of a batch. A stride of 0 repeats a factor. */
struct tg_matrices {
    void *data;
    tg_matrix shape;
    int64_t batch_stride;
};

/* C = A B, plus the old C and a bias along the columns if asked, and then perhaps a ReLU. C is
 * row-major. Sums are f32 for every type but f64. No extent is 0. */
struct tg_gemm {
    tg_matrices a, b, c;
    int64_t batches;
    tg_dtype factor_dtype;
    tg_dtype result_dtype; /* of the bias too */
    const void *bias;
    bool accumulates;
    bool applies_relu;
};

enum tg_gemm_result { TG_GEMM_LAUNCHED, TG_GEMM_FAILED, TG_GEMM_UNSUPPORTED };

/* Only a failure is reported. The library supports no integers, and not every size and alignment.
 */
tg_gemm_result tg_cuda_gemm(const tg_call *call, const tg_gemm &gemm);

#endif
