/* Giving a template its variables, and trying it on a sample to see how it ends an answer. */
#include "nn/documents/chat.h"

#include <stdio.h>

#include "io/support.h"

/* A longer text between two messages is no plain header or ending, and is not tokenized. */
enum { LONGEST_MARKUP = 4096 };

/* A record must give the same tokens on the day that its run is resumed. This is 1 January 2025. */
static const time_t date_of_records = 1735689600;

const tg_jinja_template *tg_chat_template_for(tg_chat *chat, const tg_conversation *conversation) {
    const tg_jinja_template *template =
        tg_choose_chat_template(chat->templates, conversation->tools.type == TG_JINJA_LIST);
    if (!template) tg_jinja_leave(&chat->run);
    return template;
}

tg_jinja_value tg_chat_render(tg_chat *chat, const tg_conversation *conversation, size_t count,
                              bool adds_generation_prompt) {
    tg_jinja_run *run = &chat->run;
    tg_jinja_value messages = conversation->messages, variables = tg_jinja_empty(TG_JINJA_DICT);
    messages.size = count;
    /* Of two variables with one name, the earlier counts. */
    tg_jinja_add(run, &variables, tg_jinja_string("messages"), messages);
    tg_jinja_add(run, &variables, tg_jinja_string("tools"), conversation->tools);
    tg_jinja_add(run, &variables, tg_jinja_string("add_generation_prompt"),
                 tg_jinja_boolean(adds_generation_prompt));
    const tg_jinja_value more[] = {
        conversation->settings,
        tg_jinja_from_json(run, tg_tokenizer_named_tokens(chat->tokenizer), 0)};
    for (const tg_jinja_value *dict = more; dict < more + TG_LENGTH(more); dict++)
        for (size_t i = 0; i < dict->size; i++)
            tg_jinja_add(run, &variables, dict->items[2 * i], dict->items[2 * i + 1]);
    tg_jinja_add(run, &variables, tg_jinja_string("documents"), tg_jinja_empty(TG_JINJA_NONE));
    return tg_jinja_render(run, tg_chat_template_for(chat, conversation), variables, &chat->now);
}

typedef struct {
    tg_chat *chat;
    const tg_conversation *conversation;
    size_t count;
    bool adds_generation_prompt;
    tg_jinja_value text;
} attempt;

static void make_attempt(void *context) {
    attempt *self = context;
    self->text =
        tg_chat_render(self->chat, self->conversation, self->count, self->adds_generation_prompt);
}

tg_jinja_value tg_chat_try(tg_chat *chat, const tg_conversation *conversation, size_t count,
                           bool adds_generation_prompt) {
    attempt self = {chat, conversation, count, adds_generation_prompt,
                    tg_jinja_empty(TG_JINJA_ABSENT)};
    tg_scope scope = tg_scope_begin();
    if (tg_jinja_try(&chat->run, make_attempt, &self) != TG_OK && !chat->run.is_exhausted)
        tg_error_clear();
    if (tg_scope_pass(scope) != TG_OK) tg_jinja_leave(&chat->run);
    return self.text;
}

static tg_jinja_origin origin_at(tg_jinja_value text, size_t at) {
    return tg_jinja_origins(text)[at] & (TG_JINJA_GENERATED - 1);
}

tg_jinja_value tg_chat_tail(tg_jinja_value text) {
    if (text.type == TG_JINJA_ABSENT) return text;
    size_t start = text.size;
    while (start > 0 && origin_at(text, start - 1) == 0) start--;
    return tg_jinja_substring(text, start, text.size);
}

/* The template's own text after the last byte of a message; absent if the message is not there. */
static tg_jinja_value text_after(tg_jinja_value text, size_t message) {
    size_t start = text.size;
    while (start > 0 && origin_at(text, start - 1) != TG_FIRST_MESSAGE_ORIGIN + message) start--;
    if (start == 0) return tg_jinja_empty(TG_JINJA_ABSENT);
    size_t end = start;
    while (end < text.size && origin_at(text, end) == 0) end++;
    return tg_jinja_substring(text, start, end);
}

