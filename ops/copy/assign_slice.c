/* The op behind tg_assign_slice: old, value -> old with the value written over a slice of it. The
 * attribute is the axis. Where the slice starts is an arg, so one plan serves every position, as
 * when a key-value cache fills. The kernels of `copy` do the work. */
#include "ops/compose.h"
#include "ops/insertable.h"

#include <inttypes.h>
#include <stdio.h>

extern const tg_op tg_op_assign_slice;

static bool write_slice(const tg_call *call, tg_kernel copy) {
    int64_t axis = *(const int64_t *)call->attrs;
    tg_call part = *call;
    part.input_count = 1;
    bool is_in_place = call->outputs[0].data == call->inputs[0].data;
    if (!is_in_place && !copy(&part)) return false;

    part.inputs[0] = call->inputs[1];
    tg_view *slice = &part.outputs[0];
    slice->dims = call->inputs[1].dims;
    slice->data = (char *)slice->data + call->args[0].integer * slice->strides[axis] *
                                            (int64_t)tg_dtype_size(slice->dtype);
    return tg_view_count(slice) == 0 || copy(&part);
}

static bool on_cpu(const tg_call *call) {
    return write_slice(call, tg_insertable.copy->cpu[call->isa]);
}

static bool on_gpu(const tg_call *call) {
    return write_slice(call, tg_insertable.copy->cuda);
}

/* Where the slice starts is an arg, which changes no launch. */
static void account(const tg_call *call, tg_device_kind kind, tg_account *account) {
    if (kind != TG_DEVICE_CUDA) return;
    tg_call part = *call;
    part.input_count = 1;
    if (call->outputs[0].data != call->inputs[0].data)
        tg_account_for_part(tg_insertable.copy, &part, kind, account);
    part.inputs[0] = call->inputs[1];
    part.outputs[0].dims = call->inputs[1].dims;
    if (tg_view_count(&part.outputs[0]) > 0)
        tg_account_for_part(tg_insertable.copy, &part, kind, account);
}

static void axes(const tg_signature *node, tg_rule *rule) {
    int after = node->outputs[0].shape.rank - 1 - (int)*(const int64_t *)node->attrs;
    char text[32];
    snprintf(text, sizeof text, "*_%.*s->*_%.*s", after, "abcdefg", after, "abcdefg");
    tg_rule_name_axes(rule, node, text);
    rule->outputs[0].overwrites = 1;
}

static tg_tensor *with_slice(tg_tensor *old, int axis, int64_t start, tg_tensor *value) {
    return tg_record(&(tg_request){.op = &tg_op_assign_slice,
                                   .attrs = &(int64_t){axis},
                                   .arg_count = 1,
                                   .args = &(tg_arg){.integer = start},
                                   .input_count = 2,
                                   .inputs = {old, value},
                                   .outputs = {{tg_shape_of(old), tg_dtype_of(old)}}},
                     NULL);
}

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    int axis = (int)*(const int64_t *)context->attrs;
    int64_t start = context->args[0].integer;
    const tg_tensor *value = context->inputs[1];
    tg_tensor *g = context->upstream[0];
    if (context->wanted[0])
        gradients[0] = with_slice(g, axis, start, tg_zeros(tg_shape_of(value), tg_dtype_of(value)));
    if (context->wanted[1]) gradients[1] = tg_slice(g, axis, start, start + tg_dim(value, axis), 1);
}

const tg_op tg_op_assign_slice = {
    .name = "assign_slice",
    .attrs_size = sizeof(int64_t),
    .axes = axes,
    .gradient = gradient,
    .account = account,
    .cpu = {on_cpu, on_cpu, on_cpu},
    .cuda = on_gpu,
};

tg_status tg_assign_slice(tg_tensor *target, int axis, int64_t start, tg_tensor *value) {
    const char *name = "assign_slice";
    tg_shape shape = tg_shape_of(target);
    if (!tg_usable(name, target) || !tg_usable(name, value) ||
        !tg_resolve_axis(name, &shape, axis, &axis))
        return tg_latest_error();
    int64_t room = shape.dims[axis];
    shape.dims[axis] = tg_shape_of(value).dims[axis];
    if (!tg_shape_equal(shape, tg_shape_of(value)) || start < 0 || start > room - shape.dims[axis])
        return tg_raise(TG_ERROR_SHAPE,
                        "%s: a %s value does not fit a %s tensor at position %" PRId64
                        " of axis %d",
                        name, TG_SHAPE_TEXT(value), TG_SHAPE_TEXT(target), start, axis);
    return tg_assign(target,
                     with_slice(target, axis, start, tg_as_dtype(value, tg_dtype_of(target))));
}
