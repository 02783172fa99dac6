/* Batched matrix products: inputs A and B, an optional bias along the columns, an optional addend
 * in the shape of the result, and the result C.
 *
 * Leading dimensions broadcast, and are summed where C has extent 1. A product's gradients are thus
 * products of the same kind. Element types are as for a tg_gemm. */
#ifndef TG_OPS_MATMUL_MATMUL_H
#define TG_OPS_MATMUL_MATMUL_H

#include "ops/loop.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An epilogue (epilogue.h) needs bf16 factors, and excludes an addend and a ReLU. The GELU is the
 * approximation by tanh. */
typedef enum {
    TG_NO_EPILOGUE,
    TG_EPILOGUE_GELU,          /* a second result, if there is one, is the GELU's input */
    TG_EPILOGUE_GELU_GRADIENT, /* C is multiplied by GELU's derivative at the last input */
    TG_EPILOGUE_BIAS_GRADIENT  /* the second result is A summed over the terms, in f32 */
} tg_epilogue;

typedef struct {
    bool transposes_a;
    bool transposes_b;
    bool sums_batches;
    bool has_relu;
    bool is_bf16;
    bool has_bias;
    uint8_t epilogue;
} tg_matmul_attrs;

static inline bool tg_has_addend(const tg_matmul_attrs *attrs, int input_count) {
    return attrs->epilogue == TG_NO_EPILOGUE && input_count > 2 + attrs->has_bias;
}

/* One of the two strides is 1, and the other is a valid leading dimension for BLAS. */
typedef struct {
    int64_t rows, columns;
    int64_t row_stride, column_stride;
} tg_matrix;

/* A call, cut into as few and as large matrix products as its strides allow. */
typedef struct {
    tg_matrix a, b, c;
    tg_loop batches; /* over A, B and C, with an innermost dimension of 1; C's stride 0 is a sum */
    bool adds_bias;  /* this call has the first terms of the sum over k */
    bool applies_relu; /* and this one the last */
    bool has_addend;
    bool reads_addend_in_place; /* if not, the kernel first copies it to C */
} tg_products;

/* Whether two views of one shape have the same type and strides. */
bool tg_lie_alike(const tg_view *a, const tg_view *b);

void tg_find_products(const tg_call *call, tg_products *products);

#ifdef __cplusplus
}
#endif

TG_DECLARE_KERNELS(matmul);

#endif
