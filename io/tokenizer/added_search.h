/* Finding added tokens in a text. */
#ifndef TG_IO_TOKENIZER_ADDED_SEARCH_H
#define TG_IO_TOKENIZER_ADDED_SEARCH_H

#include "io/tokenizer/buffer.h"
#include "io/tokenizer/pairs.h"
#include "io/tokenizer/part.h"
#include "io/tokenizer/seam.h"

/* A trie: a node and a byte give the next node, and any token that ends there. */
typedef struct {
    tg_pairs edges;
    int32_t nodes; /* besides the root, which is 0 */
    bool is_first_byte[256];
    tg_buffer tokens;
    /* A bit for each pair of bytes between which a token could make a text's parts differ from
     * the whole. */
    uint64_t joined[256][4];
} tg_added_search;

/* `tokens` are entries of "added_tokens" whose ids and contents have been checked. Fills a zeroed
 * search. Free it after an error too. */
tg_status tg_added_search_build(const json_t *tokens, tg_added_search *search);
void tg_added_search_free(tg_added_search *search);

/* Zeroed, it is at the start of a text. */
typedef struct {
    int32_t id;
    size_t start, end; /* with the white space that the token takes in */
    size_t resume, spaces_end;
} tg_added_match;

/* Moves on to the next token, which is the longest of those that start first; false if there is
 * none. It starts before the last one's end if it lies in the white space that this took in. */
bool tg_next_added_token(const tg_added_search *search, tg_bytes text, tg_added_match *match);

bool tg_added_search_keeps_seam(const tg_added_search *search, tg_seam seam);

#endif
