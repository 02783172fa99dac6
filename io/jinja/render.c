/* Running statements, and the scopes of their variables. */
#include "io/jinja/interpreter.h"
#include "io/jinja/printing.h"

typedef tg_jinja_node node;
typedef enum { GOES_ON, BREAKS, CONTINUES } flow;

static flow execute(tg_jinja_interpreter *self, const node *statement);

static void open_scope(tg_jinja_interpreter *self, tg_jinja_scope *scope, tg_jinja_scope *outer) {
    size_t top = self->scope ? self->scope->end : 0;
    *scope = (tg_jinja_scope){outer, self->scope, ++self->scopes_opened, top, top};
    self->scope = scope;
}

static void close_scope(tg_jinja_interpreter *self, const tg_jinja_scope *scope) {
    self->scope = scope->previous;
}

static tg_jinja_value *find_in_scope(tg_jinja_interpreter *self, const tg_jinja_scope *scope,
                                     int variable) {
    tg_jinja_spend_on_bytes(self->run, scope->end - scope->start);
    for (size_t i = scope->start; i < scope->end; i++)
        if (self->bindings[i].variable == variable) return &self->bindings[i].value;
    return NULL;
}

tg_jinja_value tg_jinja_look_up(tg_jinja_interpreter *self, const node *variable) {
    for (const tg_jinja_scope *scope = self->scope; scope; scope = scope->outer) {
        const tg_jinja_value *found = find_in_scope(self, scope, variable->variable);
        if (found) return *found;
    }
    tg_jinja_value global = self->globals[variable->variable];
    return global.type == TG_JINJA_ABSENT ? tg_jinja_undefined(variable->value) : global;
}

static void bind(tg_jinja_interpreter *self, int variable, tg_jinja_value value) {
    tg_jinja_scope *scope = self->scope;
    if (!scope) {
        self->globals[variable] = value;
        return;
    }
    tg_jinja_value *old = find_in_scope(self, scope, variable);
    if (old) {
        *old = value;
        return;
    }
    if (scope->end == self->binding_capacity)
        self->bindings = tg_jinja_grow(self->run, self->bindings, &self->binding_capacity,
                                       sizeof *self->bindings);
    self->bindings[scope->end++] = (tg_jinja_binding){variable, value};
}

static void assign(tg_jinja_interpreter *self, const node *target, tg_jinja_value value) {
    tg_jinja_run *run = self->run;
    if (target->kind == TG_JINJA_VARIABLE_NODE) {
        bind(self, target->variable, value);
    } else if (target->kind == TG_JINJA_ATTRIBUTE_NODE) {
        tg_jinja_value owner = tg_jinja_look_up(self, target->first);
        if (owner.type != TG_JINJA_NAMESPACE) tg_jinja_reject(run, "setting an attribute", owner);
        tg_jinja_put(run, owner.items, target->value, value);
    } else {
        tg_jinja_value items = tg_jinja_iterate(run, value);
        size_t count = 0;
        for (const node *part = target->first; part; part = part->next, count++)
            if (count < items.size) assign(self, part, tg_jinja_item(items, count));
        if (count != items.size)
            tg_jinja_fail(run, "cannot unpack %zu values into %zu", items.size, count);
    }
}

static tg_jinja_value output_of(tg_jinja_interpreter *self, const node *statements) {
    tg_jinja_value outer = self->output;
    self->output = tg_jinja_string("");
    execute(self, statements);
    tg_jinja_value captured = self->output;
    self->output = outer;
    return captured;
}

tg_jinja_value tg_jinja_capture(tg_jinja_interpreter *self, const node *statements) {
    tg_jinja_scope scope;
    open_scope(self, &scope, self->scope);
    tg_jinja_value captured = output_of(self, statements);
    close_scope(self, &scope);
    return captured;
}

static tg_jinja_scope *home_of(tg_jinja_interpreter *self, tg_jinja_value macro) {
    if (macro.scope == 0) return NULL;
    tg_jinja_spend(self->run, (size_t)self->run->depth / 8);
    for (tg_jinja_scope *scope = self->scope; scope; scope = scope->previous)
        if (scope->number == macro.scope) return scope;
    tg_jinja_fail(self->run, "calling a macro outside the block that defines it is not supported");
}

tg_jinja_value tg_jinja_call_macro(tg_jinja_interpreter *self, tg_jinja_value macro,
                                   const tg_jinja_argument *arguments, size_t count) {
    tg_jinja_scope scope;
    open_scope(self, &scope, home_of(self, macro));
    size_t position = 0, used = 0;
    for (const node *parameter = macro.macro->first; parameter;
         parameter = parameter->next, position++) {
        size_t i = 0;
        tg_jinja_spend(self->run, count);
        while (i < count && !(arguments[i].name.type == TG_JINJA_ABSENT
                                  ? i == position
                                  : tg_jinja_equal(self->run, arguments[i].name, parameter->value)))
            i++;
        used += i < count;
        bind(self, parameter->variable,
             i < count          ? arguments[i].value
             : parameter->first ? tg_jinja_evaluate(self, parameter->first)
                                : tg_jinja_undefined(parameter->value));
    }
    if (used < count)
        tg_jinja_fail(self->run, "the macro '%.*s' gets an argument that it has no parameter for",
                      TG_JINJA_QUOTED(macro.macro->value));
    tg_jinja_value captured = output_of(self, macro.macro->second);
    close_scope(self, &scope);
    return captured;
}

