/* Choosing between the model's own tokenizer, that of --tokenizer, and the byte tokenizer. */
#include "nn/models/vocabulary.h"

#include <stdlib.h>
#include <string.h>

#include "io/json.h"
#include "io/support.h"
#include "nn/models/special_tokens.h"

static const char generation_file[] = "generation_config.json";

/* The files of the byte tokenizer. They name the general class, because GPT-2's would make
 * transformers add a special token for which the embedding has no row. */
static void make_files_of_bytes(tg_small_files *files) {
    json_t *description = tg_describe_byte_tokenizer();
    json_t *settings = json_pack("{ss}", "tokenizer_class", "PreTrainedTokenizerFast");
    tg_small_files_put(files, "tokenizer.json", description);
    tg_small_files_put(files, "tokenizer_config.json", settings);
    json_decref(description);
    json_decref(settings);
}

static bool asks_for_bytes(const tg_vocabulary_source *source) {
    return source->chosen && strcmp(source->chosen, "bytes") == 0;
}

/* A model with 256 tokens and no tokenizer of its own reads bytes. */
static void read_tokenizer(tg_small_files *files, const tg_vocabulary_source *source) {
    const char *folder = source->chosen ? source->chosen : source->own;
    if (!asks_for_bytes(source) && folder && tg_read_tokenizer_files(files, folder) != TG_OK)
        return;
    if (tg_has_tokenizer(files)) return;
    if (asks_for_bytes(source) || (!source->chosen && source->language->vocabulary == 256))
        make_files_of_bytes(files);
    else if (source->chosen)
        tg_raise(
            TG_ERROR_IO,
            "--tokenizer %s is no folder with tokenizer.json, or with vocab.json and merges.txt",
            source->chosen);
}

/* transformers infers a tokenizer's class from the config beside it, and a chosen tokenizer is
 * saved beside another config than its own. */
static void keep_class(tg_vocabulary *self, const char *chosen_folder) {
    char *path = tg_text("%s/config.json", chosen_folder);
    json_t *beside = path && tg_file_exists(path) ? tg_load_json(path) : NULL;
    tg_keep_tokenizer_class(&self->files, beside, self->config);
    json_decref(beside);
    free(path);
}

/* A file that cannot be parsed is carried along as it is, and is an error only to generation. */
static void align_generation_config(tg_vocabulary *self, tg_special_tokens *tokens) {
    tg_scope scope = tg_scope_begin();
    json_t *generation = tg_small_files_json(&self->files, generation_file, 0);
    if (tg_error() == TG_ERROR_FORMAT) tg_error_clear();
    if (generation && tg_align_generation_config(tokens, generation))
        tg_small_files_put(&self->files, generation_file, generation);
    json_decref(generation);
    tg_scope_pass(scope);
}

tg_status tg_vocabulary_open(tg_vocabulary *vocabulary, const tg_vocabulary_source *source,
                             json_t *config) {
    tg_scope scope = tg_scope_begin();
    *vocabulary = (tg_vocabulary){.config = json_incref(config)};
    read_tokenizer(&vocabulary->files, source);
    if (source->folder) tg_small_files_read(&vocabulary->files, source->folder, generation_file);
    if (tg_error() != TG_OK) return tg_scope_pass(scope);

    bool is_foreign = source->chosen && !asks_for_bytes(source);
    if (is_foreign)
        keep_class(vocabulary, source->chosen);
    else if (asks_for_bytes(source) || !tg_small_files_find(&vocabulary->files, "tokenizer.json"))
        tg_keep_tokenizer_class(&vocabulary->files, config, config);
    tg_special_tokens tokens = {.files = &vocabulary->files,
                                .config = config,
                                .language = source->language,
                                .is_chosen = source->chosen != NULL,
                                .is_foreign = is_foreign};
    tg_align_config(&tokens);
    align_generation_config(vocabulary, &tokens);
    json_decref(tokens.description);
    return tg_scope_pass(scope);
}

void tg_vocabulary_free(tg_vocabulary *vocabulary) {
    tg_small_files_free(&vocabulary->files);
    json_decref(vocabulary->config);
    json_decref(vocabulary->generation);
    tg_tokenizer_free(vocabulary->tokenizer);
    tg_chat_templates_free(vocabulary->chat_templates);
    *vocabulary = (tg_vocabulary){0};
}

const tg_tokenizer *tg_vocabulary_tokenizer(tg_vocabulary *vocabulary) {
    if (vocabulary->tokenizer) return vocabulary->tokenizer;
    if (tg_has_tokenizer(&vocabulary->files))
        vocabulary->tokenizer = tg_tokenizer_from_files(&vocabulary->files, vocabulary->config);
    else
        tg_raise(
            TG_ERROR_IO,
            "text needs a tokenizer, and this model has no tokenizer.json, nor vocab.json with "
            "merges.txt; give --tokenizer a folder that has them, or the word bytes");
    return vocabulary->tokenizer;
}

json_t *tg_vocabulary_generation_config(tg_vocabulary *vocabulary) {
    if (!tg_small_files_find(&vocabulary->files, generation_file)) return vocabulary->config;
    if (!vocabulary->generation)
        vocabulary->generation = tg_small_files_json(&vocabulary->files, generation_file, 0);
    return vocabulary->generation;
}
