/* The descriptors of layer norm, RMS norm and their gradients, their fusion with the sums of a
 * residual connection, and the public functions. */
#include "ops/compose.h"
#include "ops/elementwise/elementwise.h"
#include "ops/norm/checks.h"
#include "ops/norm/launch.h"

#include <tilegrad/functional.h>

static void over_rows(const tg_signature *node, tg_rule *rule, const char *text, double flops) {
    tg_rule_name_axes(rule, node, text);
    for (int i = 0; i < node->input_count; i++) rule->inputs[i].strides = TG_STRIDES_ROWS;
    rule->flops =
        flops * (double)tg_product(node->inputs[0]->shape.dims, node->inputs[0]->shape.rank);
}

static void axes(const tg_signature *node, tg_rule *rule) {
    bool adds = tg_norm_has_addend(false, node->attrs, node->output_count);
    over_rows(node, rule, adds ? "*_,*_,_->*_" : "*_,_->*_", 8);
    for (int o = 0; o < node->output_count; o++) rule->outputs[o].overwrites = adds ? 3 : 1;
}

static void gradient_axes(const tg_signature *node, tg_rule *rule) {
    bool adds = tg_norm_has_addend(true, node->attrs, node->output_count);
    over_rows(node, rule, adds ? "*_,*_,*_,_->*_,_" : "*_,*_,_->*_,_", 20);
    rule->outputs[0].overwrites = adds ? 7 : 3;
}

static void insert_input(tg_fusable *node, int place, int value) {
    for (int i = node->input_count++; i > place; i--) node->inputs[i] = node->inputs[i - 1];
    node->inputs[place] = value;
}

/* The norm takes over the sum that makes its input, which saves reading that sum back. It is done
 * only for a GPU, since a core has the sum in its cache anyway. */
static bool fuse_sum_with_norm(const tg_fusable *sum, const tg_fusable *norm,
                               __attribute__((unused)) bool shared, tg_fusable *fused) {
    if (norm->device_kind != TG_DEVICE_CUDA || !tg_is_plain_sum(sum) || norm->output_count > 1)
        return false;
    for (int i = 0; i < norm->input_count; i++)
        if ((norm->inputs[i] == sum->result) != (i == 0)) return false;
    *fused = *norm;
    fused->inputs[0] = sum->inputs[0];
    insert_input(fused, 1, sum->inputs[1]);
    fused->keeps_intermediate = true;
    return true;
}

static bool fuse_gradient_with_sum(const tg_fusable *gradient, const tg_fusable *sum, bool shared,
                                   tg_fusable *fused) {
    if (shared || gradient->output != 0 || !tg_is_plain_sum(sum) ||
        tg_norm_has_addend(true, gradient->attrs, gradient->output_count))
        return false;
    *fused = *gradient;
    ((tg_norm_gradient_attrs *)fused->attrs)->has_addend = true;
    insert_input(fused, 2, sum->inputs[sum->inputs[0] == gradient->result]);
    return true;
}

#define DEFINE_OP(id, ...)                                                                         \
    const tg_op tg_op_##id = {                                                                     \
        .name = #id, .cpu = TG_CPU_KERNELS(id), .cuda = TG_CUDA_KERNEL(id), __VA_ARGS__}
#define DEFINE_GRADIENT(id)                                                                        \
    DEFINE_OP(id, .attrs_size = sizeof(tg_norm_gradient_attrs), .axes = gradient_axes,             \
              .fuse = fuse_gradient_with_sum, .account = tg_norm_gradient_account)
DEFINE_GRADIENT(layer_norm_gradient);
DEFINE_GRADIENT(rms_norm_gradient);

static void record_gradient(const tg_op *op, const tg_gradient_context *context,
                            tg_tensor **gradients) {
    int results = context->input_count;
    while (results > 1 && !context->wanted[results - 1]) results--;
    tg_request request = {.op = op,
                          .attrs = &(tg_norm_gradient_attrs){.has_addend = false},
                          .arg_count = 1,
                          .args = context->args,
                          .input_count = context->input_count > 1 ? 3 : 2,
                          .inputs = {context->inputs[0], context->upstream[0], context->inputs[1]},
                          .output_count = results};
    for (int i = 0; i < results; i++) request.outputs[i] = *tg_type_of(context->inputs[i]);
    tg_record(&request, gradients);
}

static void layer_norm_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    record_gradient(&tg_op_layer_norm_gradient, context, gradients);
}

static void rms_norm_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    record_gradient(&tg_op_rms_norm_gradient, context, gradients);
}

#define DEFINE_NORM(id)                                                                            \
    DEFINE_OP(id, .axes = axes, .gradient = id##_gradient, .fuse = fuse_sum_with_norm,             \
              .account = tg_norm_account)
DEFINE_NORM(layer_norm);
DEFINE_NORM(rms_norm);

static tg_shape last_axes(tg_shape shape, int count) {
    tg_shape last = {0};
    for (int d = count < shape.rank ? shape.rank - count : 0; d < shape.rank; d++)
        last.dims[last.rank++] = shape.dims[d];
    return last;
}

static tg_tensor *normalize(const tg_op *op, tg_tensor *x, tg_tensor *weight, tg_tensor *bias,
                            double eps) {
    if (!tg_require_float(op->name, x)) return tg_error_tensor();
    if (tg_rank(x) == 0)
        return TG_FAIL(TG_ERROR_SHAPE, "%s: the shape [] has no axis to normalize", op->name);
    int rank = (int)tg_max64(tg_rank(weight ? weight : bias), 1);
    tg_shape features = last_axes(tg_shape_of(x), rank);
    if (!tg_check_eps(op->name, eps) ||
        !tg_check_companion(op->name, "weight", weight, x, features) ||
        !tg_check_companion(op->name, "bias", bias, x, features))
        return tg_error_tensor();

    tg_tensor *rows = features.rank > 1 ? tg_flatten(x, -features.rank) : x;
    tg_request request = {.op = op,
                          .arg_count = 1,
                          .args = &(tg_arg){.number = eps},
                          .input_count = 1,
                          .inputs = {rows},
                          .outputs = {{tg_shape_of(rows), tg_dtype_of(x)}}};
    if (bias && !weight) weight = tg_ones(features, tg_wide_dtype(tg_dtype_of(x)));
    tg_shape row = last_axes(tg_shape_of(rows), 1);
    if (weight) request.inputs[request.input_count++] = tg_as_shape(tg_widen(weight), row);
    if (bias) request.inputs[request.input_count++] = tg_as_shape(tg_widen(bias), row);
    return tg_as_shape(tg_record(&request, NULL), tg_shape_of(x));
}

tg_tensor *tg_layer_norm(tg_tensor *x, tg_tensor *weight, tg_tensor *bias, double eps) {
    return normalize(&tg_op_layer_norm, x, weight, bias, eps);
}

tg_tensor *tg_rms_norm(tg_tensor *x, tg_tensor *weight, double eps) {
    return normalize(&tg_op_rms_norm, x, weight, NULL, eps);
}
