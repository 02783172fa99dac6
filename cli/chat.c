#include "cli/chat.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/json.h"
#include "io/support.h"
#include "io/text.h"

enum { LONGEST_MESSAGE_MIB = 16 };

typedef struct {
    tg_generation *generation;
    tg_renderer *renderer;
    json_t *messages;
} conversation;

static void add_message(conversation *self, const char *role, const char *content) {
    if (json_array_append_new(self->messages,
                              json_pack("{ss ss}", "role", role, "content", content)))
        tg_raise(TG_ERROR_FORMAT, "the %s's message is not valid UTF-8", role);
}

static void answer(conversation *self, const char *message) {
    add_message(self, "user", message);
    json_t *record = json_pack("{sO}", "messages", self->messages);
    char *text = json_dumps(record, JSON_COMPACT), *reply = NULL;
    tg_document prompt;
    if (text && tg_error() == TG_OK &&
        tg_render_prompt(self->renderer, text, strlen(text), &prompt) == TG_OK)
        reply = tg_continue_prompt(self->generation, prompt.ids, prompt.count, NULL);
    if (reply) add_message(self, "assistant", reply);
    free(reply);
    free(text);
    json_decref(record);
}

/* Reads up to `stop`, which may be EOF. The last line end is dropped, since it is no part of what
 * was typed. The caller frees the text; NULL on an error, or if the input had ended. */
static char *read_own_input(int stop) {
    size_t room = (size_t)LONGEST_MESSAGE_MIB << 20, size = 0;
    unsigned char *bytes = tg_zeroed(room, 1);
    int next = EOF;
    while (bytes && size < room && (next = getchar()) != EOF && next != stop)
        bytes[size++] = (unsigned char)next;
    if (size == room)
        tg_raise(TG_ERROR_FORMAT, "it is past the limit of %d MiB", LONGEST_MESSAGE_MIB);
    bool has_message = tg_error() == TG_OK && (size > 0 || next != EOF);
    char *text = has_message ? tg_parse_text((tg_bytes){bytes, size}, &size) : NULL;
    if (text && size > 0 && text[size - 1] == '\n') text[size - 1] = '\0';
    free(bytes);
    return text;
}

/* A launcher gives standard input only to rank 0, which passes it on. */
static char *read_input(int stop) {
    tg_scope scope = tg_scope_begin();
    char *text = tg_this_rank() == 0 ? read_own_input(stop) : NULL;
    size_t size = text ? strlen(text) + 1 : 0;
    if (tg_share_status(tg_scope_pass_in(scope, "standard input")) == TG_OK &&
        tg_broadcast_to_ranks(&size, sizeof size) == TG_OK && size > 0) {
        if (!text) text = tg_zeroed(size, 1);
        if (tg_share_status(tg_error()) == TG_OK) tg_broadcast_to_ranks(text, size);
    }
    return text;
}

static void converse(conversation *self) {
    for (bool has_input = true; has_input && tg_error() == TG_OK;) {
        fputs("> ", stderr);
        char *line = read_input('\n');
        has_input = line != NULL;
        if (line && *line) answer(self, line);
        free(line);
    }
    fputc('\n', stderr);
}

static void answer_input(conversation *self) {
    char *message = read_input(EOF);
    if (!message || !*message)
        tg_raise(TG_ERROR_ARGUMENT, "--chat needs a message, as --prompt or on standard input");
    else if (tg_error() == TG_OK)
        answer(self, message);
    free(message);
}

/* A model with no template is refused before anyone has typed a message for it. */
static void try_template(const conversation *self) {
    static const char greeting[] = "{\"messages\": [{\"role\": \"user\", \"content\": \"Hello\"}]}";
    if (self->renderer)
        tg_render_prompt(self->renderer, greeting, strlen(greeting), &(tg_document){0});
}

void tg_chat(tg_generation *generation) {
    const tg_arguments *arguments = generation->arguments;
    conversation self = {generation, tg_renderer_new(generation->training->model.handle, NULL),
                         json_array()};
    try_template(&self);
    if (arguments->system_prompt) add_message(&self, "system", arguments->system_prompt);
    if (tg_error() == TG_OK) generation->end_of_turn = tg_renderer_end_of_turn(self.renderer);
    if (tg_share_status(tg_error()) == TG_OK) {
        if (arguments->prompt)
            answer(&self, arguments->prompt);
        else if (tg_rank_count() == 1 && isatty(STDIN_FILENO))
            converse(&self);
        else
            answer_input(&self);
    }
    json_decref(self.messages);
    tg_renderer_free(self.renderer);
}
