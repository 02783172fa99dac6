/* Text that is built with stdio, in the C locale, and then handed to the innermost scope. */
#ifndef TG_RUNTIME_API_INSPECT_TEXT_H
#define TG_RUNTIME_API_INSPECT_TEXT_H

#include "runtime/base/c_locale.h"
#include "runtime/ir/op.h"

#include <stdio.h>

typedef struct {
    FILE *stream;
    char *data;
    size_t length;
    locale_t callers_locale;
} tg_writer;

/* False after raising an error. The writer must stay where it is until it is closed. */
bool tg_writer_open(tg_writer *writer);

/* The text without a last newline, or "" after raising an error. */
const char *tg_writer_close(tg_writer *writer);

/* As in "f32 [2, 3]". */
void tg_write_type(FILE *stream, const tg_type *type);

/* Within a quoted label of Graphviz. */
void tg_write_dot_text(FILE *stream, const char *text);

typedef struct {
    char text[128];
} tg_op_label;
tg_op_label tg_label_of(const tg_op *op, const void *attrs);

#endif
