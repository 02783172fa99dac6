/* The vocabulary and its merges: the "model" of a tokenizer.json. */
#ifndef TG_IO_TOKENIZER_BPE_H
#define TG_IO_TOKENIZER_BPE_H

#include <jansson.h>

#include "io/file.h"
#include "io/tokenizer/pairs.h"

enum { TG_NO_TOKEN = -1, TG_MAX_TOKEN_ID = (1 << 24) - 1 };

typedef struct {
    json_t *ids;              /* by spelling */
    int32_t byte_tokens[256]; /* TG_NO_TOKEN for a byte that the vocabulary drops */
    tg_pairs merges;          /* numbered from 1, the first to apply first */
    bool prefers_whole_words;
} tg_bpe;

/* Working memory that is reused from word to word. Zeroed, it is empty. */
typedef struct {
    struct tg_symbol *symbols;
    uint64_t *queue;
    size_t queued, capacity;
    size_t dropped; /* the bytes so far that the vocabulary has no token for */
} tg_bpe_scratch;

/* Free the result after an error too. */
tg_status tg_bpe_read(const json_t *model, tg_bpe *bpe);
void tg_bpe_free(tg_bpe *bpe);

/* Writes a word's ids as int32_t, in time n log n. */
tg_status tg_bpe_encode(const tg_bpe *bpe, tg_bytes word, tg_bpe_scratch *scratch, FILE *ids);
void tg_bpe_scratch_free(tg_bpe_scratch *scratch);

/* A vocabulary writes each byte as one printable character, which is its spelling. These convert to
 * and from that, and return the size written. Spelling at most doubles the size. Text that is no
 * valid spelling is copied as it is. */
size_t tg_spell(tg_bytes bytes, char *spelling);
size_t tg_unspell(const char *spelling, unsigned char *bytes);

/* An id from 0 to TG_MAX_TOKEN_ID; TG_NO_TOKEN, with an error that names the token, otherwise. */
int32_t tg_token_id(const json_t *value, const char *token);

#endif
