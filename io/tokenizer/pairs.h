/* A hash table whose keys are pairs of integers, and whose capacity is set once. It holds BPE's
 * merges (two tokens give the merge's rank and its result) and the trie of added tokens (a node and
 * a byte give the next node and any token that ends there). */
#ifndef TG_IO_TOKENIZER_PAIRS_H
#define TG_IO_TOKENIZER_PAIRS_H

#include <tilegrad/base.h>

typedef struct {
    int32_t first, second;
    int32_t number; /* above 0 in an entry that is in use */
    int32_t token;
} tg_pair;

typedef struct {
    tg_pair *entries;
    size_t mask;
} tg_pairs;

tg_status tg_pairs_reserve(tg_pairs *pairs, size_t count);
void tg_pairs_free(tg_pairs *pairs);

/* The entry with this key or, if there is none, the unused entry to fill in for it. */
tg_pair *tg_pairs_entry(const tg_pairs *pairs, int32_t first, int32_t second);

#endif
