/* One thread's use of a model's chat template, and what it has learned by trying the template. */
#ifndef TG_NN_DOCUMENTS_CHAT_H
#define TG_NN_DOCUMENTS_CHAT_H

#include "io/jinja/chat_templates.h"
#include "io/tokenizer/tokenizer.h"
#include "nn/documents/conversation.h"

/* Set the first three fields, and zero the rest. Its owner frees the run. */
typedef struct {
    const tg_chat_templates *templates;
    const tg_tokenizer *tokenizer;
    tg_text_encoder *encoder;
    tg_jinja_run run;
    struct tm now;

    bool is_studied;
    tg_content_forms content_forms;
    int32_t end_of_turn; /* negative if no special token ends an answer */
    int32_t end_within;  /* the first one after an answer that is not the last message */
    char closing[128];   /* what the template writes after an answer that is the last message */
} tg_chat;

/* Gets ready for a record of this size. The first call uses the encoder. */
tg_status tg_chat_start(tg_chat *chat, size_t record_size, bool is_for_today);

/* Call the rest within tg_jinja_try. */

const tg_jinja_template *tg_chat_template_for(tg_chat *chat, const tg_conversation *conversation);

/* Renders the first `count` messages. */
tg_jinja_value tg_chat_render(tg_chat *chat, const tg_conversation *conversation, size_t count,
                              bool adds_generation_prompt);

/* The same, but absent if the template refuses these messages. */
tg_jinja_value tg_chat_try(tg_chat *chat, const tg_conversation *conversation, size_t count,
                           bool adds_generation_prompt);

/* The template's own text after the last byte of data in a rendering, which may be absent. */
tg_jinja_value tg_chat_tail(tg_jinja_value text);

#endif
