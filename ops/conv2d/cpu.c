/* Convolution on the CPU. A call goes to our kernel for few channels or to Winograd's method if it
 * suits one, and otherwise to oneDNN. */
#include "ops/conv2d/few_channels.h"
#include "ops/conv2d/winograd.h"
#include "ops/onednn/onednn.h"

#include <string.h>

static tg_dnn_tensor image_of(const tg_view *view) {
    const int64_t *d = view->dims;
    return (tg_dnn_tensor){4, {d[0], d[1], d[2], d[3]}, {d[1] * d[2] * d[3], 1, d[1] * d[3], d[1]}};
}

static tg_dnn_tensor weights_of(const tg_view *view, int64_t groups) {
    tg_dnn_tensor weights = {0};
    if (groups > 1) weights.dims[weights.rank++] = groups;
    for (int d = 0; d < 4; d++)
        weights.dims[weights.rank++] = view->dims[d] / (d == 0 ? groups : 1);
    for (int d = 0; d < weights.rank; d++)
        weights.strides[d] = tg_product(weights.dims + d + 1, (int)weights.rank - d - 1);
    return weights;
}

static bool convolve(const tg_call *call, tg_dnn_kind kind, const tg_view *x, const tg_view *weight,
                     const tg_view *bias, const tg_view *y) {
    const tg_conv2d_attrs *attrs = call->attrs;
    tg_dnn_problem problem = {
        .kind = kind,
        .tensors = {image_of(x), weights_of(weight, attrs->groups), {0}, image_of(y)},
        .accumulates = call->accumulate[0],
        .has_relu = attrs->has_relu};
    if (bias) problem.tensors[TG_DNN_BIAS] = (tg_dnn_tensor){1, {bias->dims[0]}, {1}};
    for (int d = 0; d < 2; d++) {
        problem.stride[d] = attrs->window.stride[d];
        problem.dilates[d] = attrs->window.dilation[d] - 1;
        problem.padding[d] = attrs->window.padding[d];
    }
    return tg_dnn_run(call, &problem,
                      (void *[]){x->data, weight->data, bias ? bias->data : NULL, y->data});
}

TG_CPU_KERNEL(conv2d) {
    if (has_few_channels(call, &call->inputs[1])) return convolve_by_unfolding(call);
    if (suits_winograd(call, &call->inputs[1], &call->outputs[0]))
        return convolve_by_winograd(call, false);
    return convolve(call, TG_DNN_CONV, &call->inputs[0], &call->inputs[1],
                    call->input_count > 2 ? &call->inputs[2] : NULL, &call->outputs[0]);
}

TG_CPU_KERNEL(conv2d_input_gradient) {
    if (suits_winograd(call, &call->inputs[1], &call->outputs[0]))
        return convolve_by_winograd(call, true);
    return convolve(call, TG_DNN_CONV_INPUT_GRADIENT, &call->outputs[0], &call->inputs[1], NULL,
                    &call->inputs[0]);
}

TG_CPU_KERNEL(conv2d_weight_gradient) {
    if (has_few_channels(call, &call->outputs[0])) return unfolded_weight_gradient(call);
    if (suits_winograd(call, &call->outputs[0], &call->inputs[1]))
        return winograd_weight_gradient(call);
    if (call->inputs[0].data)
        return convolve(call, TG_DNN_CONV_WEIGHT_GRADIENT, &call->inputs[0], &call->outputs[0],
                        call->output_count > 1 ? &call->outputs[1] : NULL, &call->inputs[1]);
    for (int o = 0; o < call->output_count; o++)
        memset(call->outputs[o].data, 0, (size_t)tg_view_count(&call->outputs[o]) * sizeof(float));
    return true;
}