static tg_jinja_value render_sample(tg_chat *chat, size_t count, bool has_parts) {
    tg_conversation sample = tg_sample_conversation(&chat->run, count, has_parts);
    return tg_chat_try(chat, &sample, count, false);
}

/* The ids of the special tokens in a text, as a list. */
static tg_jinja_value special_tokens_in(tg_chat *chat, tg_jinja_value text) {
    tg_jinja_value ids = tg_jinja_empty(TG_JINJA_LIST);
    tg_encoded_text tokens = {0};
    tg_encoding_options options = {.without_template = true};
    if (text.size > LONGEST_MARKUP) return ids;
    if (text.size > 0 &&
        tg_encode_text(chat->encoder, text.text, text.size, options, &tokens) != TG_OK)
        tg_jinja_leave(&chat->run);
    for (size_t i = 0; i < tokens.count; i++)
        if (tg_token_is_special(chat->tokenizer, tokens.ids[i]))
            tg_jinja_push(&chat->run, &ids, tg_jinja_integer(tokens.ids[i]));
    return ids;
}

static bool is_among(tg_jinja_value ids, size_t start, size_t end, int64_t id) {
    while (start < end && ids.items[start].integer != id) start++;
    return start < end;
}

/* Several special tokens may follow an answer. The one that ends the turn follows it both in the
 * middle and at the end of a conversation. It is the tokenizer's end token, or else the last that
 * is not part of a header. A header's tokens are those that follow a question, but for the first.
 */
static int64_t choose_end_of_turn(const tg_chat *chat, tg_jinja_value after_question,
                                  tg_jinja_value in_middle, tg_jinja_value at_end) {
    size_t shared = 0;
    while (shared < at_end.size && shared < in_middle.size &&
           at_end.items[shared].integer == in_middle.items[shared].integer)
        shared++;
    int32_t end_token = tg_tokenizer_end_token(chat->tokenizer);
    if (is_among(at_end, 0, shared, end_token)) return end_token;
    while (shared-- > 0)
        if (!is_among(after_question, 1, after_question.size, at_end.items[shared].integer))
            return at_end.items[shared].integer;
    if (at_end.size > 0) return at_end.items[0].integer;
    return in_middle.size > 0 ? in_middle.items[0].integer : -1;
}

static bool has_both_messages(tg_jinja_value text) {
    return text_after(text, 0).type != TG_JINJA_ABSENT &&
           text_after(text, 1).type != TG_JINJA_ABSENT;
}

static void study(void *context) {
    tg_chat *chat = context;
    tg_jinja_value plain = render_sample(chat, 2, false), in_parts = render_sample(chat, 2, true);
    tg_content_forms *forms = &chat->content_forms;
    forms->string = has_both_messages(plain);
    forms->parts =
        forms->string ? tg_jinja_equal(&chat->run, plain, in_parts) : has_both_messages(in_parts);

    bool needs_parts = forms->parts && !forms->string;
    tg_jinja_value closing = text_after(needs_parts ? in_parts : plain, 1);
    tg_jinja_value longer = render_sample(chat, 3, needs_parts);
    tg_jinja_value after_question = special_tokens_in(chat, text_after(longer, 0));
    tg_jinja_value in_middle = special_tokens_in(chat, text_after(longer, 1));
    chat->end_of_turn = (int32_t)choose_end_of_turn(chat, after_question, in_middle,
                                                    special_tokens_in(chat, closing));
    chat->end_within = in_middle.size > 0 ? (int32_t)in_middle.items[0].integer : -1;
    if (closing.size > 0)
        snprintf(chat->closing, sizeof chat->closing, "%.*s", TG_JINJA_QUOTED(closing));
    chat->is_studied = true;
}

tg_status tg_chat_start(tg_chat *chat, size_t record_size, bool is_for_today) {
    gmtime_r(&date_of_records, &chat->now);
    if (!chat->is_studied) {
        tg_jinja_restart(&chat->run, 0);
        tg_status status = tg_jinja_try(&chat->run, study, chat);
        if (status != TG_OK) return status;
    }
    if (is_for_today) localtime_r(&(time_t){time(NULL)}, &chat->now);
    tg_jinja_restart(&chat->run, record_size);
    return TG_OK;
}
