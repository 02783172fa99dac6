/* One pass of a convolution through cuDNN. Every tensor is dense f32 and channels-last, the weights
 * too, since the library's deterministic backward passes take no mixture of layouts. */
#ifndef TG_OPS_CONV2D_CUDNN_CUH
#define TG_OPS_CONV2D_CUDNN_CUH

#include "ops/conv2d/conv2d.h"

/* A pass computes one of these from the other two. */
enum tg_conv_tensor { TG_CONV_X, TG_CONV_WEIGHTS, TG_CONV_Y, TG_CONV_TENSORS };

struct tg_convolution;

/* Valid until the worker's next tg_call_cached. NULL after a failure. */
const tg_convolution *tg_find_convolution(const tg_call *call, tg_conv_tensor result,
                                          const tg_view *const tensors[TG_CONV_TENSORS],
                                          int64_t *workspace_bytes);

bool tg_convolve(const tg_call *call, const tg_convolution *convolution,
                 void *const data[TG_CONV_TENSORS], void *workspace);

#endif
