/* NumPy's shape ops, reductions and products on host arrays, written as plainly as possible. The
 * arguments must be valid. A negative axis counts from the end. */
#ifndef TG_TESTS_SUPPORT_ARRAY_OPS_H
#define TG_TESTS_SUPPORT_ARRAY_OPS_H

#include "tests/support/array.h"

int wrap_axis(int64_t axis, int rank);
tg_shape shape_without(tg_shape shape, int axis);
tg_shape shape_with(tg_shape shape, int axis, int64_t extent);
tg_shape broadcast_shapes(tg_shape a, tg_shape b);
tg_shape all_axes(int rank);

/* One extent may be -1. Shares the source's memory. */
array array_reshape(array source, tg_shape shape);
array array_expand(array source, tg_shape shape);
array array_permute(array source, tg_shape axes);
array array_transpose(array source, int axis_a, int axis_b);
array array_slice(array source, int axis, int64_t start, int64_t stop, int64_t step);
array array_concat(const array *parts, int count, int axis);
array array_stack(const array *parts, int count, int axis);

typedef double binary_formula(double a, double b);

double plus(double a, double b);
double times(double a, double b);

/* NaN wins in both. */
double larger(double a, double b);
double smaller(double a, double b);

/* Applies a formula to each pair of elements, after broadcasting. */
array array_zip(binary_formula *formula, array a, array b);

/* Folds the listed axes, in row-major order. */
array array_reduce(binary_formula *combine, double initial, array source, tg_shape axes, bool keep);

/* A sum of finite terms whose error, unlike that of a plain fold, is below the f64 kernels'. */
array array_sum(array source, tg_shape axes, bool keep);

array array_matmul(array a, array b);

#endif
