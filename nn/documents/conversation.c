/* From each kind of record to a list of messages. */
#include "nn/documents/conversation.h"

#include <stdio.h>

#include "io/support.h"

typedef struct {
    tg_jinja_run *run;
    tg_content_forms forms;
    tg_conversation *conversation;
    char place[96]; /* such as `message 2 of "messages": `, for errors */
} reader;

static const struct {
    const char *name;
    tg_speaker speaker;
} roles[] = {{"system", TG_SYSTEM},       {"developer", TG_SYSTEM}, {"user", TG_USER},
             {"assistant", TG_ASSISTANT}, {"tool", TG_TOOL},        {"ipython", TG_TOOL}};

static const char *const sharegpt_roles[][2] = {{"human", "user"},
                                                {"gpt", "assistant"},
                                                {"chatgpt", "assistant"},
                                                {"function_call", "assistant"},
                                                {"observation", "tool"}};

static tg_jinja_value member(tg_jinja_run *run, tg_jinja_value dict, const char *key) {
    const tg_jinja_value *found =
        dict.type == TG_JINJA_DICT ? tg_jinja_find(run, dict, tg_jinja_string(key)) : NULL;
    return found ? *found : tg_jinja_empty(TG_JINJA_ABSENT);
}

static tg_speaker speaker_named(tg_jinja_value role) {
    for (size_t i = 0; i < TG_LENGTH(roles); i++)
        if (tg_jinja_is_text(role, roles[i].name)) return roles[i].speaker;
    return TG_SPEAKER_COUNT;
}

tg_speaker tg_speaker_of(tg_jinja_run *run, tg_jinja_value message) {
    return speaker_named(member(run, message, "role"));
}

bool tg_has_tool_calls(tg_jinja_run *run, tg_jinja_value message) {
    return tg_jinja_is_true(member(run, message, "tool_calls"));
}

bool tg_has_weight(tg_jinja_run *run, tg_jinja_value message) {
    tg_jinja_value weight = member(run, message, "weight");
    return weight.type == TG_JINJA_ABSENT || tg_jinja_is_true(weight);
}

static _Noreturn void reject(const reader *self, const json_t *object, const char *key,
                             const char *expected) {
    const json_t *value = json_object_get(object, key);
    if (!value) tg_jinja_fail(self->run, "%sthe key \"%s\" is missing", self->place, key);
    tg_jinja_fail(self->run, "%s\"%s\" must be %s, and is %s", self->place, key, expected,
                  tg_json_type_phrase(value));
}

static tg_jinja_value string_at(const reader *self, const json_t *object, const char *key,
                                tg_jinja_origin origin) {
    const json_t *value = json_object_get(object, key);
    if (!json_is_string(value)) reject(self, object, key, "a string");
    return tg_jinja_from_json(self->run, value, origin);
}

/* Tables cannot hold objects of differing keys, so data sets often put such JSON in a string. */
static const json_t *unwrapped(const reader *self, const json_t *object, const char *key) {
    const json_t *value = tg_member(object, key);
    if (!json_is_string(value)) return value;
    if (json_string_length(value) == 0) return NULL;
    json_error_t error;
    json_t *inner = json_loadb(json_string_value(value), json_string_length(value),
                               JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!inner)
        tg_jinja_fail(self->run, "%s\"%s\" is a string that is not valid JSON: %s", self->place,
                      key, error.text);
    if (json_array_append_new(self->conversation->parsed, inner) == 0)
        return json_is_null(inner) ? NULL : inner;
    tg_raise(TG_ERROR_MEMORY, "no memory for \"%s\"", key);
    tg_jinja_leave(self->run);
}

/* A table gives every object each key that any has, as a null. Only a schema's "default" or "const"
 * and a call's "arguments" are likely to mean their nulls. */
static tg_jinja_value without_nulls(tg_jinja_run *run, tg_jinja_value value) {
    if (value.type != TG_JINJA_LIST && value.type != TG_JINJA_DICT) return value;
    size_t kept = 0;
    for (size_t i = 0; i < value.size; i++) {
        if (value.type == TG_JINJA_LIST) {
            value.items[kept++] = without_nulls(run, value.items[i]);
            continue;
        }
        tg_jinja_value key = value.items[2 * i], item = value.items[2 * i + 1];
        if (item.type == TG_JINJA_NONE && !tg_jinja_is_text(key, "default") &&
            !tg_jinja_is_text(key, "const"))
            continue;
        value.items[2 * kept] = key;
        value.items[2 * kept++ + 1] =
            tg_jinja_is_text(key, "arguments") ? item : without_nulls(run, item);
    }
    value.size = kept;
    return value;
}

