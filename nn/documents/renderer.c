/* The public calls, and the kinds of records that need no chat template. For the others,
 * conversation.c gathers the messages, chat.c renders them, and turns.c finds the answers. */
#include <libdeflate.h>
#include <stdlib.h>

#include "io/support.h"
#include "io/tokenizer/buffer.h"
#include "nn/documents/turns.h"
#include "nn/models/model.h"

/* Raise this whenever a change gives some record other tokens, or trains other ones. */
enum { RULES_VERSION = 1 };

struct tg_renderer {
    const tg_vocabulary *vocabulary;
    tg_trained_part train_on;
    char *field;
    tg_text_encoder *encoder;
    tg_chat chat;
    tg_buffer text, ids, trained;
};

tg_renderer *tg_renderer_new(tg_model *model, const tg_renderer_options *options) {
    tg_renderer_options chosen = tg_renderer_defaults();
    if (!tg_is_language_model(model, __func__)) return NULL;
    if (tg_take_options(__func__, &chosen, options) != TG_OK) return NULL;
    if (chosen.train_on != TG_TRAIN_ON_ASSISTANT && chosen.train_on != TG_TRAIN_ON_ALL) {
        tg_raise(TG_ERROR_ARGUMENT, "%s: %d is no tg_trained_part", __func__, chosen.train_on);
        return NULL;
    }
    const tg_tokenizer *tokenizer = tg_model_tokenizer(model);
    if (!tokenizer) return NULL;
    tg_vocabulary *vocabulary = &model->vocabulary;
    if (!vocabulary->chat_templates)
        vocabulary->chat_templates = tg_chat_templates_parse(&vocabulary->files);
    tg_renderer *self = vocabulary->chat_templates ? tg_zeroed(1, sizeof *self) : NULL;
    if (!self) return NULL;
    self->vocabulary = vocabulary;
    self->train_on = chosen.train_on;
    self->field = chosen.field ? tg_text("%s", chosen.field) : NULL;
    self->encoder = tg_text_encoder_new(tokenizer);
    self->chat = (tg_chat){
        .templates = vocabulary->chat_templates, .tokenizer = tokenizer, .encoder = self->encoder};
    if (self->encoder && (self->field || !chosen.field)) return self;
    tg_renderer_free(self);
    return NULL;
}

void tg_renderer_free(tg_renderer *renderer) {
    if (!renderer) return;
    tg_text_encoder_free(renderer->encoder);
    tg_jinja_run_free(&renderer->chat.run);
    free(renderer->field);
    free(renderer->text.data);
    free(renderer->ids.data);
    free(renderer->trained.data);
    free(renderer);
}

static tg_status append_string(tg_renderer *self, const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    if (!json_is_string(value)) return tg_raise_wrong_member(object, key, "a string");
    return tg_buffer_append(&self->text, json_string_value(value), json_string_length(value));
}

static tg_status append_token(tg_renderer *self, int32_t id, bool is_trained) {
    tg_status status = tg_buffer_append(&self->ids, &id, sizeof id);
    return status == TG_OK ? tg_buffer_append(&self->trained, &is_trained, 1) : status;
}

/* Tokenizes the renderer's text, and leaves every token trained. */
static tg_status encode(tg_renderer *self, tg_encoding_options options, tg_encoded_text *tokens) {
    tg_status status =
        tg_encode_text(self->encoder, self->text.data, self->text.size, options, tokens);
    if (status == TG_OK)
        status = tg_buffer_append(&self->ids, tokens->ids, tokens->count * sizeof *tokens->ids);
    if (status != TG_OK) return status;
    bool *trained = tg_buffer_extend(&self->trained, tokens->count);
    if (!trained) return TG_ERROR_MEMORY;
    memset(trained, true, tokens->count);
    return TG_OK;
}

static tg_status render_text(tg_renderer *self, const tg_record *record, tg_encoded_text *tokens) {
    tg_status status = append_string(self, record->object, record->key);
    return status == TG_OK ? encode(self, (tg_encoding_options){0}, tokens) : status;
}

/* The two strings are tokenized as one, so a token may have bytes of both. It is then trained. */
static tg_status render_string_pair(tg_renderer *self, const tg_record *record,
                                    tg_encoded_text *tokens) {
    tg_status status = append_string(self, record->object, "prompt");
    size_t prompt_size = self->text.size;
    if (status == TG_OK) status = append_string(self, record->object, "completion");
    if (status == TG_OK) status = encode(self, (tg_encoding_options){.with_spans = true}, tokens);
    if (status != TG_OK) return status;

    int32_t end = tg_tokenizer_end_token(self->vocabulary->tokenizer);
    bool has_end = tokens->count > 0 && tokens->ids[tokens->count - 1] == end;
    bool *trained = self->trained.data;
    if (self->train_on == TG_TRAIN_ON_ASSISTANT)
        for (size_t i = 0; i < tokens->count - has_end && tokens->spans[i].end <= prompt_size; i++)
            trained[i] = false;
    return end < 0 || has_end ? TG_OK : append_token(self, end, true);
}

typedef struct {
    tg_renderer *renderer;
    const tg_record *record;
    bool is_prompt;
    tg_encoded_text *tokens;
    tg_conversation conversation;
} conversation_job;

