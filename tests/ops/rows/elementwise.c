/* The op harness's rows for element-wise ops and casts, and for chains of them that fuse. */
#include "tests/ops/harness/row.h"

#include <math.h>

static const op_case unary_cases[] = {
    {.shapes = {NO_DIMS}},
    {.shapes = {DIMS(3, 0)}},
    {.shapes = {DIMS(5, 7)}},
    {.shapes = {DIMS(2, 1091)}},
    {.shapes = {DIMS(401)}, .extremes = true},
};

RECORD(unary) {
    return call->row->function.unary(x[0]);
}

REFERENCE(unary) {
    array result = array_copy(x[0]);
    for (int64_t i = 0; i < result.count; i++)
        result.data[i] = call->row->formula.unary(result.data[i]);
    return result;
}

static const op_case binary_cases[] = {
    {.shapes = {NO_DIMS, NO_DIMS}},          {.shapes = {DIMS(0, 3), DIMS(3)}},
    {.shapes = {DIMS(5, 7), DIMS(5, 7)}},    {.shapes = {DIMS(4, 5), NO_DIMS}},
    {.shapes = {DIMS(2, 1, 5), DIMS(4, 1)}}, {.shapes = {DIMS(1091), DIMS(2, 1091)}},
    {.shapes = {DIMS(19, 37), DIMS(19, 1)}}, {.shapes = {DIMS(4001), DIMS(4001)}, .extremes = true},
};

RECORD(binary) {
    return call->row->function.binary(x[0], x[1]);
}

REFERENCE(binary) {
    return array_zip(call->row->formula.binary, x[0], x[1]);
}

static const op_case whole_number_cases[] = {
    {.shapes = {NO_DIMS}, .numbers = {3}},
    {.shapes = {DIMS(0)}, .numbers = {3}},
    {.shapes = {DIMS(5, 4)}, .numbers = {0}},
    {.shapes = {DIMS(5, 4)}, .numbers = {1}},
    {.shapes = {DIMS(1091)}, .numbers = {2}},
    {.shapes = {DIMS(401)}, .numbers = {3}, .extremes = true},
};

static const op_case fraction_cases[] = {
    {.shapes = {DIMS(5, 4)}, .numbers = {0.5}},
    {.shapes = {DIMS(5, 4)}, .numbers = {-0.5}},
    {.shapes = {DIMS(1091)}, .numbers = {1.1}},
};

RECORD(with_number) {
    return call->row->function.with_number(x[0], call->args->numbers[0]);
}

/* The number takes the result's type. */
REFERENCE(with_number) {
    tg_dtype dtype = tg_dtype_is_float(call->dtype) ? call->dtype : TG_F32;
    array number = array_full(TG_SCALAR, round_to(dtype, call->args->numbers[0]));
    return array_zip(call->row->formula.binary, x[0], number);
}

static const op_case clamp_cases[] = {
    {.shapes = {DIMS(5, 7)}, .numbers = {1, 4}},
    {.shapes = {DIMS(5, 4)}, .numbers = {-INFINITY, 1}},
    {.shapes = {DIMS(1091)}, .numbers = {0, INFINITY}},
    {.shapes = {DIMS(401)}, .numbers = {-1, 2}, .extremes = true},
};

RECORD(clamp) {
    return tg_clamp(x[0], call->args->numbers[0], call->args->numbers[1]);
}

REFERENCE(clamp) {
    array result = array_copy(x[0]);
    for (int64_t i = 0; i < result.count; i++)
        result.data[i] =
            smaller(larger(result.data[i], call->args->numbers[0]), call->args->numbers[1]);
    return result;
}

static const op_case where_cases[] = {
    {.shapes = {DIMS(5, 7), DIMS(5, 7), DIMS(5, 7)}},
    {.shapes = {DIMS(4, 1), DIMS(2, 1, 5), NO_DIMS}},
    {.shapes = {DIMS(0), DIMS(2, 0), DIMS(1)}},
    {.shapes = {DIMS(2, 1091), DIMS(1091), DIMS(2, 1)}},
    {.shapes = {DIMS(401), DIMS(401), DIMS(401)}, .extremes = true},
};

RECORD(where) {
    return tg_where(x[0], x[1], x[2]);
}

REFERENCE(where) {
    tg_shape shape = broadcast_shapes(x[0].shape, broadcast_shapes(x[1].shape, x[2].shape));
    array result = array_zeros(shape);
    tg_shape index = first_index(shape);
    for (int64_t i = 0; i < result.count; i++, next_index(&index, shape))
        result.data[i] = *array_at(*array_at(x[0], &index) != 0 ? x[1] : x[2], &index);
    return result;
}

