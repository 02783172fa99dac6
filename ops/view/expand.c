/* The view `expand`, which broadcasts a tensor without copying it. Its gradient sums over the
 * dimensions that were expanded. */
#include "ops/compose.h"

static bool infer_shape(tg_signature *node) {
    tg_type *result = &node->outputs[0];
    result->dtype = node->inputs[0]->dtype;
    if (!tg_check_type(node->name, result)) return false;
    tg_shape both = node->inputs[0]->shape;
    return (tg_broadcast_into(&both, &result->shape) && tg_shape_equal(both, result->shape)) ||
           TG_REFUSE(TG_ERROR_SHAPE, "expand: the shape %s does not broadcast to %s",
                     TG_TYPE_TEXT(node->inputs[0]), TG_TYPE_TEXT(result));
}

static void axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "*->*");
}

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    gradients[0] = tg_sum_like(context->upstream[0], context->inputs[0]);
}

const tg_op tg_op_expand = {
    .name = "expand", .shape = infer_shape, .axes = axes, .gradient = gradient, .is_view = true};

tg_tensor *tg_expand(tg_tensor *x, tg_shape shape) {
    return tg_record(
        &(tg_request){
            .op = &tg_op_expand, .input_count = 1, .inputs = {x}, .outputs = {{.shape = shape}}},
        NULL);
}
