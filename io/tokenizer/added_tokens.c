/* This follows transformers 5 in the order and the precedence of its sources, quirks included,
 * because they decide the ids. tests/product/parity/test_folders.py compares the two on random
 * folders. */
#include "io/tokenizer/added_tokens.h"

#include <stdlib.h>
#include <string.h>

#include "io/support.h"
#include "io/tokenizer/part.h"

static const char decoder_key[] = "added_tokens_decoder", extra_key[] = "extra_special_tokens",
                  older_extra_key[] = "additional_special_tokens";

/* The roles that a special token can have, in the order in which transformers adds them. */
static const char *const roles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                    "pad_token", "cls_token", "mask_token"};

static void raise_no_memory(void) {
    tg_raise(TG_ERROR_MEMORY, "no memory for the added tokens");
}

/* A token is given by its text, or by an object with its "content". */
static const char *text_of(const json_t *token) {
    return json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
}

static bool is_empty(const json_t *value) {
    return json_array_size(value) == 0 && json_object_size(value) == 0;
}

static bool names_a_token(const char *key) {
    const char *ending = strrchr(key, '_');
    return ending && strcmp(ending, "_token") == 0;
}

/* A model's own role, such as "image_token". */
static bool is_other_role(const char *key) {
    for (size_t i = 0; i < TG_LENGTH(roles); i++)
        if (strcmp(key, roles[i]) == 0) return false;
    return names_a_token(key);
}

static void lay_over(json_t *settings, json_t *special_tokens) {
    const char *key;
    json_t *value;
    json_object_foreach(special_tokens, key, value) {
        json_t *earlier = json_object_get(settings, key);
        if (is_other_role(key) && json_is_string(earlier)) continue;
        if (strcmp(key, extra_key) != 0 || json_array_extend(earlier, value) != 0)
            json_object_set(settings, key, value);
    }
}

json_t *tg_read_tokenizer_settings(const tg_small_files *files) {
    static const char name[] = "tokenizer_config.json";
    /* transformers writes a "model_max_length" of 10^30, in full, where there is none. */
    json_t *settings = tg_small_files_find(files, name)
                           ? tg_small_files_json(files, name, JSON_DECODE_INT_AS_REAL)
                           : json_object();
    json_t *older = json_object_get(settings, older_extra_key);
    if (older && is_empty(json_object_get(settings, extra_key))) {
        json_object_set(settings, extra_key, older);
        json_object_del(settings, older_extra_key);
    }
    if (!settings || json_object_get(settings, decoder_key)) return settings;
    json_t *special_tokens = tg_small_files_json(files, "special_tokens_map.json", 0);
    lay_over(settings, special_tokens);
    json_decref(special_tokens);
    return settings;
}

/* Gives ids as the tokenizers library does, whatever ids the files state: a token that the
 * vocabulary lacks takes the next one past it. */
typedef struct {
    const json_t *vocabulary;
    json_t *tokens; /* by their text */
    json_int_t next_id;
    json_t *named; /* the texts of the tokens that have a role */
} adder;

/* The special tokens that have a role, by that, in the order in which transformers adds them. The
 * caller frees the result. */
static json_t *tokens_by_role(json_t *settings) {
    json_t *named = json_object(), *token, *extra = json_object_get(settings, extra_key);
    int failed = !named;
    for (size_t i = 0; i < TG_LENGTH(roles); i++) {
        token = json_object_get(settings, roles[i]);
        if (text_of(token)) failed |= json_object_set(named, roles[i], token);
    }
    const char *key;
    json_object_foreach(settings, key, token) {
        if (is_other_role(key) && text_of(token)) failed |= json_object_set(named, key, token);
    }
    json_object_foreach(extra, key, token) {
        if (text_of(token)) failed |= json_object_set(named, key, token);
    }
    if (failed) raise_no_memory();
    return named;
}

