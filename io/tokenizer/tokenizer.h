/* Byte-pair encoding, of the byte-level kind and of SentencePiece's, as Hugging Face's tokenizers
 * library stores and applies it. A tokenizer never changes, so any number of threads may share one.
 */
#ifndef TG_IO_TOKENIZER_TOKENIZER_H
#define TG_IO_TOKENIZER_TOKENIZER_H

#include <tilegrad/tokenizer.h>

#include "io/text.h"
#include "io/tokenizer/small_files.h"

/* Whether the files include tokenizer.json, vocab.json, merges.txt or a SentencePiece model. */
bool tg_has_tokenizer(const tg_small_files *files);

/* These give NULL on an error. Any part or option that would change the ids, and that is not
 * implemented, is one. `config` is the config.json beside the files, or NULL: it decides the class
 * of a tokenizer whose own files name none. */
tg_tokenizer *tg_tokenizer_from_files(const tg_small_files *files, const json_t *config);
tg_tokenizer *tg_tokenizer_from_json(const json_t *description);

/* The one tokenizer.json that means what all the files do together. It also has a "bos_token_id",
 * an "eos_token_id" and a "pad_token_id", each a number or null, and "named_tokens". The caller
 * frees it. */
json_t *tg_describe_tokenizer(const tg_small_files *files, const json_t *config);

/* A tokenizer's class can depend on the config.json next to its files. This writes into `config`
 * the class that the files had next to the config `beside`, which may be NULL, so that they give
 * the same ids when they are saved with `config`. Where that is not enough, it rewrites the files.
 */
void tg_keep_tokenizer_class(tg_small_files *files, const json_t *beside, json_t *config);

/* The tokenizer.json in which each byte is the token of its own number; NULL on an error. */
json_t *tg_describe_byte_tokenizer(void);

typedef struct {
    bool without_template; /* as transformers' add_special_tokens=False */
    bool with_spans;
    bool follows_seam, ends_at_seam; /* for a piece of a text that was cut by tg_find_seam */
} tg_encoding_options;

/* The bytes of the original text that a token came from. Spans are in order and never overlap. One
 * includes its token's space, and any white space that an added token strips. It is empty for a
 * token of the template, and for one that a normalizer has put in. */
typedef struct {
    size_t start, end;
} tg_token_span;

/* The arrays are the encoder's, and last until its next call. */
typedef struct {
    const int32_t *ids;
    const tg_token_span *spans; /* if they were asked for */
    size_t count;
    size_t dropped; /* the bytes that the vocabulary has no token for */
} tg_encoded_text;

tg_status tg_encode_text(tg_text_encoder *encoder, const char *text, size_t size,
                         tg_encoding_options options, tg_encoded_text *result);

/* An object with the text of each special token under its role, such as "bos_token", as a chat
 * template gets them. It is the tokenizer's. NULL if the description had no "named_tokens". */
const json_t *tg_tokenizer_named_tokens(const tg_tokenizer *tokenizer);

/* What a token stands for within a text, which may be part of a character; nothing for an unknown
 * id. */
tg_bytes tg_token_bytes(const tg_tokenizer *tokenizer, int32_t id);

/* Whether transformers' skip_special_tokens would leave it out. */
bool tg_token_is_special(const tg_tokenizer *tokenizer, int32_t id);

/* Writes tokens as they come, in whole characters, as transformers decodes them. */
typedef struct {
    const tg_tokenizer *tokenizer;
    size_t spaces_to_strip;
    bool strips_token;
    unsigned char run[1024]; /* the bytes of the latest fallback tokens */
    size_t run_size;
    tg_utf8_stream characters;
} tg_detokenizer;

/* For the tokens that follow these, such as a prompt's. If there are none but special ones, the
 * text starts here, and loses the space that the tokenizer puts before a text. */
tg_detokenizer tg_detokenizer_after(const tg_tokenizer *tokenizer, const int32_t *ids,
                                    size_t count);
void tg_detokenizer_write(tg_detokenizer *detokenizer, int32_t id, FILE *out);

/* Writes what has been held back. */
void tg_detokenizer_end(tg_detokenizer *detokenizer, FILE *out);

#endif
