/* Layer norm and RMS norm along the last dimension, which has stride 1:
 *
 *   layer_norm, rms_norm                     x, [addend], weight, bias  ->  y, [sum]
 *   layer_norm_gradient, rms_norm_gradient   x, dy, [addend], weight    ->  dx, dweight, dbias
 *
 * The bias, or both the bias and the weight, may be left off the end, with their gradients. They
 * are f32 or f64: the wide type of the other operands. The gradients of frozen ones are left off
 * the end too. The one arg is eps.
 *
 * An addend comes from fusion with the sums of a residual connection. The norm is then that of x +
 * addend, which is its second result; the gradient adds its addend to dx.
 *
 * The gradient works out each row's mean and deviation again, since it has the row at hand. */
#ifndef TG_OPS_NORM_NORM_H
#define TG_OPS_NORM_NORM_H

#include "runtime/ir/kernel.h"

typedef struct {
    bool has_addend;
} tg_norm_gradient_attrs;

static inline bool tg_norm_has_addend(bool is_gradient, const void *attrs, int output_count) {
    return is_gradient ? ((const tg_norm_gradient_attrs *)attrs)->has_addend : output_count == 2;
}

/* NULL for those that a call lacks. */
typedef struct {
    const tg_view *x, *dy, *addend;
    const tg_view *result, *sum;
    const void *weight, *bias;
} tg_norm_operands;

static inline tg_norm_operands tg_norm_operands_of(const tg_call *call, bool is_gradient) {
    bool adds = tg_norm_has_addend(is_gradient, call->attrs, call->output_count);
    int weight = 1 + is_gradient + adds;
    tg_norm_operands operands = {&call->inputs[0],
                                 is_gradient ? &call->inputs[1] : NULL,
                                 adds ? &call->inputs[weight - 1] : NULL,
                                 &call->outputs[0],
                                 adds && !is_gradient ? &call->outputs[1] : NULL,
                                 weight < call->input_count ? call->inputs[weight].data : NULL,
                                 weight + 1 < call->input_count ? call->inputs[weight + 1].data
                                                                : NULL};
    return operands;
}

TG_DECLARE_KERNELS(layer_norm);
TG_DECLARE_KERNELS(layer_norm_gradient);
TG_DECLARE_KERNELS(rms_norm);
TG_DECLARE_KERNELS(rms_norm_gradient);

#endif
