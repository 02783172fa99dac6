/* Tensor arithmetic, with the semantics of NumPy and PyTorch.
 *
 * Each call checks shapes and types, records a node and returns a tensor of the innermost scope.
 * None waits. A negative axis counts from the end. */
#ifndef TILEGRAD_OPS_H
#define TILEGRAD_OPS_H

#include <tilegrad/tensor.h>

/* Element-wise ops
 *
 * Operands broadcast from the right, and their types promote as in PyTorch. Ops whose result is not
 * whole (tg_div, tg_exp, ...) turn integers into f32. Integers wrap around on overflow. */

/* Floats convert to integers toward zero, saturating at the range of i64; NaN gives 0. */
TG_API tg_tensor *tg_cast(tg_tensor *x, tg_dtype dtype);

TG_API tg_tensor *tg_add(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_sub(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_mul(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_div(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_pow(tg_tensor *base, tg_tensor *exponent);
TG_API tg_tensor *tg_maximum(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_minimum(tg_tensor *a, tg_tensor *b);

/* Ops with a plain number. It is an input of the plan, so it may change in every step without a new
 * plan. The result has x's shape and type, or f32 if x is an integer and the number is not whole.
 * With bf16 and f16 the number is not rounded to that type; only the result is. */
TG_API tg_tensor *tg_add_scalar(tg_tensor *x, double number);
TG_API tg_tensor *tg_mul_scalar(tg_tensor *x, double number);
TG_API tg_tensor *tg_pow_scalar(tg_tensor *x, double exponent);

/* Limits each element to the range from `lower` to `upper`. Give -INFINITY or INFINITY to leave a
 * side open. The gradient at a bound is 0. */
TG_API tg_tensor *tg_clamp(tg_tensor *x, double lower, double upper);

/* These give bool tensors. */
TG_API tg_tensor *tg_equal(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_not_equal(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_less(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_less_equal(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_greater(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_greater_equal(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_logical_and(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_logical_or(tg_tensor *a, tg_tensor *b);
TG_API tg_tensor *tg_logical_not(tg_tensor *x);
TG_API tg_tensor *tg_is_finite(tg_tensor *x);

/* Each element of `if_true` where the bool `condition` holds, and of `if_false` elsewhere. */
TG_API tg_tensor *tg_where(tg_tensor *condition, tg_tensor *if_true, tg_tensor *if_false);

TG_API tg_tensor *tg_neg(tg_tensor *x);
TG_API tg_tensor *tg_abs(tg_tensor *x);
TG_API tg_tensor *tg_sign(tg_tensor *x);
TG_API tg_tensor *tg_square(tg_tensor *x);
TG_API tg_tensor *tg_floor(tg_tensor *x);
TG_API tg_tensor *tg_ceil(tg_tensor *x);
TG_API tg_tensor *tg_round(tg_tensor *x); /* ties go to even */
TG_API tg_tensor *tg_reciprocal(tg_tensor *x);
TG_API tg_tensor *tg_sqrt(tg_tensor *x);
TG_API tg_tensor *tg_rsqrt(tg_tensor *x);
TG_API tg_tensor *tg_exp(tg_tensor *x);
TG_API tg_tensor *tg_log(tg_tensor *x);
TG_API tg_tensor *tg_log1p(tg_tensor *x);
TG_API tg_tensor *tg_sin(tg_tensor *x);
TG_API tg_tensor *tg_cos(tg_tensor *x);
TG_API tg_tensor *tg_erf(tg_tensor *x);
TG_API tg_tensor *tg_tanh(tg_tensor *x);
TG_API tg_tensor *tg_sigmoid(tg_tensor *x);
TG_API tg_tensor *tg_relu(tg_tensor *x);
TG_API tg_tensor *tg_silu(tg_tensor *x);
TG_API tg_tensor *tg_gelu(tg_tensor *x);      /* the exact form, with erf */
TG_API tg_tensor *tg_gelu_tanh(tg_tensor *x); /* the approximation that GPT-2 uses */

/* Your own function of each element, converted to x's type. It runs on the CPU and has no gradient.
 * Workers call it later, in any order, several at once and perhaps twice for one element. So it
 * must be pure and call nothing of tilegrad's, and `context` must last until the result is read. */
typedef double (*tg_element_function)(void *context, double x);
TG_API tg_tensor *tg_map_elements(tg_tensor *x, tg_element_function function, void *context);

/* Shape ops
 *
 * The results are values of their own, so assigning to one does not change x. They seldom cost a
 * copy, since the tasks that use them read x's tiles through strides. */

/* The same elements, in row-major order, in another shape. One extent may be -1, which stands for
 * whatever is left. */
TG_API tg_tensor *tg_reshape(tg_tensor *x, tg_shape shape);

/* Merges the axes from `first_axis` to the last. */
TG_API tg_tensor *tg_flatten(tg_tensor *x, int first_axis);

/* Removes an axis, which must have extent 1; or inserts one of extent 1. */
TG_API tg_tensor *tg_squeeze(tg_tensor *x, int axis);
TG_API tg_tensor *tg_unsqueeze(tg_tensor *x, int axis);

/* Axis i of the result is axis axes[i] of x. */
TG_API tg_tensor *tg_permute(tg_tensor *x, tg_shape axes);
TG_API tg_tensor *tg_transpose(tg_tensor *x, int axis_a, int axis_b);

/* Broadcasts x to `shape`. */
TG_API tg_tensor *tg_expand(tg_tensor *x, tg_shape shape);

/* x[start:stop:step] along one axis, as in Python: negative ends count from the back, and ends past
 * the extent are clipped. The step is at least 1. */
TG_API tg_tensor *tg_slice(tg_tensor *x, int axis, int64_t start, int64_t stop, int64_t step);

/* Joins tensors along an existing axis, or along a new one. Their other extents must be equal. */
TG_API tg_tensor *tg_concat(tg_tensor *const *tensors, size_t count, int axis);
TG_API tg_tensor *tg_stack(tg_tensor *const *tensors, size_t count, int axis);

/* Indexing
 *
 * `indices` is an integer tensor of x's rank, no larger than x on any axis but `axis`. An index
 * that is negative or past the end gives TG_ERROR_DATA when the result is read. */

/* The shape of `indices` and the type of x. For axis 1: result[i][j] = x[i][indices[i][j]]. */
TG_API tg_tensor *tg_gather(tg_tensor *x, int axis, tg_tensor *indices);

/* A copy of x to which `values`, of x's type and the shape of `indices`, are added. For axis 1:
 * result[i][indices[i][j]] += values[i][j]. Repeated indices add up, in a fixed order. */
TG_API tg_tensor *tg_scatter_add(tg_tensor *x, int axis, tg_tensor *indices, tg_tensor *values);

/* Reductions
 *
 * They remove the listed axes, or leave them with extent 1 if `keep` is set. Narrow floats are
 * summed in f32, and integers in i64. */

TG_API tg_tensor *tg_sum_over(tg_tensor *x, tg_shape axes, bool keep);
TG_API tg_tensor *tg_mean_over(tg_tensor *x, tg_shape axes, bool keep);

/* The sum of squared distances from the mean, over the count less `correction`: 1 for the unbiased
 * estimate, or 0 for the population's variance. NaN if the count is not above the correction. */
TG_API tg_tensor *tg_variance_over(tg_tensor *x, tg_shape axes, bool keep, double correction);

/* If any element is NaN, so is the result. Ties share the gradient equally. An empty axis is an
 * error. */
TG_API tg_tensor *tg_max_over(tg_tensor *x, tg_shape axes, bool keep);
TG_API tg_tensor *tg_min_over(tg_tensor *x, tg_shape axes, bool keep);

/* The same over all axes, to a scalar. */
TG_API tg_tensor *tg_sum(tg_tensor *x);
TG_API tg_tensor *tg_mean(tg_tensor *x);
TG_API tg_tensor *tg_variance(tg_tensor *x); /* with the correction 1 */
TG_API tg_tensor *tg_max(tg_tensor *x);
TG_API tg_tensor *tg_min(tg_tensor *x);

/* The running totals along `axis`, in x's shape. Integers and bool give i64. */
TG_API tg_tensor *tg_cumulative_sum(tg_tensor *x, int axis);

/* The i64 position of the first largest element along `axis`, which is removed. */
TG_API tg_tensor *tg_argmax(tg_tensor *x, int axis);

/* exp(x) / sum(exp(x)) along `axis`, and its logarithm, in the shape and float type of x. Large
 * elements do not overflow. -INFINITY masks an element; if all along the axis are, they give NaN.
 */
TG_API tg_tensor *tg_softmax(tg_tensor *x, int axis);
TG_API tg_tensor *tg_log_softmax(tg_tensor *x, int axis);

/* [..., M, K] x [..., K, N] gives [..., M, N], and the leading axes broadcast. A vector on either
 * side acts as a matrix whose extra axis is then dropped. Both have one type. */
TG_API tg_tensor *tg_matmul(tg_tensor *a, tg_tensor *b);

#endif
