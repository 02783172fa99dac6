/* The descriptor of matmul, its gradient rule, and tg_matmul and tg_linear. */
#include "ops/matmul/op.h"

#include "ops/matmul/launcher.h"

#include <stdio.h>
#include <tilegrad/functional.h>

static int64_t rows_of(const tg_shape *shape, bool transposed) {
    return shape->dims[shape->rank - (transposed ? 1 : 2)];
}

/* An epilogue keeps one axis whole. For a GELU that is k, since it needs the finished sum. For a
 * bias's gradient it is n, since each tile of B would otherwise add the sums of A again. */
static void name_axes(const tg_signature *node, tg_rule *rule) {
    const tg_matmul_attrs *attrs = node->attrs;
    if (attrs->epilogue == TG_EPILOGUE_BIAS_GRADIENT) {
        tg_rule_name_axes(rule, node, "*km,*k_->*m_,*m");
        return;
    }
    char k = attrs->epilogue == TG_NO_EPILOGUE ? 'k' : '_';
    char text[32];
    snprintf(text, sizeof text, "*%c%c,*%c%c,%s*mn->*mn", attrs->transposes_a ? k : 'm',
             attrs->transposes_a ? 'm' : k, attrs->transposes_b ? 'n' : k,
             attrs->transposes_b ? k : 'n', attrs->has_bias ? "n," : "");
    tg_rule_name_axes(rule, node, text);
}

static void axes(const tg_signature *node, tg_rule *rule) {
    const tg_matmul_attrs *attrs = node->attrs;
    name_axes(node, rule);
    rule->inputs[0].strides = rule->inputs[1].strides = TG_STRIDES_MATRIX;
    rule->inputs[0].is_rounded = rule->inputs[1].is_rounded = attrs->is_bf16;
    if (attrs->has_bias) {
        rule->inputs[2].strides = TG_STRIDES_ROWS;
        /* cuBLASLt wants the bias in the result's type. */
        rule->inputs[2].is_rounded = node->is_for_gpu && node->outputs[0].dtype == TG_BF16;
    }
    if (tg_has_addend(attrs, node->input_count))
        rule->outputs[0].overwrites = (uint8_t)(1U << (node->input_count - 1));
    if (attrs->has_relu) rule->combine = TG_COMBINE_IN_ORDER;
    rule->is_product = true;
    rule->flops = 2;
    for (int axis = 0; axis < rule->axis_count; axis++) rule->flops *= (double)rule->extents[axis];
    /* The extent that an epilogue keeps whole has no axis. */
    if (attrs->epilogue != TG_NO_EPILOGUE)
        rule->flops *=
            (double)rows_of(&node->inputs[1]->shape,
                            attrs->transposes_b != (attrs->epilogue == TG_EPILOGUE_BIAS_GRADIENT));
}

static int64_t batches_of(const tg_tensor *x) {
    return tg_product(tg_shape_of(x).dims, tg_rank(x) - 2);
}

/* The gradient of one factor: a product of two others, each perhaps transposed, summed down to that
 * factor's shape. */
static tg_tensor *product_for(const tg_gradient_context *context, int factor, tg_tensor *a,
                              bool transposes_a, tg_tensor *b, bool transposes_b) {
    const tg_tensor *like = context->inputs[factor];
    tg_matmul_attrs attrs = {transposes_a, transposes_b, .sums_batches = true,
                             .is_bf16 = ((const tg_matmul_attrs *)context->attrs)->is_bf16};
    tg_type type = *tg_type_of(like);
    /* If batches are summed, a kernel may add them to the result one at a time, so the result gets
     * the wide type and is rounded once. */
    if (batches_of(a) > batches_of(like) || batches_of(b) > batches_of(like))
        type.dtype = tg_wide_dtype(type.dtype);
    tg_request request = {.op = &tg_op_matmul,
                          .attrs = &attrs,
                          .input_count = 2,
                          .inputs = {a, b},
                          .outputs = {type}};
    return tg_as_dtype(tg_record(&request, NULL), tg_dtype_of(like));
}

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    const tg_matmul_attrs *attrs = context->attrs;
    tg_tensor *a = context->inputs[0];
    tg_tensor *b = context->inputs[1];
    tg_tensor *g = context->upstream[0];
    if (context->wanted[0])
        gradients[0] = attrs->transposes_a
                           ? product_for(context, 0, b, attrs->transposes_b, g, true)
                           : product_for(context, 0, g, false, b, !attrs->transposes_b);
    if (context->wanted[1])
        gradients[1] = attrs->transposes_b
                           ? product_for(context, 1, g, true, a, attrs->transposes_a)
                           : product_for(context, 1, a, !attrs->transposes_a, g, false);
    if (context->wanted[2]) gradients[2] = tg_sum_like(g, context->inputs[2]);
}

static void account(const tg_call *call, tg_device_kind kind, tg_account *launches) {
    if (kind == TG_DEVICE_CPU) return;
    tg_launcher launcher = tg_accounting_launcher(call, launches);
    tg_launch_matmul(&launcher);
}

static void describe(const void *attrs, char *text, size_t size) {
    static const char *const epilogues[] = {"", "+gelu", "+gelu_gradient", "+sum"};
    const tg_matmul_attrs *own = attrs;
    snprintf(text, size, "matmul%s", own->has_relu ? "+relu" : epilogues[own->epilogue]);
}

