/* The descriptors of convolution and its two gradients, and tg_conv2d. */
#include "ops/conv2d/account.h"
#include "ops/conv2d/conv2d.h"
#include "ops/elementwise/elementwise.h"
#include "runtime/platform/gpu/library.h"
#include "runtime/platform/this_machine.h"

#include <inttypes.h>
#include <stdio.h>
#include <tilegrad/functional.h>

extern const tg_op tg_op_conv2d, tg_op_conv2d_input_gradient, tg_op_conv2d_weight_gradient;

static bool infer_shape(tg_signature *node) {
    const tg_conv2d_attrs *attrs = node->attrs;
    const tg_type *x = node->inputs[0];
    const tg_shape *weight = &node->inputs[1]->shape;
    node->outputs[0].dtype = x->dtype;
    if (!tg_slide_window(node->name, &attrs->window, &x->shape, &node->outputs[0].shape))
        return false;
    if (x->shape.dims[1] % attrs->groups != 0 ||
        x->shape.dims[1] / attrs->groups != weight->dims[1] || weight->dims[0] % attrs->groups != 0)
        return TG_REFUSE(TG_ERROR_SHAPE,
                         "conv2d: the weight %s does not fit the input %s in %d group(s)",
                         TG_TYPE_TEXT(node->inputs[1]), TG_TYPE_TEXT(x), attrs->groups);
    if (node->input_count > 2 && !tg_shape_equal(node->inputs[2]->shape, TG_SHAPE(weight->dims[0])))
        return TG_REFUSE(TG_ERROR_SHAPE, "conv2d: the bias %s does not fit the weight %s",
                         TG_TYPE_TEXT(node->inputs[2]), TG_TYPE_TEXT(node->inputs[1]));
    node->outputs[0].shape.dims[1] = weight->dims[0];
    return true;
}

static void count_work(tg_rule *rule, const tg_shape *y, const tg_shape *weight) {
    rule->is_product = true;
    rule->flops = 2 * (double)tg_product(y->dims, 4) * (double)tg_product(weight->dims + 1, 3);
}

static void image_to_image(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "n___,____,_->n___");
    tg_want_channels_last(&rule->inputs[0]);
    tg_want_channels_last(&rule->outputs[0]);
    rule->inputs[1].strides = rule->inputs[2].strides = TG_STRIDES_DENSE;
}

static void forward_axes(const tg_signature *node, tg_rule *rule) {
    image_to_image(node, rule);
    count_work(rule, &node->outputs[0].shape, &node->inputs[1]->shape);
}

static void input_gradient_axes(const tg_signature *node, tg_rule *rule) {
    image_to_image(node, rule);
    count_work(rule, &node->inputs[0]->shape, &node->inputs[1]->shape);
}

static void weight_gradient_axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "n___,n___->____,_");
    tg_want_channels_last(&rule->inputs[0]);
    tg_want_channels_last(&rule->inputs[1]);
    count_work(rule, &node->inputs[1]->shape, &node->outputs[0].shape);
}

/* The three ops are the partial derivatives of one scalar, the sum of conv2d(x, weight) * dy, by
 * dy, x and the weight. So each op's gradients are made of the other two, to any order. */

static tg_tensor *record(const tg_op *op, const void *attrs, tg_tensor *a, tg_tensor *b,
                         const tg_tensor *like) {
    return tg_record(&(tg_request){.op = op,
                                   .attrs = attrs,
                                   .input_count = 2,
                                   .inputs = {a, b},
                                   .outputs = {*tg_type_of(like)}},
                     NULL);
}

static void forward_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    tg_tensor *const *in = context->inputs;
    tg_tensor *g = context->upstream[0];
    if (context->wanted[0])
        gradients[0] = record(&tg_op_conv2d_input_gradient, context->attrs, g, in[1], in[0]);
    if (!context->wanted[1] && !context->wanted[2]) return;
    tg_request request = {.op = &tg_op_conv2d_weight_gradient,
                          .attrs = context->attrs,
                          .input_count = 2,
                          .inputs = {in[0], g}};
    for (int i = 1; i < context->input_count; i++)
        request.outputs[request.output_count++] = *tg_type_of(in[i]);
    tg_record(&request, &gradients[1]);
}

static void input_gradient_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    tg_tensor *const *in = context->inputs;
    tg_tensor *g = context->upstream[0];
    if (context->wanted[0]) gradients[0] = record(&tg_op_conv2d, context->attrs, g, in[1], in[0]);
    if (context->wanted[1])
        gradients[1] = record(&tg_op_conv2d_weight_gradient, context->attrs, g, in[0], in[1]);
}

