#include "scheduler/trace/text_buffer.h"

#include <stdio.h>
#include <stdlib.h>

void tg_put_bytes(tg_text_buffer *text, const char *bytes, size_t length) {
    if (length == 0) return;
    if (length > text->capacity - text->length) {
        size_t capacity = 2 * (text->length + length);
        char *larger = realloc(text->bytes, capacity);
        text->failed |= !larger;
        if (!larger) return;
        text->bytes = larger;
        text->capacity = capacity;
    }
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
}

static void put_decimal(tg_text_buffer *text, const char *before, int64_t value, int decimals) {
    char digits[24];
    char *end = digits + sizeof digits;
    char *first = end;
    uint64_t left = value < 0 ? -(uint64_t)value : (uint64_t)value;
    for (int place = 0; left > 0 || place <= decimals; place++, left /= 10) {
        if (place > 0 && place == decimals) *--first = '.';
        *--first = (char)('0' + left % 10);
    }
    if (value < 0) *--first = '-';
    tg_put(text, before);
    tg_put_bytes(text, first, (size_t)(end - first));
}

void tg_put_integer(tg_text_buffer *text, const char *before, int64_t value) {
    put_decimal(text, before, value, 0);
}

void tg_put_microseconds(tg_text_buffer *text, const char *before, int64_t nanoseconds) {
    put_decimal(text, before, nanoseconds, 3);
}

/* The length of the UTF-8 character at `at`, or 0 if there is none. */
static size_t character_length(const unsigned char *at) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80) return 1;
    size_t length = (size_t)__builtin_clz(~((uint32_t)*at << 24));
    if (length < 2 || length > 4) return 0;
    uint32_t code = *at & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (at[i] & 0x3F);
    }
    bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code >= least[length] && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

void tg_put_string(tg_text_buffer *text, const char *before, const char *value) {
    tg_put(text, before);
    tg_put(text, "\"");
    for (const unsigned char *at = (const unsigned char *)value; at && *at;) {
        size_t length = character_length(at);
        if (length > 0 && *at >= ' ' && *at != '"' && *at != '\\') {
            tg_put_bytes(text, (const char *)at, length);
        } else {
            char escape[8];
            snprintf(escape, sizeof escape, "\\u%04x", length > 0 ? *at : 0xFFFD);
            tg_put(text, escape);
        }
        at += length > 0 ? length : 1;
    }
    tg_put(text, "\"");
}
