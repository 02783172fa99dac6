/* Added tokens are those, such as <|endoftext|>, that are matched as whole strings before BPE sees
 * the text. transformers collects them from several files when it loads a tokenizer. Here the
 * settings are tokenizer_config.json, and the description is the JSON of a tokenizer.json. */
#ifndef TG_IO_TOKENIZER_ADDED_TOKENS_H
#define TG_IO_TOKENIZER_ADDED_TOKENS_H

#include "io/tokenizer/small_files.h"

/* The settings: tokenizer_config.json, merged with special_tokens_map.json where transformers would
 * do so. An empty object if there is neither. The caller frees it; NULL on an error. */
json_t *tg_read_tokenizer_settings(const tg_small_files *files);

/* The tokens that the settings or the older files list, by their ids. `own` is the "added_tokens"
 * of a tokenizer.json, or NULL. The caller frees the result. */
json_t *tg_list_added_tokens(const tg_small_files *files, const json_t *settings,
                             const json_t *own);

/* The text of each special token that has a role, such as "eos_token", by that. The caller frees
 * the result. */
json_t *tg_name_special_tokens(json_t *settings);

typedef struct {
    bool keeps_own;       /* whether the description's "added_tokens" count beside the settings' */
    bool resets_specials; /* whether special tokens lose the options that they were given */
} tg_adding_rules;

/* Replaces the description's "added_tokens" with all that the files and settings add. */
void tg_add_tokens(json_t *description, const tg_small_files *files, json_t *settings,
                   tg_adding_rules rules);

/* The id that the description has for a token of the settings, such as their "eos_token"; NULL if
 * it has none. */
json_t *tg_special_token_id(const json_t *description, const json_t *token);

#endif
