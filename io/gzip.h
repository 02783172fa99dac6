/* Unpacking gzip data that is in memory. */
#ifndef TG_IO_GZIP_H
#define TG_IO_GZIP_H

#include "io/file.h"

bool tg_is_gzip(tg_bytes bytes);

/* Unpacks only the first bytes: `*size` of them, or fewer if the data ends first. */
tg_status tg_gunzip_start(tg_bytes packed, unsigned char *data, size_t *size);

/* Unpacks it all. More than `limit` bytes is an error, so that a small file cannot ask for all
 * memory. The caller frees `*data`, which is NULL after an error. */
tg_status tg_gunzip(tg_bytes packed, size_t limit, unsigned char **data, size_t *size);

#endif
