/* Runs oneDNN's primitives on the worker's own thread, under oneDNN 2 or 3. Each worker keeps
 * the primitives that it has made, since making one takes far longer than running it. */
#ifndef TG_OPS_ONEDNN_ONEDNN_H
#define TG_OPS_ONEDNN_ONEDNN_H

#include "ops/matmul/gemm.h"

typedef enum {
    TG_DNN_MATMUL,
    TG_DNN_CONV,
    TG_DNN_CONV_INPUT_GRADIENT,
    TG_DNN_CONV_WEIGHT_GRADIENT
} tg_dnn_kind;

/* Tensors go by their part in the forward op, so a gradient may write the source or the weights. */
enum { TG_DNN_SOURCE, TG_DNN_WEIGHTS, TG_DNN_BIAS, TG_DNN_RESULT, TG_DNN_TENSORS };

typedef struct {
    int64_t rank; /* 0 for an absent bias */
    int64_t dims[5];
    int64_t strides[5];
} tg_dnn_tensor;

/* It is compared by its bytes, so every field is 64 bits wide and those unused are zero. */
typedef struct {
    int64_t kind;
    tg_dnn_tensor tensors[TG_DNN_TENSORS];
    int64_t is_bf16[TG_DNN_TENSORS]; /* or else f32 */
    int64_t stride[2];
    int64_t dilates[2]; /* the dilation less one */
    int64_t padding[2];
    int64_t accumulates;
    int64_t has_relu;
} tg_dnn_problem;

bool tg_dnn_run(const tg_call *call, const tg_dnn_problem *problem,
                void *const data[TG_DNN_TENSORS]);

/* The type in which to give factors of `dtype` to a product: f32 for bf16, on a CPU without it. */
tg_dtype tg_dnn_factor_dtype(const tg_call *call, tg_dtype dtype);

/* One product with at least one term, all in f32. Its bias and ReLU are left to the caller. */
bool tg_dnn_multiply_f32(const tg_call *call, const tg_gemm *gemm);

/* The same with bf16 factors, for a result in f32 or bf16, bias and ReLU included. */
bool tg_dnn_multiply_bf16(const tg_call *call, const tg_gemm *gemm);

#endif
