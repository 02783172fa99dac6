/* The methods of Python's strings and dicts. Jinja's sandbox allows none that changes its owner. */
#include "io/jinja/builtins.h"
#include "io/jinja/operators.h"
#include "io/jinja/printing.h"
#include "io/jinja/strings.h"
#include "io/tokenizer/unicode.h"

static tg_jinja_value string_argument(const tg_jinja_call *call, size_t position) {
    return tg_jinja_need_string(call->run, call->builtin->name, call->values[position]);
}

static tg_jinja_value strip(const tg_jinja_call *call) {
    return tg_jinja_strip(call->run, call->input, call->values[0],
                          (tg_jinja_ends)call->builtin->variant);
}

static tg_jinja_value change_case(const tg_jinja_call *call) {
    return tg_jinja_change_case(call->run, call->input, (tg_jinja_case)call->builtin->variant);
}

static tg_jinja_value replace(const tg_jinja_call *call) {
    return tg_jinja_replace(call->run, call->input, string_argument(call, 0),
                            string_argument(call, 1), call->values[2]);
}

static bool has_at_end(const tg_jinja_call *call, tg_jinja_value part) {
    tg_jinja_value text = call->input;
    if (tg_jinja_need_string(call->run, call->builtin->name, part).size > text.size) return false;
    size_t start = call->builtin->variant == TG_JINJA_LEFT ? 0 : text.size - part.size;
    return tg_jinja_equal(call->run, tg_jinja_substring(text, start, start + part.size), part);
}

static tg_jinja_value has_affix(const tg_jinja_call *call) {
    tg_jinja_value parts = call->values[0];
    if (parts.type != TG_JINJA_TUPLE) return tg_jinja_boolean(has_at_end(call, parts));
    tg_jinja_spend(call->run, parts.size);
    for (size_t i = 0; i < parts.size; i++)
        if (has_at_end(call, parts.items[i])) return tg_jinja_boolean(true);
    return tg_jinja_boolean(false);
}

static tg_jinja_value remove_affix(const tg_jinja_call *call) {
    tg_jinja_value text = call->input, part = call->values[0];
    if (!has_at_end(call, part)) return text;
    return call->builtin->variant == TG_JINJA_LEFT
               ? tg_jinja_substring(text, part.size, text.size)
               : tg_jinja_substring(text, 0, text.size - part.size);
}

/* The offset of the `part` that is nearest to this end, or SIZE_MAX. */
static size_t search_from(tg_jinja_run *run, tg_jinja_ends end, tg_jinja_value text,
                          tg_jinja_value part) {
    if (end == TG_JINJA_LEFT) return tg_jinja_search(run, text, 0, part);
    for (size_t stop = text.size; stop >= part.size; stop--)
        if (tg_jinja_equal(run, tg_jinja_substring(text, stop - part.size, stop), part))
            return stop - part.size;
    return SIZE_MAX;
}

static size_t search_space_from(tg_jinja_run *run, tg_jinja_ends end, tg_jinja_value text) {
    for (size_t at = end == TG_JINJA_LEFT ? 0 : text.size;
         at != (end == TG_JINJA_LEFT ? text.size : 0);) {
        tg_jinja_spend(run, 1);
        if (end == TG_JINJA_RIGHT) at = tg_character_before((const unsigned char *)text.text, at);
        if (tg_jinja_is_space(tg_jinja_character(text, at))) return at;
        if (end == TG_JINJA_LEFT) at = tg_jinja_after(text, at);
    }
    return SIZE_MAX;
}

static tg_jinja_value split(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    tg_jinja_ends end = (tg_jinja_ends)call->builtin->variant;
    tg_jinja_value rest = call->input, parts = tg_jinja_empty(TG_JINJA_LIST),
                   none = tg_jinja_empty(TG_JINJA_NONE);
    bool by_spaces = !tg_jinja_is_given(call->values[0]);
    tg_jinja_value separator = by_spaces ? none : string_argument(call, 0);
    if (!by_spaces && separator.size == 0)
        tg_jinja_fail(run, "'%s' cannot take an empty separator", call->builtin->name);
    for (int64_t left = call->values[1].type != TG_JINJA_ABSENT
                            ? tg_jinja_need_integer(run, "maxsplit", call->values[1])
                            : -1;
         ; left -= left > 0) {
        if (by_spaces) rest = tg_jinja_strip(run, rest, none, end);
        size_t found = left == 0   ? SIZE_MAX
                       : by_spaces ? search_space_from(run, end, rest)
                                   : search_from(run, end, rest, separator);
        if (found == SIZE_MAX) break;
        tg_jinja_value before = tg_jinja_substring(rest, 0, found);
        tg_jinja_value after = tg_jinja_substring(
            rest, by_spaces ? tg_jinja_after(rest, found) : found + separator.size, rest.size);
        tg_jinja_push(run, &parts, end == TG_JINJA_LEFT ? before : after);
        rest = end == TG_JINJA_LEFT ? after : before;
    }
    if (!by_spaces || rest.size > 0) tg_jinja_push(run, &parts, rest);
    return end == TG_JINJA_LEFT ? parts
                                : tg_jinja_slice(run, parts, none, none, tg_jinja_integer(-1));
}

static tg_jinja_value split_lines(const tg_jinja_call *call) {
    return tg_jinja_split_lines(call->run, call->input);
}

