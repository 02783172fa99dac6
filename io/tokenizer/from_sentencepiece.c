/* SentencePiece has no list of merges: it joins whichever two neighbours make the best piece. So
 * every way to cut a piece into two others is a merge, and they rank as their pieces do. */
#include "io/tokenizer/from_sentencepiece.h"

#include <stdlib.h>

#include "io/support.h"
#include "io/tokenizer/added_tokens.h"
#include "io/tokenizer/part.h"
#include "io/tokenizer/sentencepiece.h"
#include "io/tokenizer/unicode.h"

typedef struct {
    tg_sentencepiece model;
    bool is_general;
    json_t *vocabulary;
    const tg_sentence_piece **order; /* room to sort the pieces */
    bool has_failed;                 /* for lack of memory */
} converter;

static void put(converter *self, json_t *object, const char *key, json_t *value) {
    self->has_failed |= json_object_set_new(object, key, value) != 0;
}

static void append(converter *self, json_t *list, json_t *value) {
    self->has_failed |= json_array_append_new(list, value) != 0;
}

static void list_vocabulary(converter *self) {
    for (size_t id = 0; id < self->model.count; id++) {
        const char *text = json_string_value(self->model.pieces[id].text);
        if (json_object_get(self->vocabulary, text))
            tg_raise(TG_ERROR_FORMAT, "the piece \"%s\" comes twice", text);
        put(self, self->vocabulary, text, json_integer((json_int_t)id));
    }
}

/* An added token with the id of a piece gives that piece its text, unless another piece has it. */
static void rename_pieces(converter *self, json_t *listed) {
    const char *key;
    json_t *token;
    json_object_foreach(listed, key, token) {
        size_t id = strtoul(key, NULL, 10);
        const char *text = tg_part_text(token, "content");
        if (id >= self->model.count || !text || !*text || json_object_get(self->vocabulary, text))
            continue;
        tg_sentence_piece *piece = &self->model.pieces[id];
        json_object_del(self->vocabulary, json_string_value(piece->text));
        put(self, self->vocabulary, text, json_integer((json_int_t)id));
        json_decref(piece->text);
        piece->text = json_incref(json_object_get(token, "content"));
    }
}

/* NULL unless the text is that of a piece which takes part in merges. */
static json_t *find_merged(const converter *self, const char *text, size_t size) {
    const json_t *id = json_object_getn(self->vocabulary, text, size);
    const tg_sentence_piece *piece = &self->model.pieces[json_integer_value(id)];
    return id && (!self->is_general || piece->type == TG_NORMAL_PIECE) ? piece->text : NULL;
}

static int compare_scores(const void *first, const void *second) {
    const tg_sentence_piece *a = *(const tg_sentence_piece *const *)first,
                            *b = *(const tg_sentence_piece *const *)second;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : (a > b) - (a < b);
}

/* A general class ranks the pieces by their scores, and the others by their ids. */
static json_t *list_merges(converter *self) {
    json_t *merges = json_array();
    for (size_t i = 0; i < self->model.count; i++) self->order[i] = &self->model.pieces[i];
    if (self->is_general)
        qsort((void *)self->order, self->model.count, sizeof *self->order, compare_scores);
    for (size_t i = 0; i < self->model.count; i++) {
        const char *text = json_string_value(self->order[i]->text);
        size_t size = strlen(text);
        if (!find_merged(self, text, size)) continue;
        for (size_t at = 0; (at += tg_character_size((unsigned char)text[at])) < size;) {
            json_t *left = find_merged(self, text, at);
            json_t *right = left ? find_merged(self, text + at, size - at) : NULL;
            if (right) append(self, merges, json_pack("[OO]", left, right));
        }
    }
    return merges;
}

/* These take the place of any "additional_special_tokens". */
static json_t *list_special_pieces(converter *self) {
    json_t *tokens = json_array();
    for (size_t id = 0; id < self->model.count; id++) {
        const tg_sentence_piece *piece = &self->model.pieces[id];
        bool is_control = piece->type == TG_CONTROL_PIECE;
        if (is_control || (piece->type == TG_USER_DEFINED_PIECE && !self->is_general))
            append(self, tokens,
                   json_pack("{sO sb sb}", "content", piece->text, "normalized", false, "special",
                             is_control));
    }
    return tokens;
}

static int compare_sizes(const void *first, const void *second) {
    size_t a = json_string_length((*(const tg_sentence_piece *const *)first)->text),
           b = json_string_length((*(const tg_sentence_piece *const *)second)->text);
    return (a < b) - (a > b);
}

