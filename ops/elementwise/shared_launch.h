/* The element-wise calls that a step has by the hundred, and that therefore share launches on a
 * GPU: roundings of f32 tensors to bf16, and sums of f32 tensors from left to right. */
#ifndef TG_OPS_ELEMENTWISE_SHARED_LAUNCH_H
#define TG_OPS_ELEMENTWISE_SHARED_LAUNCH_H

#include "runtime/ir/kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As many as a launch's parameters have room for. */
enum { TG_MOST_ELEMENTWISE_IN_LAUNCH = 48 };

int tg_elementwise_sharing_limit(const tg_call *call);
bool tg_elementwise_cuda_shared_launch(const tg_call *calls, int count);

#ifdef __cplusplus
}
#endif

#endif
