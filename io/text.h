/* Text as people save it, read as UTF-8 with plain line ends. */
#ifndef TG_IO_TEXT_H
#define TG_IO_TEXT_H

#include "io/file.h"

/* Takes UTF-8, or UTF-16 or UTF-32 with a byte-order mark. The mark is dropped, and CR LF and CR
 * become LF. The caller frees the result, which has a zero byte after its `size`; NULL on an error.
 */
char *tg_parse_text(tg_bytes bytes, size_t *size);
char *tg_load_text(const char *path, size_t *size);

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
