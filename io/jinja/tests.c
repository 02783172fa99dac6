/* Jinja's tests, as in "x is string". */
#include "io/jinja/builtins.h"
#include "io/jinja/operators.h"

#define TYPE(name) (1 << TG_JINJA_##name)

enum {
    NUMBERS = TYPE(BOOLEAN) | TYPE(INTEGER) | TYPE(REAL),
    /* Jinja's undefined value has a length, items and a call, so it passes for these. */
    SEQUENCES =
        TYPE(UNDEFINED) | TYPE(STRING) | TYPE(LIST) | TYPE(TUPLE) | TYPE(RANGE) | TYPE(DICT),
    ITERABLES = SEQUENCES | TYPE(VIEW) | TYPE(GENERATOR) | TYPE(LOOP),
    CALLABLES = TYPE(UNDEFINED) | TYPE(LOOP) | TYPE(MACRO) | TYPE(FUNCTION) | TYPE(METHOD)
};

static tg_jinja_value has_type(const tg_jinja_call *call) {
    return tg_jinja_boolean(call->builtin->variant & 1 << call->input.type);
}

static tg_jinja_value is_boolean(const tg_jinja_call *call) {
    return tg_jinja_boolean(call->input.type == TG_JINJA_BOOLEAN &&
                            call->input.integer == call->builtin->variant);
}

static tg_jinja_value compares(const tg_jinja_call *call) {
    if (call->values[0].type == TG_JINJA_ABSENT)
        tg_jinja_reject(call->run, call->builtin->name, call->values[0]);
    return tg_jinja_operate(call->run, (tg_jinja_operator)call->builtin->variant, call->input,
                            call->values[0]);
}

static tg_jinja_value leaves(const tg_jinja_call *call, tg_jinja_value divisor, int remainder) {
    tg_jinja_value rest = tg_jinja_operate(call->run, TG_JINJA_REMAINDER, call->input, divisor);
    return tg_jinja_boolean(tg_jinja_as_real(rest) == remainder);
}

static tg_jinja_value has_parity(const tg_jinja_call *call) {
    return leaves(call, tg_jinja_integer(2), call->builtin->variant);
}

static tg_jinja_value is_divisible(const tg_jinja_call *call) {
    return leaves(call, call->values[0], 0);
}

static tg_jinja_value is_same(const tg_jinja_call *call) {
    tg_jinja_value one = call->input, other = call->values[0];
    if (one.type != other.type || one.type == TG_JINJA_UNDEFINED) return tg_jinja_boolean(false);
    return tg_jinja_boolean(one.size == other.size && one.integer == other.integer);
}

const tg_jinja_builtin tg_jinja_tests[] = {
    {"defined", has_type, ~TYPE(UNDEFINED), {0}},
    {"undefined", has_type, TYPE(UNDEFINED), {0}},
    {"none", has_type, TYPE(NONE), {0}},
    {"boolean", has_type, TYPE(BOOLEAN), {0}},
    {"integer", has_type, TYPE(INTEGER), {0}},
    {"float", has_type, TYPE(REAL), {0}},
    {"number", has_type, NUMBERS, {0}},
    {"string", has_type, TYPE(STRING), {0}},
    {"mapping", has_type, TYPE(DICT), {0}},
    {"sequence", has_type, SEQUENCES, {0}},
    {"iterable", has_type, ITERABLES, {0}},
    {"callable", has_type, CALLABLES, {0}},
    {"true", is_boolean, true, {0}},
    {"false", is_boolean, false, {0}},
    {"even", has_parity, 0, {0}},
    {"odd", has_parity, 1, {0}},
    {"divisibleby", is_divisible, 0, {"num"}},
    {"sameas", is_same, 0, {"other"}},
    {"in", compares, TG_JINJA_IN, {"seq"}},
    {"equalto", compares, TG_JINJA_EQUAL, {"other"}},
    {"eq", compares, TG_JINJA_EQUAL, {"other"}},
    {"==", compares, TG_JINJA_EQUAL, {"other"}},
    {"ne", compares, TG_JINJA_UNEQUAL, {"other"}},
    {"!=", compares, TG_JINJA_UNEQUAL, {"other"}},
    {"lt", compares, TG_JINJA_LESS, {"other"}},
    {"<", compares, TG_JINJA_LESS, {"other"}},
    {"le", compares, TG_JINJA_AT_MOST, {"other"}},
    {"<=", compares, TG_JINJA_AT_MOST, {"other"}},
    {"gt", compares, TG_JINJA_GREATER, {"other"}},
    {">", compares, TG_JINJA_GREATER, {"other"}},
    {"ge", compares, TG_JINJA_AT_LEAST, {"other"}},
    {">=", compares, TG_JINJA_AT_LEAST, {"other"}},
    {0},
};
