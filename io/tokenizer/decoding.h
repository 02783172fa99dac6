/* What each token stands for: the "decoder" of a tokenizer.json, applied to every token once. */
#ifndef TG_IO_TOKENIZER_DECODING_H
#define TG_IO_TOKENIZER_DECODING_H

#include "io/tokenizer/buffer.h"
#include "io/tokenizer/part.h"

typedef struct {
    size_t start, size; /* within the store */
    bool is_known, is_special;
    bool is_byte;        /* a fallback token, such as <0x0A> */
    bool has_own_spaces; /* which were no marks in its spelling */
} tg_token_text;

typedef struct {
    tg_token_text *tokens; /* by id */
    size_t count;
    tg_buffer store;
    size_t stripped_spaces;  /* how many spaces a text loses at its start */
    bool strips_first_token; /* whether its first token loses all its marks of spaces instead */
} tg_token_texts;

/* `added` lists entries of "added_tokens". All ids and contents have been checked. Fills a zeroed
 * table. Free it after an error too. */
tg_status tg_token_texts_read(const json_t *description, const json_t *added, bool is_byte_level,
                              tg_token_texts *texts);
void tg_token_texts_free(tg_token_texts *texts);

#endif