static tg_jinja_value dict_of_two(tg_jinja_run *run, const char *key, tg_jinja_value value,
                                  const char *other_key, tg_jinja_value other) {
    tg_jinja_value dict = tg_jinja_empty(TG_JINJA_DICT);
    tg_jinja_add(run, &dict, tg_jinja_string(key), value);
    tg_jinja_add(run, &dict, tg_jinja_string(other_key), other);
    return dict;
}

static tg_jinja_value list_of_one(tg_jinja_run *run, tg_jinja_value item) {
    tg_jinja_value list = tg_jinja_empty(TG_JINJA_LIST);
    tg_jinja_push(run, &list, item);
    return list;
}

static tg_jinja_value in_accepted_form(const reader *self, tg_jinja_value text) {
    if (self->forms.string || !self->forms.parts) return text;
    return list_of_one(self->run,
                       dict_of_two(self->run, "type", tg_jinja_string("text"), "text", text));
}

/* A template that knows only strings would print a list of parts as Python does, or as nothing. */
static tg_jinja_value read_parts(const reader *self, const json_t *list, tg_speaker speaker,
                                 tg_jinja_origin origin) {
    tg_jinja_run *run = self->run;
    tg_jinja_value parts = without_nulls(run, tg_jinja_from_json(run, list, origin)),
                   joined = tg_jinja_string("");
    for (size_t i = 0; i < parts.size; i++) {
        tg_jinja_value part = parts.items[i], type = member(run, part, "type"),
                       text = member(run, part, "text");
        bool is_text = text.type == TG_JINJA_STRING && tg_jinja_is_text(type, "text");
        if (!is_text && speaker == TG_TOOL) return tg_jinja_from_json(run, list, origin);
        if (type.type == TG_JINJA_STRING && !tg_jinja_is_text(type, "text"))
            tg_jinja_fail(run, "%sa part of the type \"%.*s\" is not supported, only \"text\"",
                          self->place, TG_JINJA_QUOTED(type));
        if (!is_text)
            tg_jinja_fail(run,
                          "%seach part of \"content\" needs the \"type\" \"text\", and a string as "
                          "its \"text\"",
                          self->place);
        tg_jinja_append(run, &joined, text);
    }
    bool keeps_parts =
        self->forms.parts && (!self->forms.string || speaker == TG_USER || speaker == TG_ASSISTANT);
    return keeps_parts ? parts : joined;
}

static tg_jinja_value read_content(const reader *self, const json_t *message, tg_speaker speaker,
                                   tg_jinja_origin origin) {
    const json_t *content = tg_member(message, "content");
    if (json_is_array(content)) return read_parts(self, content, speaker, origin);
    if (json_is_string(content))
        return in_accepted_form(self, tg_jinja_from_json(self->run, content, origin));
    if (!content || speaker != TG_TOOL)
        reject(self, message, "content", "a string or a list of parts");
    return tg_jinja_from_json(self->run, content, origin);
}

static tg_jinja_value read_call(const reader *self, const json_t *json, tg_jinja_origin origin) {
    tg_jinja_run *run = self->run;
    const json_t *nested = tg_member(json, "function");
    if (!json_is_string(json_object_get(nested ? nested : json, "name")))
        tg_jinja_fail(run, "%sa tool call must be an object with its function's \"name\"",
                      self->place);
    tg_jinja_value call = without_nulls(run, tg_jinja_from_json(run, json, 0));
    tg_jinja_value *arguments = tg_jinja_find(run, nested ? member(run, call, "function") : call,
                                              tg_jinja_string("arguments"));
    if (arguments)
        *arguments =
            tg_jinja_from_json(run, json_object_get(nested ? nested : json, "arguments"), origin);
    return call;
}

static tg_jinja_value read_calls(const reader *self, const json_t *message,
                                 tg_jinja_origin origin) {
    const json_t *list = unwrapped(self, message, "tool_calls");
    if (list && !json_is_array(list)) reject(self, message, "tool_calls", "a list");
    tg_jinja_value calls = tg_jinja_empty(TG_JINJA_LIST);
    for (size_t i = 0; i < json_array_size(list); i++)
        tg_jinja_push(self->run, &calls, read_call(self, json_array_get(list, i), origin));
    return calls;
}

/* Templates read an answer's reasoning under either of two names, and transformers gives both. */
static void add_reasoning(const reader *self, const json_t *json, tg_jinja_origin origin,
                          tg_jinja_value *message) {
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = TG_LENGTH(names); i-- > 0;) {
        if (!tg_member(json, names[i])) continue;
        tg_jinja_value reasoning = tg_jinja_from_json(self->run, tg_member(json, names[i]), origin);
        tg_jinja_put(self->run, message, tg_jinja_string(names[i]), reasoning);
        tg_jinja_put(self->run, message, tg_jinja_string("reasoning_content"), reasoning);
        if (!tg_member(json, "thinking"))
            tg_jinja_put(self->run, message, tg_jinja_string("thinking"), reasoning);
    }
}

