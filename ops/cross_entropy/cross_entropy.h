/* Cross-entropy for each row of f32 or f64 logits, whose last dimension has stride 1:
 *
 *   cross_entropy            logits, labels            ->  losses
 *   cross_entropy_gradient   logits, labels, dlosses   ->  dlogits
 *
 * An ignored row gives zeros. A label out of range is a fault, and gives NaN. The gradient works
 * out the softmax again, which costs less than it would to store it. */
#ifndef TG_OPS_CROSS_ENTROPY_CROSS_ENTROPY_H
#define TG_OPS_CROSS_ENTROPY_CROSS_ENTROPY_H

#include "runtime/kernel.h"

enum { TG_ARG_IGNORED_LABEL, TG_ARG_SMOOTHING, TG_CROSS_ENTROPY_ARGS };

TG_DECLARE_KERNELS(cross_entropy);
TG_DECLARE_KERNELS(cross_entropy_gradient);

#endif
