/* Text as people save it, read as UTF-8 with plain line ends. */
#ifndef TG_IO_TEXT_H
#define TG_IO_TEXT_H

#include <iconv.h>

#include "io/file.h"

/* Takes UTF-8, or UTF-16 or UTF-32 with a byte-order mark. The mark is dropped, and CR LF and CR
 * become LF. The caller frees the result, which has a zero byte after its `size`; NULL on an error.
 */
char *tg_parse_text(tg_bytes bytes, size_t *size);
char *tg_load_text(const char *path, size_t *size);

/* Decodes a file in the same way, a part at a time. A zeroed decoder is at the start of a file. */
typedef struct {
    const char *encoding; /* NULL until the first part has shown it */
    iconv_t converter;    /* NULL for UTF-8 */
    bool follows_return;
    int64_t line_ends; /* in the text so far */
} tg_text_decoder;

/* The most bytes that a part becomes: two bytes of UTF-16 become three at most. */
#define TG_DECODED_SIZE(size) ((size) + (size) / 2)

/* Decodes `part` into `text`, and sets `size`. Unless it is the last, a part must have 64 bytes or
 * more, and if it ends within a character, those few bytes are left in `part` to start the next. */
tg_status tg_decode_text(tg_text_decoder *decoder, tg_bytes *part, bool is_last, char *text,
                         size_t *size);
void tg_text_decoder_free(tg_text_decoder *decoder);

/* How many bytes from the start are whole, well-formed UTF-8 characters. */
size_t tg_utf8_valid_size(const char *text, size_t size);

/* Joins bytes that arrive one by one into whole characters. A zeroed stream is empty. */
typedef struct {
    unsigned char held[4];
    size_t count;
} tg_utf8_stream;

/* Writes the characters that these bytes complete, and U+FFFD for each that is ill-formed. */
void tg_utf8_stream_write(tg_utf8_stream *stream, tg_bytes bytes, FILE *out);
void tg_utf8_stream_end(tg_utf8_stream *stream, FILE *out);

#endif
