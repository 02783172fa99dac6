/* The content of a data file from its start, a part at a time, whether it is plain or compressed
 * with gzip or zstd. Memory does not grow with the file. */
#ifndef TG_IO_RECORDS_BYTE_SOURCE_H
#define TG_IO_RECORDS_BYTE_SOURCE_H

#include "io/file.h"

typedef struct tg_byte_source tg_byte_source;

/* Gives the content as text.h would: UTF-8 with no byte-order mark, and LF for each line end. NULL
 * on an error. Errors name the path. */
tg_byte_source *tg_open_text_source(const char *path);
void tg_close_byte_source(tg_byte_source *source);

/* Returns how many bytes it has read. That is less than `room` only at the end, or on an error. */
size_t tg_read_source(tg_byte_source *source, char *bytes, size_t room);

/* For a caller that has found garbage on a line, and will read no more. If the compression turns
 * out to be damaged, this raises that as the error, and returns true. */
bool tg_blame_compression(tg_byte_source *source, int64_t line);

/* Tells an error from the end, whatever other errors the scope has. */
bool tg_source_has_failed(const tg_byte_source *source);

/* How many bytes of the file as it is stored have been used, for showing progress. */
int64_t tg_source_position(const tg_byte_source *source);
int64_t tg_source_size(const tg_byte_source *source);

#endif
