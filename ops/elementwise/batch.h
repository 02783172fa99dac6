/* The element-wise calls that a step has by the hundred, and that a GPU therefore takes in batches:
 * roundings of f32 tensors to bf16, and sums of f32 tensors from left to right. */
#ifndef TG_OPS_ELEMENTWISE_BATCH_H
#define TG_OPS_ELEMENTWISE_BATCH_H

#include "runtime/ir/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As many as a launch's parameters have room for. */
enum { TG_MOST_ELEMENTWISE_IN_BATCH = 48 };

int tg_elementwise_batch_limit(const tg_call *call);
bool tg_elementwise_cuda_batch(const tg_call *calls, int count);

#ifdef __cplusplus
}
#endif

#endif