static tg_jinja_origin next_origin(const reader *self, tg_jinja_value role) {
    tg_speaker speaker = speaker_named(role);
    size_t position = self->conversation->messages.size;
    if (speaker == TG_SPEAKER_COUNT)
        tg_jinja_fail(
            self->run,
            "%sunknown role \"%.*s\"; the roles are system, developer, user, assistant and tool",
            self->place, TG_JINJA_QUOTED(role));
    if (position == TG_MAX_MESSAGES)
        tg_jinja_exceed(self->run, TG_MAX_MESSAGES, "messages in a conversation");
    return speaker == TG_SYSTEM ? TG_CONTEXT_ORIGIN
                                : (tg_jinja_origin)(TG_FIRST_MESSAGE_ORIGIN + position);
}

static void add_message(const reader *self, const json_t *json) {
    tg_jinja_run *run = self->run;
    tg_jinja_value role = string_at(self, json, "role", 0), message = tg_jinja_empty(TG_JINJA_DICT);
    tg_jinja_origin origin = next_origin(self, role);
    tg_speaker speaker = speaker_named(role);
    tg_jinja_value calls = read_calls(self, json, origin);
    if (calls.size == 0 && !tg_member(json, "content"))
        reject(self, json, "content", "a string or a list of parts");
    const json_t *weight = speaker == TG_ASSISTANT ? tg_member(json, "weight") : NULL;
    if (weight && !json_is_boolean(weight) &&
        !(json_is_number(weight) &&
          (json_number_value(weight) == 0 || json_number_value(weight) == 1)))
        tg_jinja_fail(run, "%s\"weight\" must be 0 or 1", self->place);
    json_t *object = (json_t *)json;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        tg_jinja_value key = tg_jinja_string(json_object_iter_key(at));
        const json_t *value = json_object_iter_value(at);
        if (json_is_null(value)) continue;
        if (tg_jinja_is_text(key, "content"))
            tg_jinja_add(run, &message, key, read_content(self, json, speaker, origin));
        else if (!tg_jinja_is_text(key, "tool_calls"))
            tg_jinja_add(run, &message, key,
                         tg_jinja_from_json(run, value,
                                            speaker == TG_ASSISTANT || tg_jinja_is_text(key, "role")
                                                ? 0
                                                : origin));
        else if (calls.size > 0)
            tg_jinja_add(run, &message, key, calls);
    }
    add_reasoning(self, json, origin, &message);
    tg_jinja_push(run, &self->conversation->messages, message);
}

static void add_plain(const reader *self, tg_jinja_value role, tg_jinja_value text) {
    tg_jinja_push(self->run, &self->conversation->messages,
                  dict_of_two(self->run, "role", role, "content", in_accepted_form(self, text)));
}

static void add_string_at(const reader *self, tg_jinja_value role, const json_t *object,
                          const char *key) {
    add_plain(self, role, string_at(self, object, key, next_origin(self, role)));
}

static void add_sharegpt_message(const reader *self, const json_t *json) {
    tg_jinja_run *run = self->run;
    tg_jinja_value from = string_at(self, json, "from", 0), role = from;
    for (size_t i = 0; i < TG_LENGTH(sharegpt_roles); i++)
        if (tg_jinja_is_text(from, sharegpt_roles[i][0]))
            role = tg_jinja_string(sharegpt_roles[i][1]);
    if (speaker_named(role) == TG_SPEAKER_COUNT)
        tg_jinja_fail(run,
                      "%sunknown role \"%.*s\"; ShareGPT's are system, human, gpt, function_call "
                      "and observation",
                      self->place, TG_JINJA_QUOTED(role));
    if (!tg_jinja_is_text(from, "function_call")) {
        add_string_at(self, role, json, "value");
        return;
    }
    tg_jinja_value function =
        read_call(self, unwrapped(self, json, "value"), next_origin(self, role));
    tg_jinja_value message =
        dict_of_two(run, "role", role, "content", in_accepted_form(self, tg_jinja_string("")));
    tg_jinja_add(run, &message, tg_jinja_string("tool_calls"),
                 list_of_one(run, dict_of_two(run, "type", tg_jinja_string("function"), "function",
                                              function)));
    tg_jinja_push(run, &self->conversation->messages, message);
}

