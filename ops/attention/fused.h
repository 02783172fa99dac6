/* cuDNN's fused attention, which TILEGRAD_CUDNN_ATTENTION=1 puts ahead of our own CUDA kernels. */
#ifndef TG_OPS_ATTENTION_FUSED_H
#define TG_OPS_ATTENTION_FUSED_H

#include "ops/attention/attention.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Called before the workers start. False after raising an error. */
bool tg_read_attention_switch(void);
bool tg_wants_fused_attention(void);

typedef enum { TG_FUSED_LAUNCHED, TG_FUSED_FAILED, TG_FUSED_DECLINED } tg_fused_result;

/* Serves either op on a GPU. A call that it declines is the caller's to compute, all of it. */
tg_fused_result tg_fused_attention(const tg_call *call, const tg_attention_problem *problem);

/* How many calls it has served in this process, which is how a check knows whose results it saw. */
int64_t tg_fused_attention_calls(void);

#ifdef __cplusplus
}
#endif

#endif
