#include "train/data/tokenizing/encoding.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdlib.h>

#include "io/support.h"

tg_status tg_choose_encoding_rules(const tg_tokenizing *how, const tg_division *division,
                                   tg_encoding_rules *rules) {
    const tg_tokenizer *tokenizer = tg_model_tokenizer(how->model);
    if (!tokenizer) return tg_error();
    bool is_bytes = tg_tokenizer_is_bytes(tokenizer);
    *rules = (tg_encoding_rules){.how = how,
                                 .division = division,
                                 .tokenizer = tokenizer,
                                 .is_bytes = is_bytes,
                                 .vocabulary = tg_model_size(how->model, TG_MODEL_VOCABULARY),
                                 .end_token = is_bytes ? -1 : how->end_token,
                                 .kind = TG_RECORD_TEXT};
    return TG_OK;
}

size_t tg_stored_token_size(const tg_encoding_rules *rules) {
    if (rules->kind != TG_RECORD_TEXT) return sizeof(int32_t);
    if (rules->is_bytes) return sizeof(uint8_t);
    bool is_narrow = rules->vocabulary <= UINT16_MAX + 1 ||
                     tg_tokenizer_size(rules->tokenizer) <= UINT16_MAX + 1;
    return is_narrow && rules->end_token <= UINT16_MAX ? sizeof(uint16_t) : sizeof(int32_t);
}

tg_status tg_item_encoder_open(const tg_encoding_rules *rules, tg_item_encoder *encoder) {
    *encoder = (tg_item_encoder){.rules = rules};
    if (rules->division->holds_records)
        encoder->renderer = tg_renderer_new(rules->how->model, &rules->how->rendering);
    else
        encoder->text_encoder = tg_text_encoder_new(rules->tokenizer);
    return encoder->renderer || encoder->text_encoder ? TG_OK : tg_error();
}

void tg_item_encoder_free(tg_item_encoder *encoder) {
    tg_renderer_free(encoder->renderer);
    tg_text_encoder_free(encoder->text_encoder);
    free(encoder->ids.data);
}

/* The byte tokenizer's pieces may end within a character, so they cannot go through an encoder. */
static void encode_text(tg_item_encoder *self, const char *text, const tg_chunk_item *item,
                        tg_document *document) {
    *document = (tg_document){.kind = TG_RECORD_TEXT, .text = text, .text_size = item->size};
    if (!self->rules->is_bytes) {
        document->ids = tg_encode_piece(self->text_encoder, text, item->size, item->is_first,
                                        item->is_last, &document->count, &document->dropped);
        return;
    }
    int32_t *ids = tg_make_room(&self->ids, item->size * sizeof *ids);
    if (!ids) return;
    for (size_t i = 0; i < item->size; i++) ids[i] = (unsigned char)text[i];
    document->ids = ids;
    document->count = item->size;
}

static tg_status check_document(const tg_item_encoder *self, const tg_document *document) {
    const tg_encoding_rules *rules = self->rules;
    if (!self->takes_any_kind && document->kind != rules->kind)
        return tg_raise(TG_ERROR_FORMAT,
                        "the records before this one hold %s, and it holds %s; give each kind as "
                        "data of its own",
                        tg_record_kind_name(rules->kind), tg_record_kind_name(document->kind));
    for (size_t i = 0; i < document->count; i++)
        if (document->ids[i] >= rules->vocabulary)
            return tg_raise(TG_ERROR_DATA,
                            "the token %d is outside the model's vocabulary of %" PRId64
                            ". The tokenizer has more tokens; --grow-embedding adds rows for them",
                            document->ids[i], rules->vocabulary);
    return TG_OK;
}

tg_status tg_encode_item(tg_item_encoder *encoder, const tg_chunk *chunk, const tg_chunk_item *item,
                         tg_document *document) {
    const char *input = (const char *)chunk->input.data + item->offset;
    tg_scope scope = tg_scope_begin();
    if (encoder->renderer)
        tg_render_record(encoder->renderer, input, item->size, document);
    else
        encode_text(encoder, input, item, document);
    if (tg_error() == TG_OK && check_document(encoder, document) == TG_OK)
        return tg_scope_end(scope);

    const tg_listed_file *file = encoder->rules->division->files[item->file].listed;
    if (!encoder->renderer) return tg_scope_pass_in(scope, file->path);
    char place[sizeof chunk->failure.message];
    snprintf(place, sizeof place, "%s: %s %" PRId64, file->path,
             file->facts.format == TG_DATA_PARQUET ? "row" : "line", item->line);
    return tg_scope_pass_in(scope, place);
}

bool tg_wants_end_token(const tg_encoding_rules *rules, const tg_chunk_item *item,
                        const tg_document *document) {
    if (document->kind != TG_RECORD_TEXT || rules->end_token < 0 || !item->is_last) return false;
    return document->count > 0 ? document->ids[document->count - 1] != rules->end_token
                               : !item->is_first;
}

static void store_ids(void *room, size_t size, const int32_t *ids, size_t count) {
    if (size == sizeof(uint8_t))
        for (size_t i = 0; i < count; i++) ((uint8_t *)room)[i] = (uint8_t)ids[i];
    else if (size == sizeof(uint16_t))
        for (size_t i = 0; i < count; i++) ((uint16_t *)room)[i] = (uint16_t)ids[i];
    else
        for (size_t i = 0; i < count; i++) ((int32_t *)room)[i] = ids[i];
}

static void mark_example(int32_t *stored, const tg_document *document, tg_chunk_item *item) {
    for (size_t i = 0; i < document->count; i++) {
        item->trained += document->trained[i];
        stored[i] |= (document->trained[i] ? 0 : TG_UNTRAINED_BIT) | (i ? 0 : TG_FIRST_TOKEN_BIT);
    }
    item->checksum = libdeflate_crc32(0, stored, document->count * sizeof *stored);
}

static tg_status store_item(tg_item_encoder *self, tg_chunk *chunk, tg_chunk_item *item) {
    tg_document document = {0};
    tg_status status = tg_encode_item(self, chunk, item, &document);
    if (status != TG_OK) return status;
    size_t size = tg_stored_token_size(self->rules);
    void *room = tg_make_room(&chunk->tokens, (document.count + 1) * size);
    if (!room) return TG_ERROR_MEMORY;
    item->has_end_token = tg_wants_end_token(self->rules, item, &document);
    store_ids(room, size, document.ids, document.count);
    store_ids((char *)room + document.count * size, size, &self->rules->end_token,
              item->has_end_token);
    if (document.kind != TG_RECORD_TEXT) mark_example(room, &document, item);
    item->tokens = document.count + item->has_end_token;
    item->text_size = document.text_size;
    item->dropped = document.dropped;
    chunk->tokens.size += item->tokens * size;
    return TG_OK;
}

void tg_encode_chunk(tg_item_encoder *encoder, tg_chunk *chunk) {
    tg_scope scope = tg_scope_begin();
    size_t done = 0;
    while (done < chunk->count && store_item(encoder, chunk, &chunk->items[done]) == TG_OK) done++;
    chunk->count = done;
    tg_keep_failure(scope, &chunk->failure);
}
