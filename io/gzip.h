#ifndef TG_IO_GZIP_H
#define TG_IO_GZIP_H

#include "io/file.h"

bool tg_is_gzip(tg_bytes bytes);

/* Unpacks until the stream ends or `limit` bytes are out, so that a small file cannot ask for all
 * memory. The caller frees `*data`, which is NULL after an error. */
tg_status tg_gunzip(tg_bytes packed, size_t limit, unsigned char **data, size_t *size);

#endif
