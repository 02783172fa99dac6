/* The part of Jinja that chat templates use, in the environment that transformers gives them.
 * docs/chat.md lists it. A template reaches nothing but its variables, and run.h bounds its cost.
 *
 *     lexer.c, expressions.c, statements.c   parse a template into the tree of syntax.h
 *     render.c, evaluate.c                   walk that tree's statements and expressions
 *     operators.c, and those of builtins.h   do what Python and Jinja do with the values */
#ifndef TG_IO_JINJA_JINJA_H
#define TG_IO_JINJA_JINJA_H

#include <time.h>

#include "io/jinja/value.h"

/* It never changes, so any number of threads may share one. */
typedef struct tg_jinja_template tg_jinja_template;

/* The caller frees the result; NULL on an error, which names the line. */
tg_jinja_template *tg_jinja_parse(const char *source, size_t size);
void tg_jinja_template_free(tg_jinja_template *template);

bool tg_jinja_has_generation_blocks(const tg_jinja_template *template);

/* Gives a string, which lasts until the run restarts. `variables` is a dict, and `now` the time
 * that strftime_now shows. Call it within tg_jinja_try. */
tg_jinja_value tg_jinja_render(tg_jinja_run *run, const tg_jinja_template *template,
                               tg_jinja_value variables, const struct tm *now);

#endif
