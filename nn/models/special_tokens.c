/* The rules by which a config's special token ids are kept, replaced by the tokenizer's, or set to
 * null. */
#include "nn/models/special_tokens.h"

static const char bos_key[] = "bos_token_id", eos_key[] = "eos_token_id",
                  pad_key[] = "pad_token_id";

bool tg_ids_include(const json_t *ids, int64_t id) {
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (tg_ids_include(json_array_get(ids, i), id)) return true;
    return json_is_integer(ids) && json_integer_value(ids) == id;
}

static bool has_token_of_model(const tg_special_tokens *self, const json_t *ids) {
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (has_token_of_model(self, json_array_get(ids, i))) return true;
    return json_is_integer(ids) && json_integer_value(ids) >= 0 &&
           json_integer_value(ids) < self->language->vocabulary;
}

/* The tokenizer's description, which is made on first use. JSON's null if the tokenizer cannot be
 * read: that is no error here, since a model that trains on token files needs none. */
static const json_t *description_of(tg_special_tokens *self) {
    if (self->description) return self->description;
    tg_scope scope = tg_scope_begin();
    self->description = tg_describe_tokenizer(self->files, self->config);
    if (tg_error() != TG_ERROR_MEMORY) tg_error_clear();
    tg_scope_pass(scope);
    if (!self->description) self->description = json_null();
    return self->description;
}

/* The new eos_token_id: the tokenizer's own end token, plus those of the stated ids that are added
 * tokens of this tokenizer too, such as the end of a turn. Any other would stop a text at some
 * ordinary word. */
static json_t *merge_ends(tg_special_tokens *self, json_t *own, const json_t *stated) {
    json_t *ends = json_pack("[O]", own);
    const json_t *added = json_object_get(description_of(self), "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        json_t *id = json_object_get(json_array_get(added, i), "id");
        if (tg_ids_include(stated, json_integer_value(id)) && has_token_of_model(self, id))
            json_array_append(ends, id);
    }
    if (json_array_size(ends) > 1) return ends;
    json_decref(ends);
    return json_incref(own);
}

/* What the key should be, given what is stated; NULL if that may stay. */
static json_t *aligned(tg_special_tokens *self, const char *key, const json_t *stated) {
    bool is_possible = json_is_null(stated) || has_token_of_model(self, stated);
    if (is_possible && !self->is_foreign) return NULL;
    json_t *own = json_object_get(description_of(self), key);
    if (!has_token_of_model(self, own)) return is_possible ? NULL : json_null();
    if (tg_ids_include(stated, json_integer_value(own))) return NULL;
    return key == eos_key ? merge_ends(self, own, stated) : json_incref(own);
}

static bool align(tg_special_tokens *self, json_t *file, const char *key) {
    json_t *value = aligned(self, key, json_object_get(file, key));
    if (value && json_object_set_new(file, key, value) != 0)
        tg_raise(TG_ERROR_MEMORY, "no memory for the model's config");
    return value != NULL;
}

/* A family's default id is that of its first published tokenizer, so it is used only if the model
 * has no readable tokenizer. */
static void align_or_default(tg_special_tokens *self, const char *key, int64_t fallback) {
    if (!json_object_get(self->config, key) && json_is_null(description_of(self)))
        json_object_set_new(self->config, key, json_integer(fallback));
    align(self, self->config, key);
}

/* Padding is hidden from training and from generated text, so an id that was written for another
 * tokenizer would hide a word of this one. Returns whether the file has lost its id. */
static bool drop_foreign_padding(tg_special_tokens *self, json_t *file) {
    const json_t *stated = json_object_get(file, pad_key);
    if (!self->is_chosen || !json_is_integer(stated) || json_is_null(description_of(self)))
        return false;
    int64_t id = json_integer_value(stated);
    if (id < 0) id += self->language->vocabulary;
    if (tg_ids_include(json_object_get(description_of(self), pad_key), id)) return false;
    if (json_object_set_new(file, pad_key, json_null()) != 0)
        tg_raise(TG_ERROR_MEMORY, "no memory for the model's config");
    return true;
}

void tg_align_config(tg_special_tokens *self) {
    if (drop_foreign_padding(self, self->config)) self->language->has_padding = false;
    align_or_default(self, bos_key, self->language->layout->bos);
    align_or_default(self, eos_key, self->language->layout->eos);
}

bool tg_align_generation_config(tg_special_tokens *self, json_t *generation) {
    bool has_new_bos = json_object_get(generation, bos_key) && align(self, generation, bos_key);
    bool has_new_eos = json_object_get(generation, eos_key) && align(self, generation, eos_key);
    return drop_foreign_padding(self, generation) || has_new_bos || has_new_eos;
}
