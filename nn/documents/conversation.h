/* A record's messages, checked and in the form that chat templates take. */
#ifndef TG_NN_DOCUMENTS_CONVERSATION_H
#define TG_NN_DOCUMENTS_CONVERSATION_H

#include "io/jinja/value.h"
#include "nn/documents/record.h"

typedef enum { TG_SYSTEM, TG_USER, TG_ASSISTANT, TG_TOOL, TG_SPEAKER_COUNT } tg_speaker;

/* What a message says has the origin TG_FIRST_MESSAGE_ORIGIN plus its position. Templates move
 * system messages and tools about, so these share one origin, which comes before all others. Roles
 * and the names of called functions have none, since they appear in other turns too. */
enum { TG_CONTEXT_ORIGIN = 1, TG_FIRST_MESSAGE_ORIGIN = 2, TG_MAX_MESSAGES = 32000 };

/* Whether a template takes a message's content as a string, and as a list of parts. */
typedef struct {
    bool string, parts;
} tg_content_forms;

typedef struct {
    tg_jinja_value messages;
    tg_jinja_value tools;    /* a list, or none */
    tg_jinja_value settings; /* a dict of more variables */
    size_t prompt_count;     /* the first so many messages are never trained */
    json_t *parsed; /* a list that the caller provides, to hold JSON that was within strings */
} tg_conversation;

/* Call these within tg_jinja_try. The values point into the record. */
void tg_read_conversation(tg_jinja_run *run, const tg_record *record, tg_content_forms forms,
                          tg_conversation *conversation);
tg_speaker tg_speaker_of(tg_jinja_run *run, tg_jinja_value message);
bool tg_has_tool_calls(tg_jinja_run *run, tg_jinja_value message);

/* False for an answer with "weight": 0, which is how OpenAI's and Mistral's data keep it untrained.
 */
bool tg_has_weight(tg_jinja_run *run, tg_jinja_value message);

/* A user's and an assistant's messages in turn, of one letter each, to try a template with. */
tg_conversation tg_sample_conversation(tg_jinja_run *run, size_t count, bool has_parts);

#endif
