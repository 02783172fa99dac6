/* The descriptors of softmax, log_softmax and their gradients, and the public functions, which
 * transpose the chosen axis to the end. */
#include "ops/compose.h"
#include "ops/softmax/softmax.h"

extern const tg_op tg_op_softmax_gradient, tg_op_log_softmax_gradient;

static void axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "*_->*_");
    for (int i = 0; i < node->input_count; i++) rule->inputs[i].strides = TG_STRIDES_ROWS;
    rule->outputs[0].overwrites = UINT8_MAX;
    const tg_shape *shape = &node->outputs[0].shape;
    rule->flops = 25 * (double)tg_product(shape->dims, shape->rank);
}

static tg_tensor *record(const tg_op *op, tg_tensor *first, tg_tensor *second) {
    return tg_record(&(tg_request){.op = op,
                                   .input_count = second ? 2 : 1,
                                   .inputs = {first, second},
                                   .outputs = {{tg_shape_of(first), tg_dtype_of(first)}}},
                     NULL);
}

static tg_tensor *row_sum(tg_tensor *x) {
    return tg_sum_over(x, TG_AXES(-1), true);
}

static void softmax_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    gradients[0] = record(&tg_op_softmax_gradient, context->outputs[0], context->upstream[0]);
}

/* The gradients of the op softmax_gradient, which is dx = y * (dy - sum(dy * y)). */
static void softmax_second_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    tg_tensor *y = context->inputs[0];
    tg_tensor *dy = context->inputs[1];
    tg_tensor *upstream = context->upstream[0];
    gradients[0] = tg_sub(tg_mul(upstream, tg_sub(dy, row_sum(tg_mul(dy, y)))),
                          tg_mul(dy, row_sum(tg_mul(upstream, y))));
    gradients[1] = record(&tg_op_softmax_gradient, y, upstream);
}

static void log_softmax_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    gradients[0] = record(&tg_op_log_softmax_gradient, context->outputs[0], context->upstream[0]);
}

/* The gradients of the op log_softmax_gradient, which is dx = dy - exp(y) * sum(dy). */
static void log_softmax_second_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    tg_tensor *weighted = tg_mul(context->upstream[0], tg_exp(context->inputs[0]));
    gradients[0] = tg_neg(tg_mul(weighted, row_sum(context->inputs[1])));
    gradients[1] = tg_sub(context->upstream[0], row_sum(weighted));
}

#define DEFINE_OP(id, gradient_rule)                                                               \
    const tg_op tg_op_##id = {.name = #id,                                                         \
                              .axes = axes,                                                        \
                              .gradient = (gradient_rule),                                         \
                              .cpu = TG_CPU_KERNELS(id),                                           \
                              .cuda = TG_CUDA_KERNEL(id)}
DEFINE_OP(softmax, softmax_gradient);
DEFINE_OP(softmax_gradient, softmax_second_gradient);
DEFINE_OP(log_softmax, log_softmax_gradient);
DEFINE_OP(log_softmax_gradient, log_softmax_second_gradient);

static tg_tensor *along_axis(const tg_op *op, tg_tensor *x, int axis) {
    tg_shape shape = tg_shape_of(x);
    if (!tg_require_float(op->name, x) || !tg_resolve_axis(op->name, &shape, axis, &axis))
        return tg_error_tensor();
    if (axis == shape.rank - 1) return record(op, x, NULL);
    return tg_transpose(record(op, tg_transpose(x, axis, -1), NULL), axis, -1);
}

tg_tensor *tg_softmax(tg_tensor *x, int axis) {
    return along_axis(&tg_op_softmax, x, axis);
}

tg_tensor *tg_log_softmax(tg_tensor *x, int axis) {
    return along_axis(&tg_op_log_softmax, x, axis);
}
