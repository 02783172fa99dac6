/* The vocabulary and its merges: the "model" of a tokenizer.json. */
#ifndef TG_IO_TOKENIZER_BPE_H
#define TG_IO_TOKENIZER_BPE_H

#include <jansson.h>

#include "io/file.h"
#include "io/tokenizer/pairs.h"

enum { TG_NO_TOKEN = -1, TG_MAX_TOKEN_ID = (1 << 24) - 1 };

/* Where the vocabulary lacks a token, its id here is TG_NO_TOKEN. */
typedef struct {
    json_t *ids;        /* by spelling */
    size_t longest;     /* the size of the longest spelling */
    tg_pairs merges;    /* numbered from 1, the first to apply first */
    bool is_byte_level; /* whether merging starts from a word's bytes, and not its characters */
    bool prefers_whole_words;

    int32_t byte_tokens[256];     /* of each byte or, if it is not byte-level, of ASCII */
    tg_pairs characters;          /* the other tokens of one character, under it and 0 */
    int32_t fallback_tokens[256]; /* <0x00> to <0xFF>, which spell out any other character */
    int32_t unknown;              /* the last resort, without which a character is dropped */
    bool falls_back, fuses_unknowns;

    uint64_t *joins; /* the bits behind tg_bpe_may_join; NULL if anything may */
} tg_bpe;

/* Free the result after an error too. */
tg_status tg_bpe_read(const json_t *model, bool is_byte_level, tg_bpe *bpe);
void tg_bpe_free(tg_bpe *bpe);

int32_t tg_bpe_find(const tg_bpe *bpe, const char *spelling, size_t size);

static inline int32_t tg_bpe_character(const tg_bpe *bpe, int32_t character) {
    if (character < 0x80) return bpe->byte_tokens[character];
    const tg_pair *entry = tg_pairs_entry(&bpe->characters, character, 0);
    return entry->number ? entry->token : TG_NO_TOKEN;
}

/* Characters are sorted into groups. Latin-1 and SentencePiece's mark of a space are the commonest,
 * so each of them is a group by itself. */
enum { TG_CHARACTER_GROUPS = 1024 };

static inline size_t tg_character_group(int32_t character) {
    if (character < 256) return (size_t)character;
    return character == 0x2581 ? 256 : 257 + (size_t)character % (TG_CHARACTER_GROUPS - 257);
}

/* False only if no merge joins a token that ends in the one group to one that starts in the other.
 */
static inline bool tg_bpe_may_join(const tg_bpe *bpe, size_t left_group, size_t right_group) {
    size_t bit = left_group * TG_CHARACTER_GROUPS + right_group;
    return bpe->joins[bit / 64] >> bit % 64 & 1;
}

/* Whether both characters are tokens that no merge joins. The vocabulary must have `joins`. */
static inline bool tg_bpe_keeps_apart(const tg_bpe *bpe, int32_t left, int32_t right) {
    return !tg_bpe_may_join(bpe, tg_character_group(left), tg_character_group(right)) &&
           tg_bpe_character(bpe, left) != TG_NO_TOKEN &&
           tg_bpe_character(bpe, right) != TG_NO_TOKEN;
}

/* A byte-level vocabulary writes each byte as one printable character, which is its spelling. These
 * convert to and from that, and return the size written. Spelling at most doubles the size. Text
 * that is no valid spelling is copied as it is. */
size_t tg_spell(tg_bytes bytes, char *spelling);
size_t tg_unspell(const char *spelling, unsigned char *bytes);

/* An id from 0 to TG_MAX_TOKEN_ID; TG_NO_TOKEN, with an error that names the token, otherwise. */
int32_t tg_token_id(const json_t *value, const char *token);

#endif
