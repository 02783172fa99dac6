/* From the items of a chunk to tokens as they are stored. */
#ifndef TG_TRAIN_DATA_TOKENIZING_ENCODING_H
#define TG_TRAIN_DATA_TOKENIZING_ENCODING_H

#include "train/data/tokenizing/chunk.h"
#include "train/data/tokenizing/tokenize.h"

/* What all threads encode by. */
typedef struct {
    const tg_tokenizing *how;
    const tg_division *division;
    const tg_tokenizer *tokenizer;
    bool is_bytes;
    int64_t vocabulary;
    int32_t end_token;   /* negative for none */
    tg_record_kind kind; /* that every record must have */
} tg_encoding_rules;

/* The kind is that of text, until the caller has seen the first record. */
tg_status tg_choose_encoding_rules(const tg_tokenizing *how, const tg_division *division,
                                   tg_encoding_rules *rules);

/* The bytes that a stored token takes. */
size_t tg_stored_token_size(const tg_encoding_rules *rules);

/* One thread's state. Make it on the thread that uses the model, and free it after an error too. */
typedef struct {
    const tg_encoding_rules *rules;
    bool takes_any_kind;
    tg_renderer *renderer;
    tg_text_encoder *text_encoder;
    tg_growing_bytes ids;
} tg_item_encoder;

tg_status tg_item_encoder_open(const tg_encoding_rules *rules, tg_item_encoder *encoder);
void tg_item_encoder_free(tg_item_encoder *encoder);

/* The document lasts until the next call, and has no `trained` for a file of text. An error names
 * the item's file and line. */
tg_status tg_encode_item(tg_item_encoder *encoder, const tg_chunk *chunk, const tg_chunk_item *item,
                         tg_document *document);

/* Whether the end token is to follow this item if another document does. */
bool tg_wants_end_token(const tg_encoding_rules *rules, const tg_chunk_item *item,
                        const tg_document *document);

/* Fills in the chunk's tokens, with an end token after each text that wants one. An error is not
 * raised, but left in the chunk, which keeps the items before it. */
void tg_encode_chunk(tg_item_encoder *encoder, tg_chunk *chunk);

#endif
