/* The state of one rendering, which statements and expressions share. */
#ifndef TG_IO_JINJA_INTERPRETER_H
#define TG_IO_JINJA_INTERPRETER_H

#include "io/jinja/builtins.h"
#include "io/jinja/syntax.h"

typedef struct {
    int variable;
    tg_jinja_value value;
} tg_jinja_binding;

/* Each pass through a loop, each call of a macro and each block that is captured has a scope. */
typedef struct tg_jinja_scope {
    struct tg_jinja_scope *outer; /* where it was written, which for a macro is not its caller */
    struct tg_jinja_scope *previous;
    int64_t number;
    size_t start, end; /* among the bindings */
} tg_jinja_scope;

typedef struct {
    tg_jinja_run *run;
    const struct tm *now;
    tg_jinja_value *globals; /* by variable */
    tg_jinja_scope *scope;   /* NULL at the top level */
    int64_t scopes_opened;
    tg_jinja_binding *bindings; /* a stack */
    size_t binding_capacity;
    tg_jinja_argument *arguments; /* a stack, of the calls in progress */
    size_t argument_count, argument_capacity;
    tg_jinja_value output;
} tg_jinja_interpreter;

tg_jinja_value tg_jinja_evaluate(tg_jinja_interpreter *self, const tg_jinja_node *expression);

tg_jinja_value tg_jinja_look_up(tg_jinja_interpreter *self, const tg_jinja_node *variable);

/* These give what the statements write. */
tg_jinja_value tg_jinja_capture(tg_jinja_interpreter *self, const tg_jinja_node *statements);
tg_jinja_value tg_jinja_call_macro(tg_jinja_interpreter *self, tg_jinja_value macro,
                                   const tg_jinja_argument *arguments, size_t count);

#endif