static void add_list(reader *self, const json_t *object, const char *key) {
    const json_t *list = json_object_get(object, key);
    if (!json_is_array(list)) reject(self, object, key, "a list of messages");
    if (json_array_size(list) == 0) tg_jinja_fail(self->run, "\"%s\" is an empty list", key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *message = json_array_get(list, i);
        snprintf(self->place, sizeof self->place, "message %zu of \"%.48s\": ", i + 1, key);
        if (!json_is_object(message))
            tg_jinja_fail(self->run, "%sit must be an object, and is %s", self->place,
                          tg_json_type_phrase(message));
        if (tg_member(message, "from") && !tg_member(message, "role"))
            add_sharegpt_message(self, message);
        else
            add_message(self, message);
    }
    *self->place = '\0';
}

static void add_side(reader *self, const json_t *object, const char *key, const char *role) {
    const json_t *side = json_object_get(object, key);
    if (json_is_string(side))
        add_string_at(self, tg_jinja_string(role), object, key);
    else if (json_is_array(side))
        add_list(self, object, key);
    else
        reject(self, object, key, "a string or a list of messages");
}

static bool has_words(const reader *self, const json_t *object, const char *key) {
    return tg_member(object, key) && string_at(self, object, key, 0).size > 0;
}

static void add_alpaca(const reader *self, const json_t *object) {
    if (has_words(self, object, "system"))
        add_string_at(self, tg_jinja_string("system"), object, "system");
    tg_jinja_origin origin = next_origin(self, tg_jinja_string("user"));
    tg_jinja_value question = string_at(self, object, "instruction", origin);
    if (has_words(self, object, "input")) {
        tg_jinja_append_text(self->run, &question, "\n\n", 2, origin);
        tg_jinja_append(self->run, &question, string_at(self, object, "input", origin));
    }
    add_plain(self, tg_jinja_string("user"), question);
    add_string_at(self, tg_jinja_string("assistant"), object, "output");
}

static void add_sharegpt(reader *self, const json_t *object, const char *key) {
    const char *first =
        json_string_value(json_object_get(json_array_get(json_object_get(object, key), 0), "from"));
    if (first && strcmp(first, "system") != 0 && has_words(self, object, "system"))
        add_string_at(self, tg_jinja_string("system"), object, "system");
    add_list(self, object, key);
}

/* An empty list is none, as in TRL, since Llama's template would announce the tools even so. */
static tg_jinja_value read_tools(const reader *self, const json_t *object) {
    const json_t *tools = unwrapped(self, object, "tools");
    if (tools && !json_is_array(tools)) reject(self, object, "tools", "a list");
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (!json_is_object(json_array_get(tools, i)))
            tg_jinja_fail(self->run, "each of the \"tools\" must be an object, and one is %s",
                          tg_json_type_phrase(json_array_get(tools, i)));
    if (json_array_size(tools) == 0) return tg_jinja_empty(TG_JINJA_NONE);
    return without_nulls(self->run, tg_jinja_from_json(self->run, tools, TG_CONTEXT_ORIGIN));
}

static tg_jinja_value read_settings(const reader *self, const json_t *object) {
    static const char key[] = "chat_template_kwargs";
    const json_t *settings = unwrapped(self, object, key);
    if (!settings) return tg_jinja_empty(TG_JINJA_DICT);
    if (!json_is_object(settings)) reject(self, object, key, "an object");
    return without_nulls(self->run, tg_jinja_from_json(self->run, settings, 0));
}

void tg_read_conversation(tg_jinja_run *run, const tg_record *record, tg_content_forms forms,
                          tg_conversation *conversation) {
    reader self = {run, forms, conversation, ""};
    conversation->messages = tg_jinja_empty(TG_JINJA_LIST);
    if (record->kind == TG_RECORD_ALPACA) {
        add_alpaca(&self, record->object);
    } else if (record->kind == TG_RECORD_SHAREGPT) {
        add_sharegpt(&self, record->object, record->key);
    } else if (record->kind == TG_RECORD_PROMPT_COMPLETION) {
        add_side(&self, record->object, "prompt", "user");
        conversation->prompt_count = conversation->messages.size;
        add_side(&self, record->object, "completion", "assistant");
    } else {
        add_list(&self, record->object, record->key);
    }
    conversation->tools = read_tools(&self, record->object);
    conversation->settings = read_settings(&self, record->object);
}

tg_conversation tg_sample_conversation(tg_jinja_run *run, size_t count, bool has_parts) {
    tg_conversation sample = {.messages = tg_jinja_empty(TG_JINJA_LIST),
                              .tools = tg_jinja_empty(TG_JINJA_NONE),
                              .settings = tg_jinja_empty(TG_JINJA_DICT)};
    reader self = {run, {.parts = has_parts}, &sample, ""};
    for (size_t i = 0; i < count; i++) {
        tg_jinja_value role = tg_jinja_string(i % 2 ? "assistant" : "user"),
                       text = tg_jinja_string(i % 2 ? "A" : "Q");
        text.origin = next_origin(&self, role);
        add_plain(&self, role, text);
    }
    return sample;
}