json_t *tg_name_special_tokens(json_t *settings) {
    json_t *named = tokens_by_role(settings), *token;
    const char *role;
    json_object_foreach(named, role, token) {
        if (json_is_object(token)) json_object_set(named, role, json_object_get(token, "content"));
    }
    return named;
}

/* The special tokens of the settings: those with a role, and then, if `with_others`, those without.
 * The caller frees the list. */
static json_t *list_specials(json_t *settings, bool with_others) {
    json_t *list = json_array(), *named = tokens_by_role(settings), *token;
    int failed = !list;
    const char *role;
    json_object_foreach(named, role, token) {
        failed |= json_array_append(list, token);
    }
    json_decref(named);
    json_t *extra = json_object_get(settings, extra_key);
    if (!extra || json_is_object(extra)) extra = json_object_get(settings, older_extra_key);
    if (with_others && json_is_array(extra)) failed |= json_array_extend(list, extra);
    if (failed) raise_no_memory();
    return list;
}

/* The set of the tokens' texts, as the keys of an object. Takes over the list. */
static json_t *texts_of(json_t *tokens) {
    json_t *texts = json_object();
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const char *text = text_of(json_array_get(tokens, i));
        if (text && json_object_set_new(texts, text, json_true()) != 0) raise_no_memory();
    }
    json_decref(tokens);
    return texts;
}

/* NULL if none of the tokens has this text. */
static json_t *find(const json_t *tokens, const char *text) {
    for (size_t i = 0; text && i < json_array_size(tokens); i++) {
        const char *own = text_of(json_array_get(tokens, i));
        if (own && strcmp(own, text) == 0) return json_array_get(tokens, i);
    }
    return NULL;
}

/* Unless it says otherwise, a special token is sought before the text is normalized. */
static json_t *as_object(const adder *self, const json_t *token) {
    const char *text = text_of(token);
    bool is_special = !json_is_object(token) || tg_part_flag(token, "special") ||
                      json_object_get(self->named, text);
    const json_t *normalized = json_object_get(token, "normalized");
    return json_pack("{ss sb sb sb sb sb}", "content", text, "single_word",
                     tg_part_flag(token, "single_word"), "lstrip", tg_part_flag(token, "lstrip"),
                     "rstrip", tg_part_flag(token, "rstrip"), "normalized",
                     normalized ? json_is_true(normalized) : !is_special, "special", is_special);
}

static void add(adder *self, json_t *token) {
    const char *text = text_of(token);
    if (!text) tg_raise(TG_ERROR_FORMAT, "an added token needs a \"content\"");
    if (!text || !*text) return;
    json_t *id = json_object_get(json_object_get(self->tokens, text), "id");
    if (!id) id = json_object_get(self->vocabulary, text);
    json_t *added = as_object(self, token);
    if (json_object_set_new(added, "id", id ? json_incref(id) : json_integer(self->next_id++)) |
        json_object_set_new(self->tokens, text, added))
        raise_no_memory();
}

/* A token that comes again with other options takes those, and an exact repeat changes nothing. */
static bool is_repeat(json_t *seen, const json_t *token) {
    char *key = json_dumps(token, JSON_ENCODE_ANY | JSON_SORT_KEYS);
    bool is_seen = json_object_get(seen, key) != NULL;
    if (json_object_set_new(seen, key, json_true()) != 0) raise_no_memory();
    free(key);
    return is_seen;
}

static void add_specials(adder *self, json_t *settings, bool resets) {
    json_t *specials = list_specials(settings, true), *listed = json_copy(self->tokens), *token;
    json_t *seen = json_object();
    size_t i;
    json_array_foreach(specials, i, token) {
        if (!text_of(token)) continue;
        if (resets)
            add(self, json_is_object(token) ? json_object_get(token, "content") : token);
        else if (!json_object_get(listed, text_of(token)) && !is_repeat(seen, token))
            add(self, token);
    }
    json_decref(seen);
    json_decref(specials);
    json_decref(listed);
}

/* Whether a token of added_tokens.json counts as special. A role that tokenizer_config.json gives
 * as an object with a "__type" does not make it so, because transformers has not yet read its text
 * when it asks this. */
