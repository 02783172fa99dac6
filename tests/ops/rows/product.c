/* The op harness's rows for matrix products. */
#include "tests/ops/harness/row.h"

static const op_case matmul_cases[] = {
    {.shapes = {DIMS(5, 7), DIMS(7, 4)}},
    {.shapes = {DIMS(7), DIMS(7, 4)}},
    {.shapes = {DIMS(5, 7), DIMS(7)}},
    {.shapes = {DIMS(7), DIMS(7)}},
    {.shapes = {DIMS(5, 1), DIMS(1, 4)}},
    {.shapes = {DIMS(4, 2, 5), DIMS(4, 5, 3)}},
    {.shapes = {DIMS(2, 4, 5), DIMS(5, 3)}},
    {.shapes = {DIMS(5), DIMS(2, 5, 4)}},
    {.shapes = {DIMS(2, 1, 2, 5), DIMS(4, 5, 3)}},
    {.shapes = {DIMS(0, 3), DIMS(3, 2)}},
    {.shapes = {DIMS(2, 0), DIMS(0, 5)}},
    {.shapes = {DIMS(35, 131), DIMS(131, 67)}},
};

RECORD(matmul) {
    return tg_matmul(x[0], x[1]);
}

REFERENCE(matmul) {
    return array_matmul(x[0], x[1]);
}

static const op_case linear_cases[] = {
    {.shapes = {DIMS(5, 7), DIMS(4, 7), DIMS(4)}},
    {.shapes = {DIMS(7), DIMS(4, 7), DIMS(4)}},
    {.shapes = {DIMS(2, 4, 5), DIMS(1, 5), DIMS(1)}},
    {.shapes = {DIMS(0, 3), DIMS(2, 3), DIMS(2)}},
    {.shapes = {DIMS(2, 0), DIMS(5, 0), DIMS(5)}},
    {.shapes = {DIMS(19, 131), DIMS(37, 131), DIMS(37)}},
    {.shapes = {DIMS(515, 17), DIMS(19, 17), DIMS(19)}},
};

RECORD(linear) {
    return tg_linear(x[0], x[1], x[2]);
}

REFERENCE(linear) {
    array product = array_matmul(x[0], array_transpose(x[1], 0, 1));
    return x[2].data ? array_zip(plus, product, x[2]) : product;
}

static tg_tensor *record_with_f32_parameters(__attribute__((unused)) const op_call *call,
                                             tg_tensor *const *x) {
    return tg_linear(x[0], tg_cast(x[1], TG_F32), tg_cast(x[2], TG_F32));
}

const op_row product_rows[] = {
    {"linear", record_with_f32_parameters, reference_linear, CASES(linear_cases),
     .operand_count = 3, .types = BF16, .accuracy = ABSOLUTE},
    {OP(matmul, 2), .types = NUMERIC, .accuracy = ABSOLUTE},
    {OP(linear, 2), .types = FLOATS, .accuracy = ABSOLUTE},
    {OP(linear, 3), .types = FLOATS, .accuracy = ABSOLUTE},
    {0},
};
