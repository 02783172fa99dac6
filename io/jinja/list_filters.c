/* The filters that go through a list or a dict. */
#include "io/jinja/builtins.h"
#include "io/jinja/operators.h"
#include "io/jinja/printing.h"
#include "io/jinja/strings.h"

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static tg_jinja_value path_step(tg_jinja_value part) {
    int64_t index = 0;
    for (size_t i = 0; i < part.size; i++) {
        if (part.text[i] < '0' || part.text[i] > '9' || i > 8) return part;
        index = 10 * index + part.text[i] - '0';
    }
    return part.size > 0 ? tg_jinja_integer(index) : part;
}

/* `path` is absent, an index, or such as "function.name". */
static tg_jinja_value follow(tg_jinja_run *run, tg_jinja_value item, tg_jinja_value path) {
    if (!tg_jinja_is_given(path)) return item;
    if (path.type != TG_JINJA_STRING) return tg_jinja_subscript(run, item, path);
    for (size_t start = 0, end; start <= path.size; start = end + 1) {
        end = tg_jinja_search(run, path, start, tg_jinja_string("."));
        if (end == SIZE_MAX) end = path.size;
        item = tg_jinja_subscript(run, item, path_step(tg_jinja_substring(path, start, end)));
    }
    return item;
}

/* What the items are compared by. Jinja ignores case unless it is told otherwise. */
static tg_jinja_value keys_of(tg_jinja_run *run, tg_jinja_value items, tg_jinja_value path,
                              tg_jinja_value heeds_case) {
    tg_jinja_value keys = tg_jinja_empty(TG_JINJA_LIST);
    for (size_t i = 0; i < items.size; i++) {
        tg_jinja_value key = follow(run, tg_jinja_item(items, i), path);
        if (key.type == TG_JINJA_STRING && !tg_jinja_is_true(heeds_case))
            key = tg_jinja_change_case(run, key, TG_JINJA_LOWER_CASE);
        tg_jinja_push(run, &keys, key);
    }
    return keys;
}

static tg_jinja_value to_list(const tg_jinja_call *call) {
    tg_jinja_value items = tg_jinja_iterate(call->run, call->input);
    if (items.type == TG_JINJA_RANGE)
        return tg_jinja_slice(call->run, items, tg_jinja_empty(TG_JINJA_NONE),
                              tg_jinja_empty(TG_JINJA_NONE), tg_jinja_empty(TG_JINJA_NONE));
    items.type = TG_JINJA_LIST;
    return items;
}

static tg_jinja_value reverse(const tg_jinja_call *call) {
    bool is_string = call->input.type == TG_JINJA_STRING;
    tg_jinja_value result = tg_jinja_slice(call->run, is_string ? call->input : to_list(call),
                                           tg_jinja_empty(TG_JINJA_NONE),
                                           tg_jinja_empty(TG_JINJA_NONE), tg_jinja_integer(-1));
    if (!is_string && call->input.type != TG_JINJA_GENERATOR) result.type = TG_JINJA_GENERATOR;
    return result;
}

static tg_jinja_value end_item(const tg_jinja_call *call) {
    tg_jinja_value items = tg_jinja_iterate(call->run, call->input);
    if (items.size == 0) return tg_jinja_undefined(tg_jinja_string(call->builtin->name));
    return tg_jinja_item(items, call->builtin->variant == TG_JINJA_LEFT ? 0 : items.size - 1);
}

static tg_jinja_value join(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    tg_jinja_value items = tg_jinja_iterate(run, call->input), result = tg_jinja_string("");
    tg_jinja_value between =
        call->values[0].type == TG_JINJA_ABSENT ? result : tg_jinja_to_string(run, call->values[0]);
    tg_jinja_spend(run, items.size);
    for (size_t i = 0; i < items.size; i++) {
        if (i > 0) tg_jinja_append(run, &result, between);
        tg_jinja_append(
            run, &result,
            tg_jinja_to_string(run, follow(run, tg_jinja_item(items, i), call->values[1])));
    }
    return result;
}

