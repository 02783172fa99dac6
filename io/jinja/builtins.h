/* The filters, tests, methods and functions that a template may call. To add one, write it and add
 * a row to its table. */
#ifndef TG_IO_JINJA_BUILTINS_H
#define TG_IO_JINJA_BUILTINS_H

#include <time.h>

#include "io/jinja/value.h"

typedef struct {
    tg_jinja_value name; /* absent for a positional one; those come first */
    tg_jinja_value value;
} tg_jinja_argument;

enum { TG_JINJA_MAX_PARAMETERS = 4 };

typedef struct {
    tg_jinja_run *run;
    const struct tm *now;
    const struct tg_jinja_builtin *builtin;
    tg_jinja_value input; /* what is filtered or tested, or the owner of a method */
    const tg_jinja_argument *arguments;
    size_t count;
    tg_jinja_value values[TG_JINJA_MAX_PARAMETERS]; /* the arguments by parameter; those not given
                                                       are absent */
} tg_jinja_call;

typedef struct tg_jinja_builtin {
    const char *name; /* NULL ends a table */
    tg_jinja_value (*apply)(const tg_jinja_call *call);
    int variant; /* for a function that serves several rows */
    /* "*" as the first takes any arguments, and leaves the call's `values` absent. */
    const char *parameters[TG_JINJA_MAX_PARAMETERS];
} tg_jinja_builtin;

extern const tg_jinja_builtin tg_jinja_value_filters[], tg_jinja_list_filters[], tg_jinja_tests[],
    tg_jinja_string_methods[], tg_jinja_dict_methods[], tg_jinja_functions[];

/* These give NULL if there is none of this name. */
const tg_jinja_builtin *tg_jinja_find_builtin(const tg_jinja_builtin *table, tg_jinja_value name);
const tg_jinja_builtin *tg_jinja_find_filter(tg_jinja_value name);
const tg_jinja_builtin *tg_jinja_find_method(tg_jinja_value owner, tg_jinja_value name);

/* Fills in the call's `values`, and makes it. */
tg_jinja_value tg_jinja_apply(tg_jinja_call *call);

/* Fails with "the KIND 'NAME' is not supported". */
_Noreturn void tg_jinja_unsupported(tg_jinja_run *run, const char *kind, tg_jinja_value name);

#endif
