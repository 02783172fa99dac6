/* Reading a tokenizer from its description, and what can be asked of it. */
#include <stdlib.h>

#include "io/support.h"
#include "io/tokenizer/pipeline.h"

enum { MAX_ADDED_TOKEN_SIZE = 1024 };

static tg_status check_version(const json_t *description) {
    const char *version = tg_part_text(description, "version");
    if (!version || strcmp(version, "1.0") == 0) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "the version %s is not supported, only 1.0", version);
}

static tg_status check_added_token(const json_t *token) {
    const json_t *content = json_object_get(token, "content");
    if (json_string_length(content) == 0 || json_string_length(content) > MAX_ADDED_TOKEN_SIZE)
        return tg_raise(TG_ERROR_FORMAT, "an added token needs a \"content\" of 1 to %d bytes",
                        MAX_ADDED_TOKEN_SIZE);
    int32_t id = tg_token_id(json_object_get(token, "id"), json_string_value(content));
    return id == TG_NO_TOKEN ? TG_ERROR_FORMAT : TG_OK;
}

/* A token that is marked "normalized" is sought, and decoded, as the normalizer rewrites it. */
static tg_status list_added_token(const tg_tokenizer *self, json_t *token,
                                  tg_normalizer_scratch *scratch, json_t *raw, json_t *normalized) {
    if (check_added_token(token) != TG_OK) return TG_ERROR_FORMAT;
    int failed;
    if (tg_part_flag(token, "normalized")) {
        tg_passage text = tg_whole_passage(tg_bytes_of(tg_part_text(token, "content")));
        tg_status status = tg_normalize(&self->normalizer, scratch, &text);
        if (status != TG_OK) return status;
        json_t *copy = json_copy(token);
        failed =
            json_object_set_new(copy, "content", json_stringn((const char *)text.data, text.size));
        failed |= json_array_append_new(normalized, copy);
    } else {
        failed = json_array_append(raw, token);
    }
    return failed ? tg_raise(TG_ERROR_MEMORY, "no memory for the added tokens") : TG_OK;
}

static tg_status read_added_tokens_and_texts(tg_tokenizer *self, const json_t *description) {
    const json_t *tokens = json_object_get(description, "added_tokens");
    if (tokens && !json_is_array(tokens) && !json_is_null(tokens))
        return tg_raise(TG_ERROR_FORMAT, "\"added_tokens\" must be a list");
    json_t *raw = json_array(), *normalized = json_array();
    tg_normalizer_scratch scratch = {0};
    tg_status status = TG_OK;
    for (size_t i = 0; status == TG_OK && i < json_array_size(tokens); i++)
        status = list_added_token(self, json_array_get(tokens, i), &scratch, raw, normalized);
    tg_normalizer_scratch_free(&scratch);
    if (status == TG_OK) status = tg_added_search_build(raw, &self->raw_added);
    if (status == TG_OK) status = tg_added_search_build(normalized, &self->normalized_added);
    if (status == TG_OK && json_array_extend(raw, normalized) != 0)
        status = tg_raise(TG_ERROR_MEMORY, "no memory for the added tokens");
    if (status == TG_OK)
        status = tg_token_texts_read(description, raw, self->words.is_byte_level, &self->texts);
    json_decref(raw);
    json_decref(normalized);
    return status;
}

static tg_status extend_template(tg_tokenizer *self, int32_t id) {
    if (self->template_size == TG_MAX_TEMPLATE_SIZE)
        return tg_raise(TG_ERROR_FORMAT, "the template has more than %d tokens",
                        TG_MAX_TEMPLATE_SIZE);
    self->template[self->template_size++] = id;
    return TG_OK;
}

static tg_status read_template_item(tg_tokenizer *self, const json_t *item,
                                    const json_t *specials) {
    if (json_object_get(item, "Sequence")) return extend_template(self, TG_NO_TOKEN);
    const char *name =
        json_string_value(json_object_get(json_object_get(item, "SpecialToken"), "id"));
    const json_t *ids = json_object_get(json_object_get(specials, name), "ids");
    if (!json_is_array(ids))
        return tg_raise(TG_ERROR_FORMAT, "the template has a special token with no ids");
    tg_status status = TG_OK;
    for (size_t i = 0; status == TG_OK && i < json_array_size(ids); i++) {
        int32_t id = tg_token_id(json_array_get(ids, i), name);
        status = id == TG_NO_TOKEN ? TG_ERROR_FORMAT : extend_template(self, id);
    }
    return status;
}

