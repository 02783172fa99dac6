/* The op harness's rows for reductions, argmax and cumulative sums. */
#include "tests/ops/harness/row.h"

#include <math.h>

static const op_case over_axes_cases[] = {
    {.shapes = {DIMS(5, 7)}, .dims = DIMS(0)},
    {.shapes = {DIMS(5, 7)}, .dims = DIMS(-1), .keep = true},
    {.shapes = {DIMS(4, 2, 5)}, .dims = DIMS(2, 0)},
    {.shapes = {DIMS(2, 5, 1, 4)}, .dims = DIMS(1, 2), .keep = true},
    {.shapes = {DIMS(0, 3)}, .dims = DIMS(1)},
    {.shapes = {DIMS(3, 1091)}, .dims = DIMS(1)},
    {.shapes = {DIMS(131, 67)}, .dims = DIMS(0)},
};

static const op_case empty_axis_cases[] = {
    {.shapes = {DIMS(0, 5)}, .dims = DIMS(0)},
    {.shapes = {DIMS(5, 0)}, .dims = DIMS(0, 1), .keep = true},
};

static const op_case not_finite_cases[] = {
    {.shapes = {DIMS(23, 13)}, .dims = DIMS(1), .extremes = true},
    {.shapes = {DIMS(19, 67)}, .dims = DIMS(0), .extremes = true},
    {.shapes = {DIMS(19, 67)}, .dims = DIMS(1), .extremes = true},
};

RECORD(over_axes) {
    return call->row->function.over_axes(x[0], call->args->dims, call->args->keep);
}

REFERENCE(over_axes) {
    return call->row->formula.over_axes(x[0], call->args->dims, call->args->keep);
}

static const op_case overall_cases[] = {
    {.shapes = {NO_DIMS}},
    {.shapes = {DIMS(4, 2, 5)}},
    {.shapes = {DIMS(37, 67)}},
};

RECORD(overall) {
    return call->row->function.unary(x[0]);
}

REFERENCE(overall) {
    return call->row->formula.over_axes(x[0], all_axes(x[0].shape.rank), false);
}

static array sum(array x, tg_shape axes, bool keep) {
    return array_reduce(plus, 0, x, axes, keep);
}

static tg_tensor *tg_sum_of_squares_over(tg_tensor *x, tg_shape axes, bool keep) {
    return tg_sum_over(tg_square(x), axes, keep);
}

static array sum_of_squares(array x, tg_shape axes, bool keep) {
    return sum(array_zip(times, x, x), axes, keep);
}

static array mean(array x, tg_shape axes, bool keep) {
    array result = sum(x, axes, keep);
    for (int64_t i = 0; i < result.count; i++) result.data[i] /= (double)result.terms;
    result.terms = 0; /* the division shrinks the sum's error too */
    return result;
}

static array max(array x, tg_shape axes, bool keep) {
    return array_reduce(larger, -INFINITY, x, axes, keep);
}

static array min(array x, tg_shape axes, bool keep) {
    return array_reduce(smaller, INFINITY, x, axes, keep);
}

static const op_case argmax_cases[] = {
    {.shapes = {DIMS(5, 11)}, .axis = -1},
    {.shapes = {DIMS(2, 7, 4)}, .axis = 1},
    {.shapes = {DIMS(1)}, .axis = 0},
    {.shapes = {DIMS(0, 3)}, .axis = 1},
    {.shapes = {DIMS(3, 1091)}, .axis = 1},
    {.shapes = {DIMS(23, 13)}, .axis = 1, .extremes = true},
    {.shapes = {DIMS(19, 67)}, .axis = 0, .extremes = true},
};

RECORD(argmax) {
    return tg_argmax(x[0], call->args->axis);
}

REFERENCE(argmax) {
    int axis = wrap_axis(call->args->axis, x[0].shape.rank);
    array largest = max(x[0], TG_AXES(axis), true);
    array result = array_full(largest.shape, INFINITY);
    tg_shape index = first_index(x[0].shape);
    for (int64_t i = 0; i < x[0].count; i++, next_index(&index, x[0].shape)) {
        double *position = array_at(result, &index);
        if (is_close(x[0].data[i], *array_at(largest, &index), 0))
            *position = fmin(*position, (double)index.dims[axis]);
    }
    return array_reshape(result, shape_without(result.shape, axis));
}

static const op_case cumulative_sum_cases[] = {
    {.shapes = {DIMS(5, 11)}, .axis = -1},  {.shapes = {DIMS(2, 7, 4)}, .axis = 1},
    {.shapes = {DIMS(1)}, .axis = 0},       {.shapes = {DIMS(0, 3)}, .axis = 0},
    {.shapes = {DIMS(19, 300)}, .axis = 0},
};

RECORD(cumulative_sum) {
    return tg_cumulative_sum(x[0], call->args->axis);
}

REFERENCE(cumulative_sum) {
    int axis = wrap_axis(call->args->axis, x[0].shape.rank);
    array result = array_copy(x[0]);
    tg_shape index = first_index(result.shape);
    for (int64_t i = 0; i < result.count; i++, next_index(&index, result.shape)) {
        tg_shape before = index;
        if (before.dims[axis]-- > 0) result.data[i] += *array_at(result, &before);
    }
    return result;
}

// clang-format off
#define OVER_AXES(op, cases)                                                                       \
    .name = #op "_over", .record = record_over_axes, .reference = reference_over_axes,             \
    .function.over_axes = tg_##op##_over, .formula.over_axes = (op), .operand_count = 1, CASES(cases)
#define OVERALL(op)                                                                                \
    .name = #op, .record = record_overall, .reference = reference_overall,                         \
    .function.unary = tg_##op, .formula.over_axes = (op), .operand_count = 1, CASES(overall_cases)

#define TOTAL .types = ALL_TYPES, .result = TO_TOTAL, .accuracy = ABSOLUTE
#define AVERAGE .types = ALL_TYPES, .result = TO_FLOAT, .accuracy = ABSOLUTE
#define EXTREMUM .types = ALL_TYPES, .accuracy = EXACT

const op_row reduction_rows[] = {
    {OVERALL(sum),                      TOTAL},
    {OVER_AXES(sum, over_axes_cases),   TOTAL},
    {OVER_AXES(sum, empty_axis_cases),  TOTAL, .no_gradient = true},
    {OVER_AXES(sum_of_squares, over_axes_cases), .types = F32, .accuracy = ABSOLUTE},
    {OVERALL(mean),                     AVERAGE},
    {OVER_AXES(mean, over_axes_cases),  AVERAGE},
    {OVER_AXES(mean, empty_axis_cases), AVERAGE, .no_gradient = true},
    {OVERALL(max),                      EXTREMUM},
    {OVER_AXES(max, over_axes_cases),   EXTREMUM},
    {OVER_AXES(max, not_finite_cases),  EXTREMUM, .no_gradient = true},
    {OVERALL(min),                      EXTREMUM},
    {OVER_AXES(min, over_axes_cases),   EXTREMUM},
    {OVER_AXES(min, not_finite_cases),  EXTREMUM, .no_gradient = true},
    {OP(cumulative_sum, 1), .types = ALL_TYPES, .result = TO_TOTAL},
    {OP(argmax, 1), .types = NUMERIC, .result = TO_I64, .no_gradient = true},
    {0},
};
// clang-format on
