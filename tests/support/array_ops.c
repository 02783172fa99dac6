#include "tests/support/array_ops.h"

#include <math.h>

int wrap_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}

tg_shape shape_without(tg_shape shape, int axis) {
    for (int i = wrap_axis(axis, shape.rank); i + 1 < shape.rank; i++)
        shape.dims[i] = shape.dims[i + 1];
    shape.dims[--shape.rank] = 0;
    return shape;
}

tg_shape shape_with(tg_shape shape, int axis, int64_t extent) {
    axis = wrap_axis(axis, shape.rank + 1);
    for (int i = shape.rank++; i > axis; i--) shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = extent;
    return shape;
}

tg_shape broadcast_shapes(tg_shape a, tg_shape b) {
    while (a.rank < b.rank) a = shape_with(a, 0, 1);
    while (b.rank < a.rank) b = shape_with(b, 0, 1);
    for (int axis = 0; axis < a.rank; axis++)
        if (a.dims[axis] == 1) a.dims[axis] = b.dims[axis];
    return a;
}

tg_shape all_axes(int rank) {
    tg_shape axes = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) axes.dims[axis] = axis;
    return axes;
}

array array_reshape(array source, tg_shape shape) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == -1) shape.dims[axis] = source.count / -shape_count(shape);
    source.shape = shape;
    return source;
}

array array_expand(array source, tg_shape shape) {
    array result = array_zeros(shape);
    tg_shape index = first_index(shape);
    for (int64_t i = 0; i < result.count; i++, next_index(&index, shape))
        result.data[i] = *array_at(source, &index);
    return result;
}

static tg_shape permuted(tg_shape list, const tg_shape *axes) {
    tg_shape result = list;
    for (int i = 0; i < list.rank; i++)
        result.dims[i] = list.dims[wrap_axis(axes->dims[i], list.rank)];
    return result;
}

array array_permute(array source, tg_shape axes) {
    array result = array_zeros(permuted(source.shape, &axes));
    tg_shape index = first_index(source.shape);
    for (int64_t i = 0; i < source.count; i++, next_index(&index, source.shape)) {
        tg_shape target = permuted(index, &axes);
        *array_at(result, &target) = source.data[i];
    }
    return result;
}

array array_transpose(array source, int axis_a, int axis_b) {
    tg_shape axes = all_axes(source.shape.rank);
    axes.dims[wrap_axis(axis_a, axes.rank)] = axis_b;
    axes.dims[wrap_axis(axis_b, axes.rank)] = axis_a;
    return array_permute(source, axes);
}

static int64_t clip_end(int64_t end, int64_t extent) {
    if (end < 0) return end + extent < 0 ? 0 : end + extent;
    return end < extent ? end : extent;
}

array array_slice(array source, int axis, int64_t start, int64_t stop, int64_t step) {
    axis = wrap_axis(axis, source.shape.rank);
    start = clip_end(start, source.shape.dims[axis]);
    stop = clip_end(stop, source.shape.dims[axis]);
    tg_shape shape = source.shape;
    shape.dims[axis] = stop > start ? (stop - start - 1) / step + 1 : 0;
    array result = array_zeros(shape);
    tg_shape index = first_index(shape);
    for (int64_t i = 0; i < result.count; i++, next_index(&index, shape)) {
        tg_shape origin = index;
        origin.dims[axis] = start + index.dims[axis] * step;
        result.data[i] = *array_at(source, &origin);
    }
    return result;
}

array array_concat(const array *parts, int count, int axis) {
    tg_shape shape = parts[0].shape;
    axis = wrap_axis(axis, shape.rank);
    for (int part = 1; part < count; part++) shape.dims[axis] += parts[part].shape.dims[axis];
    array result = array_zeros(shape);
    tg_shape index = first_index(shape);
    for (int64_t i = 0; i < result.count; i++, next_index(&index, shape)) {
        tg_shape origin = index;
        const array *part = parts;
        for (; origin.dims[axis] >= part->shape.dims[axis]; part++)
            origin.dims[axis] -= part->shape.dims[axis];
        result.data[i] = *array_at(*part, &origin);
    }
    return result;
}