static tg_status read_post_processor(tg_tokenizer *self, const json_t *part) {
    const char *type = tg_part_type(part);
    if (!json_is_object(part) || strcmp(type, "ByteLevel") == 0) return TG_OK;
    bool is_sequence = strcmp(type, "Sequence") == 0;
    if (!is_sequence && (strcmp(type, "TemplateProcessing") != 0 || self->template_size > 0))
        return tg_raise(TG_ERROR_FORMAT,
                        "the post-processor %s is not supported, only ByteLevel and one template",
                        type);
    const json_t *items = json_object_get(part, is_sequence ? "processors" : "single");
    tg_status status = TG_OK;
    for (size_t i = 0; status == TG_OK && i < json_array_size(items); i++)
        status = is_sequence ? read_post_processor(self, json_array_get(items, i))
                             : read_template_item(self, json_array_get(items, i),
                                                  json_object_get(part, "special_tokens"));
    return status;
}

static tg_status read_template(tg_tokenizer *self, const json_t *post_processor) {
    if (read_post_processor(self, post_processor) != TG_OK) return TG_ERROR_FORMAT;
    if (self->template_size == 0) return extend_template(self, TG_NO_TOKEN);
    size_t texts = 0;
    for (size_t i = 0; i < self->template_size; i++) texts += self->template[i] == TG_NO_TOKEN;
    if (texts == 1) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "the template holds the text %zu times, not once", texts);
}

tg_tokenizer *tg_tokenizer_from_json(const json_t *description) {
    tg_tokenizer *self = tg_zeroed(1, sizeof *self);
    if (!self) return NULL;
    const json_t *end = json_object_get(description, "eos_token_id");
    self->end_token = json_is_integer(end) ? (int32_t)json_integer_value(end) : TG_NO_TOKEN;
    self->named_tokens = json_incref(json_object_get(description, "named_tokens"));
    if (check_version(description) != TG_OK ||
        tg_normalizer_read(json_object_get(description, "normalizer"), &self->normalizer) !=
            TG_OK ||
        tg_word_rules_read(json_object_get(description, "pre_tokenizer"), &self->words) != TG_OK ||
        tg_bpe_read(json_object_get(description, "model"), self->words.is_byte_level, &self->bpe) !=
            TG_OK ||
        read_template(self, json_object_get(description, "post_processor")) != TG_OK ||
        read_added_tokens_and_texts(self, description) != TG_OK) {
        tg_tokenizer_free(self);
        return NULL;
    }
    return self;
}

void tg_tokenizer_free(tg_tokenizer *tokenizer) {
    if (!tokenizer) return;
    tg_added_search_free(&tokenizer->raw_added);
    tg_normalizer_free(&tokenizer->normalizer);
    tg_added_search_free(&tokenizer->normalized_added);
    tg_word_rules_free(&tokenizer->words);
    tg_bpe_free(&tokenizer->bpe);
    tg_token_texts_free(&tokenizer->texts);
    json_decref(tokenizer->named_tokens);
    free(tokenizer);
}

/* With 256 tokens of one byte each, no merge can have a result. */
bool tg_tokenizer_is_bytes(const tg_tokenizer *tokenizer) {
    if (!tokenizer) return false;
    for (int byte = 0; byte < 256; byte++)
        if (tokenizer->bpe.byte_tokens[byte] != byte || tg_token_bytes(tokenizer, byte).size != 1)
            return false;
    const tg_word_rules *words = &tokenizer->words;
    return json_object_size(tokenizer->bpe.ids) == 256 && tokenizer->raw_added.nodes == 0 &&
           tokenizer->normalized_added.nodes == 0 && tokenizer->normalizer.count == 0 &&
           tokenizer->template_size == 1 && words->is_byte_level && words->count == 1 &&
           words->cuts[0].scheme == TG_PREPEND_NEVER;
}

int64_t tg_tokenizer_size(const tg_tokenizer *tokenizer) {
    return tokenizer ? (int64_t)tokenizer->texts.count : 0;
}

int32_t tg_tokenizer_end_token(const tg_tokenizer *tokenizer) {
    return tokenizer ? tokenizer->end_token : TG_NO_TOKEN;
}

const json_t *tg_tokenizer_named_tokens(const tg_tokenizer *tokenizer) {
    return tokenizer->named_tokens;
}

size_t tg_tokenizer_prefix_size(const tg_tokenizer *tokenizer) {
    size_t size = 0;
    while (tokenizer && tokenizer->template[size] != TG_NO_TOKEN) size++;
    return size;
}