static void weight_gradient_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    tg_tensor *const *in = context->inputs;
    tg_tensor *g = context->upstream[0];
    if (context->wanted[0] && g)
        gradients[0] = record(&tg_op_conv2d_input_gradient, context->attrs, in[1], g, in[0]);
    if (!context->wanted[1]) return;
    gradients[1] = g ? record(&tg_op_conv2d, context->attrs, in[0], g, in[1])
                     : tg_zeros(tg_shape_of(in[1]), TG_F32);
    if (context->upstream[1])
        gradients[1] = tg_add(gradients[1], tg_reshape(context->upstream[1], TG_SHAPE(-1, 1, 1)));
}

static bool fuse(const tg_fusable *producer, const tg_fusable *consumer, bool shared,
                 tg_fusable *fused) {
    if (producer->op != &tg_op_conv2d || !tg_fuse_relu(producer, consumer, shared, fused))
        return false;
    ((tg_conv2d_attrs *)fused->attrs)->has_relu = true;
    return true;
}

static void describe(const void *attrs, char *text, size_t size) {
    snprintf(text, size, "conv2d%s", ((const tg_conv2d_attrs *)attrs)->has_relu ? "+relu" : "");
}

const tg_op tg_op_conv2d = {
    .name = "conv2d",
    .attrs_size = sizeof(tg_conv2d_attrs),
    .shape = infer_shape,
    .axes = forward_axes,
    .gradient = forward_gradient,
    .fuse = fuse,
    .describe = describe,
    .account = tg_account_for_conv2d,
    .cpu = TG_CPU_KERNELS(conv2d),
    .cuda = TG_CUDA_KERNEL(conv2d),
};

const tg_op tg_op_conv2d_input_gradient = {
    .name = "conv2d_input_gradient",
    .attrs_size = sizeof(tg_conv2d_attrs),
    .axes = input_gradient_axes,
    .gradient = input_gradient_gradient,
    .account = tg_account_for_conv2d_input_gradient,
    .cpu = TG_CPU_KERNELS(conv2d_input_gradient),
    .cuda = TG_CUDA_KERNEL(conv2d_input_gradient),
};

const tg_op tg_op_conv2d_weight_gradient = {
    .name = "conv2d_weight_gradient",
    .attrs_size = sizeof(tg_conv2d_attrs),
    .axes = weight_gradient_axes,
    .gradient = weight_gradient_gradient,
    .account = tg_account_for_conv2d_weight_gradient,
    .cpu = TG_CPU_KERNELS(conv2d_weight_gradient),
    .cuda = TG_CUDA_KERNEL(conv2d_weight_gradient),
};

tg_tensor *tg_conv2d(tg_tensor *x, tg_tensor *weight, tg_tensor *bias,
                     const tg_conv2d_options *options) {
    tg_conv2d_options chosen = tg_conv2d_defaults();
    if (tg_take_options("conv2d", &chosen, options) != TG_OK || !tg_require_float("conv2d", x) ||
        !tg_require_same_dtype("conv2d", x, weight) ||
        (bias && !tg_require_same_dtype("conv2d", x, bias)))
        return tg_error_tensor();
    if (tg_dtype_of(x) == TG_F64)
        return TG_FAIL(TG_ERROR_TYPE, "conv2d: the %s input is f64; cast it to f32",
                       TG_SHAPE_TEXT(x));
    if (chosen.groups < 1 || chosen.groups > INT32_MAX)
        return TG_FAIL(TG_ERROR_ARGUMENT,
                       "conv2d: there must be at least 1 group, and under 2^31, not %" PRId64,
                       chosen.groups);
    if (tg_rank(weight) != 4 || tg_numel(weight) == 0 || tg_numel(weight) > INT32_MAX)
        return TG_FAIL(TG_ERROR_SHAPE,
                       "conv2d: the weight's shape is %s, not [O, C / groups, KH, KW] with 1 to "
                       "2^31 - 1 elements",
                       TG_SHAPE_TEXT(weight));

    /* A missing cuDNN is reported while recording, so that a run stops before its first step and
     * not within it. */
    char reason[256];
    if (tg_drives_gpus() && !tg_has_gpu_library(TG_CUDNN, reason, sizeof reason))
        return TG_FAIL(TG_ERROR_DEVICE, "conv2d: it cannot run on a GPU, because %s", reason);

    tg_conv2d_attrs attrs = {.groups = (int32_t)chosen.groups};
    for (int d = 0; d < 2; d++) {
        attrs.window.size[d] = (int32_t)tg_dim(weight, 2 + d);
        attrs.window.stride[d] = chosen.stride[d];
        attrs.window.padding[d] = chosen.padding[d];
        attrs.window.dilation[d] = chosen.dilation[d];
    }
    tg_request request = {.op = &tg_op_conv2d, .attrs = &attrs, .input_count = bias ? 3 : 2};
    request.inputs[0] = tg_widen(x);
    request.inputs[1] = tg_widen(weight);
    request.inputs[2] = tg_widen(bias);
    return tg_as_dtype(tg_imply_batch(tg_record(&request, NULL)), tg_dtype_of(x));
}
