/* The descriptors of sum, max and min, and the public reductions. Mean, variance and argmax are
 * composed of those three. */
#include "ops/elementwise/elementwise.h"
#include "ops/reduce/method.h"
#include "ops/reduce/reduce.h"

#include <stdio.h>

#include <math.h>

static void sum_axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "*->*");
    rule->flops = (double)tg_product(node->inputs[0]->shape.dims, node->inputs[0]->shape.rank);
}

static void max_axes(const tg_signature *node, tg_rule *rule) {
    sum_axes(node, rule);
    rule->combine = TG_COMBINE_MAX;
}

static void min_axes(const tg_signature *node, tg_rule *rule) {
    sum_axes(node, rule);
    rule->combine = TG_COMBINE_MIN;
}

static void sum_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    const tg_tensor *x = context->inputs[0];
    gradients[0] = tg_expand(tg_as_dtype(context->upstream[0], tg_dtype_of(x)), tg_shape_of(x));
}

/* Where x has the extreme `y`, which is NaN wherever x has one. */
static tg_tensor *attains(tg_tensor *x, tg_tensor *y) {
    return tg_logical_or(tg_equal(x, y), tg_not_equal(x, x));
}

static void extreme_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    tg_tensor *x = context->inputs[0];
    tg_tensor *y = context->outputs[0];
    tg_tensor *winners = tg_cast(attains(x, y), tg_dtype_of(y));
    tg_tensor *share = tg_div(context->upstream[0], tg_sum_like(winners, y));
    gradients[0] = tg_as_dtype(tg_mul(winners, share), tg_dtype_of(x));
}

static bool fuse_square(const tg_fusable *producer, const tg_fusable *consumer, bool shared,
                        tg_fusable *fused) {
    if (shared || consumer->op->fuse != fuse_square ||
        ((const tg_reduce_attrs *)consumer->attrs)->squares ||
        !tg_is_only_formula(producer, TG_CODE_SQUARE) || producer->type->dtype != TG_F32)
        return false;
    *fused = *consumer;
    fused->inputs[0] = producer->inputs[0];
    ((tg_reduce_attrs *)fused->attrs)->squares = true;
    return true;
}

static void describe_sum(const void *attrs, char *text, size_t size) {
    snprintf(text, size, "%ssum", ((const tg_reduce_attrs *)attrs)->squares ? "square+" : "");
}

const tg_op tg_op_sum = {.name = "sum",
                         .attrs_size = sizeof(tg_reduce_attrs),
                         .fuse = fuse_square,
                         .describe = describe_sum,
                         .axes = sum_axes,
                         .gradient = sum_gradient,
                         .cpu = TG_CPU_KERNELS(sum),
                         .cuda = TG_CUDA_KERNEL(sum),
                         .account = tg_account_sum,
                         .sharing_limit = tg_sum_sharing_limit,
                         .cuda_shared_launch = TG_CUDA_SHARED_LAUNCH(sum)};
const tg_op tg_op_max = {.name = "max",
                         .axes = max_axes,
                         .gradient = extreme_gradient,
                         .cpu = TG_CPU_KERNELS(max),
                         .cuda = TG_CUDA_KERNEL(max),
                         .account = tg_account_fold};
const tg_op tg_op_min = {.name = "min",
                         .axes = min_axes,
                         .gradient = extreme_gradient,
                         .cpu = TG_CPU_KERNELS(min),
                         .cuda = TG_CUDA_KERNEL(min),
                         .account = tg_account_fold};

/* The result is in the wide type. `terms` gets the number of elements behind each of its own. */
static tg_tensor *reduce(const char *name, const tg_op *op, tg_tensor *x, tg_shape axes, bool keep,
                         int64_t *terms) {
    if (!tg_usable(name, x) || !tg_check_rank(name, axes.rank)) return tg_error_tensor();
    const tg_shape *shape = &tg_type_of(x)->shape;
    tg_type kept = {*shape, tg_wide_dtype(tg_dtype_of(x))};
    bool is_reduced[TG_MAX_RANK] = {false};
    *terms = 1;
    for (int a = 0; a < axes.rank; a++) {
        int axis = 0;
        if (!tg_resolve_axis(name, shape, axes.dims[a], &axis)) return tg_error_tensor();
        if (is_reduced[axis])
            return TG_FAIL(TG_ERROR_SHAPE, "%s: axis %d of the shape %s is listed twice", name,
                           axis, TG_SHAPE_TEXT(x));
        is_reduced[axis] = true;
        *terms *= shape->dims[axis];
        kept.shape.dims[axis] = 1;
    }
    if (*terms == 0 && op != &tg_op_sum)
        return TG_FAIL(TG_ERROR_SHAPE, "%s: the shape %s has nothing to choose from", name,
                       TG_SHAPE_TEXT(x));
    tg_tensor *result = tg_record(&(tg_request){.op = op,
                                                .attrs = &(tg_reduce_attrs){false},
                                                .input_count = 1,
                                                .inputs = {x},
                                                .outputs = {kept}},
                                  NULL);
    tg_shape remaining = {0};
    for (int d = 0; d < shape->rank; d++)
        if (keep || !is_reduced[d]) remaining.dims[remaining.rank++] = kept.shape.dims[d];
    return tg_as_shape(result, remaining);
}

