/* Turning words into tokens, by a vocabulary's merges. */
#ifndef TG_IO_TOKENIZER_MERGING_H
#define TG_IO_TOKENIZER_MERGING_H

#include "io/tokenizer/bpe.h"
#include "io/tokenizer/buffer.h"

/* One thread's results and working memory, for one vocabulary. Zeroed, it is ready. */
typedef struct {
    tg_buffer ids;  /* int32_t */
    tg_buffer ends; /* size_t: where each token ends within its word, if `keeps_ends` */
    bool keeps_ends;
    size_t dropped; /* the bytes so far that the vocabulary has no token for */

    struct tg_symbol *symbols;
    int32_t count;
    uint64_t *queue;
    size_t queued, capacity;
    struct tg_cached_word *cache; /* 2 MiB */
    size_t uncached_words;
} tg_merger;

/* Adds the tokens of a word, which is not empty, in time n log n. */
tg_status tg_merge_word(const tg_bpe *bpe, tg_merger *merger, tg_bytes word);
void tg_merger_free(tg_merger *merger);

#endif