static tg_jinja_value pairs(const tg_jinja_call *call) {
    if (call->input.type == TG_JINJA_UNDEFINED) return tg_jinja_empty(TG_JINJA_GENERATOR);
    if (call->input.type != TG_JINJA_DICT) tg_jinja_reject(call->run, "items", call->input);
    return tg_jinja_pairs(call->run, call->input, TG_JINJA_GENERATOR);
}

static tg_jinja_value sort_dict(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    if (call->input.type != TG_JINJA_DICT) tg_jinja_reject(run, "dictsort", call->input);
    tg_jinja_value items = tg_jinja_pairs(run, call->input, TG_JINJA_LIST);
    tg_jinja_value keys = keys_of(
        run, items, tg_jinja_integer(tg_jinja_is_text(call->values[1], "value")), call->values[0]);
    return tg_jinja_sort(run, items, keys, tg_jinja_is_true(call->values[2]));
}

static tg_jinja_value sort(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    tg_jinja_value items = tg_jinja_iterate(run, call->input), path = call->values[2];
    if (path.type == TG_JINJA_STRING && memchr(path.text, ',', path.size))
        tg_jinja_fail(run, "sorting by several attributes is not supported");
    tg_jinja_value keys = keys_of(run, items, path, call->values[1]),
                   wrapped = tg_jinja_empty(TG_JINJA_LIST);
    /* Jinja compares lists of keys, so keys that are equal need not have an order. */
    for (size_t i = 0; i < keys.size; i++)
        tg_jinja_push(run, &wrapped,
                      (tg_jinja_value){.type = TG_JINJA_LIST, .size = 1, .items = &keys.items[i]});
    return tg_jinja_sort(run, items, wrapped, tg_jinja_is_true(call->values[0]));
}

static tg_jinja_value unique(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    tg_jinja_value items = tg_jinja_iterate(run, call->input),
                   keys = keys_of(run, items, call->values[1], call->values[0]);
    tg_jinja_value seen = tg_jinja_empty(TG_JINJA_LIST),
                   result = tg_jinja_empty(TG_JINJA_GENERATOR);
    for (size_t i = 0; i < keys.size; i++) {
        if (tg_jinja_operate(run, TG_JINJA_IN, keys.items[i], seen).integer) continue;
        tg_jinja_push(run, &seen, keys.items[i]);
        tg_jinja_push(run, &result, tg_jinja_item(items, i));
    }
    return result;
}

static tg_jinja_value extreme(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    tg_jinja_value items = tg_jinja_iterate(run, call->input),
                   keys = keys_of(run, items, call->values[1], call->values[0]);
    size_t best = 0;
    for (size_t i = 1; i < keys.size; i++)
        if (tg_jinja_operate(run, (tg_jinja_operator)call->builtin->variant, keys.items[i],
                             keys.items[best])
                .integer)
            best = i;
    return items.size > 0 ? tg_jinja_item(items, best)
                          : tg_jinja_undefined(tg_jinja_string(call->builtin->name));
}

static tg_jinja_value sum(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    tg_jinja_value items = tg_jinja_iterate(run, call->input),
                   total =
                       tg_jinja_is_given(call->values[1]) ? call->values[1] : tg_jinja_integer(0);
    tg_jinja_spend(run, items.size);
    for (size_t i = 0; i < items.size; i++)
        total = tg_jinja_operate(run, TG_JINJA_ADD, total,
                                 follow(run, tg_jinja_item(items, i), call->values[0]));
    return total;
}

/* Applies the filter or the test that the argument at `position` names, with those after it. */
static tg_jinja_value apply_named(const tg_jinja_call *call, size_t position, bool is_test,
                                  tg_jinja_value input) {
    tg_jinja_value name =
        tg_jinja_need_string(call->run, call->builtin->name, call->arguments[position].value);
    tg_jinja_call inner = {.run = call->run,
                           .now = call->now,
                           .builtin = is_test ? tg_jinja_find_builtin(tg_jinja_tests, name)
                                              : tg_jinja_find_filter(name),
                           .input = input,
                           .arguments = call->arguments + position + 1,
                           .count = call->count - position - 1};
    if (!inner.builtin) tg_jinja_unsupported(call->run, is_test ? "test" : "filter", name);
    tg_jinja_spend(call->run, 4);
    return tg_jinja_apply(&inner);
}

