/* Matrix products through cuBLASLt. */
#ifndef TG_OPS_CUDA_GEMM_CUH
#define TG_OPS_CUDA_GEMM_CUH

#include "ops/matmul/launcher.h"

/* Both factors must have the gemm's type, which is a float, and the bias must have C's. There may
 * be no ReLU, and no extent of 0. If cuBLASLt has no algorithm for the sizes or alignments, this
 * returns TG_GEMM_REFUSED and reports nothing, so that the caller can try another way. */
tg_gemm_result tg_cuda_gemm(const tg_call *call, const tg_gemm &gemm);

#endif
