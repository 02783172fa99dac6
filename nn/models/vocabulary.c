#include "nn/models/vocabulary.h"

#include <stdlib.h>

#include "io/json.h"
#include "io/support.h"

enum { GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG };
static const char *const file_names[TG_VOCABULARY_FILES] = {"generation_config.json",
                                                            "tokenizer.json",
                                                            "tokenizer_config.json",
                                                            "vocab.json",
                                                            "merges.txt",
                                                            "special_tokens_map.json",
                                                            "added_tokens.json",
                                                            "tokenizer.model",
                                                            "chat_template.jinja",
                                                            "chat_template.json"};

tg_status tg_vocabulary_open(tg_vocabulary *vocabulary, const char *folder) {
    tg_vocabulary_free(vocabulary);
    vocabulary->is_bytes = !folder;
    if (!folder) return TG_OK;
    vocabulary->folder = tg_text("%s", folder);
    tg_status status = vocabulary->folder ? TG_OK : TG_ERROR_MEMORY;
    for (size_t i = 0; status == TG_OK && i < TG_VOCABULARY_FILES; i++) {
        if (!tg_folder_has(folder, file_names[i])) continue;
        char *path = tg_text("%s/%s", folder, file_names[i]);
        status = path ? tg_file_map(path, &vocabulary->files[i]) : TG_ERROR_MEMORY;
        free(path);
    }
    return status;
}

void tg_vocabulary_free(tg_vocabulary *vocabulary) {
    free(vocabulary->folder);
    for (size_t i = 0; i < TG_VOCABULARY_FILES; i++) tg_file_unmap(&vocabulary->files[i]);
    tg_tokenizer_free(vocabulary->tokenizer);
    *vocabulary = (tg_vocabulary){0};
}

const tg_tokenizer *tg_vocabulary_tokenizer(tg_vocabulary *vocabulary) {
    if (vocabulary->tokenizer) return vocabulary->tokenizer;
    if (vocabulary->is_bytes) {
        json_t *description = tg_describe_byte_tokenizer();
        vocabulary->tokenizer = tg_tokenizer_from_json(description);
        json_decref(description);
    } else if (vocabulary->folder && tg_has_tokenizer(vocabulary->folder)) {
        vocabulary->tokenizer = tg_tokenizer_load(vocabulary->folder);
    } else {
        tg_raise(
            TG_ERROR_IO,
            "text needs a tokenizer, and this model has no tokenizer.json, nor vocab.json with "
            "merges.txt; give --tokenizer a folder that has them, or the word bytes");
    }
    return vocabulary->tokenizer;
}

json_t *tg_vocabulary_generation_config(const tg_vocabulary *vocabulary) {
    tg_bytes file = vocabulary->files[GENERATION_CONFIG];
    tg_scope scope = tg_scope_begin();
    json_t *config = file.data ? tg_parse_json(file) : json_object();
    tg_scope_pass_in(scope, file_names[GENERATION_CONFIG]);
    return config;
}

/* The class keeps transformers from adding GPT-2's special token, which has no row here. */
static json_t *describe_bytes(size_t file) {
    if (file == TOKENIZER) return tg_describe_byte_tokenizer();
    return json_pack("{ss}", "tokenizer_class", "PreTrainedTokenizerFast");
}

tg_status tg_vocabulary_save(const tg_vocabulary *vocabulary, const char *folder) {
    tg_scope scope = tg_scope_begin();
    for (size_t i = 0; tg_error() == TG_OK && i < TG_VOCABULARY_FILES; i++) {
        char *path = tg_text("%s/%s", folder, file_names[i]);
        if (vocabulary->files[i].data) {
            tg_file_replace(path, tg_write_bytes, &vocabulary->files[i]);
        } else if (vocabulary->is_bytes && (i == TOKENIZER || i == TOKENIZER_CONFIG)) {
            json_t *description = describe_bytes(i);
            tg_save_json(path, description);
            json_decref(description);
        }
        free(path);
    }
    return tg_scope_pass(scope);
}