array array_stack(const array *parts, int count, int axis) {
    array *slabs = scratch_zeros((size_t)count, sizeof(array));
    for (int part = 0; part < count; part++)
        slabs[part] = array_reshape(parts[part], shape_with(parts[part].shape, axis, 1));
    return array_concat(slabs, count, axis);
}

double plus(double a, double b) {
    return a + b;
}

double times(double a, double b) {
    return a * b;
}

double larger(double a, double b) {
    return isnan(a) || a > b ? a : b;
}

double smaller(double a, double b) {
    return isnan(a) || a < b ? a : b;
}

array array_zip(binary_formula *formula, array a, array b) {
    array result = array_zeros(broadcast_shapes(a.shape, b.shape));
    tg_shape index = first_index(result.shape);
    for (int64_t i = 0; i < result.count; i++, next_index(&index, result.shape))
        result.data[i] = formula(*array_at(a, &index), *array_at(b, &index));
    result.terms = a.terms + b.terms;
    return result;
}

array array_reduce(binary_formula *combine, double initial, array source, tg_shape axes,
                   bool keep) {
    bool is_reduced[TG_MAX_RANK] = {false};
    tg_shape kept = source.shape;
    int64_t terms = 1;
    for (int i = 0; i < axes.rank; i++) {
        int axis = wrap_axis(axes.dims[i], kept.rank);
        is_reduced[axis] = true;
        terms *= kept.dims[axis];
        kept.dims[axis] = 1;
    }
    array result = array_full(kept, initial);
    result.terms = terms;
    tg_shape index = first_index(source.shape);
    for (int64_t i = 0; i < source.count; i++, next_index(&index, source.shape)) {
        double *total = array_at(result, &index);
        *total = combine(*total, source.data[i]);
    }
    for (int axis = kept.rank - 1; axis >= 0 && !keep; axis--)
        if (is_reduced[axis]) result.shape = shape_without(result.shape, axis);
    return result;
}

/* The terms' coarse parts add up exactly, and what is left of them is too small to matter. */
array array_sum(array source, tg_shape axes, bool keep) {
    array coarse = array_copy(source), fine = array_copy(source);
    for (int64_t i = 0; i < source.count; i++) {
        coarse.data[i] = round(source.data[i] * 0x1p20) * 0x1p-20;
        fine.data[i] -= coarse.data[i];
    }
    array total = array_reduce(plus, 0, coarse, axes, keep);
    array rest = array_reduce(plus, 0, fine, axes, keep);
    for (int64_t i = 0; i < total.count; i++) total.data[i] += rest.data[i];
    return total;
}

static tg_shape batch_of(tg_shape matrices) {
    return shape_without(shape_without(matrices, -1), -1);
}

static const double *matrix_at(array matrices, tg_shape batch_index) {
    tg_shape corner = shape_with(shape_with(batch_index, -1, 0), -1, 0);
    return array_at(matrices, &corner);
}

static array multiply_matrices(array a, array b) {
    int64_t rows = a.shape.dims[a.shape.rank - 2], depth = a.shape.dims[a.shape.rank - 1];
    int64_t columns = b.shape.dims[b.shape.rank - 1];
    tg_shape batch = broadcast_shapes(batch_of(a.shape), batch_of(b.shape));
    array result = array_zeros(shape_with(shape_with(batch, -1, rows), -1, columns));
    result.terms = depth;
    tg_shape index = first_index(batch);
    for (int64_t done = 0; done < result.count; done += rows * columns, next_index(&index, batch)) {
        const double *left = matrix_at(a, index), *right = matrix_at(b, index);
        double *product = result.data + done;
        for (int64_t m = 0; m < rows; m++)
            for (int64_t k = 0; k < depth; k++)
                for (int64_t n = 0; n < columns; n++)
                    product[m * columns + n] += left[m * depth + k] * right[k * columns + n];
    }
    return result;
}

array array_matmul(array a, array b) {
    bool a_is_vector = a.shape.rank == 1, b_is_vector = b.shape.rank == 1;
    if (a_is_vector) a.shape = shape_with(a.shape, 0, 1);
    if (b_is_vector) b.shape = shape_with(b.shape, 1, 1);
    array result = multiply_matrices(a, b);
    if (a_is_vector) result.shape = shape_without(result.shape, -2);
    if (b_is_vector) result.shape = shape_without(result.shape, -1);
    return result;
}
