/* Decoding text files with iconv, and checking and streaming UTF-8. */
#include "io/text.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "io/mapping.h"
#include "io/support.h"

/* 0 for a byte that starts no character. */
static size_t character_size(unsigned char lead) {
    return lead < 0x80   ? 1
           : lead < 0xc2 ? 0
           : lead < 0xe0 ? 2
           : lead < 0xf0 ? 3
           : lead < 0xf5 ? 4
                         : 0;
}

/* Whether `byte` may stand at `place` in a character that starts with `lead`. The second byte's
 * narrower ranges rule out overlong forms, surrogates and codes past U+10FFFF. */
static bool continues(unsigned char lead, size_t place, unsigned char byte) {
    int least = place == 1 && lead == 0xe0 ? 0xa0 : place == 1 && lead == 0xf0 ? 0x90 : 0x80;
    int most = place == 1 && lead == 0xed ? 0x9f : place == 1 && lead == 0xf4 ? 0x8f : 0xbf;
    return byte >= least && byte <= most;
}

size_t tg_utf8_valid_size(const char *text, size_t size) {
    const unsigned char *bytes = (const unsigned char *)text;
    size_t at = 0;
    while (at < size) {
        size_t length = character_size(bytes[at]);
        if (length == 0 || length > size - at) return at;
        for (size_t place = 1; place < length; place++)
            if (!continues(bytes[at], place, bytes[at + place])) return at;
        at += length;
    }
    return at;
}

void tg_utf8_stream_end(tg_utf8_stream *stream, FILE *out) {
    if (stream->count > 0) fputs("\xef\xbf\xbd", out);
    stream->count = 0;
}

void tg_utf8_stream_write(tg_utf8_stream *stream, tg_bytes bytes, FILE *out) {
    for (size_t i = 0; i < bytes.size; i++) {
        if (stream->count > 0 && !continues(stream->held[0], stream->count, bytes.data[i]))
            tg_utf8_stream_end(stream, out);
        stream->held[stream->count++] = bytes.data[i];
        size_t length = character_size(stream->held[0]);
        if (length == 0) {
            tg_utf8_stream_end(stream, out);
        } else if (length == stream->count) {
            fwrite(stream->held, 1, length, out);
            stream->count = 0;
        }
    }
}

/* The mark of UTF-32LE starts with that of UTF-16LE, so it comes first. */
static const struct {
    const char *name, *mark;
    size_t mark_size;
} encodings[] = {{"UTF-32LE", "\xff\xfe\0\0", 4}, {"UTF-32BE", "\0\0\xfe\xff", 4},
                 {"UTF-16LE", "\xff\xfe", 2},     {"UTF-16BE", "\xfe\xff", 2},
                 {"UTF-8", "\xef\xbb\xbf", 3},    {"UTF-8", "", 0}};

static size_t encoding_of(tg_bytes bytes) {
    size_t i = 0;
    while (bytes.size < encodings[i].mark_size ||
           memcmp(bytes.data, encodings[i].mark, encodings[i].mark_size) != 0)
        i++;
    return i;
}

static size_t unify_line_ends(char *text, size_t size) {
    size_t kept = 0;
    for (size_t at = 0; at < size; at++) {
        bool is_return = text[at] == '\r';
        if (is_return && text[at + 1] == '\n') continue;
        text[kept++] = (char)(is_return ? '\n' : text[at]);
    }
    text[kept] = '\0';
    return kept;
}

static size_t line_at(const char *text, size_t offset) {
    size_t line = 1;
    for (size_t at = 0; at < offset; at++) line += text[at] == '\n';
    return line;
}

static tg_status check_text(const char *text, size_t size, bool is_whole, const char *encoding) {
    size_t before_zero = strlen(text), valid = tg_utf8_valid_size(text, size);
    if (before_zero < size)
        return tg_raise(TG_ERROR_FORMAT,
                        "line %zu holds a zero byte, so this is not text, or is UTF-16 with no "
                        "byte-order mark; save text as UTF-8",
                        line_at(text, before_zero));
    if (is_whole && valid == size) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT,
                    "line %zu is not valid %s; save the text as UTF-8, for example with iconv -f "
                    "WINDOWS-1252 -t UTF-8",
                    line_at(text, valid), encoding);
}

char *tg_parse_text(tg_bytes bytes, size_t *size) {
    if (tg_check_not_lfs_pointer(bytes) != TG_OK) return NULL;
    size_t encoding = encoding_of(bytes), mark_size = encodings[encoding].mark_size;
    iconv_t converter = iconv_open("UTF-8", encodings[encoding].name);
    if (converter == (iconv_t)-1) {
        tg_raise_errno("read", encodings[encoding].name);
        return NULL;
    }
    /* Two bytes of UTF-16 become three at most. Pages that stay unused cost nothing. */
    size_t unread = bytes.size - mark_size, room = unread + unread / 2;
    char *text = tg_zeroed(room + 1, 1), *in = (char *)bytes.data + mark_size, *out = text;
    if (text) iconv(converter, &in, &unread, &out, &room);
    iconv_close(converter);
    if (!text) return NULL;

    *size = unify_line_ends(text, (size_t)(out - text));
    if (check_text(text, *size, unread == 0, encodings[encoding].name) == TG_OK) return text;
    free(text);
    return NULL;
}

char *tg_load_text(const char *path, size_t *size) {
    tg_bytes file;
    if (tg_file_map(path, &file) != TG_OK) return NULL;
    tg_scope scope = tg_scope_begin();
    char *text = tg_parse_text(file, size);
    if (tg_scope_pass_reading(scope, file, path) != TG_OK) {
        free(text);
        text = NULL;
    }
    tg_file_unmap(&file);
    return text;
}