static bool is_special(const json_t *settings, const json_t *extras, const char *text) {
    for (size_t i = 0; i < TG_LENGTH(roles); i++) {
        const json_t *token = json_object_get(settings, roles[i]);
        const char *special = json_object_get(token, "__type") ? NULL : text_of(token);
        if (special && strcmp(special, text) == 0) return true;
    }
    return json_object_get(extras, text) != NULL;
}

/* Takes over the token. */
static void list_under(json_t *listed, const json_t *id, json_t *token) {
    char key[32];
    snprintf(key, sizeof key, "%lld", json_integer_value(id));
    if (!json_is_integer(id))
        tg_raise(TG_ERROR_FORMAT, "an added token needs a whole number as its id");
    json_object_set_new(listed, key, token);
}

/* What stands in for an "added_tokens_decoder" in folders from before there was one. */
static json_t *list_from_older_files(const tg_small_files *files, const json_t *settings,
                                     const json_t *own) {
    json_t *listed = json_object(), *ids = tg_small_files_json(files, "added_tokens.json", 0), *id;
    json_t *extras = texts_of(json_incref(json_object_get(settings, extra_key)));
    const char *text;
    json_object_foreach(ids, text, id) {
        bool special = is_special(settings, extras, text);
        list_under(
            listed, id,
            json_pack("{ss sb sb}", "content", text, "normalized", !special, "special", special));
    }
    for (size_t i = 0; i < json_array_size(own); i++) {
        json_t *token = json_array_get(own, i);
        list_under(listed, json_object_get(token, "id"), json_incref(token));
    }
    json_decref(ids);
    json_decref(extras);
    return listed;
}

json_t *tg_list_added_tokens(const tg_small_files *files, const json_t *settings,
                             const json_t *own) {
    json_t *listed = json_incref(json_object_get(settings, decoder_key));
    return listed ? listed : list_from_older_files(files, settings, own);
}

static int compare_ids(const void *first, const void *second) {
    return strverscmp(*(const char *const *)first, *(const char *const *)second);
}

static void add_in_order_of_ids(adder *self, json_t *listed) {
    const char **ids = tg_zeroed(json_object_size(listed), sizeof *ids), *id;
    if (!ids) return;
    size_t count = 0;
    json_t *token;
    json_object_foreach(listed, id, token) {
        ids[count++] = id;
    }
    qsort((void *)ids, count, sizeof *ids, compare_ids);
    for (size_t i = 0; i < count; i++) add(self, json_object_get(listed, ids[i]));
    free((void *)ids);
}

static const json_t *vocabulary_of(const json_t *description) {
    return json_object_get(json_object_get(description, "model"), "vocab");
}

void tg_add_tokens(json_t *description, const tg_small_files *files, json_t *settings,
                   tg_adding_rules rules) {
    const json_t *vocabulary = vocabulary_of(description);
    const json_t *own = json_object_get(description, "added_tokens");
    adder self = {vocabulary, json_object(), (json_int_t)json_object_size(vocabulary),
                  texts_of(list_specials(settings, false))};
    for (size_t i = 0; rules.keeps_own && i < json_array_size(own); i++)
        add(&self, json_array_get(own, i));
    json_t *listed = tg_list_added_tokens(files, settings, own);
    add_in_order_of_ids(&self, listed);
    json_decref(listed);
    add_specials(&self, settings, rules.resets_specials);

    json_t *all = json_array(), *token;
    const char *text;
    int failed = 0;
    json_object_foreach(self.tokens, text, token) {
        failed |= json_array_append(all, token);
    }
    if (json_object_set_new(description, "added_tokens", all) != 0 || failed) raise_no_memory();
    json_decref(self.tokens);
    json_decref(self.named);
}

json_t *tg_special_token_id(const json_t *description, const json_t *token) {
    const json_t *added = json_object_get(description, "added_tokens");
    return json_object_get(find(added, text_of(token)), "id");
}
