/* The three ways in which a GPU attends, in the order in which a call is offered to them:
 *
 *   cuDNN's fused kernels    bf16, without dropout, a mask, a window, a cap or packing   cudnn.cu
 *   our own fused kernels    bf16, with heads of up to 256 in aligned rows               flash.cuh
 *   strips of queries        anything; the plain path                                    strips.h
 *
 * Which of them suits a call is decided here, in C, since the op's account must know it too. */
#ifndef TG_OPS_ATTENTION_PATHS_H
#define TG_OPS_ATTENTION_PATHS_H

#include "ops/attention/attention.h"
#include "ops/fast_paths.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A path that declines a call leaves all of it to the next path. */
typedef enum {
    TG_ATTENTION_LAUNCHED,
    TG_ATTENTION_FAILED,
    TG_ATTENTION_DECLINED
} tg_attention_outcome;

bool tg_suits_cudnn(const tg_call *call, const tg_attention_problem *p);
tg_attention_outcome tg_cudnn_attention(const tg_call *call, const tg_attention_problem *p);

/* A cuDNN engine that asks for more is not used, so that memory stays linear in the sequence. */
int64_t tg_most_cudnn_workspace(const tg_attention_problem *p);

bool tg_suits_flash(const tg_call *call, const tg_attention_problem *p);
tg_attention_outcome tg_flash_forward(const tg_call *call, const tg_attention_problem *p);
tg_attention_outcome tg_flash_backward(const tg_call *call, const tg_attention_problem *p);

enum { TG_FLASH_TILE = 64 };

/* The workspace of our backward pass: two floats for each query, in whole tiles. */
int64_t tg_flash_row_terms_bytes(const tg_attention_problem *p);

#ifdef __cplusplus
}
#endif

static inline tg_fast_path tg_cudnn_path_of(const tg_attention_problem *p) {
    return p->is_gradient ? TG_CUDNN_ATTENTION_GRADIENT : TG_CUDNN_ATTENTION;
}

#endif
