/* The op harness's rows for the ops that make a tensor from numbers, and for detach. */
#include "tests/ops/harness/row.h"

#include <math.h>

static const op_case full_cases[] = {
    {.dims = NO_DIMS, .numbers = {3}},
    {.dims = DIMS(0, 2), .numbers = {3}},
    {.dims = DIMS(5, 7), .numbers = {7.1}},
    {.dims = DIMS(2, 1091), .numbers = {100}},
};

RECORD(full) {
    return tg_full(call->args->dims, call->args->numbers[0], call->dtype);
}

REFERENCE(full) {
    return array_full(call->args->dims, call->args->numbers[0]);
}

static const op_case zeros_cases[] = {{.dims = DIMS(5, 7)}, {.dims = DIMS(0)}};

RECORD(zeros) {
    return tg_zeros(call->args->dims, call->dtype);
}

REFERENCE(zeros) {
    return array_zeros(call->args->dims);
}

static const op_case ones_cases[] = {{.dims = DIMS(5, 7)}, {.dims = NO_DIMS}};

RECORD(ones) {
    return tg_ones(call->args->dims, call->dtype);
}

REFERENCE(ones) {
    return array_full(call->args->dims, 1);
}

static const op_case scalar_cases[] = {{.numbers = {0}}, {.numbers = {41.7}}};

RECORD(scalar) {
    return tg_scalar(call->args->numbers[0], call->dtype);
}

REFERENCE(scalar) {
    return array_full(TG_SCALAR, call->args->numbers[0]);
}

static const op_case arange_cases[] = {
    {.numbers = {0, 11, 1}}, {.numbers = {2, 21, 3}},       {.numbers = {20, 2, -3}},
    {.numbers = {4, 4, 1}},  {.numbers = {0, 250, 0.1875}},
};

RECORD(arange) {
    const double *range = call->args->numbers;
    return tg_arange(range[0], range[1], range[2], call->dtype);
}

REFERENCE(arange) {
    const double *range = call->args->numbers;
    array result = array_zeros(TG_SHAPE((int64_t)ceil((range[1] - range[0]) / range[2])));
    for (int64_t i = 0; i < result.count; i++) result.data[i] = range[0] + (double)i * range[2];
    return result;
}

static const op_case eye_cases[] = {
    {.dims = DIMS(5, 7)}, {.dims = DIMS(7, 5)}, {.dims = DIMS(0, 3)}, {.dims = DIMS(67, 67)}};

RECORD(eye) {
    return tg_eye(call->args->dims.dims[0], call->args->dims.dims[1], call->dtype);
}

REFERENCE(eye) {
    array result = array_zeros(call->args->dims);
    int64_t columns = result.shape.dims[1];
    for (int64_t i = 0; i < result.count; i++) result.data[i] = i / columns == i % columns;
    return result;
}

static const op_case detach_cases[] = {
    {.shapes = {NO_DIMS}}, {.shapes = {DIMS(5, 7)}}, {.shapes = {DIMS(401)}, .extremes = true}};

RECORD(detach) {
    return tg_detach(x[0]);
}

REFERENCE(detach) {
    return x[0];
}

#define CONSTANT .accuracy = EXACT, .no_gradient = true

const op_row creation_rows[] = {
    {OP(full, 0), .types = ALL_TYPES, CONSTANT},   {OP(zeros, 0), .types = ALL_TYPES, CONSTANT},
    {OP(ones, 0), .types = ALL_TYPES, CONSTANT},   {OP(scalar, 0), .types = ALL_TYPES, CONSTANT},
    {OP(arange, 0), .types = NUMERIC, CONSTANT},   {OP(eye, 0), .types = ALL_TYPES, CONSTANT},
    {OP(detach, 1), .types = ALL_TYPES, CONSTANT}, {0},
};
