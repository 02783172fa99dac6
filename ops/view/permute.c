/* The view `permute`, behind tg_permute and tg_transpose. Only the strides change. */
#include "ops/compose.h"

typedef struct {
    int8_t source[TG_MAX_RANK]; /* the input's dimension for each of the result's */
} permute_attrs;

static bool infer_shape(tg_signature *node) {
    const permute_attrs *attrs = node->attrs;
    const tg_type *x = node->inputs[0];
    node->outputs[0] = *x;
    for (int d = 0; d < x->shape.rank; d++)
        node->outputs[0].shape.dims[d] = x->shape.dims[attrs->source[d]];
    return true;
}

static void axes(const tg_signature *node, tg_rule *rule) {
    const permute_attrs *attrs = node->attrs;
    rule->axis_count = node->outputs[0].shape.rank;
    for (int d = 0; d < rule->axis_count; d++) {
        rule->extents[d] = node->outputs[0].shape.dims[d];
        rule->outputs[0].axes[d] = rule->inputs[0].axes[attrs->source[d]] = (int8_t)d;
    }
}

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    const permute_attrs *attrs = context->attrs;
    tg_shape inverse = {.rank = tg_rank(context->inputs[0])};
    for (int d = 0; d < inverse.rank; d++) inverse.dims[attrs->source[d]] = d;
    gradients[0] = tg_permute(context->upstream[0], inverse);
}

const tg_op tg_op_permute = {
    .name = "permute",
    .attrs_size = sizeof(permute_attrs),
    .shape = infer_shape,
    .axes = axes,
    .gradient = gradient,
    .is_view = true,
};

tg_tensor *tg_permute(tg_tensor *x, tg_shape axes) {
    if (!tg_usable("permute", x)) return tg_error_tensor();
    tg_shape shape = tg_shape_of(x);
    permute_attrs attrs = {{0}};
    unsigned seen = 0;
    for (int d = 0; d < shape.rank && axes.rank == shape.rank; d++) {
        int source = 0;
        if (!tg_resolve_axis("permute", &shape, axes.dims[d], &source)) return tg_error_tensor();
        attrs.source[d] = (int8_t)source;
        seen |= 1U << source;
    }
    if (axes.rank != shape.rank || seen != (1U << shape.rank) - 1)
        return TG_FAIL(TG_ERROR_SHAPE, "permute: %s does not list each axis of the shape %s once",
                       tg_format_shape(axes).text, TG_SHAPE_TEXT(x));
    return tg_record(
        &(tg_request){.op = &tg_op_permute, .attrs = &attrs, .input_count = 1, .inputs = {x}},
        NULL);
}

tg_tensor *tg_transpose(tg_tensor *x, int axis_a, int axis_b) {
    tg_shape shape = tg_shape_of(x);
    if (!tg_usable("transpose", x) || !tg_resolve_axis("transpose", &shape, axis_a, &axis_a) ||
        !tg_resolve_axis("transpose", &shape, axis_b, &axis_b))
        return tg_error_tensor();
    tg_shape axes = {.rank = shape.rank};
    for (int d = 0; d < shape.rank; d++) axes.dims[d] = d;
    axes.dims[axis_a] = axis_b;
    axes.dims[axis_b] = axis_a;
    return tg_permute(x, axes);
}
