/* Softmax and its logarithm along the last dimension, which has stride 1, in any one float type:
 *
 *   softmax, log_softmax                     x      ->  y
 *   softmax_gradient, log_softmax_gradient   y, dy  ->  dx
 *
 * The result may lie in the memory of an input. */
#ifndef TG_OPS_SOFTMAX_SOFTMAX_H
#define TG_OPS_SOFTMAX_SOFTMAX_H

#include "runtime/ir/kernel.h"

TG_DECLARE_KERNELS(softmax);
TG_DECLARE_KERNELS(softmax_gradient);
TG_DECLARE_KERNELS(log_softmax);
TG_DECLARE_KERNELS(log_softmax_gradient);

#endif
