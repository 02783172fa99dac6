/* Python's operators. Integers have 64 bits here, and a result past them is an error. */
#include "io/jinja/operators.h"

#include <math.h>

#include "io/jinja/builtins.h"
#include "io/jinja/printing.h"
#include "io/jinja/strings.h"

const char *const tg_jinja_operator_words[] = {
    [TG_JINJA_EQUAL] = "==",   [TG_JINJA_UNEQUAL] = "!=",      [TG_JINJA_LESS] = "<",
    [TG_JINJA_AT_MOST] = "<=", [TG_JINJA_GREATER] = ">",       [TG_JINJA_AT_LEAST] = ">=",
    [TG_JINJA_IN] = "in",      [TG_JINJA_NOT_IN] = "not in",   [TG_JINJA_ADD] = "+",
    [TG_JINJA_SUBTRACT] = "-", [TG_JINJA_JOIN] = "~",          [TG_JINJA_MULTIPLY] = "*",
    [TG_JINJA_DIVIDE] = "/",   [TG_JINJA_FLOOR_DIVIDE] = "//", [TG_JINJA_REMAINDER] = "%",
    [TG_JINJA_POWER] = "**",   [TG_JINJA_SIGN] = "a sign"};

static bool contains(tg_jinja_run *run, tg_jinja_value whole, tg_jinja_value part) {
    if (whole.type == TG_JINJA_STRING)
        return tg_jinja_search(run, whole, 0, tg_jinja_need_string(run, "'in' a string", part)) !=
               SIZE_MAX;
    if (whole.type == TG_JINJA_DICT) return tg_jinja_find(run, whole, part) != NULL;
    if (whole.type == TG_JINJA_UNDEFINED) return false;
    if (!tg_jinja_has_items(whole)) tg_jinja_reject(run, "'in'", whole);
    for (size_t i = 0; i < whole.size; i++)
        if (tg_jinja_equal(run, tg_jinja_item(whole, i), part)) return true;
    return false;
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result)) return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
    }
    return false;
}

static tg_jinja_value on_integers(tg_jinja_run *run, tg_jinja_operator operation, int64_t left,
                                  int64_t right) {
    int64_t result = 0;
    bool overflows = false;
    switch (operation) {
    case TG_JINJA_ADD: overflows = __builtin_add_overflow(left, right, &result); break;
    case TG_JINJA_SUBTRACT: overflows = __builtin_sub_overflow(left, right, &result); break;
    case TG_JINJA_SIGN:
    case TG_JINJA_MULTIPLY: overflows = __builtin_mul_overflow(left, right, &result); break;
    case TG_JINJA_POWER: overflows = power_overflows(left, right, &result); break;
    default:
        overflows = left == INT64_MIN && right == -1;
        if (overflows) break;
        /* Python rounds a quotient down, and C towards zero. */
        bool rounds_up = left % right != 0 && (left < 0) != (right < 0);
        result = operation == TG_JINJA_REMAINDER ? left % right + (rounds_up ? right : 0)
                                                 : left / right - rounds_up;
    }
    if (overflows) tg_jinja_fail(run, "an integer past 64 bits is not supported");
    return tg_jinja_integer(result);
}

static tg_jinja_value on_numbers(tg_jinja_run *run, tg_jinja_operator operation,
                                 tg_jinja_value left, tg_jinja_value right) {
    double a = tg_jinja_as_real(left), b = tg_jinja_as_real(right);
    if (operation >= TG_JINJA_DIVIDE && operation <= TG_JINJA_REMAINDER && b == 0)
        tg_jinja_fail(run, "division by zero");
    if (tg_jinja_is_whole(left) && tg_jinja_is_whole(right) && operation != TG_JINJA_DIVIDE &&
        (operation != TG_JINJA_POWER || b >= 0))
        return on_integers(run, operation, left.integer, right.integer);
    switch (operation) {
    case TG_JINJA_ADD: return tg_jinja_real(a + b);
    case TG_JINJA_SUBTRACT: return tg_jinja_real(a - b);
    case TG_JINJA_SIGN:
    case TG_JINJA_MULTIPLY: return tg_jinja_real(a * b);
    case TG_JINJA_DIVIDE: return tg_jinja_real(a / b);
    case TG_JINJA_POWER: return tg_jinja_real(pow(a, b));
    default: break;
    }
    tg_jinja_spend(run, 64);
    double rest = fmod(a, b);
    rest = rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
    return tg_jinja_real(operation == TG_JINJA_REMAINDER ? rest : round((a - rest) / b));
}

static bool is_sequence(tg_jinja_value value) {
    return value.type >= TG_JINJA_STRING && value.type <= TG_JINJA_TUPLE;
}

static void extend(tg_jinja_run *run, tg_jinja_value *sequence, tg_jinja_value more) {
    if (more.type == TG_JINJA_STRING)
        tg_jinja_append(run, sequence, more);
    else
        for (size_t i = 0; i < more.size; i++) tg_jinja_push(run, sequence, more.items[i]);
}

