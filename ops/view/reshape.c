/* The view `reshape`, behind tg_reshape, tg_flatten, tg_squeeze and tg_unsqueeze. */
#include "ops/compose.h"

static bool infer_shape(tg_signature *node) {
    const tg_shape *from = &node->inputs[0]->shape;
    tg_type *result = &node->outputs[0];
    tg_shape asked = result->shape;
    result->dtype = node->inputs[0]->dtype;
    if (!tg_check_rank(node->name, asked.rank)) return false;
    int unknown = 0;
    while (unknown < asked.rank && asked.dims[unknown] != -1) unknown++;
    if (unknown < asked.rank) result->shape.dims[unknown] = 1;
    if (!tg_check_type(node->name, result)) return false;

    int64_t count = tg_product(from->dims, from->rank);
    int64_t known = tg_product(result->shape.dims, asked.rank);
    if (unknown < asked.rank ? known == 0 || count % known != 0 : known != count)
        return TG_REFUSE(TG_ERROR_SHAPE, "%s: the shape %s cannot become %s", node->name,
                         tg_format_shape(*from).text, tg_format_shape(asked).text);
    if (unknown < asked.rank) result->shape.dims[unknown] = count / known;
    return true;
}

static void axes(const tg_signature *node, tg_rule *rule) {
    (void)node;
    rule->regroups = true;
}

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    gradients[0] = tg_as_shape(context->upstream[0], tg_shape_of(context->inputs[0]));
}

const tg_op tg_op_reshape = {
    .name = "reshape", .shape = infer_shape, .axes = axes, .gradient = gradient, .is_view = true};

tg_tensor *tg_reshape(tg_tensor *x, tg_shape shape) {
    return tg_record(
        &(tg_request){
            .op = &tg_op_reshape, .input_count = 1, .inputs = {x}, .outputs = {{.shape = shape}}},
        NULL);
}

tg_tensor *tg_flatten(tg_tensor *x, int first_axis) {
    tg_shape shape = tg_rank(x) > 0 ? tg_shape_of(x) : TG_SHAPE(1);
    if (!tg_usable("flatten", x) || !tg_resolve_axis("flatten", &shape, first_axis, &first_axis))
        return tg_error_tensor();
    shape.dims[first_axis] = tg_product(shape.dims + first_axis, shape.rank - first_axis);
    shape.rank = first_axis + 1;
    return tg_reshape(x, shape);
}

tg_tensor *tg_squeeze(tg_tensor *x, int axis) {
    tg_shape shape = tg_shape_of(x);
    if (!tg_usable("squeeze", x) || !tg_resolve_axis("squeeze", &shape, axis, &axis))
        return tg_error_tensor();
    if (shape.dims[axis] != 1)
        return TG_FAIL(TG_ERROR_SHAPE, "squeeze: axis %d of the shape %s is not 1", axis,
                       TG_SHAPE_TEXT(x));
    shape.rank--;
    for (int d = axis; d < shape.rank; d++) shape.dims[d] = shape.dims[d + 1];
    return tg_reshape(x, shape);
}

tg_tensor *tg_unsqueeze(tg_tensor *x, int axis) {
    if (!tg_usable("unsqueeze", x)) return tg_error_tensor();
    tg_shape shape = tg_shape_of(x);
    if (axis < -shape.rank - 1 || axis > shape.rank || shape.rank == TG_MAX_RANK)
        return TG_FAIL(TG_ERROR_SHAPE, "unsqueeze: the shape %s cannot get an axis %d",
                       TG_SHAPE_TEXT(x), axis);
    if (axis < 0) axis += shape.rank + 1;
    for (int d = shape.rank++; d > axis; d--) shape.dims[d] = shape.dims[d - 1];
    shape.dims[axis] = 1;
    return tg_reshape(x, shape);
}
