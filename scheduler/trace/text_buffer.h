/* A growing buffer of JSON text. It formats numbers itself, because printf is slow and would
 * obey the program's locale. */
#ifndef TG_SCHEDULER_TRACE_TEXT_BUFFER_H
#define TG_SCHEDULER_TRACE_TEXT_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Zeroed, it is empty. The caller frees `bytes`, which has no terminator. */
typedef struct {
    char *bytes;
    size_t length;
    size_t capacity;
    bool failed; /* memory ran out, and something is missing */
} tg_text_buffer;

void tg_put_bytes(tg_text_buffer *text, const char *bytes, size_t length);

static inline void tg_put(tg_text_buffer *text, const char *words) {
    tg_put_bytes(text, words, strlen(words));
}

/* Each of the rest puts `before` in front of its value. */
void tg_put_integer(tg_text_buffer *text, const char *before, int64_t value);
void tg_put_microseconds(tg_text_buffer *text, const char *before, int64_t nanoseconds);

/* As a JSON string, in which bytes that are not UTF-8 become U+FFFD. NULL counts as "". */
void tg_put_string(tg_text_buffer *text, const char *before, const char *value);

static inline int64_t tg_nanoseconds(double seconds) {
    return (int64_t)(seconds * 1e9 + 0.5);
}

#endif