#define CASTS_TO(type)                                                                             \
    {.shapes = {DIMS(5, 4)}, .dtype = (type)}, {.shapes = {DIMS(1091)}, .dtype = (type)}, {        \
        .shapes = {DIMS(401)}, .dtype = (type), .extremes = true                                   \
    }

static const op_case cast_cases[] = {
    CASTS_TO(TG_F32), CASTS_TO(TG_F64), CASTS_TO(TG_BF16), CASTS_TO(TG_F16),
    CASTS_TO(TG_I32), CASTS_TO(TG_I64), CASTS_TO(TG_U8),   CASTS_TO(TG_BOOL),
};

RECORD(cast) {
    return tg_cast(x[0], call->args->dtype);
}

/* The harness rounds to the result's type. */
REFERENCE(cast) {
    return x[0];
}

/* A value used twice, a broadcast and a comparison, all of which can fuse into one kernel. */
RECORD(chain) {
    tg_tensor *sum = tg_add(x[0], x[1]);
    return tg_where(tg_less(x[0], x[1]), tg_mul(tg_tanh(sum), sum), tg_neg(x[1]));
}

REFERENCE(chain) {
    array a = array_expand(x[0], broadcast_shapes(x[0].shape, x[1].shape));
    array b = array_expand(x[1], a.shape), result = array_zip(plus, a, b);
    for (int64_t i = 0; i < result.count; i++)
        result.data[i] = a.data[i] < b.data[i] ? tanh(result.data[i]) * result.data[i] : -b.data[i];
    return result;
}

/* On a GPU the gate is worked out by each of its readers, and the two gradients share one pass. */
RECORD(gated) {
    return tg_mul(tg_silu(x[0]), x[1]);
}

REFERENCE(gated) {
    array gates = array_copy(x[0]);
    for (int64_t i = 0; i < gates.count; i++) gates.data[i] /= 1 + exp(-gates.data[i]);
    return array_zip(times, gates, x[1]);
}

static const op_case gated_cases[] = {{.shapes = {DIMS(5, 7), DIMS(5, 7)}},
                                      {.shapes = {DIMS(2, 1091), DIMS(2, 1091)}},
                                      {.shapes = {DIMS(19, 37), DIMS(19, 1)}}};

#define FORMULA(name, expression)                                                                  \
    static double name(double x) {                                                                 \
        return expression;                                                                         \
    }
#define FORMULA_OF_TWO(name, expression)                                                           \
    static double name(double a, double b) {                                                       \
        return expression;                                                                         \
    }

static const op_case map_elements_cases[] = {
    {.shapes = {DIMS(5, 2, 7)}}, {.shapes = {NO_DIMS}}, {.shapes = {DIMS(0, 3)}}};

static double triple(void *context, double x) {
    (void)context;
    return 3 * x;
}

RECORD(map_elements) {
    return tg_map_elements(x[0], triple, NULL);
}

REFERENCE(map_elements) {
    return array_zip(times, x[0], array_full(TG_SCALAR, 3));
}

// clang-format off
FORMULA(negative, -x)
FORMULA(sign, (x > 0) - (x < 0))
FORMULA(square, x * x)
FORMULA(reciprocal, 1 / x)
FORMULA(rsqrt, 1 / sqrt(x))
FORMULA(sigmoid, 1 / (1 + exp(-x)))
FORMULA(relu, larger(x, 0))
FORMULA(silu, x * sigmoid(x))
FORMULA(gelu, x * erfc(-x / sqrt(2)) / 2)
FORMULA(gelu_tanh, x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2)
FORMULA(is_zero, x == 0)
FORMULA(is_finite, isfinite(x) != 0)
FORMULA_OF_TWO(minus, a - b)
FORMULA_OF_TWO(over, a / b)
FORMULA_OF_TWO(equal, a == b)
FORMULA_OF_TWO(not_equal, a != b)
FORMULA_OF_TWO(less, a < b)
FORMULA_OF_TWO(less_equal, a <= b)
FORMULA_OF_TWO(greater, a > b)
FORMULA_OF_TWO(greater_equal, a >= b)
FORMULA_OF_TWO(both, a != 0 && b != 0)
FORMULA_OF_TWO(either, a != 0 || b != 0)

#define ELEMENTWISE(op, kind, operands)                                                            \
    .name = #op, .record = record_##kind, .reference = reference_##kind,                           \
    .function.kind = tg_##op, .operand_count = (operands), .is_elementwise = true
#define UNARY(op, f) ELEMENTWISE(op, unary, 1), .formula.unary = (f), CASES(unary_cases)
#define BINARY(op, f) ELEMENTWISE(op, binary, 2), .formula.binary = (f), CASES(binary_cases)
#define WITH_NUMBER(op, f, cases) ELEMENTWISE(op, with_number, 1), .formula.binary = (f), CASES(cases)