tg_tensor *tg_wide_sum(tg_tensor *x, tg_shape axes, bool keep) {
    int64_t terms = 0;
    return reduce("sum", &tg_op_sum, x, axes, keep, &terms);
}

tg_tensor *tg_sum_over(tg_tensor *x, tg_shape axes, bool keep) {
    tg_tensor *sum = tg_wide_sum(x, axes, keep);
    return tg_dtype_is_float(tg_dtype_of(x)) ? tg_as_dtype(sum, tg_dtype_of(x)) : sum;
}

tg_tensor *tg_mean_over(tg_tensor *x, tg_shape axes, bool keep) {
    int64_t terms = 0;
    tg_tensor *sum = reduce("mean", &tg_op_sum, x, axes, keep, &terms);
    tg_tensor *mean = tg_div(sum, tg_scalar((double)terms, tg_dtype_of(sum)));
    return tg_dtype_is_float(tg_dtype_of(x)) ? tg_as_dtype(mean, tg_dtype_of(x)) : mean;
}

/* In two passes, since the difference of two large means of squares would cancel. */
tg_tensor *tg_variance_over(tg_tensor *x, tg_shape axes, bool keep, double correction) {
    if (!tg_usable("variance", x)) return tg_error_tensor();
    if (!isfinite(correction))
        return TG_FAIL(TG_ERROR_ARGUMENT, "variance: the correction %g is not finite", correction);
    tg_dtype dtype = tg_dtype_is_float(tg_dtype_of(x)) ? tg_dtype_of(x) : TG_F32;
    tg_dtype wide = tg_wide_dtype(dtype);
    int64_t terms = 0;
    tg_tensor *sum = reduce("variance", &tg_op_sum, x, axes, true, &terms);
    tg_tensor *mean = tg_div(sum, tg_scalar((double)terms, wide));
    tg_tensor *squares = tg_sum_over(tg_square(tg_sub(tg_as_dtype(x, wide), mean)), axes, keep);
    double freedom = (double)terms > correction ? (double)terms - correction : NAN;
    return tg_as_dtype(tg_div(squares, tg_scalar(freedom, wide)), dtype);
}

tg_tensor *tg_max_over(tg_tensor *x, tg_shape axes, bool keep) {
    int64_t terms = 0;
    return tg_as_dtype(reduce("max", &tg_op_max, x, axes, keep, &terms), tg_dtype_of(x));
}

tg_tensor *tg_min_over(tg_tensor *x, tg_shape axes, bool keep) {
    int64_t terms = 0;
    return tg_as_dtype(reduce("min", &tg_op_min, x, axes, keep, &terms), tg_dtype_of(x));
}

static tg_shape every_axis(const tg_tensor *x) {
    return (tg_shape){tg_rank(x), {0, 1, 2, 3, 4, 5, 6, 7}};
}

tg_tensor *tg_sum(tg_tensor *x) {
    return tg_sum_over(x, every_axis(x), false);
}

tg_tensor *tg_mean(tg_tensor *x) {
    return tg_mean_over(x, every_axis(x), false);
}

tg_tensor *tg_variance(tg_tensor *x) {
    return tg_variance_over(x, every_axis(x), false, 1);
}

tg_tensor *tg_max(tg_tensor *x) {
    return tg_max_over(x, every_axis(x), false);
}

tg_tensor *tg_min(tg_tensor *x) {
    return tg_min_over(x, every_axis(x), false);
}

tg_tensor *tg_argmax(tg_tensor *x, int axis) {
    int64_t extent = 0;
    tg_tensor *largest = reduce("argmax", &tg_op_max, x, TG_AXES(axis), true, &extent);
    if (!tg_usable("argmax", largest)) return largest;
    tg_shape along = {tg_rank(x), {1, 1, 1, 1, 1, 1, 1, 1}};
    along.dims[axis < 0 ? axis + along.rank : axis] = extent;
    tg_tensor *positions = tg_as_shape(tg_arange(0, (double)extent, 1, TG_I64), along);
    return tg_min_over(tg_where(attains(x, largest), positions, tg_scalar((double)extent, TG_I64)),
                       TG_AXES(axis), false);
}
