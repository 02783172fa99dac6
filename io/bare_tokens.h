/* Telling the width of the integers in a token file that has no header. */
#ifndef TG_IO_BARE_TOKENS_H
#define TG_IO_BARE_TOKENS_H

#include "io/file.h"

/* Sets `token_size` to 2, 4 or 8 bytes, from a few pages of the file. A file that could be read in
 * two ways is an error. */
tg_status tg_find_token_size(tg_bytes file, size_t *token_size);

#endif