static tg_jinja_value add_sequences(tg_jinja_run *run, tg_jinja_value left, tg_jinja_value right) {
    if (left.is_markup || right.is_markup) {
        left = tg_jinja_escape(run, left);
        right = tg_jinja_escape(run, right);
    }
    if (left.size == 0) return right;
    extend(run, &left, right);
    return left;
}

static tg_jinja_value repeat(tg_jinja_run *run, tg_jinja_value sequence, int64_t count) {
    tg_jinja_value result =
        sequence.type == TG_JINJA_STRING ? tg_jinja_string("") : tg_jinja_empty(sequence.type);
    for (int64_t i = 0; i < count && sequence.size > 0; i++) extend(run, &result, sequence);
    return result;
}

tg_jinja_value tg_jinja_operate(tg_jinja_run *run, tg_jinja_operator operation, tg_jinja_value left,
                                tg_jinja_value right) {
    switch (operation) {
    case TG_JINJA_EQUAL: return tg_jinja_boolean(tg_jinja_equal(run, left, right));
    case TG_JINJA_UNEQUAL: return tg_jinja_boolean(!tg_jinja_equal(run, left, right));
    case TG_JINJA_LESS: return tg_jinja_boolean(tg_jinja_compare(run, left, right) < 0);
    case TG_JINJA_AT_MOST: return tg_jinja_boolean(tg_jinja_compare(run, left, right) <= 0);
    case TG_JINJA_GREATER: return tg_jinja_boolean(tg_jinja_compare(run, left, right) > 0);
    case TG_JINJA_AT_LEAST: return tg_jinja_boolean(tg_jinja_compare(run, left, right) >= 0);
    case TG_JINJA_IN: return tg_jinja_boolean(contains(run, right, left));
    case TG_JINJA_NOT_IN: return tg_jinja_boolean(!contains(run, right, left));
    case TG_JINJA_JOIN:
        left = tg_jinja_to_string(run, left);
        right = tg_jinja_to_string(run, right);
        left.is_markup = right.is_markup = false;
        return add_sequences(run, left, right);
    default: break;
    }
    if (tg_jinja_is_number(left) && tg_jinja_is_number(right))
        return on_numbers(run, operation, left, right);
    if (operation == TG_JINJA_ADD && is_sequence(left) && left.type == right.type)
        return add_sequences(run, left, right);
    if (operation == TG_JINJA_MULTIPLY && is_sequence(left) && tg_jinja_is_whole(right))
        return repeat(run, left, right.integer);
    if (operation == TG_JINJA_MULTIPLY && is_sequence(right) && tg_jinja_is_whole(left))
        return repeat(run, right, left.integer);
    const char *word = tg_jinja_operator_words[operation];
    if (left.type == TG_JINJA_UNDEFINED) tg_jinja_reject(run, word, left);
    if (right.type == TG_JINJA_UNDEFINED || operation == TG_JINJA_SIGN)
        tg_jinja_reject(run, word, right);
    if (operation == TG_JINJA_REMAINDER && left.type == TG_JINJA_STRING)
        tg_jinja_fail(run, "formatting a string with '%%' is not supported");
    tg_jinja_fail(run, "'%s' cannot take %s and %s", word, tg_jinja_type_phrase(left),
                  tg_jinja_type_phrase(right));
}

static tg_jinja_value loop_attribute(tg_jinja_value loop, tg_jinja_value name) {
    tg_jinja_value list = loop.items[0];
    int64_t at = loop.items[1].integer, count = (int64_t)list.size;
    if (tg_jinja_is_text(name, "index0")) return tg_jinja_integer(at);
    if (tg_jinja_is_text(name, "index")) return tg_jinja_integer(at + 1);
    if (tg_jinja_is_text(name, "first")) return tg_jinja_boolean(at == 0);
    if (tg_jinja_is_text(name, "last")) return tg_jinja_boolean(at == count - 1);
    if (tg_jinja_is_text(name, "length")) return tg_jinja_integer(count);
    if (tg_jinja_is_text(name, "revindex")) return tg_jinja_integer(count - at);
    if (tg_jinja_is_text(name, "revindex0")) return tg_jinja_integer(count - at - 1);
    if (tg_jinja_is_text(name, "depth")) return tg_jinja_integer(1);
    if (tg_jinja_is_text(name, "depth0")) return tg_jinja_integer(0);
    if (tg_jinja_is_text(name, "previtem") && at > 0) return tg_jinja_item(list, (size_t)at - 1);
    if (tg_jinja_is_text(name, "nextitem") && at < count - 1)
        return tg_jinja_item(list, (size_t)at + 1);
    return tg_jinja_undefined(name);
}

