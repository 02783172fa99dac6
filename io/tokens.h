/* A corpus: the tokens of one or more files, read as one sequence. */
#ifndef TG_IO_TOKENS_H
#define TG_IO_TOKENS_H

#include "io/array.h"

/* A shard is the tokens of one file, as they are stored: in the mapped file, or in `allocation`. */
typedef struct {
    char *path;
    tg_stored_array stored;
    const unsigned char *data;
    int64_t first, count; /* its place in the corpus */
    tg_bytes file;
    void *allocation;
    bool was_tokenized; /* from `path`, into a file that may be moved or removed without harm */
} tg_token_shard;

/* Zeroed, it is empty. */
typedef struct {
    tg_token_shard *shards;
    size_t shard_count;
    int64_t count;
    size_t dropped_bytes; /* of text, because the tokenizer has no token for them */
} tg_tokens;

/* Finds the tokens in an .npy file of integers, in a file with llm.c's header, or in one with none.
 * Reads only a few pages. Sets the shard's `stored`, `data` and `count`. */
tg_status tg_parse_tokens(tg_bytes bytes, tg_token_shard *shard);

/* Maps a token file as a shard. It is read as Megatron's if it has an index beside it. */
tg_status tg_tokens_add_file(tg_tokens *tokens, const char *path);

/* Appends the `count` unsigned tokens at the start of a mapped file, which were made from the file
 * at `path`. The corpus takes over the mapping, after an error too. */
tg_status tg_tokens_add_mapped(tg_tokens *tokens, const char *path, tg_bytes *file, int64_t count,
                               size_t token_size);

/* Appends ids from malloc as a shard. The corpus frees them, after an error too. */
tg_status tg_tokens_add_ids(tg_tokens *tokens, const char *name, int32_t *ids, size_t count);

const tg_token_shard *tg_token_shard_holding(const tg_tokens *tokens, int64_t place);

/* Copies a range of one shard without checking the ids. It raises no error, so any thread may call
 * it. */
void tg_token_shard_copy(const tg_token_shard *shard, int64_t first, int64_t count, int32_t *ids);

/* Copies a range that lies in the corpus. A token outside the vocabulary is TG_ERROR_DATA. */
tg_status tg_tokens_read(const tg_tokens *tokens, int64_t first, int64_t count, int64_t vocabulary,
                         int32_t *ids);

/* Call it after reading a range. It raises an error if a file that holds any of the range has
 * changed since it was mapped. */
tg_status tg_tokens_check_files(const tg_tokens *tokens, int64_t first, int64_t count);

/* Writes an .npy file of uint16 or, for a larger vocabulary, uint32. Shards that were tokenized
 * have been checked against the vocabulary already. */
tg_status tg_tokens_save(const tg_tokens *tokens, int64_t vocabulary, const char *path);

void tg_tokens_free(tg_tokens *tokens);

#endif