const tg_op tg_op_matmul = {
    .name = "matmul",
    .attrs_size = sizeof(tg_matmul_attrs),
    .axes = axes,
    .gradient = gradient,
    .fuse = tg_fuse_product,
    .fuse_sibling = tg_fuse_bias_gradient,
    .account = account,
    .describe = describe,
    .cpu = TG_CPU_KERNELS(matmul),
    .cuda = TG_CUDA_KERNEL(matmul),
};

/* False if the matrices, or the batches around them, do not fit. */
static bool shape_of_product(tg_shape a, tg_shape b, bool transposes_b, tg_shape *result) {
    if (rows_of(&a, true) != rows_of(&b, transposes_b)) return false;
    int64_t rows = rows_of(&a, false);
    int64_t columns = rows_of(&b, !transposes_b);
    a.rank -= 2;
    b.rank -= 2;
    if (!tg_broadcast_into(&a, &b)) return false;
    a.dims[a.rank++] = rows;
    a.dims[a.rank++] = columns;
    *result = a;
    return true;
}

bool tg_require_weight_dtype(const char *name, const tg_tensor *x, tg_tensor *weight) {
    if (!tg_usable(name, x) || !tg_usable(name, weight)) return false;
    bool is_frozen = tg_role_of(weight) == TG_ROLE_FROZEN && !tg_is_tracked(weight);
    return (tg_dtype_of(x) == TG_BF16 && tg_dtype_of(weight) == TG_F32) ||
           (tg_dtype_of(x) == TG_F32 && tg_dtype_of(weight) == TG_BF16 && is_frozen) ||
           tg_require_same_dtype(name, x, weight);
}

tg_tensor *tg_as_factor(tg_tensor *x) {
    return tg_dtype_of(x) == TG_BF16 ? x : tg_widen(x);
}

static tg_tensor *multiply(const char *name, tg_tensor *a, tg_tensor *b, tg_tensor *bias,
                           bool transposes_b, tg_dtype result_dtype) {
    tg_dtype dtype = tg_dtype_of(a);
    if (dtype == TG_BOOL)
        return TG_FAIL(TG_ERROR_TYPE, "%s: %s and %s are bool; cast them", name, TG_SHAPE_TEXT(a),
                       TG_SHAPE_TEXT(b));
    bool a_is_vector = tg_rank(a) == 1;
    bool b_is_vector = tg_rank(b) == 1;
    tg_shape left = a_is_vector ? TG_SHAPE(1, tg_numel(a)) : tg_shape_of(a);
    tg_shape right = b_is_vector ? TG_SHAPE(tg_numel(b), 1) : tg_shape_of(b);
    tg_type result = {.dtype = result_dtype == TG_BF16 ? TG_BF16 : tg_wide_dtype(dtype)};
    if (left.rank < 2 || right.rank < 2 ||
        !shape_of_product(left, right, transposes_b, &result.shape))
        return TG_FAIL(TG_ERROR_SHAPE, "%s: the shapes %s and %s do not fit", name,
                       TG_SHAPE_TEXT(a), TG_SHAPE_TEXT(b));

    tg_request request = {.op = &tg_op_matmul,
                          .name = name,
                          .attrs = &(tg_matmul_attrs){.transposes_b = transposes_b,
                                                      .is_bf16 = dtype == TG_BF16,
                                                      .has_bias = bias != NULL},
                          .input_count = bias ? 3 : 2,
                          .outputs = {result}};
    request.inputs[0] = tg_as_shape(tg_as_factor(a), left);
    request.inputs[1] = tg_as_shape(tg_as_factor(b), right);
    request.inputs[2] = tg_widen(bias);
    tg_shape shape = result.shape;
    if (a_is_vector) shape.dims[shape.rank - 2] = shape.dims[shape.rank - 1];
    shape.rank -= a_is_vector + b_is_vector;
    tg_tensor *product = tg_record(&request, NULL);
    /* A layer's product has a weight as b, and so a row of the result for each sample of a. */
    bool is_layer = transposes_b || (tg_role_of(b) != TG_ROLE_NONE && tg_rank(b) <= 2);
    if (is_layer && !a_is_vector) tg_imply_batch(product);
    return tg_as_shape(tg_as_dtype(product, result_dtype), shape);
}

tg_tensor *tg_matmul(tg_tensor *a, tg_tensor *b) {
    if (!tg_require_same_dtype("matmul", a, b)) return tg_error_tensor();
    return multiply("matmul", a, b, NULL, false, tg_dtype_of(a));
}

tg_tensor *tg_linear(tg_tensor *x, tg_tensor *weight, tg_tensor *bias) {
    if (!tg_require_weight_dtype("linear", x, weight) ||
        (bias && !tg_require_weight_dtype("linear", x, bias)))
        return tg_error_tensor();
    if (tg_rank(weight) != 2)
        return TG_FAIL(TG_ERROR_SHAPE, "linear: the weight's shape is %s, not [out, in]",
                       TG_SHAPE_TEXT(weight));
    if (bias && !tg_shape_equal(tg_shape_of(bias), TG_SHAPE(tg_dim(weight, 0))))
        return TG_FAIL(TG_ERROR_SHAPE, "linear: the bias %s does not fit the weight %s",
                       TG_SHAPE_TEXT(bias), TG_SHAPE_TEXT(weight));
    return multiply("linear", x, weight, bias, true, tg_dtype_of(x));
}

tg_tensor *tg_wide_linear(tg_tensor *x, tg_tensor *weight) {
    return multiply("linear", x, weight, NULL, true, tg_wide_dtype(tg_dtype_of(x)));
}