#define EXACTLY .types = NUMERIC, .accuracy = EXACT
#define REAL .types = NUMERIC, .result = TO_FLOAT
#define PREDICATE .types = ALL_TYPES, .operands = {COARSE, COARSE}, .result = TO_BOOL, .no_gradient = true

const op_row elementwise_rows[] = {
    {UNARY(neg, negative),          EXACTLY},
    {UNARY(abs, fabs),              EXACTLY},
    {UNARY(sign, sign),             EXACTLY},
    {UNARY(floor, floor),           EXACTLY},
    {UNARY(ceil, ceil),             EXACTLY},
    {UNARY(round, nearbyint),       EXACTLY},
    {UNARY(relu, relu),             EXACTLY},
    {UNARY(square, square),         .types = NUMERIC},
    {UNARY(reciprocal, reciprocal), REAL, .operands = {POSITIVE}},
    {UNARY(sqrt, sqrt),             REAL, .operands = {POSITIVE}},
    {UNARY(rsqrt, rsqrt),           REAL, .operands = {POSITIVE}},
    {UNARY(log, log),               REAL, .operands = {POSITIVE}},
    {UNARY(log1p, log1p),           REAL, .operands = {POSITIVE}},
    {UNARY(exp, exp),               REAL},
    {UNARY(sin, sin),               REAL},
    {UNARY(cos, cos),               REAL},
    {UNARY(erf, erf),               REAL},
    {UNARY(tanh, tanh),             REAL},
    {UNARY(sigmoid, sigmoid),       REAL},
    {UNARY(silu, silu),             REAL},
    {UNARY(gelu, gelu),             REAL, .accuracy = ABSOLUTE},
    {UNARY(gelu_tanh, gelu_tanh),   REAL, .accuracy = ABSOLUTE},
    {UNARY(logical_not, is_zero),   PREDICATE},
    {UNARY(is_finite, is_finite),   PREDICATE},

    {BINARY(add, plus),                    .types = NUMERIC},
    {BINARY(sub, minus),                   .types = NUMERIC},
    {BINARY(mul, times),                   .types = NUMERIC},
    {BINARY(div, over),                    REAL, .operands = {SIGNED, POSITIVE}},
    {BINARY(pow, pow),                     .types = FLOATS, .operands = {POSITIVE, SIGNED}},
    {BINARY(pow, pow),                     .types = INTEGERS, .operands = {SIGNED, POSITIVE}, .no_gradient = true},
    {BINARY(maximum, larger),              EXACTLY},
    {BINARY(minimum, smaller),             EXACTLY},
    {BINARY(equal, equal),                 PREDICATE},
    {BINARY(not_equal, not_equal),         PREDICATE},
    {BINARY(less, less),                   PREDICATE},
    {BINARY(less_equal, less_equal),       PREDICATE},
    {BINARY(greater, greater),             PREDICATE},
    {BINARY(greater_equal, greater_equal), PREDICATE},
    {BINARY(logical_and, both),            PREDICATE},
    {BINARY(logical_or, either),           PREDICATE},

    {WITH_NUMBER(add_scalar, plus, whole_number_cases),  .types = NUMERIC},
    {WITH_NUMBER(mul_scalar, times, whole_number_cases), .types = NUMERIC},
    {WITH_NUMBER(pow_scalar, pow, whole_number_cases),   .types = NUMERIC},
    {WITH_NUMBER(add_scalar, plus, fraction_cases),      REAL, .operands = {POSITIVE}},
    {WITH_NUMBER(mul_scalar, times, fraction_cases),     REAL},
    {WITH_NUMBER(pow_scalar, pow, fraction_cases),       REAL, .operands = {POSITIVE}},

    {OP(clamp, 1), .is_elementwise = true, EXACTLY},
    {OP(where, 3), .is_elementwise = true, .types = ALL_TYPES, .accuracy = EXACT, .operands = {CONDITION}},
    {OP(cast, 1),  .is_elementwise = true, .types = ALL_TYPES, .accuracy = EXACT, .result = TO_ARGUMENT},
    {OP(map_elements, 1), .no_gradient = true, .needs_cpu = true, .types = ALL_TYPES, .accuracy = EXACT},
    {OP(gated, 2), .is_elementwise = true, .types = F32 | F64},
    {.name = "chain", .record = record_chain, .reference = reference_chain, CASES(binary_cases),
     .operand_count = 2, .is_elementwise = true, .types = F32 | F64},
    {0},
};
// clang-format on
