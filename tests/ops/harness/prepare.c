/* Draws a trial's operands, and works out its result and how far from it the library may be. */
#include "tests/ops/harness/trial.h"
#include "tests/support/dice.h"

#include <float.h>
#include <math.h>

static const double extremes[] = {
    0,     -0.0,   1,     -1,    0.5, -0.5, 1.5,  2.5,   -2.5, 2,     -3,       1e-3,      -1e-4,
    1e-10, -1e-20, 1e-30, 6,     -6,  10,   -10,  25,    -25,  80,    -80,      100,       -100,
    255.5, 1000,   -1000, 70000, 3e9, -3e9, 1e19, -1e19, 1e30, -1e30, INFINITY, -INFINITY, NAN};

static double draw(dice *die, const op_call *call, operand_kind kind, bool is_float) {
    const tg_shape *first = &call->args->shapes[0];
    if (kind == CONDITION || call->dtype == TG_BOOL) return roll(die, 2);
    if (kind == LABELS)
        return roll(die, 5) ? roll(die, first->dims[first->rank - 1]) : TG_IGNORED_LABEL;
    if (call->args->extremes) return extremes[roll(die, COUNT(extremes))];
    if (kind == POSITIVE) return is_float ? roll_between(die, 0.25, 3) : 1 + roll(die, 4);
    if (kind == COARSE) return (roll(die, 9) - 4) / 2.0;
    if (is_float) return roll_between(die, -2, 2);
    return call->dtype == TG_U8 ? roll(die, 10) : roll(die, 19) - 9;
}

static double draw_first_key(dice *die, array x, int64_t i) {
    int64_t length = x.shape.dims[x.shape.rank - 1], token = i % length;
    return token == 0 || roll(die, 2 + length / 4) == 0 ? (double)token : x.data[i - 1];
}

static tg_dtype operand_type(operand_kind kind, tg_dtype on_trial) {
    if (kind == CONDITION) return TG_BOOL;
    if (kind == FIRST_KEYS) return TG_I32;
    return kind == LABELS ? TG_I64 : on_trial;
}

static tg_dtype result_type(const op_call *call) {
    bool is_float = tg_dtype_is_float(call->dtype);
    switch (call->row->result) {
    case SAME_TYPE: break;
    case TO_FLOAT: return is_float ? call->dtype : TG_F32;
    case TO_BOOL: return TG_BOOL;
    case TO_I64: return TG_I64;
    case TO_TOTAL: return is_float ? call->dtype : TG_I64;
    case TO_LOSS: return call->dtype == TG_F64 ? TG_F64 : TG_F32;
    case TO_ARGUMENT: return call->args->dtype;
    }
    return call->dtype;
}

/* Below this, numbers lose digits or may be flushed to zero. */
static double underflow_error(tg_dtype dtype) {
    if (dtype == TG_F16) return 0x1p-24;
    return dtype == TG_F64 ? DBL_MIN : FLT_MIN;
}

/* Narrow types are computed in f32 and rounded when stored. Our answer is rounded too, so the two
 * may be a whole unit in the last place apart, which is twice the unit roundoff. */
static double tolerance(accuracy kind, tg_dtype dtype, double value, int64_t terms) {
    if (kind == EXACT || !tg_dtype_is_float(dtype)) return 0;
    double stored = fabs(value), computed = fabs(value);
    if (kind == ABSOLUTE) {
        /* A sum of random signs grows as the root of its length, and its error at most linearly. */
        stored += terms ? sqrt((double)terms) : 0;
        computed += 1 + (double)terms;
    }
    return 2 * unit_roundoff(dtype) * stored + 8 * arithmetic_roundoff(dtype) * computed +
           underflow_error(dtype);
}

static expectation expect_result(const trial *prepared) {
    const op_row *row = prepared->call.row;
    array exact = row->reference(&prepared->call, prepared->operands);
    expectation result = {array_rounded(exact, prepared->result_type), array_zeros(exact.shape)};
    for (int64_t i = 0; i < exact.count; i++)
        result.tolerances.data[i] =
            tolerance(row->accuracy, prepared->result_type, exact.data[i], exact.terms);
    return result;
}

trial prepare_trial(op_call call, uint64_t seed) {
    const op_row *row = call.row;
    dice die = {seed};
    trial prepared = {.call = call, .result_type = result_type(&call)};
    for (int k = 0; k < row->operand_count; k++) {
        tg_dtype dtype = prepared.operand_types[k] = operand_type(row->operands[k], call.dtype);
        array x = prepared.operands[k] = array_zeros(call.args->shapes[k]);
        for (int64_t i = 0; i < x.count; i++)
            x.data[i] = row->operands[k] == FIRST_KEYS
                            ? draw_first_key(&die, x, i)
                            : round_to(dtype, draw(&die, &call, row->operands[k],
                                                   tg_dtype_is_float(dtype)));
    }
    prepared.result = expect_result(&prepared);

    if (row->no_gradient || call.args->extremes || !tg_dtype_is_float(call.dtype) ||
        !tg_dtype_is_float(prepared.result_type))
        return prepared;
    prepared.seed = array_zeros(prepared.result.values.shape);
    for (int64_t i = 0; i < prepared.seed.count; i++)
        prepared.seed.data[i] = round_to(prepared.result_type, roll_between(&die, -1, 1));
    for (int k = 0; k < row->operand_count; k++)
        if (tg_dtype_is_float(prepared.operand_types[k]))
            prepared.gradients[k] = expect_gradient(&prepared, k);
    return prepared;
}
