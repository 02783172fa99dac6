/* The descriptor of cumulative_sum, and its public function. docs/adding-an-op.md walks through
 * this folder. */
#include "ops/compose.h"
#include "ops/cumulative_sum/cumulative_sum.h"

extern const tg_op tg_op_cumulative_sum;

static void axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "*_->*_");
    rule->inputs[0].strides = rule->outputs[0].strides = TG_STRIDES_DENSE;
    rule->flops = (double)tg_product(node->inputs[0]->shape.dims, node->inputs[0]->shape.rank);
}

static tg_tensor *scan(tg_tensor *x, bool from_last) {
    return tg_record(&(tg_request){.op = &tg_op_cumulative_sum,
                                   .attrs = &(tg_cumulative_sum_attrs){from_last},
                                   .input_count = 1,
                                   .inputs = {x},
                                   .outputs = {{tg_shape_of(x), tg_dtype_of(x)}}},
                     NULL);
}

/* An element counts in its own total and in all later ones. */
static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    const tg_cumulative_sum_attrs *attrs = context->attrs;
    gradients[0] = scan(context->upstream[0], !attrs->from_last);
}

const tg_op tg_op_cumulative_sum = {
    .name = "cumulative_sum",
    .attrs_size = sizeof(tg_cumulative_sum_attrs),
    .axes = axes,
    .gradient = gradient,
    .cpu = TG_CPU_KERNELS(cumulative_sum),
    .cuda = TG_CUDA_KERNEL(cumulative_sum),
};

tg_tensor *tg_cumulative_sum(tg_tensor *x, int axis) {
    tg_shape shape = tg_shape_of(x);
    if (!tg_usable("cumulative_sum", x) || !tg_resolve_axis("cumulative_sum", &shape, axis, &axis))
        return tg_error_tensor();
    if (!tg_dtype_is_float(tg_dtype_of(x))) x = tg_widen(x);
    return tg_transpose(scan(tg_transpose(x, axis, -1), false), axis, -1);
}
