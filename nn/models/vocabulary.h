/* Where a language model's tokenizer comes from, and the files that travel with the model. */
#ifndef TG_NN_MODELS_VOCABULARY_H
#define TG_NN_MODELS_VOCABULARY_H

#include "io/tokenizer/tokenizer.h"

enum { TG_VOCABULARY_FILES = 10 };

/* Zeroed, it is that of a model with no tokenizer. */
typedef struct {
    char *folder;
    bool is_bytes;
    tg_bytes files[TG_VOCABULARY_FILES]; /* mapped, so that they outlast their folder */
    tg_tokenizer *tokenizer;             /* loaded when first needed: token files need none */
} tg_vocabulary;

/* Replaces the vocabulary with that of a folder or, given NULL, with one token for each byte. */
tg_status tg_vocabulary_open(tg_vocabulary *vocabulary, const char *folder);
void tg_vocabulary_free(tg_vocabulary *vocabulary);

/* It belongs to the vocabulary. NULL on an error, such as there being none. */
const tg_tokenizer *tg_vocabulary_tokenizer(tg_vocabulary *vocabulary);

/* The folder's generation_config.json, or an empty object. The caller frees it. */
json_t *tg_vocabulary_generation_config(const tg_vocabulary *vocabulary);

tg_status tg_vocabulary_save(const tg_vocabulary *vocabulary, const char *folder);

#endif
