/* Megatron's data sets: PREFIX.bin holds the tokens, and PREFIX.idx their type and where each
 * sequence lies. */
#ifndef TG_IO_MEGATRON_H
#define TG_IO_MEGATRON_H

#include "io/array.h"

/* The path of the index beside a .bin file, which the caller frees; NULL if there is none. */
char *tg_megatron_index_of(const char *path);

/* The path of the .bin file that a prefix or an index stands for, which the caller frees; NULL if
 * `name` is neither, or there is no such file. */
char *tg_megatron_tokens_of(const char *name);

/* Checks an index against the size of its .bin file, and gives the tokens' type and count. It reads
 * only the start and the end of a large index. */
tg_status tg_parse_megatron_index(tg_bytes index, size_t tokens_size, tg_stored_array *stored);

#endif