tg_jinja_value tg_jinja_attribute(tg_jinja_run *run, tg_jinja_value owner, tg_jinja_value name) {
    if (owner.type == TG_JINJA_UNDEFINED) tg_jinja_reject(run, "an attribute", owner);
    if (owner.type == TG_JINJA_LOOP) return loop_attribute(owner, name);
    const tg_jinja_builtin *method = tg_jinja_find_method(owner, name);
    if (method) {
        tg_jinja_value bound = {.type = TG_JINJA_METHOD,
                                .builtin = method,
                                .items = tg_jinja_allocate(run, 1, sizeof owner)};
        bound.items[0] = owner;
        return bound;
    }
    if (owner.type == TG_JINJA_NAMESPACE) owner = owner.items[0];
    const tg_jinja_value *found =
        owner.type == TG_JINJA_DICT ? tg_jinja_find(run, owner, name) : NULL;
    return found ? *found : tg_jinja_undefined(name);
}

/* The `count` characters from the one at `position` on. */
static tg_jinja_value characters(tg_jinja_value string, int64_t position, int64_t count) {
    size_t start = 0, end;
    for (; position > 0; position--) start = tg_jinja_after(string, start);
    for (end = start; count > 0; count--) end = tg_jinja_after(string, end);
    return tg_jinja_substring(string, start, end);
}

static bool takes_index(tg_jinja_value value) {
    return is_sequence(value) || value.type == TG_JINJA_RANGE;
}

static int64_t length_of(tg_jinja_run *run, tg_jinja_value sequence) {
    if (sequence.type != TG_JINJA_STRING) return (int64_t)sequence.size;
    tg_jinja_spend(run, sequence.size / 4);
    return (int64_t)tg_jinja_count_characters(run, sequence);
}

tg_jinja_value tg_jinja_subscript(tg_jinja_run *run, tg_jinja_value owner, tg_jinja_value key) {
    if (owner.type == TG_JINJA_UNDEFINED) tg_jinja_reject(run, "an index", owner);
    const tg_jinja_value *found =
        owner.type == TG_JINJA_DICT ? tg_jinja_find(run, owner, key) : NULL;
    if (found) return *found;
    if (key.type == TG_JINJA_STRING) return tg_jinja_attribute(run, owner, key);
    if (!takes_index(owner) || !tg_jinja_is_whole(key)) return tg_jinja_undefined(key);
    int64_t length = length_of(run, owner),
            at = key.integer < 0 ? key.integer + length : key.integer;
    if (at < 0 || at >= length) return tg_jinja_undefined(key);
    return owner.type == TG_JINJA_STRING ? characters(owner, at, 1)
                                         : tg_jinja_item(owner, (size_t)at);
}

static int64_t clamp_bound(tg_jinja_run *run, tg_jinja_value bound, int64_t length,
                           bool is_backward, bool is_start) {
    int64_t lowest = is_backward ? -1 : 0, highest = length + lowest;
    if (!tg_jinja_is_given(bound)) return is_start == is_backward ? highest : lowest;
    int64_t at = tg_jinja_need_integer(run, "a slice", bound);
    if (at < 0) at += length;
    return at < lowest ? lowest : at > highest ? highest : at;
}

tg_jinja_value tg_jinja_slice(tg_jinja_run *run, tg_jinja_value owner, tg_jinja_value start,
                              tg_jinja_value stop, tg_jinja_value step) {
    if (!takes_index(owner)) tg_jinja_reject(run, "a slice", owner);
    int64_t stride = tg_jinja_is_given(step) ? tg_jinja_need_integer(run, "a slice", step) : 1;
    if (stride == 0) tg_jinja_fail(run, "a slice's step cannot be zero");
    int64_t length = length_of(run, owner);
    int64_t first = clamp_bound(run, start, length, stride < 0, true);
    int64_t span = clamp_bound(run, stop, length, stride < 0, false) - first;
    int64_t count = stride > 0 ? (span > 0 ? (span - 1) / stride + 1 : 0)
                               : (span < 0 ? (span + 1) / stride + 1 : 0);
    if (owner.type == TG_JINJA_STRING && stride == 1) return characters(owner, first, count);
    if (owner.type != TG_JINJA_RANGE && stride == 1 && count > 0) {
        owner.items += first;
        owner.size = (size_t)count;
        return owner;
    }
    tg_jinja_value items = tg_jinja_iterate(run, owner);
    tg_jinja_value result =
        owner.type == TG_JINJA_STRING
            ? tg_jinja_string("")
            : tg_jinja_empty(owner.type == TG_JINJA_TUPLE ? TG_JINJA_TUPLE : TG_JINJA_LIST);
    for (int64_t i = 0; i < count; i++) {
        tg_jinja_value item = tg_jinja_item(items, (size_t)(first + i * stride));
        if (owner.type == TG_JINJA_STRING)
            tg_jinja_append(run, &result, item);
        else
            tg_jinja_push(run, &result, item);
    }
    return result;
}
