/* The "bos_token_id", "eos_token_id" and "pad_token_id" of a model's configs, which must be tokens
 * that the model has, and mean the same to its tokenizer. They may not, as when --tokenizer
 * replaces the model's own. To align a config is to correct them. Errors go to the scope. */
#ifndef TG_NN_MODELS_SPECIAL_TOKENS_H
#define TG_NN_MODELS_SPECIAL_TOKENS_H

#include "io/tokenizer/tokenizer.h"
#include "nn/models/language.h"

typedef struct {
    const tg_small_files *files;
    json_t *config;
    tg_language *language;
    bool is_chosen;      /* whether --tokenizer named the tokenizer, even as bytes */
    bool is_foreign;     /* whether the configs were written for another tokenizer than this one */
    json_t *description; /* the tokenizer's, once it has been needed; the caller frees it */
} tg_special_tokens;

/* Gives the config the ids that it lacks, and replaces those that cannot be right. */
void tg_align_config(tg_special_tokens *self);

/* The same for generation_config.json, to which no id is added. Returns whether it has changed. */
bool tg_align_generation_config(tg_special_tokens *self, json_t *generation);

/* Whether `ids`, which is one id or a list of them, has this one. */
bool tg_ids_include(const json_t *ids, int64_t id);

#endif
