/* Byte-level byte-pair encoding, as Hugging Face's tokenizers library stores and applies it. */
#ifndef TG_IO_TOKENIZER_TOKENIZER_H
#define TG_IO_TOKENIZER_TOKENIZER_H

#include "io/tokenizer/small_files.h"

typedef struct tg_tokenizer tg_tokenizer;

/* Whether the files include tokenizer.json, vocab.json, merges.txt or a SentencePiece model. */
bool tg_has_tokenizer(const tg_small_files *files);

/* These give NULL on an error. Any part or option that would change the ids, and that is not
 * implemented, is one. `config` is the config.json beside the files, or NULL: it decides the class
 * of a tokenizer whose own files name none. */
tg_tokenizer *tg_tokenizer_from_files(const tg_small_files *files, const json_t *config);
tg_tokenizer *tg_tokenizer_from_json(const json_t *description);

/* The one tokenizer.json that means what all the files do together. It also has a "bos_token_id",
 * an "eos_token_id" and a "pad_token_id", each a number or null. The caller frees it. */
json_t *tg_describe_tokenizer(const tg_small_files *files, const json_t *config);

/* A tokenizer's class can depend on the config.json next to its files. This writes into `config`
 * the class that the files had next to the config `beside`, which may be NULL, so that they give
 * the same ids when they are saved with `config`. */
void tg_keep_tokenizer_class(const tg_small_files *files, const json_t *beside, json_t *config);

/* The tokenizer.json in which each byte is the token of its own number; NULL on an error. */
json_t *tg_describe_byte_tokenizer(void);

/* Whether a tokenizer is that one, whatever files it came from. */
bool tg_tokenizer_is_bytes(const tg_tokenizer *tokenizer);

void tg_tokenizer_free(tg_tokenizer *tokenizer);

/* The ids of UTF-8 text, with any special tokens that the tokenizer puts around a text. The caller
 * frees them; NULL on an error. */
int32_t *tg_tokenize(const tg_tokenizer *tokenizer, const char *text, size_t size, size_t *count);

/* The same, with a count of the bytes that were dropped, as transformers drops them, because the
 * vocabulary has no token for them. To lose more than a few is an error. */
int32_t *tg_tokenize_whole(const tg_tokenizer *tokenizer, const char *text, size_t size,
                           size_t *count, size_t *dropped);

/* The token that ends a text; negative if the tokenizer names none. */
int32_t tg_tokenizer_end_token(const tg_tokenizer *tokenizer);

/* How many tokens the tokenizer puts before each text. */
size_t tg_tokenizer_prefix_size(const tg_tokenizer *tokenizer);

/* What a token stands for, which may be part of a character; nothing for an unknown id. */
tg_bytes tg_token_bytes(const tg_tokenizer *tokenizer, int32_t id);

#endif
