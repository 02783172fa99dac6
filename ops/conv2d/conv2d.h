/* Convolution in f32, on dense channels-last images and dense row-major weights:
 *
 *   conv2d                   x, weight, optional bias  ->  y
 *   conv2d_input_gradient    dy, weight                ->  dx
 *   conv2d_weight_gradient   x, dy                     ->  dweight, optional dbias
 *
 * Only the last one accumulates, and only it may be given an empty batch. */
#ifndef TG_OPS_CONV2D_CONV2D_H
#define TG_OPS_CONV2D_CONV2D_H

#include "ops/window.h"

typedef struct {
    tg_window window;
    int32_t groups;
    int32_t has_relu;
} tg_conv2d_attrs;

TG_DECLARE_KERNELS(conv2d);
TG_DECLARE_KERNELS(conv2d_input_gradient);
TG_DECLARE_KERNELS(conv2d_weight_gradient);

#endif
