/* Finding and calling a built-in, and the global functions. */
#include "io/jinja/builtins.h"

#include <locale.h>

#include "io/jinja/printing.h"
#include "io/text.h"

/* As in Jinja's sandbox. */
enum { MAX_RANGE = 100000 };

const tg_jinja_builtin *tg_jinja_find_builtin(const tg_jinja_builtin *table, tg_jinja_value name) {
    if (name.type != TG_JINJA_STRING || name.size == 0) return NULL;
    for (; table->name; table++)
        if (*table->name == *name.text && tg_jinja_is_text(name, table->name)) return table;
    return NULL;
}

const tg_jinja_builtin *tg_jinja_find_filter(tg_jinja_value name) {
    const tg_jinja_builtin *filter = tg_jinja_find_builtin(tg_jinja_value_filters, name);
    return filter ? filter : tg_jinja_find_builtin(tg_jinja_list_filters, name);
}

const tg_jinja_builtin *tg_jinja_find_method(tg_jinja_value owner, tg_jinja_value name) {
    if (owner.type == TG_JINJA_STRING) return tg_jinja_find_builtin(tg_jinja_string_methods, name);
    return owner.type == TG_JINJA_DICT ? tg_jinja_find_builtin(tg_jinja_dict_methods, name) : NULL;
}

void tg_jinja_unsupported(tg_jinja_run *run, const char *kind, tg_jinja_value name) {
    tg_jinja_fail(run, "the %s '%.*s' is not supported", kind, TG_JINJA_QUOTED(name));
}

static size_t position_of(const tg_jinja_call *call, size_t argument) {
    const char *const *parameters = call->builtin->parameters;
    tg_jinja_value name = call->arguments[argument].name;
    for (size_t i = 0; i < TG_JINJA_MAX_PARAMETERS && parameters[i]; i++)
        if (name.type == TG_JINJA_ABSENT ? i == argument : tg_jinja_is_text(name, parameters[i]))
            return i;
    if (name.type == TG_JINJA_ABSENT)
        tg_jinja_fail(call->run, "too many arguments for '%s'", call->builtin->name);
    tg_jinja_fail(call->run, "the argument '%.*s' of '%s' is not supported", TG_JINJA_QUOTED(name),
                  call->builtin->name);
}

tg_jinja_value tg_jinja_apply(tg_jinja_call *call) {
    const char *first = call->builtin->parameters[0];
    if (!first || *first != '*')
        for (size_t i = 0; i < call->count; i++)
            call->values[position_of(call, i)] = call->arguments[i].value;
    tg_jinja_descend(call->run);
    tg_jinja_value result = call->builtin->apply(call);
    tg_jinja_ascend(call->run);
    return result;
}

static tg_jinja_value raise_exception(const tg_jinja_call *call) {
    tg_jinja_value message = tg_jinja_to_string(call->run, call->values[0]);
    tg_jinja_fail(call->run, "it refuses this conversation: %.*s", TG_JINJA_QUOTED(message));
}

static tg_jinja_value strftime_now(const tg_jinja_call *call) {
    enum { SIZE = 256 };
    tg_jinja_value given = tg_jinja_need_string(call->run, "strftime_now", call->values[0]);
    if (given.size >= SIZE / 2)
        tg_jinja_exceed(call->run, SIZE / 2 - 1, "bytes for a date's format");
    char format[SIZE] = {0}, *text = tg_jinja_allocate(call->run, SIZE, 1);
    memcpy(format, given.text, given.size);
    tg_jinja_spend(call->run, SIZE);
    locale_t english = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!english) tg_jinja_fail(call->run, "strftime_now finds no C locale");
    size_t size = strftime_l(text, SIZE, format, call->now, english);
    freelocale(english);
    if (tg_utf8_valid_size(text, size) < size)
        tg_jinja_fail(call->run, "strftime_now cannot take this format");
    return tg_jinja_bytes(text, size);
}

static tg_jinja_value range(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    const tg_jinja_value *given = call->values;
    bool has_start = given[1].type != TG_JINJA_ABSENT;
    int64_t start = has_start ? tg_jinja_need_integer(run, "range", given[0]) : 0;
    int64_t stop = tg_jinja_need_integer(run, "range", given[has_start]);
    int64_t step =
        given[2].type == TG_JINJA_ABSENT ? 1 : tg_jinja_need_integer(run, "range", given[2]);
    if (step == 0) tg_jinja_fail(run, "a range's step cannot be zero");
    uint64_t count = 0;
    if (step > 0 && start < stop)
        count = ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)step + 1;
    if (step < 0 && start > stop)
        count = ((uint64_t)start - (uint64_t)stop - 1) / -(uint64_t)step + 1;
    if (count > MAX_RANGE) tg_jinja_exceed(run, MAX_RANGE, "items in a range");
    return (tg_jinja_value){.type = TG_JINJA_RANGE, .size = count, .integer = start, .step = step};
}

static tg_jinja_value make_dict(const tg_jinja_call *call) {
    tg_jinja_run *run = call->run;
    tg_jinja_value dict = tg_jinja_empty(TG_JINJA_DICT);
    for (const tg_jinja_argument *argument = call->arguments;
         argument < call->arguments + call->count; argument++) {
        tg_jinja_value value = argument->value;
        if (argument->name.type != TG_JINJA_ABSENT) {
            tg_jinja_put(run, &dict, argument->name, value);
            continue;
        }
        tg_jinja_value pairs = value.type == TG_JINJA_DICT
                                   ? tg_jinja_pairs(run, value, TG_JINJA_LIST)
                                   : tg_jinja_iterate(run, value);
        for (size_t i = 0; i < pairs.size; i++) {
            tg_jinja_value pair = tg_jinja_iterate(run, tg_jinja_item(pairs, i));
            if (pair.size != 2) tg_jinja_fail(run, "'%s' needs pairs", call->builtin->name);
            tg_jinja_put(run, &dict, tg_jinja_item(pair, 0), tg_jinja_item(pair, 1));
        }
    }
    return dict;
}

static tg_jinja_value make_namespace(const tg_jinja_call *call) {
    tg_jinja_value namespace = {.type = TG_JINJA_NAMESPACE,
                                .items = tg_jinja_allocate(call->run, 1, sizeof namespace)};
    namespace.items[0] = make_dict(call);
    return namespace;
}

const tg_jinja_builtin tg_jinja_functions[] = {
    {"raise_exception", raise_exception, 0, {"message"}},
    {"strftime_now", strftime_now, 0, {"format"}},
    {"range", range, 0, {"start", "stop", "step"}},
    {"dict", make_dict, 0, {"*"}},
    {"namespace", make_namespace, 0, {"*"}},
    {0},
};
