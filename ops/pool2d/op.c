/* The descriptors of max and average pooling and of their gradients, and the public functions. */
#include "ops/compose.h"
#include "ops/pool2d/pool2d.h"

#include <tilegrad/functional.h>

static bool infer_shape(tg_signature *node) {
    const tg_window *window = node->attrs;
    if (!tg_slide_window(node->name, window, &node->inputs[0]->shape, &node->outputs[0].shape))
        return false;
    if (window->padding[0] > window->size[0] / 2 || window->padding[1] > window->size[1] / 2 ||
        (int64_t)window->size[0] * window->size[1] > INT32_MAX)
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: a %d x %d window cannot have the padding %d x %d",
                         node->name, window->size[0], window->size[1], window->padding[0],
                         window->padding[1]);
    node->outputs[0].dtype = node->inputs[0]->dtype;
    node->outputs[1] = (tg_type){node->outputs[0].shape, TG_I32};
    return true;
}

static void axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "n___->n___");
    for (int i = 0; i < node->input_count; i++) tg_want_channels_last(&rule->inputs[i]);
    for (int o = 0; o < node->output_count; o++) tg_want_channels_last(&rule->outputs[o]);
    rule->flops = 2 * (double)tg_product(node->inputs[0]->shape.dims, 4);
}

const tg_op tg_op_max_pool2d_gradient = {
    .name = "max_pool2d_gradient",
    .attrs_size = sizeof(tg_window),
    .axes = axes,
    .cpu = TG_CPU_KERNELS(max_pool2d_gradient),
    .cuda = TG_CUDA_KERNEL(max_pool2d_gradient),
};

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    gradients[0] = tg_record(&(tg_request){.op = &tg_op_max_pool2d_gradient,
                                           .attrs = context->attrs,
                                           .input_count = 2,
                                           .inputs = {context->upstream[0], context->outputs[1]},
                                           .outputs = {*tg_type_of(context->inputs[0])}},
                             NULL);
}

const tg_op tg_op_max_pool2d = {
    .name = "max_pool2d",
    .attrs_size = sizeof(tg_window),
    .shape = infer_shape,
    .axes = axes,
    .gradient = gradient,
    .cpu = TG_CPU_KERNELS(max_pool2d),
    .cuda = TG_CUDA_KERNEL(max_pool2d),
};

extern const tg_op tg_op_average_pool2d, tg_op_average_pool2d_gradient;

/* Averaging and spreading are linear, and each is the other's gradient. */
static tg_tensor *transposed(const tg_op *op, const tg_gradient_context *context) {
    return tg_record(&(tg_request){.op = op,
                                   .attrs = context->attrs,
                                   .input_count = 1,
                                   .inputs = {context->upstream[0]},
                                   .outputs = {*tg_type_of(context->inputs[0])}},
                     NULL);
}

static void average_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    gradients[0] = transposed(&tg_op_average_pool2d_gradient, context);
}

static void spread_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    gradients[0] = transposed(&tg_op_average_pool2d, context);
}

const tg_op tg_op_average_pool2d = {
    .name = "average_pool2d",
    .attrs_size = sizeof(tg_window),
    .shape = infer_shape,
    .axes = axes,
    .gradient = average_gradient,
    .cpu = TG_CPU_KERNELS(average_pool2d),
    .cuda = TG_CUDA_KERNEL(average_pool2d),
};

const tg_op tg_op_average_pool2d_gradient = {
    .name = "average_pool2d_gradient",
    .attrs_size = sizeof(tg_window),
    .axes = axes,
    .gradient = spread_gradient,
    .cpu = TG_CPU_KERNELS(average_pool2d_gradient),
    .cuda = TG_CUDA_KERNEL(average_pool2d_gradient),
};

static tg_tensor *pool(const tg_op *op, int output_count, tg_tensor *x,
                       const tg_pool2d_options *options) {
    tg_pool2d_options o = tg_pool2d_defaults(2);
    if (tg_take_options(op->name, &o, options) != TG_OK || !tg_require_float(op->name, x))
        return tg_error_tensor();
    tg_window window = {{o.window[0], o.window[1]},
                        {o.stride[0], o.stride[1]},
                        {o.padding[0], o.padding[1]},
                        {1, 1}};
    tg_request request = {.op = op,
                          .attrs = &window,
                          .input_count = 1,
                          .inputs = {tg_widen(x)},
                          .output_count = output_count};
    return tg_as_dtype(tg_record(&request, NULL), tg_dtype_of(x));
}

tg_tensor *tg_max_pool2d(tg_tensor *x, const tg_pool2d_options *options) {
    return pool(&tg_op_max_pool2d, 2, x, options);
}

tg_tensor *tg_average_pool2d(tg_tensor *x, const tg_pool2d_options *options) {
    return pool(&tg_op_average_pool2d, 1, x, options);
}
