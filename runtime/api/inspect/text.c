#include "runtime/api/inspect/text.h"

#include "runtime/base/scope.h"

#include <stdlib.h>

bool tg_writer_open(tg_writer *writer) {
    *writer = (tg_writer){0};
    writer->stream = open_memstream(&writer->data, &writer->length);
    if (!writer->stream) {
        tg_raise_out_of_memory();
        return false;
    }
    writer->callers_locale = tg_use_c_locale();
    return true;
}

const char *tg_writer_close(tg_writer *writer) {
    uselocale(writer->callers_locale);
    bool has_failed = ferror(writer->stream);
    if (fclose(writer->stream) != 0 || has_failed || !writer->data) {
        free(writer->data);
        tg_raise_out_of_memory();
        return "";
    }
    if (writer->length > 0 && writer->data[writer->length - 1] == '\n')
        writer->data[writer->length - 1] = '\0';
    return tg_scope_adopt(writer->data, free) ? writer->data : "";
}

void tg_write_type(FILE *stream, const tg_type *type) {
    fprintf(stream, "%s %s", tg_dtype_name(type->dtype), tg_format_shape(type->shape).text);
}

void tg_write_dot_text(FILE *stream, const char *text) {
    for (; *text; text++) {
        if (*text == '&')
            fputs("&amp;", stream);
        else
            fprintf(stream, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
    }
}

tg_op_label tg_label_of(const tg_op *op, const void *attrs) {
    tg_op_label label;
    tg_describe_op(op, attrs, label.text, sizeof label.text);
    return label;
}