/* A pattern that matches the user-defined pieces, the longest first; NULL if there are none. */
static json_t *match_user_pieces(converter *self) {
    size_t count = 0, size = 0;
    for (size_t id = 0; id < self->model.count; id++) {
        if (self->model.pieces[id].type != TG_USER_DEFINED_PIECE) continue;
        self->order[count++] = &self->model.pieces[id];
        size += 2 * json_string_length(self->model.pieces[id].text) + 1;
    }
    char *pattern = count > 0 ? tg_zeroed(size, 1) : NULL, *out = pattern;
    if (!pattern) return NULL;
    qsort((void *)self->order, count, sizeof *self->order, compare_sizes);
    for (size_t i = 0; i < count; i++) {
        if (i > 0) *out++ = '|';
        for (const char *at = json_string_value(self->order[i]->text); *at; *out++ = *at++)
            if (strchr("\\^$.|?*+()[]{}&", *at)) *out++ = '\\';
    }
    json_t *result = json_string(pattern);
    self->has_failed |= !result;
    free(pattern);
    return result;
}

static json_t *replacing(const char *kind, const char *pattern, const char *content) {
    return json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", kind, pattern, "content",
                     content);
}

static json_t *describe_normalizer(converter *self, bool is_legacy) {
    json_t *steps = json_array();
    if (self->model.has_character_map)
        tg_raise(TG_ERROR_FORMAT, "its normalizer, a precompiled_charsmap, is not supported");
    if (self->model.removes_extra_spaces) {
        append(self, steps, replacing("Regex", "\\A +| +\\z", ""));
        append(self, steps, replacing("Regex", " {2,}", " "));
    }
    if (self->model.escapes_spaces) append(self, steps, replacing("String", " ", TG_SPACE_MARK));
    if (self->model.adds_prefix && is_legacy)
        append(self, steps, replacing("Regex", "\\A" TG_SPACE_MARK, TG_SPACE_MARK TG_SPACE_MARK));
    return json_pack("{ss so}", "type", "Sequence", "normalizers", steps);
}

/* Takes over `user_pieces`. */
static json_t *describe_pre_tokenizer(converter *self, bool is_legacy, json_t *user_pieces) {
    json_t *steps = json_array();
    if (self->model.adds_prefix)
        append(self, steps, tg_describe_metaspace(is_legacy ? "always" : "first"));
    if (user_pieces) append(self, steps, tg_describe_split("Regex", user_pieces, "Isolated"));
    return json_pack("{ss so}", "type", "Sequence", "pretokenizers", steps);
}

static void follow_options(converter *self, json_t *description, json_t *settings) {
    const json_t *legacy = json_object_get(settings, "legacy");
    bool is_legacy = !legacy || json_is_true(legacy);
    json_t *model = json_object_get(description, "model"), *user_pieces = match_user_pieces(self);
    put(self, model, "ignore_merges", json_boolean(user_pieces));
    put(self, model, "byte_fallback", json_boolean(self->model.falls_back));
    put(self, model, "fuse_unk", json_true());
    json_t *unknown = json_object_get(self->model.roles, "unk_token");
    if (unknown) put(self, model, "unk_token", json_incref(unknown));
    put(self, description, "normalizer", describe_normalizer(self, is_legacy));
    put(self, description, "pre_tokenizer", describe_pre_tokenizer(self, is_legacy, user_pieces));
    put(self, description, "decoder", tg_describe_marks_decoder(self->model.adds_prefix));
    self->has_failed |= json_object_update_missing(settings, self->model.roles) != 0;
}

static void take_added_tokens(converter *self, const tg_small_files *files, json_t *settings) {
    json_t *listed = tg_list_added_tokens(files, settings, NULL), *token;
    rename_pieces(self, listed);
    const char *id;
    json_object_foreach(listed, id, token) {
        if (self->model.adds_prefix && json_is_object(token))
            put(self, token, "normalized", json_false());
    }
    put(self, settings, "added_tokens_decoder", listed);
}

static json_t *convert(converter *self, const tg_small_files *files, json_t *settings) {
    list_vocabulary(self);
    if (self->is_general) take_added_tokens(self, files, settings);
    json_t *description = tg_describe_bpe(json_incref(self->vocabulary), list_merges(self));
    put(self, settings, "additional_special_tokens", list_special_pieces(self));
    if (self->is_general) follow_options(self, description, settings);
    if (self->has_failed) tg_raise(TG_ERROR_MEMORY, "no memory for the tokenizer");
    return description;
}

json_t *tg_describe_sentencepiece(const tg_small_files *files, bool is_general, json_t *settings) {
    static const char name[] = "tokenizer.model";
    tg_scope scope = tg_scope_begin();
    converter self = {.is_general = is_general, .vocabulary = json_object()};
    if (tg_sentencepiece_read(*tg_small_files_find(files, name), &self.model) == TG_OK)
        self.order = tg_zeroed(self.model.count, sizeof *self.order);
    json_t *description = self.order ? convert(&self, files, settings) : NULL;
    free((void *)self.order);
    json_decref(self.vocabulary);
    tg_sentencepiece_free(&self.model);
    tg_scope_pass_in(scope, name);
    return description;
}