static tg_jinja_value find(const tg_jinja_call *call) {
    size_t found = search_from(call->run, (tg_jinja_ends)call->builtin->variant, call->input,
                               string_argument(call, 0));
    return tg_jinja_integer(found == SIZE_MAX
                                ? -1
                                : (int64_t)tg_jinja_count_characters(
                                      call->run, tg_jinja_substring(call->input, 0, found)));
}

static tg_jinja_value count(const tg_jinja_call *call) {
    tg_jinja_value part = string_argument(call, 0);
    if (part.size == 0)
        return tg_jinja_integer((int64_t)tg_jinja_count_characters(call->run, call->input) + 1);
    int64_t found = 0;
    for (size_t at = 0; (at = tg_jinja_search(call->run, call->input, at, part)) != SIZE_MAX;
         at += part.size)
        found++;
    return tg_jinja_integer(found);
}

static tg_jinja_value join(const tg_jinja_call *call) {
    tg_jinja_value items = tg_jinja_iterate(call->run, call->values[0]),
                   result = tg_jinja_string("");
    tg_jinja_spend(call->run, items.size);
    for (size_t i = 0; i < items.size; i++) {
        if (i > 0) tg_jinja_append(call->run, &result, call->input);
        tg_jinja_append(call->run, &result,
                        tg_jinja_need_string(call->run, "join", tg_jinja_item(items, i)));
    }
    return result;
}

/* A field is empty for the next argument, or has one's digit or its name. */
static tg_jinja_value field_value(const tg_jinja_call *call, tg_jinja_value field, size_t *next) {
    size_t position = SIZE_MAX;
    if (field.size == 0) position = (*next)++;
    if (field.size == 1 && *field.text >= '0' && *field.text <= '9')
        position = (size_t)(*field.text - '0');
    for (size_t i = 0; i < call->count; i++) {
        tg_jinja_value name = call->arguments[i].name;
        if (tg_jinja_equal(call->run, name, field) ||
            (name.type == TG_JINJA_ABSENT && i == position))
            return call->arguments[i].value;
    }
    tg_jinja_unsupported(call->run, "field of a format", field);
}

static tg_jinja_value format(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    tg_jinja_value text = call->input, result = tg_jinja_string("");
    for (size_t at = 0, next = 0; at < text.size; at++) {
        bool is_brace = text.text[at] == '{' || text.text[at] == '}';
        if (!is_brace || (at + 1 < text.size && text.text[at + 1] == text.text[at])) {
            tg_jinja_append(run, &result, tg_jinja_substring(text, at, at + 1));
            at += is_brace;
            continue;
        }
        size_t end = tg_jinja_search(run, text, at, tg_jinja_string("}"));
        if (end == SIZE_MAX || end == at)
            tg_jinja_fail(run, "a format has a brace with no partner");
        tg_jinja_append(run, &result,
                        tg_jinja_to_string(
                            run, field_value(call, tg_jinja_substring(text, at + 1, end), &next)));
        at = end;
    }
    return result;
}

const tg_jinja_builtin tg_jinja_string_methods[] = {
    {"strip", strip, TG_JINJA_BOTH_ENDS, {"chars"}},
    {"lstrip", strip, TG_JINJA_LEFT, {"chars"}},
    {"rstrip", strip, TG_JINJA_RIGHT, {"chars"}},
    {"lower", change_case, TG_JINJA_LOWER_CASE, {0}},
    {"upper", change_case, TG_JINJA_UPPER_CASE, {0}},
    {"capitalize", change_case, TG_JINJA_CAPITALIZED, {0}},
    {"title", change_case, TG_JINJA_PYTHON_TITLE, {0}},
    {"replace", replace, 0, {"old", "new", "count"}},
    {"startswith", has_affix, TG_JINJA_LEFT, {"prefix"}},
    {"endswith", has_affix, TG_JINJA_RIGHT, {"suffix"}},
    {"removeprefix", remove_affix, TG_JINJA_LEFT, {"prefix"}},
    {"removesuffix", remove_affix, TG_JINJA_RIGHT, {"suffix"}},
    {"split", split, TG_JINJA_LEFT, {"sep", "maxsplit"}},
    {"rsplit", split, TG_JINJA_RIGHT, {"sep", "maxsplit"}},
    {"splitlines", split_lines, 0, {0}},
    {"find", find, TG_JINJA_LEFT, {"sub"}},
    {"rfind", find, TG_JINJA_RIGHT, {"sub"}},
    {"count", count, 0, {"sub"}},
    {"join", join, 0, {"iterable"}},
    {"format", format, 0, {"*"}},
    {0},
};

static tg_jinja_value get(const tg_jinja_call *call) {
    const tg_jinja_value *found = tg_jinja_find(call->run, call->input, call->values[0]);
    return found                                     ? *found
           : call->values[1].type == TG_JINJA_ABSENT ? tg_jinja_empty(TG_JINJA_NONE)
                                                     : call->values[1];
}

static tg_jinja_value pairs(const tg_jinja_call *call) {
    return tg_jinja_pairs(call->run, call->input, TG_JINJA_VIEW);
}

static tg_jinja_value column(const tg_jinja_call *call) {
    tg_jinja_value view = tg_jinja_empty(TG_JINJA_VIEW);
    for (size_t i = 0; i < call->input.size; i++)
        tg_jinja_push(call->run, &view, call->input.items[2 * i + (size_t)call->builtin->variant]);
    return view;
}

const tg_jinja_builtin tg_jinja_dict_methods[] = {
    {"get", get, 0, {"key", "default"}},
    {"items", pairs, 0, {0}},
    {"keys", column, 0, {0}},
    {"values", column, 1, {0}},
    {0},
};
