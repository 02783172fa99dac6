/* The op harness's rows for the ops that reshape, reorder, slice and join tensors. */
#include "tests/ops/harness/row.h"

static const op_case reshape_cases[] = {
    {.shapes = {DIMS(5, 7)}, .dims = DIMS(7, 5)},
    {.shapes = {DIMS(2, 3, 5)}, .dims = DIMS(-1, 5)},
    {.shapes = {DIMS(30)}, .dims = DIMS(2, -1, 3)},
    {.shapes = {DIMS(4, 6, 5)}, .dims = DIMS(2, 2, 30)},
    {.shapes = {DIMS(1, 5, 1, 4)}, .dims = DIMS(5, 4, 1)},
    {.shapes = {DIMS(1, 1)}, .dims = NO_DIMS},
    {.shapes = {NO_DIMS}, .dims = DIMS(1, 1)},
    {.shapes = {DIMS(0, 3)}, .dims = DIMS(3, 2, 0)},
    {.shapes = {DIMS(37, 34)}, .dims = DIMS(17, 74)},
};

RECORD(reshape) {
    return tg_reshape(x[0], call->args->dims);
}

REFERENCE(reshape) {
    return array_reshape(x[0], call->args->dims);
}

static const op_case flatten_cases[] = {
    {.shapes = {DIMS(5, 2, 4, 2)}, .axis = 1},
    {.shapes = {DIMS(5, 7)}, .axis = 0},
    {.shapes = {DIMS(2, 3, 5)}, .axis = -1},
    {.shapes = {DIMS(0, 3, 2)}, .axis = 1},
};

RECORD(flatten) {
    return tg_flatten(x[0], call->args->axis);
}

REFERENCE(flatten) {
    tg_shape shape = x[0].shape;
    int first = wrap_axis(call->args->axis, shape.rank);
    while (shape.rank > first + 1) shape.dims[first] *= shape.dims[--shape.rank];
    return array_reshape(x[0], shape);
}

static const op_case squeeze_cases[] = {
    {.shapes = {DIMS(5, 1, 4)}, .axis = 1},
    {.shapes = {DIMS(1, 5, 1)}, .axis = -1},
    {.shapes = {DIMS(1)}, .axis = 0},
};

RECORD(squeeze) {
    return tg_squeeze(x[0], call->args->axis);
}

REFERENCE(squeeze) {
    return array_reshape(x[0], shape_without(x[0].shape, call->args->axis));
}

static const op_case unsqueeze_cases[] = {
    {.shapes = {DIMS(5, 4)}, .axis = 1},
    {.shapes = {DIMS(5, 4)}, .axis = -1},
    {.shapes = {DIMS(5, 4)}, .axis = -3},
    {.shapes = {NO_DIMS}, .axis = 0},
};

RECORD(unsqueeze) {
    return tg_unsqueeze(x[0], call->args->axis);
}

REFERENCE(unsqueeze) {
    return array_reshape(x[0], shape_with(x[0].shape, call->args->axis, 1));
}

static const op_case permute_cases[] = {
    {.shapes = {DIMS(2, 4, 5)}, .dims = DIMS(2, 0, 1)},
    {.shapes = {DIMS(2, 4, 5)}, .dims = DIMS(0, -2, -1)},
    {.shapes = {DIMS(2, 0, 5)}, .dims = DIMS(1, 2, 0)},
    {.shapes = {DIMS(2, 1, 2, 3, 1, 2, 2, 2)}, .dims = DIMS(7, 0, 5, 2, 1, 6, 3, 4)},
    {.shapes = {DIMS(3, 35, 2, 17)}, .dims = DIMS(0, 2, 1, 3)},
};

RECORD(permute) {
    return tg_permute(x[0], call->args->dims);
}

REFERENCE(permute) {
    return array_permute(x[0], call->args->dims);
}

static const op_case transpose_cases[] = {
    {.shapes = {DIMS(5, 7)}, .dims = DIMS(0, 1)},
    {.shapes = {DIMS(2, 4, 5)}, .dims = DIMS(-1, 0)},
    {.shapes = {DIMS(5, 4)}, .dims = DIMS(1, -1)},
    {.shapes = {DIMS(67, 35)}, .dims = DIMS(1, 0)},
};

