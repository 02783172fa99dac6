#include "scheduler/report/template.h"

#include <string.h>

const char *tg_write_up_to(const char *template, const char *mark, FILE *out) {
    const char *found = strstr(template, mark);
    fwrite(template, 1, (size_t)(found - template), out);
    return found + strlen(mark);
}

/* In JSON a '<' can only be in a string, where its escape means the same but ends no script. */
static int write_escaped(const char *text, size_t length, void *out) {
    for (const char *end = text + length; text < end; text++) {
        if (*text == '<')
            fputs("\\u003c", out);
        else
            fputc(*text, out);
    }
    return 0;
}

void tg_write_script_json(const json_t *value, FILE *out) {
    json_dump_callback(value, write_escaped, out,
                       JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
}
