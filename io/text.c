/* Decoding text files with iconv, and checking and streaming UTF-8. */
#include "io/text.h"

#include <inttypes.h>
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

static bool are_eight_ascii(const unsigned char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return !(word & 0x8080808080808080);
}

size_t tg_utf8_valid_size(const char *text, size_t size) {
    const unsigned char *bytes = (const unsigned char *)text;
    size_t at = 0;
    while (at < size) {
        if (size - at >= 8 && are_eight_ascii(bytes + at)) {
            at += 8;
            continue;
        }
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

static void skip(tg_bytes *bytes, size_t count) {
    *bytes = (tg_bytes){bytes->data + count, bytes->size - count};
}

static tg_status start_decoding(tg_text_decoder *decoder, tg_bytes *part) {
    if (tg_check_not_lfs_pointer(*part) != TG_OK) return TG_ERROR_FORMAT;
    size_t encoding = encoding_of(*part);
    skip(part, encodings[encoding].mark_size);
    decoder->encoding = encodings[encoding].name;
    if (strcmp(decoder->encoding, "UTF-8") == 0) return TG_OK;
    iconv_t converter = iconv_open("UTF-8", decoder->encoding);
    if (converter == (iconv_t)-1) return tg_raise_errno("read", decoder->encoding);
    decoder->converter = converter;
    return TG_OK;
}

/* Takes the whole, well-formed characters with which `part` starts. Returns their size in UTF-8. */
static size_t convert(const tg_text_decoder *decoder, tg_bytes *part, char *text) {
    char *in = (char *)part->data, *out = text;
    if (!decoder->converter) {
        size_t size = tg_utf8_valid_size(in, part->size);
        memcpy(text, in, size);
        skip(part, size);
        return size;
    }
    size_t unread = part->size, room = TG_DECODED_SIZE(unread);
    iconv(decoder->converter, &in, &unread, &out, &room);
    skip(part, part->size - unread);
    return (size_t)(out - text);
}

static size_t unify_line_ends(tg_text_decoder *decoder, char *text, size_t size) {
    if (size == 0) return 0;
    const char *at = text + (decoder->follows_return && *text == '\n'), *end = text + size;
    decoder->follows_return = end[-1] == '\r';
    char *out = text;
    while (at < end) {
        const char *found = memchr(at, '\r', (size_t)(end - at));
        size_t length = (size_t)((found ? found : end) - at);
        memmove(out, at, length);
        out += length;
        if (!found) break;
        at = found + 1 + (found + 1 < end && found[1] == '\n');
        *out++ = '\n';
    }
    return (size_t)(out - text);
}

static int64_t count_line_ends(const char *text, const char *end) {
    int64_t count = 0;
    for (; (text = memchr(text, '\n', (size_t)(end - text))); text++) count++;
    return count;
}

tg_status tg_decode_text(tg_text_decoder *decoder, tg_bytes *part, bool is_last, char *text,
                         size_t *size) {
    enum { LONGEST_CHARACTER = 4 };
    *size = 0;
    tg_status status = decoder->encoding ? TG_OK : start_decoding(decoder, part);
    if (status != TG_OK) return status;
    *size = unify_line_ends(decoder, text, convert(decoder, part, text));
    const char *zero = memchr(text, 0, *size);
    decoder->line_ends += count_line_ends(text, zero ? zero : text + *size);
    if (zero)
        return tg_raise(TG_ERROR_FORMAT,
                        "line %" PRId64 " holds a zero byte, so this is not text, or is UTF-16 "
                        "with no byte-order mark; save text as UTF-8",
                        decoder->line_ends + 1);
    if (part->size < (is_last ? 1 : LONGEST_CHARACTER)) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT,
                    "line %" PRId64 " is not valid %s; save the text as UTF-8, for example with "
                    "iconv -f WINDOWS-1252 -t UTF-8",
                    decoder->line_ends + 1, decoder->encoding);
}

void tg_text_decoder_free(tg_text_decoder *decoder) {
    if (decoder->converter) iconv_close(decoder->converter);
    *decoder = (tg_text_decoder){0};
}

char *tg_parse_text(tg_bytes bytes, size_t *size) {
    /* Pages that stay unused cost nothing. */
    char *text = tg_zeroed(TG_DECODED_SIZE(bytes.size) + 1, 1);
    tg_text_decoder decoder = {0};
    if (text && tg_decode_text(&decoder, &bytes, true, text, size) == TG_OK) {
        text[*size] = '\0';
    } else {
        free(text);
        text = NULL;
    }
    tg_text_decoder_free(&decoder);
    return text;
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
