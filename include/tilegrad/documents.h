/* From a record of a data set to the tokens that a model is trained on. docs/data.md describes the
 * kinds of records, and docs/chat.md how a conversation goes through the model's chat template. */
#ifndef TILEGRAD_DOCUMENTS_H
#define TILEGRAD_DOCUMENTS_H

#include <tilegrad/model.h>

/* By their keys: "text"; "messages"; "prompt" and "completion"; "instruction" and "output";
 * "conversations". */
typedef enum {
    TG_RECORD_TEXT = 0,
    TG_RECORD_MESSAGES = 1,
    TG_RECORD_PROMPT_COMPLETION = 2,
    TG_RECORD_ALPACA = 3,
    TG_RECORD_SHAREGPT = 4
} tg_record_kind;

/* A phrase for messages, such as "conversations". */
TG_API const char *tg_record_kind_name(tg_record_kind kind);

typedef enum { TG_TRAIN_ON_ASSISTANT = 0, TG_TRAIN_ON_ALL = 1 } tg_trained_part;

typedef struct {
    size_t size;
    tg_trained_part train_on;
    const char *field; /* NULL, or the key that holds a record's text or its list of messages */
} tg_renderer_options;

static inline tg_renderer_options tg_renderer_defaults(void) {
    tg_renderer_options options = {sizeof options, TG_TRAIN_ON_ASSISTANT, NULL};
    return options;
}

/* A renderer is for one thread at a time, and must not outlive its model. Make all of a model's on
 * the thread that uses the model; they may then work at once, on any threads. */
typedef struct tg_renderer tg_renderer;

/* NULL options are the defaults. The caller frees the result; NULL on an error. A model with no
 * chat template is an error only once a record needs one. */
TG_API tg_renderer *tg_renderer_new(tg_model *model, const tg_renderer_options *options);
TG_API void tg_renderer_free(tg_renderer *renderer);

/* The arrays and the text belong to the renderer, until its next call. */
typedef struct {
    tg_record_kind kind;
    const int32_t *ids;
    const bool *trained; /* for each id, whether the model learns to predict it; never the first */
    size_t count;
    const char *text; /* that was tokenized, of `text_size` bytes */
    size_t text_size;
    size_t dropped; /* the bytes that the tokenizer has no token for */
} tg_document;

/* Renders a record, which is `size` bytes of one JSON object. A text gets the special tokens that
 * the tokenizer puts around a text, and no others. An error does not say where the record is from.
 */
TG_API tg_status tg_render_record(tg_renderer *renderer, const char *json, size_t size,
                                  tg_document *document);

/* Renders a record of "messages" with the generation prompt after it, for the model to answer. No
 * token is trained, and a template that shows the date gets today's, where a record gets a fixed
 * one. */
TG_API tg_status tg_render_prompt(tg_renderer *renderer, const char *json, size_t size,
                                  tg_document *document);

/* The token with which the template ends an assistant's turn; negative if it has none, or if the
 * model has no template that works. */
TG_API int32_t tg_renderer_end_of_turn(tg_renderer *renderer);

/* A checksum of all that decides a document's tokens besides its record: the tokenizer, the
 * template, the options and the rules of this release. */
TG_API uint64_t tg_renderer_checksum(const tg_renderer *renderer);

#endif
