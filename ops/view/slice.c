/* The views `slice` and `concat`, each of which is the other's gradient, and tg_stack. */
#include "ops/view/slice.h"

#include "ops/compose.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    int64_t axis;
    int64_t start;
    int64_t step;
} slice_attrs;

typedef struct {
    int64_t axis;
} concat_attrs;

/* Unlike tg_rule_name_axes this names dimensions of extent 1 too, which here may be shifted. */
static void name_every_axis(const tg_signature *node, tg_rule *rule, int64_t shifted) {
    rule->axis_count = node->outputs[0].shape.rank;
    for (int d = 0; d < rule->axis_count; d++) {
        rule->extents[d] = node->outputs[0].shape.dims[d];
        rule->outputs[0].axes[d] = (int8_t)d;
        for (int i = 0; i < node->input_count; i++) rule->inputs[i].axes[d] = (int8_t)d;
    }
    for (int i = 0; i < node->input_count; i++) rule->inputs[i].shifted = (int8_t)shifted;
}

static void slice_axes(const tg_signature *node, tg_rule *rule) {
    const slice_attrs *attrs = node->attrs;
    name_every_axis(node, rule, attrs->axis);
    rule->inputs[0].offset = attrs->start;
    rule->inputs[0].step = attrs->step;
}

/* Zeros in the shape of x, but for the extent of one axis. They take no memory. */
static tg_tensor *zeros_along(const tg_tensor *x, int axis, int64_t extent) {
    tg_shape shape = tg_shape_of(x);
    shape.dims[axis] = extent;
    return tg_expand(tg_scalar(0, tg_dtype_of(x)), shape);
}

/* Puts step - 1 zeros between neighbours along an axis. */
static tg_tensor *spread(tg_tensor *x, int axis, int64_t step) {
    tg_shape shape = tg_shape_of(x);
    tg_tensor *rows =
        tg_reshape(x, TG_SHAPE(tg_product(shape.dims, axis), shape.dims[axis], 1,
                               tg_product(shape.dims + axis + 1, shape.rank - axis - 1)));
    rows = tg_concat((tg_tensor *[]){rows, zeros_along(rows, 2, step - 1)}, 2, 2);
    shape.dims[axis] *= step;
    return tg_slice(tg_reshape(rows, shape), axis, 0, 1 - step, 1);
}

static tg_patch slice_gradient(const tg_gradient_context *context) {
    const slice_attrs *attrs = context->attrs;
    int axis = (int)attrs->axis;
    tg_tensor *g = context->upstream[0];
    return (tg_patch){attrs->step > 1 ? spread(g, axis, attrs->step) : g, axis, attrs->start};
}

const tg_op tg_op_slice = {
    .name = "slice",
    .attrs_size = sizeof(slice_attrs),
    .axes = slice_axes,
    .patch_gradient = slice_gradient,
    .is_view = true,
};

static int64_t clip_end(int64_t end, int64_t extent) {
    return end < 0 ? tg_max64(end + extent, 0) : tg_min64(end, extent);
}

tg_tensor *tg_slice(tg_tensor *x, int axis, int64_t start, int64_t stop, int64_t step) {
    tg_type type = {tg_shape_of(x), tg_dtype_of(x)};
    if (!tg_usable("slice", x) || !tg_resolve_axis("slice", &type.shape, axis, &axis))
        return tg_error_tensor();
    if (step < 1)
        return TG_FAIL(TG_ERROR_ARGUMENT, "slice: the step is %" PRId64 ", not at least 1", step);
    start = clip_end(start, type.shape.dims[axis]);
    int64_t span = clip_end(stop, type.shape.dims[axis]) - start;
    type.shape.dims[axis] = span > 0 ? (span - 1) / step + 1 : 0;
    slice_attrs attrs = {axis, start, type.shape.dims[axis] > 1 ? step : 1};
    return tg_record(&(tg_request){.op = &tg_op_slice,
                                   .attrs = &attrs,
                                   .input_count = 1,
                                   .inputs = {x},
                                   .outputs = {type}},
                     NULL);
}

static bool concat_shape(tg_signature *node) {
    int axis = (int)((const concat_attrs *)node->attrs)->axis;
    tg_type *result = &node->outputs[0];
    *result = *node->inputs[0];
    for (int i = 1; i < node->input_count; i++) {
        tg_shape shape = node->inputs[i]->shape;
        shape.dims[axis] = result->shape.dims[axis];
        if (!tg_shape_equal(shape, result->shape))
            return TG_REFUSE(TG_ERROR_SHAPE, "concat: the shapes %s and %s differ outside axis %d",
                             TG_TYPE_TEXT(node->inputs[0]), TG_TYPE_TEXT(node->inputs[i]), axis);
        result->shape.dims[axis] += node->inputs[i]->shape.dims[axis];
    }
    return true;
}

