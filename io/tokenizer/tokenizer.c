/* Text is cut at its added tokens, the rest into words, and each word is merged into tokens. */
#include "io/tokenizer/tokenizer.h"

#include <stdlib.h>
#include <string.h>

#include "io/support.h"
#include "io/text.h"
#include "io/tokenizer/bpe.h"
#include "io/tokenizer/unicode.h"
#include "io/tokenizer/words.h"

enum { MAX_ADDED_TOKEN_SIZE = 1024, MAX_TEMPLATE_SIZE = 16 };

/* Added tokens are sought in two passes: before the text is normalized, and then those that are
 * marked "normalized". */
enum { PASSES = 2 };

struct tg_tokenizer {
    tg_bpe bpe;
    tg_word_rules words;
    bool composes; /* whether text is put into Unicode's normalization form C */
    int32_t end_token;

    /* A trie of the added tokens: a node and a byte give the next node, and any token that ends
     * there. Each pass starts at the node of its own number. */
    tg_pairs added;
    int32_t added_nodes;

    int32_t template[MAX_TEMPLATE_SIZE]; /* TG_NO_TOKEN stands for the text */
    size_t template_size;

    tg_bytes *texts; /* by id, within `text_store` */
    size_t text_count;
    unsigned char *text_store;
};

static tg_status check_absent_parts(const json_t *description) {
    const char *version = json_string_value(json_object_get(description, "version"));
    if (version && strcmp(version, "1.0") != 0)
        return tg_raise(TG_ERROR_FORMAT, "the version %s is not supported, only 1.0", version);
    const char *decoder = tg_part_type(json_object_get(description, "decoder"));
    if (*decoder && strcmp(decoder, "ByteLevel") != 0)
        return tg_raise(TG_ERROR_FORMAT, "the decoder %s is not supported, only ByteLevel",
                        decoder);
    return TG_OK;
}

static tg_status read_normalizer(tg_tokenizer *self, const json_t *part) {
    const char *type = tg_part_type(part);
    if (strcmp(type, "NFC") == 0)
        self->composes = true;
    else if (*type && strcmp(type, "Sequence") != 0)
        return tg_raise(TG_ERROR_FORMAT, "the normalizer %s is not supported, only NFC", type);
    const json_t *parts = json_object_get(part, "normalizers");
    tg_status status = TG_OK;
    for (size_t i = 0; status == TG_OK && i < json_array_size(parts); i++)
        status = read_normalizer(self, json_array_get(parts, i));
    return status;
}

static tg_status check_added_token(const json_t *token) {
    const json_t *content = json_object_get(token, "content");
    if (json_string_length(content) == 0 || json_string_length(content) > MAX_ADDED_TOKEN_SIZE)
        return tg_raise(TG_ERROR_FORMAT, "an added token needs a \"content\" of 1 to %d bytes",
                        MAX_ADDED_TOKEN_SIZE);
    const char *absent[] = {"single_word", "lstrip", "rstrip"};
    for (size_t i = 0; i < TG_LENGTH(absent); i++)
        if (json_is_true(json_object_get(token, absent[i])))
            return tg_raise(TG_ERROR_FORMAT, "the option \"%s\" of the token %s is not supported",
                            absent[i], json_string_value(content));
    int32_t id = tg_token_id(json_object_get(token, "id"), json_string_value(content));
    return id == TG_NO_TOKEN ? TG_ERROR_FORMAT : TG_OK;
}

static const char *content_of(const json_t *token) {
    return json_string_value(json_object_get(token, "content"));
}

static int32_t id_of(const json_t *token) {
    return (int32_t)json_integer_value(json_object_get(token, "id"));
}

static tg_status add_to_trie(tg_tokenizer *self, const json_t *token) {
    int32_t node = json_is_true(json_object_get(token, "normalized"));
    tg_bytes text = {(const unsigned char *)content_of(token), strlen(content_of(token))};
    tg_bytes composed = {0};
    if (node && self->composes && tg_compose(text, &composed) != TG_OK) return TG_ERROR_MEMORY;
    if (composed.data) text = composed;
    for (size_t i = 0; i < text.size; i++) {
        tg_pair *edge = tg_pairs_entry(&self->added, node, text.data[i]);
        if (!edge->number) *edge = (tg_pair){node, text.data[i], self->added_nodes++, TG_NO_TOKEN};
        if (i + 1 == text.size) edge->token = id_of(token);
        node = edge->number;
    }
    free((void *)composed.data);
    return TG_OK;
}

