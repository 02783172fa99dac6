/* Text to tokens and back, with the ids that transformers gives. docs/tokenizers.md lists the
 * kinds. A tokenizer never changes, so any number of threads may share one. It needs no tg_init. */
#ifndef TILEGRAD_TOKENIZER_H
#define TILEGRAD_TOKENIZER_H

#include <stdio.h>
#include <tilegrad/base.h>

typedef struct tg_tokenizer tg_tokenizer;

/* The tokenizer in a folder. The caller frees it; NULL on an error. A model has its own, which
 * tg_model_tokenizer gives, and which is saved with the model. */
TG_API tg_tokenizer *tg_tokenizer_load(const char *folder);

/* Ignores NULL. */
TG_API void tg_tokenizer_free(tg_tokenizer *tokenizer);

/* One more than the highest id, with the added tokens. */
TG_API int64_t tg_tokenizer_size(const tg_tokenizer *tokenizer);

/* The token that ends a text; negative if the tokenizer names none. */
TG_API int32_t tg_tokenizer_end_token(const tg_tokenizer *tokenizer);

/* How many tokens it puts before each text. */
TG_API size_t tg_tokenizer_prefix_size(const tg_tokenizer *tokenizer);

/* Whether each byte is the token of its own number. */
TG_API bool tg_tokenizer_is_bytes(const tg_tokenizer *tokenizer);

/* The ids of `size` bytes of UTF-8 text, with any special tokens that the tokenizer puts around a
 * text. The caller frees them; NULL on an error. */
TG_API int32_t *tg_tokenize(const tg_tokenizer *tokenizer, const char *text, size_t size,
                            size_t *count);

/* The same, with a count of the bytes that were dropped, as transformers drops them, because the
 * vocabulary has no token for them. To lose more than a few is an error. */
TG_API int32_t *tg_tokenize_whole(const tg_tokenizer *tokenizer, const char *text, size_t size,
                                  size_t *count, size_t *dropped);

/* The error of tg_tokenize_whole, if `dropped` bytes are more than a few of a text's `size`. */
TG_API tg_status tg_check_dropped_bytes(size_t dropped, size_t size);

/* A place near the end of these bytes where a text that holds them can be cut, so that its pieces
 * give the ids of the whole, whatever comes before and after. 0 if none is found, and then more of
 * the text may have one. The bytes may end within a character. */
TG_API size_t tg_find_seam(const tg_tokenizer *tokenizer, const char *text, size_t size);

/* One thread's state for encoding many texts: its working memory, which grows to suit the longest
 * text, and a cache of words, of 2 MiB. It must not outlive its tokenizer. */
typedef struct tg_text_encoder tg_text_encoder;

/* The caller frees the result; NULL on an error. Freeing ignores NULL. */
TG_API tg_text_encoder *tg_text_encoder_new(const tg_tokenizer *tokenizer);
TG_API void tg_text_encoder_free(tg_text_encoder *encoder);

/* The ids of one piece of a text that was cut at seams, and the count of its dropped bytes. A whole
 * text is both the first piece and the last. Pieces may be encoded in any order, and by different
 * encoders. The ids are the encoder's, until its next call; NULL on an error. */
TG_API const int32_t *tg_encode_piece(tg_text_encoder *encoder, const char *text, size_t size,
                                      bool is_first, bool is_last, size_t *count, size_t *dropped);

/* The text of tokens, in valid UTF-8. The caller frees it; NULL on an error. */
TG_API char *tg_detokenize(const tg_tokenizer *tokenizer, const int32_t *ids, size_t count);

/* Writes tokens to a stream as they come, in whole characters. */
typedef struct tg_token_printer tg_token_printer;

/* For the tokens that follow those of `prompt`, which may be none: some tokenizers drop a space at
 * the start of a text. The caller closes it; NULL on an error. */
TG_API tg_token_printer *tg_token_printer_new(const tg_tokenizer *tokenizer, const int32_t *prompt,
                                              size_t count, FILE *out);
TG_API void tg_print_token(tg_token_printer *printer, int32_t id);

/* Writes what it has held back, and frees it. Both calls ignore NULL. */
TG_API void tg_token_printer_close(tg_token_printer *printer);

#endif
