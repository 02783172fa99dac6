/* Layer norm and RMS norm along the last dimension, which has stride 1:
 *
 *   layer_norm, rms_norm                     x, weight, bias  ->  y
 *   layer_norm_gradient, rms_norm_gradient   x, dy, weight    ->  dx, dweight, dbias
 *
 * The bias, or both the bias and the weight, may be left off the end, with their gradients. They
 * are f32 or f64: the wide form of the type that the others share. The one arg is eps.
 *
 * The gradient works out each row's mean and deviation again, since it has the row at hand. */
#ifndef TG_OPS_NORM_NORM_H
#define TG_OPS_NORM_NORM_H

#include "runtime/kernel.h"

TG_DECLARE_KERNELS(layer_norm);
TG_DECLARE_KERNELS(layer_norm_gradient);
TG_DECLARE_KERNELS(rms_norm);
TG_DECLARE_KERNELS(rms_norm_gradient);

#endif
