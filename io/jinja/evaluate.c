/* The values of expressions. */
#include "io/jinja/interpreter.h"

typedef tg_jinja_node node;

static void push_argument(tg_jinja_interpreter *self, tg_jinja_value name, tg_jinja_value value) {
    tg_jinja_spend(self->run, 1);
    if (self->argument_count == self->argument_capacity)
        self->arguments = tg_jinja_grow(self->run, self->arguments, &self->argument_capacity,
                                        sizeof *self->arguments);
    self->arguments[self->argument_count++] = (tg_jinja_argument){name, value};
}

static void push_arguments(tg_jinja_interpreter *self, const node *argument) {
    for (; argument; argument = argument->next) {
        tg_jinja_value value = tg_jinja_evaluate(self, argument);
        if (!tg_jinja_is_text(argument->keyword, "**")) {
            push_argument(self, argument->keyword, value);
            continue;
        }
        if (value.type != TG_JINJA_DICT) tg_jinja_reject(self->run, "'**'", value);
        for (size_t i = 0; i < value.size; i++)
            push_argument(self, tg_jinja_need_string(self->run, "a name", value.items[2 * i]),
                          value.items[2 * i + 1]);
    }
}

/* With no built-in, `input` is the macro to call. */
static tg_jinja_value invoke(tg_jinja_interpreter *self, const node *site,
                             const tg_jinja_builtin *builtin, tg_jinja_value input) {
    size_t start = self->argument_count;
    push_arguments(self, site->second);
    self->run->line = site->line;
    tg_jinja_call call = {.run = self->run,
                          .now = self->now,
                          .builtin = builtin,
                          .input = input,
                          .arguments = self->arguments + start,
                          .count = self->argument_count - start};
    tg_jinja_value result = builtin ? tg_jinja_apply(&call)
                                    : tg_jinja_call_macro(self, input, call.arguments, call.count);
    self->argument_count = start;
    return result;
}

static tg_jinja_value call_function(tg_jinja_interpreter *self, const node *site) {
    const node *callee = site->first;
    tg_jinja_value function;
    if (callee->kind == TG_JINJA_ATTRIBUTE_NODE) {
        tg_jinja_value owner = tg_jinja_evaluate(self, callee->first);
        const tg_jinja_builtin *method = tg_jinja_find_method(owner, callee->value);
        if (method) return invoke(self, site, method, owner);
        function = tg_jinja_attribute(self->run, owner, callee->value);
        if (function.type == TG_JINJA_UNDEFINED)
            tg_jinja_fail(self->run, "the method '%.*s' of %s is not supported",
                          TG_JINJA_QUOTED(callee->value), tg_jinja_type_phrase(owner));
    } else {
        function = tg_jinja_evaluate(self, callee);
    }
    if (function.type == TG_JINJA_UNDEFINED) tg_jinja_unsupported(self->run, "function", function);
    if (function.type == TG_JINJA_METHOD)
        return invoke(self, site, function.builtin, function.items[0]);
    if (function.type != TG_JINJA_FUNCTION && function.type != TG_JINJA_MACRO)
        tg_jinja_reject(self->run, "a call", function);
    return invoke(self, site, function.type == TG_JINJA_FUNCTION ? function.builtin : NULL,
                  function);
}

static tg_jinja_value collect(tg_jinja_interpreter *self, const node *item, tg_jinja_type type) {
    tg_jinja_value result = tg_jinja_empty(type);
    for (; item; item = item->next) {
        tg_jinja_value value = tg_jinja_evaluate(self, item);
        if (type == TG_JINJA_DICT) {
            item = item->next;
            tg_jinja_put(self->run, &result, value, tg_jinja_evaluate(self, item));
        } else {
            tg_jinja_push(self->run, &result, value);
        }
    }
    return result;
}

static tg_jinja_value compare_chain(tg_jinja_interpreter *self, tg_jinja_value left,
                                    const node *link) {
    for (; link; link = link->next) {
        tg_jinja_value right = tg_jinja_evaluate(self, link->second);
        if (!tg_jinja_operate(self->run, link->operation, left, right).integer)
            return tg_jinja_boolean(false);
        left = right;
    }
    return tg_jinja_boolean(true);
}