static void concat_axes(const tg_signature *node, tg_rule *rule) {
    int64_t axis = ((const concat_attrs *)node->attrs)->axis;
    name_every_axis(node, rule, axis);
    for (int i = 1; i < node->input_count; i++)
        rule->inputs[i].offset = rule->inputs[i - 1].offset - node->inputs[i - 1]->shape.dims[axis];
}

static void concat_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    int axis = (int)((const concat_attrs *)context->attrs)->axis;
    int64_t start = 0;
    for (int i = 0; i < context->input_count; i++) {
        int64_t stop = start + tg_dim(context->inputs[i], axis);
        if (context->wanted[i]) gradients[i] = tg_slice(context->upstream[0], axis, start, stop, 1);
        start = stop;
    }
}

const tg_op tg_op_concat = {
    .name = "concat",
    .attrs_size = sizeof(concat_attrs),
    .shape = concat_shape,
    .axes = concat_axes,
    .gradient = concat_gradient,
    .is_view = true,
};

/* A node has few inputs, so a long list becomes a tree. This uses the list as its scratch. */
static tg_tensor *join(tg_tensor **parts, size_t count, int axis) {
    concat_attrs attrs = {axis};
    do {
        size_t joined = 0;
        for (size_t first = 0; first < count; first += TG_MAX_INPUTS) {
            tg_request request = {.op = &tg_op_concat, .attrs = &attrs};
            for (size_t p = first; p < count && p < first + TG_MAX_INPUTS; p++)
                request.inputs[request.input_count++] = parts[p];
            parts[joined++] = tg_record(&request, NULL);
        }
        count = joined;
    } while (count > 1);
    return parts[0];
}

tg_tensor *tg_join_patches(tg_shape shape, const tg_patch *patches, size_t count) {
    tg_tensor **parts = calloc(2 * count + 1, sizeof(tg_tensor *));
    if (!parts) return TG_FAIL(TG_ERROR_MEMORY, "backward: out of memory");
    int axis = patches->axis;
    size_t part_count = 0;
    int64_t end = 0;
    for (const tg_patch *patch = patches; patch < patches + count; patch++) {
        if (patch->start > end)
            parts[part_count++] = zeros_along(patch->values, axis, patch->start - end);
        parts[part_count++] = patch->values;
        end = patch->start + tg_dim(patch->values, axis);
    }
    if (end < shape.dims[axis])
        parts[part_count++] = zeros_along(patches->values, axis, shape.dims[axis] - end);
    tg_tensor *joined = join(parts, part_count, axis);
    free(parts);
    return joined;
}

static tg_tensor *concat_or_stack(const char *name, tg_tensor *const *tensors, size_t count,
                                  int axis, bool stacks) {
    if (!tensors) return TG_FAIL(TG_ERROR_ARGUMENT, "%s: the list is NULL", name);
    if (count == 0 || count > INT32_MAX)
        return TG_FAIL(TG_ERROR_ARGUMENT, "%s: cannot join a list of %zu tensors", name, count);
    for (size_t t = 0; t < count; t++) {
        if (!tg_usable(name, tensors[t])) return tg_error_tensor();
        if (stacks && !tg_shape_equal(tg_shape_of(tensors[0]), tg_shape_of(tensors[t])))
            return TG_FAIL(TG_ERROR_SHAPE, "stack: the shapes %s and %s differ",
                           TG_SHAPE_TEXT(tensors[0]), TG_SHAPE_TEXT(tensors[t]));
    }
    tg_shape shape = tg_shape_of(tensors[0]);
    if (stacks && (axis < -shape.rank - 1 || axis > shape.rank || shape.rank == TG_MAX_RANK))
        return TG_FAIL(TG_ERROR_SHAPE, "stack: the shape %s cannot get an axis %d",
                       TG_SHAPE_TEXT(tensors[0]), axis);
    if (stacks && axis < 0) axis += shape.rank + 1;
    if (!stacks && !tg_resolve_axis(name, &shape, axis, &axis)) return tg_error_tensor();

    tg_tensor **parts = calloc(count, sizeof(tg_tensor *));
    if (!parts) return TG_FAIL(TG_ERROR_MEMORY, "%s: out of memory", name);
    tg_dtype dtype = tg_promoted_dtype(tensors, (int)count);
    for (size_t t = 0; t < count; t++) {
        parts[t] = tg_as_dtype(tensors[t], dtype);
        if (stacks) parts[t] = tg_unsqueeze(parts[t], axis);
    }
    tg_tensor *result = join(parts, count, axis);
    free(parts);
    return result;
}

tg_tensor *tg_concat(tg_tensor *const *tensors, size_t count, int axis) {
    return concat_or_stack("concat", tensors, count, axis, false);
}

tg_tensor *tg_stack(tg_tensor *const *tensors, size_t count, int axis) {
    return concat_or_stack("stack", tensors, count, axis, true);
}