static tg_jinja_value items_if_any(const tg_jinja_call *call) {
    return tg_jinja_is_true(call->input) ? tg_jinja_iterate(call->run, call->input)
                                         : tg_jinja_empty(TG_JINJA_LIST);
}

static tg_jinja_value select_items(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    size_t position = call->builtin->variant & BY_ATTRIBUTE ? 1 : 0;
    if (call->count < position) tg_jinja_fail(run, "'%s' needs an attribute", call->builtin->name);
    tg_jinja_value items = items_if_any(call), result = tg_jinja_empty(TG_JINJA_GENERATOR);
    tg_jinja_spend(run, items.size);
    for (size_t i = 0; i < items.size; i++) {
        tg_jinja_value item = tg_jinja_item(items, i),
                       tested = position ? follow(run, item, call->arguments[0].value) : item;
        if (call->count > position) tested = apply_named(call, position, true, tested);
        if (tg_jinja_is_true(tested) != (call->builtin->variant & REJECTS))
            tg_jinja_push(run, &result, item);
    }
    return result;
}

static tg_jinja_value map_attribute(const tg_jinja_call *call) {
    tg_jinja_value items = items_if_any(call), result = tg_jinja_empty(TG_JINJA_GENERATOR);
    for (size_t i = 0; i < items.size; i++) {
        tg_jinja_value item = follow(call->run, tg_jinja_item(items, i), call->values[0]);
        tg_jinja_push(call->run, &result,
                      item.type == TG_JINJA_UNDEFINED && tg_jinja_is_given(call->values[1])
                          ? call->values[1]
                          : item);
    }
    return result;
}

static tg_jinja_value map(const tg_jinja_call *call) {
    static const tg_jinja_builtin by_attribute = {
        "map", map_attribute, 0, {"attribute", "default"}};
    if (call->count == 0) tg_jinja_fail(call->run, "'map' needs a filter or an attribute");
    if (call->arguments[0].name.type != TG_JINJA_ABSENT) {
        tg_jinja_call inner = *call;
        inner.builtin = &by_attribute;
        return tg_jinja_apply(&inner);
    }
    tg_jinja_value items = items_if_any(call), result = tg_jinja_empty(TG_JINJA_GENERATOR);
    for (size_t i = 0; i < items.size; i++)
        tg_jinja_push(call->run, &result, apply_named(call, 0, false, tg_jinja_item(items, i)));
    return result;
}

const tg_jinja_builtin tg_jinja_list_filters[] = {
    {"list", to_list, 0, {0}},
    {"reverse", reverse, 0, {0}},
    {"first", end_item, TG_JINJA_LEFT, {0}},
    {"last", end_item, TG_JINJA_RIGHT, {0}},
    {"join", join, 0, {"d", "attribute"}},
    {"items", pairs, 0, {0}},
    {"dictsort", sort_dict, 0, {"case_sensitive", "by", "reverse"}},
    {"sort", sort, 0, {"reverse", "case_sensitive", "attribute"}},
    {"unique", unique, 0, {"case_sensitive", "attribute"}},
    {"min", extreme, TG_JINJA_LESS, {"case_sensitive", "attribute"}},
    {"max", extreme, TG_JINJA_GREATER, {"case_sensitive", "attribute"}},
    {"sum", sum, 0, {"attribute", "start"}},
    {"select", select_items, 0, {"*"}},
    {"reject", select_items, REJECTS, {"*"}},
    {"selectattr", select_items, BY_ATTRIBUTE, {"*"}},
    {"rejectattr", select_items, BY_ATTRIBUTE | REJECTS, {"*"}},
    {"map", map, 0, {"*"}},
    {0},
};
