/* The filters that take a string, a number or any one value. */
#include <math.h>

#include "io/jinja/builtins.h"
#include "io/jinja/operators.h"
#include "io/jinja/printing.h"
#include "io/jinja/strings.h"

static tg_jinja_value text_of(const tg_jinja_call *call) {
    return tg_jinja_to_string(call->run, call->input);
}

static tg_jinja_value or_else(tg_jinja_value argument, tg_jinja_value otherwise) {
    return argument.type == TG_JINJA_ABSENT ? otherwise : argument;
}

static tg_jinja_value with_default(const tg_jinja_call *call) {
    bool is_missing = call->input.type == TG_JINJA_UNDEFINED ||
                      (tg_jinja_is_true(call->values[1]) && !tg_jinja_is_true(call->input));
    return is_missing ? or_else(call->values[0], tg_jinja_string("")) : call->input;
}

static tg_jinja_value length(const tg_jinja_call *call) {
    tg_jinja_value value = call->input;
    if (value.type == TG_JINJA_UNDEFINED) return tg_jinja_integer(0);
    if (value.type == TG_JINJA_STRING)
        return tg_jinja_integer((int64_t)tg_jinja_count_characters(call->run, value));
    if (value.type < TG_JINJA_LIST || value.type > TG_JINJA_DICT ||
        value.type == TG_JINJA_GENERATOR)
        tg_jinja_reject(call->run, "length", value);
    return tg_jinja_integer((int64_t)value.size);
}

static tg_jinja_value to_json(const tg_jinja_call *call) {
    const tg_jinja_value *given = call->values;
    return tg_jinja_to_json(call->run, call->input,
                            (tg_jinja_json_options){given[0], given[1], given[2], given[3]});
}

static tg_jinja_value safe(const tg_jinja_call *call) {
    tg_jinja_value text = text_of(call);
    text.is_markup = true;
    return text;
}

static tg_jinja_value escape(const tg_jinja_call *call) {
    return tg_jinja_escape(call->run, text_of(call));
}

static tg_jinja_value trim(const tg_jinja_call *call) {
    return tg_jinja_strip(call->run, text_of(call), call->values[0], TG_JINJA_BOTH_ENDS);
}

static tg_jinja_value change_case(const tg_jinja_call *call) {
    return tg_jinja_change_case(call->run, text_of(call), (tg_jinja_case)call->builtin->variant);
}

static tg_jinja_value replace(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    return tg_jinja_replace(run, text_of(call), tg_jinja_to_string(run, call->values[0]),
                            tg_jinja_to_string(run, call->values[1]), call->values[2]);
}

static tg_jinja_value indent(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    tg_jinja_value text = tg_jinja_need_string(run, "indent", call->input),
                   result = tg_jinja_string("");
    tg_jinja_value margin = or_else(call->values[0], tg_jinja_integer(4));
    if (margin.type != TG_JINJA_STRING)
        margin = tg_jinja_operate(run, TG_JINJA_MULTIPLY, tg_jinja_string(" "), margin);
    tg_jinja_append(run, &text, tg_jinja_string("\n"));
    tg_jinja_value lines = tg_jinja_split_lines(run, text);
    for (size_t i = 0; i < lines.size; i++) {
        if (i > 0) tg_jinja_append(run, &result, tg_jinja_string("\n"));
        if (i == 0 ? tg_jinja_is_true(call->values[1])
                   : lines.items[i].size > 0 || tg_jinja_is_true(call->values[2]))
            tg_jinja_append(run, &result, margin);
        tg_jinja_append(run, &result, lines.items[i]);
    }
    return result;
}

/* Absent unless the text is a decimal number. Jansson, which knows no locale, reads it. */
static tg_jinja_value parse_number(tg_jinja_run *run, tg_jinja_value text) {
    text = tg_jinja_strip(run, text, tg_jinja_empty(TG_JINJA_ABSENT), TG_JINJA_BOTH_ENDS);
    tg_jinja_spend(run, 32 + text.size);
    bool is_negative = text.size > 0 && *text.text == '-';
    if (is_negative || (text.size > 0 && *text.text == '+'))
        text = tg_jinja_substring(text, 1, text.size);
    while (text.size > 1 && text.text[0] == '0' && text.text[1] >= '0' && text.text[1] <= '9')
        text = tg_jinja_substring(text, 1, text.size);
    if (text.size == 0 || *text.text < '0' || *text.text > '9')
        return tg_jinja_empty(TG_JINJA_ABSENT);
    json_t *json = json_loadb(text.text, text.size, JSON_DECODE_ANY, NULL);
    if (!json) return tg_jinja_empty(TG_JINJA_ABSENT);
    tg_jinja_value number = json_is_real(json) ? tg_jinja_real(json_real_value(json))
                                               : tg_jinja_integer(json_integer_value(json));
    json_decref(json);
    return tg_jinja_operate(run, TG_JINJA_SIGN, tg_jinja_integer(is_negative ? -1 : 1), number);
}

static tg_jinja_value to_number(const tg_jinja_call *call) {
    bool is_real = call->builtin->variant == TG_JINJA_REAL;
    tg_jinja_value value = call->input;
    if (value.type == TG_JINJA_UNDEFINED) tg_jinja_reject(call->run, call->builtin->name, value);
    if (value.type == TG_JINJA_STRING) value = parse_number(call->run, value);
    if (!tg_jinja_is_number(value))
        return or_else(call->values[0], is_real ? tg_jinja_real(0) : tg_jinja_integer(0));
    if (is_real) return tg_jinja_real(tg_jinja_as_real(value));
    if (tg_jinja_is_whole(value)) return tg_jinja_integer(value.integer);
    if (!(fabs(value.real) < 0x1p63))
        tg_jinja_fail(call->run, "an integer past 64 bits is not supported");
    return tg_jinja_integer((int64_t)value.real);
}

static tg_jinja_value absolute(const tg_jinja_call *call) {
    if (!tg_jinja_is_number(call->input)) tg_jinja_reject(call->run, "abs", call->input);
    return tg_jinja_operate(call->run, TG_JINJA_SIGN,
                            tg_jinja_integer(signbit(tg_jinja_as_real(call->input)) ? -1 : 1),
                            call->input);
}

const tg_jinja_builtin tg_jinja_value_filters[] = {
    {"default", with_default, 0, {"default_value", "boolean"}},
    {"d", with_default, 0, {"default_value", "boolean"}},
    {"length", length, 0, {0}},
    {"count", length, 0, {0}},
    {"string", text_of, 0, {0}},
    {"tojson", to_json, 0, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"safe", safe, 0, {0}},
    {"escape", escape, 0, {0}},
    {"e", escape, 0, {0}},
    {"trim", trim, 0, {"chars"}},
    {"lower", change_case, TG_JINJA_LOWER_CASE, {0}},
    {"upper", change_case, TG_JINJA_UPPER_CASE, {0}},
    {"capitalize", change_case, TG_JINJA_CAPITALIZED, {0}},
    {"title", change_case, TG_JINJA_JINJA_TITLE, {0}},
    {"replace", replace, 0, {"old", "new", "count"}},
    {"indent", indent, 0, {"width", "first", "blank"}},
    {"int", to_number, TG_JINJA_INTEGER, {"default"}},
    {"float", to_number, TG_JINJA_REAL, {"default"}},
    {"abs", absolute, 0, {0}},
    {0},
};