static void apply_template(void *context) {
    conversation_job *job = context;
    tg_renderer *self = job->renderer;
    tg_chat *chat = &self->chat;
    tg_conversation *conversation = &job->conversation;
    tg_read_conversation(&chat->run, job->record, chat->content_forms, conversation);
    tg_jinja_value text =
        tg_chat_render(chat, conversation, conversation->messages.size, job->is_prompt);
    if (text.size == 0) tg_jinja_fail(&chat->run, "the chat template renders it as no text at all");
    bool marks_turns = !job->is_prompt && self->train_on == TG_TRAIN_ON_ASSISTANT;
    tg_encoding_options options = {.without_template = true, .with_spans = marks_turns};
    if (tg_buffer_append(&self->text, text.text, text.size) != TG_OK) return;
    if (encode(self, options, job->tokens) != TG_OK) return;
    if (marks_turns || job->is_prompt) memset(self->trained.data, false, self->trained.size);
    if (marks_turns) tg_mark_answers(chat, conversation, text, job->tokens, self->trained.data);
}

static void render_conversation(tg_renderer *self, const tg_record *record, bool is_prompt,
                                tg_encoded_text *tokens) {
    conversation_job job = {self, record, is_prompt, tokens, {.parsed = json_array()}};
    if (tg_chat_start(&self->chat, record->size, is_prompt) == TG_OK)
        tg_jinja_try(&self->chat.run, apply_template, &job);
    json_decref(job.conversation.parsed);
}

static bool is_string_pair(const tg_record *record) {
    return record->kind == TG_RECORD_PROMPT_COMPLETION &&
           json_is_string(json_object_get(record->object, "prompt")) &&
           json_is_string(json_object_get(record->object, "completion"));
}

static tg_status render(tg_renderer *self, const char *json, size_t size, bool is_prompt,
                        tg_document *document) {
    if (!self || !json || !document)
        return tg_raise(TG_ERROR_ARGUMENT, "%s: an argument is NULL",
                        is_prompt ? "tg_render_prompt" : "tg_render_record");
    *document = (tg_document){0};
    self->text.size = self->ids.size = self->trained.size = 0;
    tg_scope scope = tg_scope_begin();
    tg_record record;
    tg_encoded_text tokens = {0};
    if (tg_parse_record(json, size, is_prompt ? NULL : self->field, &record) == TG_OK) {
        if (is_prompt && record.kind != TG_RECORD_MESSAGES)
            tg_raise_wrong_member(record.object, "messages", "a list");
        else if (record.kind == TG_RECORD_TEXT)
            render_text(self, &record, &tokens);
        else if (is_string_pair(&record))
            render_string_pair(self, &record, &tokens);
        else
            render_conversation(self, &record, is_prompt, &tokens);
    }
    json_decref(record.object);
    if (tg_error() == TG_OK) {
        if (self->trained.size > 0) *(bool *)self->trained.data = false;
        *document = (tg_document){.kind = record.kind,
                                  .ids = self->ids.data,
                                  .trained = self->trained.data,
                                  .count = self->trained.size,
                                  .text = self->text.data,
                                  .text_size = self->text.size,
                                  .dropped = tokens.dropped};
    }
    return tg_scope_pass(scope);
}

tg_status tg_render_record(tg_renderer *renderer, const char *json, size_t size,
                           tg_document *document) {
    return render(renderer, json, size, false, document);
}

tg_status tg_render_prompt(tg_renderer *renderer, const char *json, size_t size,
                           tg_document *document) {
    return render(renderer, json, size, true, document);
}

int32_t tg_renderer_end_of_turn(tg_renderer *renderer) {
    if (!renderer) return -1;
    tg_scope scope = tg_scope_begin();
    tg_chat_start(&renderer->chat, 0, false);
    if (tg_error() != TG_ERROR_MEMORY) tg_error_clear();
    return tg_scope_pass(scope) == TG_OK && renderer->chat.is_studied ? renderer->chat.end_of_turn
                                                                      : -1;
}

static uint64_t mix(uint64_t checksum, const void *data, size_t size) {
    checksum ^= (uint64_t)size << 32 | libdeflate_crc32(0, data, size);
    checksum *= 0x9e3779b97f4a7c15;
    return checksum ^ checksum >> 29;
}

static uint64_t mix_text(uint64_t checksum, const char *text) {
    return text ? mix(checksum, text, strlen(text) + 1) : mix(checksum, "", 0);
}

uint64_t tg_renderer_checksum(const tg_renderer *renderer) {
    if (!renderer) return 0;
    const tg_small_files *files = &renderer->vocabulary->files;
    uint64_t checksum = 0;
    /* A sum, because a saved model may list the same files in another order. */
    for (const tg_small_file *file = files->files; file < files->files + files->count; file++)
        if (strcmp(file->name, "generation_config.json") != 0)
            checksum += mix(mix_text(0, file->name), file->content.data, file->content.size);
    /* These decide the class of a tokenizer whose own files name none. */
    const json_t *config = renderer->vocabulary->config;
    checksum = mix_text(checksum, json_string_value(json_object_get(config, "model_type")));
    checksum = mix_text(checksum, json_string_value(json_object_get(config, "tokenizer_class")));
    const unsigned char settings[] = {RULES_VERSION, (unsigned char)renderer->train_on};
    return mix_text(mix(checksum, settings, sizeof settings), renderer->field);
}