static tg_status read_added_tokens(tg_tokenizer *self, const json_t *tokens) {
    if (tokens && !json_is_array(tokens) && !json_is_null(tokens))
        return tg_raise(TG_ERROR_FORMAT, "\"added_tokens\" must be a list");
    size_t edges = 0;
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        if (check_added_token(json_array_get(tokens, i)) != TG_OK) return TG_ERROR_FORMAT;
        edges += strlen(content_of(json_array_get(tokens, i)));
    }
    /* Composing makes a text three times as long at most. */
    tg_status status = tg_pairs_reserve(&self->added, self->composes ? 3 * edges : edges);
    self->added_nodes = PASSES;
    for (size_t i = 0; status == TG_OK && i < json_array_size(tokens); i++)
        status = add_to_trie(self, json_array_get(tokens, i));
    return status;
}

static tg_status extend_template(tg_tokenizer *self, int32_t id) {
    if (self->template_size == MAX_TEMPLATE_SIZE)
        return tg_raise(TG_ERROR_FORMAT, "the template has more than %d tokens", MAX_TEMPLATE_SIZE);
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

/* Called in two passes over all tokens: first to measure, while text_store is NULL, and then to
 * fill it. */
static void note_text(tg_tokenizer *self, const char *spelling, int32_t id, size_t *used) {
    if (self->text_store) {
        unsigned char *text = self->text_store + *used;
        self->texts[id] = (tg_bytes){text, tg_unspell(spelling, text)};
    } else if ((size_t)id >= self->text_count) {
        self->text_count = (size_t)id + 1;
    }
    *used += strlen(spelling) + 1;
}

static size_t note_texts(tg_tokenizer *self, const json_t *added) {
    size_t used = 0, index;
    const char *spelling;
    json_t *value;
    json_object_foreach(self->bpe.ids, spelling, value) {
        note_text(self, spelling, (int32_t)json_integer_value(value), &used);
    }
    json_array_foreach(added, index, value) {
        note_text(self, content_of(value), id_of(value), &used);
    }
    return used;
}

static tg_status read_texts(tg_tokenizer *self, const json_t *added) {
    self->text_store = tg_zeroed(note_texts(self, added), 1);
    self->texts = tg_zeroed(self->text_count, sizeof *self->texts);
    if (!self->text_store || !self->texts) return TG_ERROR_MEMORY;
    note_texts(self, added);
    return TG_OK;
}

tg_tokenizer *tg_tokenizer_from_json(const json_t *description) {
    tg_tokenizer *self = tg_zeroed(1, sizeof *self);
    if (!self) return NULL;
    const json_t *added = json_object_get(description, "added_tokens");
    const json_t *end = json_object_get(description, "eos_token_id");
    self->end_token = json_is_integer(end) ? (int32_t)json_integer_value(end) : TG_NO_TOKEN;
    if (check_absent_parts(description) != TG_OK ||
        read_normalizer(self, json_object_get(description, "normalizer")) != TG_OK ||
        tg_word_rules_read(json_object_get(description, "pre_tokenizer"), &self->words) != TG_OK ||
        tg_bpe_read(json_object_get(description, "model"), &self->bpe) != TG_OK ||
        read_template(self, json_object_get(description, "post_processor")) != TG_OK ||
        read_added_tokens(self, added) != TG_OK || read_texts(self, added) != TG_OK) {
        tg_tokenizer_free(self);
        return NULL;
    }
    return self;
}

void tg_tokenizer_free(tg_tokenizer *tokenizer) {
    if (!tokenizer) return;
    tg_bpe_free(&tokenizer->bpe);
    tg_word_rules_free(&tokenizer->words);
    tg_pairs_free(&tokenizer->added);
    free(tokenizer->texts);
    free(tokenizer->text_store);
    free(tokenizer);
}

/* With 256 tokens of one byte each, no merge can have a result. */
bool tg_tokenizer_is_bytes(const tg_tokenizer *tokenizer) {
    for (int byte = 0; byte < 256; byte++)
        if (tokenizer->bpe.byte_tokens[byte] != byte || tg_token_bytes(tokenizer, byte).size != 1)
            return false;
    const tg_word_rules *words = &tokenizer->words;
    return json_object_size(tokenizer->bpe.ids) == 256 && tokenizer->added_nodes == PASSES &&
           !tokenizer->composes && tokenizer->template_size == 1 && words->count == 1 &&
           !words->cuts[0].adds_space;
}

int32_t tg_tokenizer_end_token(const tg_tokenizer *tokenizer) {
    return tokenizer->end_token;
}

size_t tg_tokenizer_prefix_size(const tg_tokenizer *tokenizer) {
    size_t size = 0;
    while (tokenizer->template[size] != TG_NO_TOKEN) size++;
    return size;
}

tg_bytes tg_token_bytes(const tg_tokenizer *tokenizer, int32_t id) {
    return id >= 0 && (size_t)id < tokenizer->text_count ? tokenizer->texts[id] : (tg_bytes){0};
}

typedef struct {
    const tg_tokenizer *tokenizer;
    tg_bpe_scratch scratch;
    FILE *ids;
} encoder;

static tg_status encode_word(void *context, tg_bytes word) {
    encoder *self = context;
    return tg_bpe_encode(&self->tokenizer->bpe, word, &self->scratch, self->ids);
}

/* The size of the longest added token that the text starts with; 0 if there is none. */
static size_t match_added(const tg_pairs *trie, int32_t node, tg_bytes text, int32_t *id) {
    size_t longest = 0;
    for (size_t i = 0; i < text.size; i++) {
        const tg_pair *edge = tg_pairs_entry(trie, node, text.data[i]);
        if (!edge->number) break;
        node = edge->number;
        if (edge->token == TG_NO_TOKEN) continue;
        *id = edge->token;
        longest = i + 1;
    }
    return longest;
}

static tg_status encode_from(encoder *self, int32_t pass, tg_bytes text);

static tg_status cut_at_added(encoder *self, int32_t pass, tg_bytes text) {
    size_t done = 0;
    for (size_t at = 0; at < text.size;) {
        int32_t id;
        size_t size = match_added(&self->tokenizer->added, pass,
                                  (tg_bytes){text.data + at, text.size - at}, &id);
        if (size == 0) {
            at++;
            continue;
        }
        tg_status status = encode_from(self, pass + 1, (tg_bytes){text.data + done, at - done});
        if (status != TG_OK) return status;
        fwrite(&id, sizeof id, 1, self->ids);
        done = at += size;
    }
    return encode_from(self, pass + 1, (tg_bytes){text.data + done, text.size - done});
}

static tg_status encode_from(encoder *self, int32_t pass, tg_bytes text) {
    if (text.size == 0) return TG_OK;
    if (pass == PASSES) return tg_visit_words(&self->tokenizer->words, text, encode_word, self);
    tg_bytes composed = {0};
    tg_status status = pass == 1 && self->tokenizer->composes ? tg_compose(text, &composed) : TG_OK;
    if (status == TG_OK) status = cut_at_added(self, pass, composed.data ? composed : text);
    free((void *)composed.data);
    return status;
}

static int32_t *encode(const tg_tokenizer *tokenizer, const char *text, size_t size, size_t *count,
                       size_t *dropped) {
    size_t valid = tg_utf8_valid_size(text, size), written = 0;
    if (valid < size) {
        tg_raise(TG_ERROR_FORMAT, "byte %zu of the text is not valid UTF-8", valid + 1);
        return NULL;
    }
    char *ids = NULL;
    encoder self = {.tokenizer = tokenizer, .ids = open_memstream(&ids, &written)};
    tg_status status = TG_OK;
    for (size_t i = 0; self.ids && status == TG_OK && i < tokenizer->template_size; i++) {
        if (tokenizer->template[i] == TG_NO_TOKEN)
            status = encode_from(&self, 0, (tg_bytes){(const unsigned char *)text, size});
        else
            fwrite(&tokenizer->template[i], sizeof(int32_t), 1, self.ids);
    }
    *dropped = self.scratch.dropped;
    tg_bpe_scratch_free(&self.scratch);
    if (!self.ids || (ferror(self.ids) | fclose(self.ids)) != 0 || !ids)
        status = tg_raise(TG_ERROR_MEMORY, "no memory for the tokens of %zu bytes of text", size);
    *count = written / sizeof(int32_t);
    if (status == TG_OK) return (int32_t *)ids;
    free(ids);
    return NULL;
}

int32_t *tg_tokenize(const tg_tokenizer *tokenizer, const char *text, size_t size, size_t *count) {
    return encode(tokenizer, text, size, count, &(size_t){0});
}

int32_t *tg_tokenize_whole(const tg_tokenizer *tokenizer, const char *text, size_t size,
                           size_t *count, size_t *dropped) {
    enum { STRAY_BYTES = 8 };
    *dropped = 0;
    int32_t *ids = encode(tokenizer, text, size, count, dropped);
    bool is_much = *dropped > size / 2 || (*dropped > size / 100 && *dropped > STRAY_BYTES);
    if (!ids || !is_much) return ids;
    free(ids);
    tg_raise(
        TG_ERROR_DATA,
        "the tokenizer has no token for %zu of the text's %zu bytes, and would drop them; give "
        "--tokenizer one that covers this text",
        *dropped, size);
    return NULL;
}