static tg_jinja_value items_of_loop(tg_jinja_interpreter *self, const node *head) {
    tg_jinja_value items = tg_jinja_iterate(self->run, tg_jinja_evaluate(self, head->second)),
                   kept = tg_jinja_empty(TG_JINJA_LIST);
    if (!head->third) return items;
    for (size_t i = 0; i < items.size; i++) {
        tg_jinja_scope scope;
        open_scope(self, &scope, self->scope);
        assign(self, head->first, tg_jinja_item(items, i));
        if (tg_jinja_is_true(tg_jinja_evaluate(self, head->third)))
            tg_jinja_push(self->run, &kept, tg_jinja_item(items, i));
        close_scope(self, &scope);
    }
    return kept;
}

static flow run_loop(tg_jinja_interpreter *self, const node *statement) {
    tg_jinja_value items = items_of_loop(self, statement->first);
    tg_jinja_value loop = {.type = TG_JINJA_LOOP,
                           .items = tg_jinja_allocate(self->run, 2, sizeof loop)};
    loop.items[0] = items;
    tg_jinja_scope scope;
    flow next = GOES_ON;
    /* Jinja runs the "else" unless some pass has reached the end of the body. */
    bool has_finished_one = false;
    for (size_t i = 0; i < items.size && next != BREAKS; i++) {
        loop.items[1] = tg_jinja_integer((int64_t)i);
        open_scope(self, &scope, self->scope);
        bind(self, TG_JINJA_LOOP_VARIABLE, loop);
        assign(self, statement->first->first, tg_jinja_item(items, i));
        next = execute(self, statement->second);
        has_finished_one |= next == GOES_ON;
        close_scope(self, &scope);
    }
    if (has_finished_one) return GOES_ON;
    open_scope(self, &scope, self->scope);
    next = execute(self, statement->third);
    close_scope(self, &scope);
    return next;
}

static void write_generated(tg_jinja_interpreter *self, tg_jinja_value text) {
    size_t start = self->output.size;
    tg_jinja_append(self->run, &self->output, text);
    for (size_t i = start; i < self->output.size; i++)
        tg_jinja_origins(self->output)[i] |= TG_JINJA_GENERATED;
}

static flow execute_one(tg_jinja_interpreter *self, const node *statement) {
    switch (statement->kind) {
    case TG_JINJA_IF_NODE:
        for (const node *branch = statement->first; branch; branch = branch->next)
            if (!branch->first || tg_jinja_is_true(tg_jinja_evaluate(self, branch->first)))
                return execute(self, branch->second);
        break;
    case TG_JINJA_FOR_NODE: return run_loop(self, statement);
    case TG_JINJA_BREAK_NODE: return BREAKS;
    case TG_JINJA_CONTINUE_NODE: return CONTINUES;
    case TG_JINJA_SET_NODE:
        assign(self, statement->first, tg_jinja_evaluate(self, statement->second));
        break;
    case TG_JINJA_MACRO_NODE:
        tg_jinja_spend(self->run, 1);
        bind(self, statement->variable,
             (tg_jinja_value){.type = TG_JINJA_MACRO,
                              .macro = statement,
                              .scope = self->scope ? self->scope->number : 0});
        break;
    case TG_JINJA_GENERATION_NODE:
        write_generated(self, tg_jinja_evaluate(self, statement->first));
        break;
    default:
        tg_jinja_append(self->run, &self->output,
                        tg_jinja_to_string(self->run, tg_jinja_evaluate(self, statement->first)));
    }
    return GOES_ON;
}

static flow execute(tg_jinja_interpreter *self, const node *statement) {
    flow next = GOES_ON;
    tg_jinja_descend(self->run);
    for (; statement && next == GOES_ON; statement = statement->next)
        next = execute_one(self, statement);
    tg_jinja_ascend(self->run);
    return next;
}

tg_jinja_value tg_jinja_render(tg_jinja_run *run, const tg_jinja_template *template,
                               tg_jinja_value variables, const struct tm *now) {
    tg_jinja_value names = template->names;
    tg_jinja_interpreter self = {
        .run = run, .now = now, .globals = tg_jinja_allocate(run, names.size, sizeof names)};
    self.arguments = tg_jinja_grow(run, NULL, &self.argument_capacity, sizeof *self.arguments);
    for (size_t i = 0; i < names.size; i++) {
        const tg_jinja_value *given = tg_jinja_find(run, variables, names.items[i]);
        const tg_jinja_builtin *function =
            tg_jinja_find_builtin(tg_jinja_functions, names.items[i]);
        self.globals[i] =
            given ? *given
                  : (tg_jinja_value){.type = function ? TG_JINJA_FUNCTION : TG_JINJA_ABSENT,
                                     .builtin = function};
    }
    tg_jinja_value text = output_of(&self, template->statements);
    run->line = 0;
    return text;
}