RECORD(transpose) {
    return tg_transpose(x[0], (int)call->args->dims.dims[0], (int)call->args->dims.dims[1]);
}

REFERENCE(transpose) {
    return array_transpose(x[0], (int)call->args->dims.dims[0], (int)call->args->dims.dims[1]);
}

static const op_case expand_cases[] = {
    {.shapes = {DIMS(5, 1)}, .dims = DIMS(2, 5, 4)}, {.shapes = {NO_DIMS}, .dims = DIMS(5, 4)},
    {.shapes = {DIMS(5, 4)}, .dims = DIMS(5, 4)},    {.shapes = {DIMS(1, 3)}, .dims = DIMS(0, 3)},
    {.shapes = {DIMS(37)}, .dims = DIMS(67, 37)},
};

RECORD(expand) {
    return tg_expand(x[0], call->args->dims);
}

REFERENCE(expand) {
    return array_expand(x[0], call->args->dims);
}

/* The dims are the start, the stop and the step. */
static const op_case slice_cases[] = {
    {.shapes = {DIMS(11, 4)}, .axis = 0, .dims = DIMS(2, 9, 1)},
    {.shapes = {DIMS(4, 11)}, .axis = -1, .dims = DIMS(1, 11, 2)},
    {.shapes = {DIMS(2, 17, 2)}, .axis = 1, .dims = DIMS(-16, -1, 5)},
    {.shapes = {DIMS(7)}, .axis = 0, .dims = DIMS(INT64_MIN, INT64_MAX, 1)},
    {.shapes = {DIMS(7, 2)}, .axis = 0, .dims = DIMS(5, 100, INT64_MAX)},
    {.shapes = {DIMS(7, 2)}, .axis = 0, .dims = DIMS(5, 2, 1)},
    {.shapes = {DIMS(3, 700)}, .axis = 1, .dims = DIMS(33, 690, 3)},
};

RECORD(slice) {
    const int64_t *range = call->args->dims.dims;
    return tg_slice(x[0], call->args->axis, range[0], range[1], range[2]);
}

REFERENCE(slice) {
    const int64_t *range = call->args->dims.dims;
    return array_slice(x[0], call->args->axis, range[0], range[1], range[2]);
}

static const op_case concat_cases[] = {
    {.shapes = {DIMS(2, 4), DIMS(5, 4), DIMS(1, 4)}, .axis = 0},
    {.shapes = {DIMS(2, 4, 5), DIMS(2, 4, 0), DIMS(2, 4, 2)}, .axis = -1},
    {.shapes = {DIMS(0, 2), DIMS(0, 1), DIMS(0, 3)}, .axis = 1},
    {.shapes = {DIMS(0), DIMS(0), DIMS(0)}, .axis = 0},
    {.shapes = {DIMS(3, 67), DIMS(3, 1), DIMS(3, 300)}, .axis = 1},
};

RECORD(concat) {
    return tg_concat(x, 3, call->args->axis);
}

REFERENCE(concat) {
    return array_concat(x, 3, call->args->axis);
}

static const op_case stack_cases[] = {
    {.shapes = {DIMS(5, 4), DIMS(5, 4)}, .axis = 0},
    {.shapes = {DIMS(5, 4), DIMS(5, 4)}, .axis = -1},
    {.shapes = {NO_DIMS, NO_DIMS}, .axis = 0},
};

RECORD(stack) {
    return tg_stack(x, 2, call->args->axis);
}

REFERENCE(stack) {
    return array_stack(x, 2, call->args->axis);
}

#define MOVES .types = ALL_TYPES, .accuracy = EXACT

const op_row shape_rows[] = {
    {OP(reshape, 1), MOVES},
    {OP(flatten, 1), MOVES},
    {OP(squeeze, 1), MOVES},
    {OP(unsqueeze, 1), MOVES},
    {OP(permute, 1), MOVES},
    {OP(transpose, 1), MOVES},
    {OP(expand, 1), MOVES},
    {OP(slice, 1), MOVES},
    {OP(concat, 3), MOVES},
    {OP(stack, 2), MOVES},
    {0},
};