static tg_jinja_value slice(tg_jinja_interpreter *self, tg_jinja_value owner, const node *bound) {
    tg_jinja_value bounds[3];
    for (size_t i = 0; i < 3; i++, bound = bound->next) bounds[i] = tg_jinja_evaluate(self, bound);
    return tg_jinja_slice(self->run, owner, bounds[0], bounds[1], bounds[2]);
}

/* The parser has noted whether a dict has a method of this name, which would hide its key. */
static tg_jinja_value attribute(tg_jinja_interpreter *self, tg_jinja_value owner,
                                const node *site) {
    if (owner.type != TG_JINJA_DICT || site->builtin)
        return tg_jinja_attribute(self->run, owner, site->value);
    const tg_jinja_value *found = tg_jinja_find(self->run, owner, site->value);
    return found ? *found : tg_jinja_undefined(site->value);
}

/* For the kinds that start by evaluating their first operand. */
static tg_jinja_value continue_with(tg_jinja_interpreter *self, const node *site,
                                    tg_jinja_value first) {
    tg_jinja_run *run = self->run;
    run->line = site->line;
    switch (site->kind) {
    case TG_JINJA_ATTRIBUTE_NODE: return attribute(self, first, site);
    case TG_JINJA_ITEM_NODE:
        return tg_jinja_subscript(run, first, tg_jinja_evaluate(self, site->second));
    case TG_JINJA_SLICE_NODE: return slice(self, first, site->second);
    case TG_JINJA_NOT_NODE: return tg_jinja_boolean(!tg_jinja_is_true(first));
    case TG_JINJA_AND_NODE:
        return tg_jinja_is_true(first) ? tg_jinja_evaluate(self, site->second) : first;
    case TG_JINJA_OR_NODE:
        return tg_jinja_is_true(first) ? first : tg_jinja_evaluate(self, site->second);
    case TG_JINJA_BINARY_NODE:
        return tg_jinja_operate(run, site->operation, first, tg_jinja_evaluate(self, site->second));
    case TG_JINJA_CHAIN_NODE: return compare_chain(self, first, site->second);
    case TG_JINJA_CHOICE_NODE:
        if (tg_jinja_is_true(first)) return tg_jinja_evaluate(self, site->second);
        return site->third ? tg_jinja_evaluate(self, site->third)
                           : tg_jinja_undefined(tg_jinja_string("else"));
    default:
        /* As in Jinja, an unknown one does no harm in a branch that is not taken. */
        if (!site->builtin)
            tg_jinja_unsupported(run, site->kind == TG_JINJA_TEST_NODE ? "test" : "filter",
                                 site->value);
        return invoke(self, site, site->builtin, first);
    }
}

tg_jinja_value tg_jinja_evaluate(tg_jinja_interpreter *self, const node *expression) {
    tg_jinja_value value;
    self->run->line = expression->line;
    tg_jinja_descend(self->run);
    switch (expression->kind) {
    case TG_JINJA_CONSTANT_NODE: value = expression->value; break;
    case TG_JINJA_VARIABLE_NODE: value = tg_jinja_look_up(self, expression); break;
    case TG_JINJA_LIST_NODE: value = collect(self, expression->first, TG_JINJA_LIST); break;
    case TG_JINJA_TUPLE_NODE: value = collect(self, expression->first, TG_JINJA_TUPLE); break;
    case TG_JINJA_DICT_NODE: value = collect(self, expression->first, TG_JINJA_DICT); break;
    case TG_JINJA_CALL_NODE: value = call_function(self, expression); break;
    case TG_JINJA_CAPTURE_NODE: value = tg_jinja_capture(self, expression->first); break;
    default: value = continue_with(self, expression, tg_jinja_evaluate(self, expression->first));
    }
    tg_jinja_ascend(self->run);
    return value;
}
