/* Moving a tokenizer's files from beside one config.json to beside another, on which their class
 * depends too, so that they give the same ids in both places. */
#include <math.h>
#include <stdio.h>

#include "io/support.h"
#include "io/tokenizer/added_tokens.h"
#include "io/tokenizer/classes.h"
#include "io/tokenizer/part.h"
#include "io/tokenizer/tokenizer.h"

static const char class_key[] = "tokenizer_class";

/* The settings were read with every number as a real. */
static int restore_integers(json_t *settings) {
    const char *key;
    json_t *value;
    int failed = 0;
    json_object_foreach(settings, key, value) {
        double number = json_real_value(value);
        if (json_is_real(value) && number == trunc(number) && fabs(number) < 0x1p53)
            failed |= json_object_set_new(settings, key, json_integer((json_int_t)number));
    }
    return failed;
}

/* Listing the added tokens in the settings keeps transformers from reading the older files. */
static json_t *list_by_id(const json_t *tokens) {
    json_t *listed = json_object();
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        json_t *token = json_copy(json_array_get(tokens, i));
        char id[32];
        snprintf(id, sizeof id, "%lld", json_integer_value(json_object_get(token, "id")));
        json_object_del(token, "id");
        if (json_object_set_new(listed, id, token) == 0) continue;
        json_decref(listed);
        return NULL;
    }
    return listed;
}

/* Rewrites the files as one tokenizer.json of a general class, which says all that they meant. */
static void restate(tg_small_files *files, json_t *description, json_t *settings) {
    int failed = restore_integers(settings);
    failed |= json_object_set_new(settings, class_key, json_string(TG_GENERAL_TOKENIZER_CLASS));
    failed |= json_object_set_new(settings, "added_tokens_decoder",
                                  list_by_id(json_object_get(description, "added_tokens")));
    failed |= json_object_update(settings, json_object_get(description, "named_tokens"));
    const char *own_keys[] = {"named_tokens", "bos_token_id", "eos_token_id", "pad_token_id"};
    for (size_t i = 0; i < TG_LENGTH(own_keys); i++) json_object_del(description, own_keys[i]);
    if (failed)
        tg_raise(TG_ERROR_MEMORY, "no memory for the tokenizer");
    else if (tg_small_files_put(files, "tokenizer.json", description) == TG_OK)
        tg_small_files_put(files, "tokenizer_config.json", settings);
}

static void name_class(const tg_small_files *files, const json_t *settings, const json_t *beside,
                       json_t *config) {
    const char *name = tg_implied_tokenizer_class(files, beside);
    /* A class that is not known here keeps its model's name, by which it is then refused. */
    json_t *kept = json_string(name ? name : tg_part_text(beside, "model_type"));
    bool is_known = tg_part_text(beside, class_key) ||
                    tg_small_files_find(files, "tokenizer.json") ||
                    tg_small_files_find(files, "merges.txt");
    json_object_del(config, class_key);
    if (!tg_part_text(settings, class_key) && is_known) json_object_set(config, class_key, kept);
    json_decref(kept);
}

/* Files that cannot be read are left as they are, since a model that trains on token files needs no
 * tokenizer. */
void tg_keep_tokenizer_class(tg_small_files *files, const json_t *beside, json_t *config) {
    tg_scope scope = tg_scope_begin();
    json_t *settings = tg_read_tokenizer_settings(files);
    const tg_tokenizer_class *class = tg_choose_tokenizer_class(files, settings, beside);
    name_class(files, settings, beside, config);
    if (tg_error() == TG_OK && tg_choose_tokenizer_class(files, settings, config) != class) {
        json_t *description = tg_describe_tokenizer(files, beside);
        if (description) restate(files, description, settings);
        json_decref(description);
    }
    json_decref(settings);
    if (tg_error() != TG_ERROR_MEMORY) tg_error_clear();
    tg_scope_pass(scope);
}
