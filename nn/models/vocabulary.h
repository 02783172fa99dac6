/* Where a language model's tokenizer comes from, and the files that travel with the model. */
#ifndef TG_NN_MODELS_VOCABULARY_H
#define TG_NN_MODELS_VOCABULARY_H

#include "io/jinja/chat_templates.h"
#include "io/tokenizer/tokenizer.h"
#include "nn/models/language.h"

/* Zeroed, it is that of a model with no tokenizer. */
typedef struct {
    tg_small_files files;              /* all that is saved beside the config and the weights */
    json_t *config;                    /* the model's, shared with it */
    json_t *generation;                /* parsed when first needed */
    tg_tokenizer *tokenizer;           /* made when first needed: token files need none */
    tg_chat_templates *chat_templates; /* parsed for the first renderer, and shared by all */
} tg_vocabulary;

typedef struct {
    const char *folder; /* the model's own, or NULL */
    const char *own;    /* the folder with its tokenizer, which may be an adapter's; or NULL */
    const char *chosen; /* what --tokenizer names: a folder, "bytes", or NULL */
    tg_language *language;
} tg_vocabulary_source;

/* Reads every file now, and makes the config and the generation config agree with the tokenizer on
 * its class and its special tokens. Free the vocabulary after an error too. */
tg_status tg_vocabulary_open(tg_vocabulary *vocabulary, const tg_vocabulary_source *source,
                             json_t *config);
void tg_vocabulary_free(tg_vocabulary *vocabulary);

/* It belongs to the vocabulary. NULL on an error, such as there being none. */
const tg_tokenizer *tg_vocabulary_tokenizer(tg_vocabulary *vocabulary);

/* The model's generation_config.json or else, as in transformers, its config. It belongs to the
 * vocabulary; NULL on an error. */
json_t *tg_vocabulary_generation_config(tg_vocabulary *vocabulary);

#endif
