/* Runs oneDNN's f32 primitives on the worker's own thread, under oneDNN 2 or 3. Each worker keeps
 * the primitives that it has made, since making one takes far longer than running it. */
#ifndef TG_OPS_ONEDNN_ONEDNN_H
#define TG_OPS_ONEDNN_ONEDNN_H

#include "runtime/kernel.h"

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
    int64_t stride[2];
    int64_t gaps[2]; /* the dilation less one */
    int64_t padding[2];
    int64_t accumulates;
    int64_t has_relu;
} tg_dnn_problem;

bool tg_dnn_run(const tg_call *call, const tg_dnn_problem *problem,
                void *const data[TG_DNN_TENSORS]);

#endif
