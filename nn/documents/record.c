/* Which keys make which kind of record, and the messages for a record of no kind. */
#include "nn/documents/record.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "io/support.h"

/* In order of precedence. Data sets often repeat a part of a conversation under a simpler key:
 * UltraChat has a "prompt" beside its "messages", and Alpaca a "text". */
static const struct {
    tg_record_kind kind;
    const char *key, *second_key;
} kinds[] = {{TG_RECORD_MESSAGES, "messages", NULL},
             {TG_RECORD_SHAREGPT, "conversations", NULL},
             {TG_RECORD_PROMPT_COMPLETION, "prompt", "completion"},
             {TG_RECORD_ALPACA, "instruction", "output"},
             {TG_RECORD_TEXT, "text", NULL}};

const char *tg_record_kind_name(tg_record_kind kind) {
    switch (kind) {
    case TG_RECORD_TEXT: return "texts";
    case TG_RECORD_MESSAGES: return "conversations";
    case TG_RECORD_PROMPT_COMPLETION: return "prompts with completions";
    case TG_RECORD_ALPACA: return "Alpaca instructions";
    case TG_RECORD_SHAREGPT: return "ShareGPT conversations";
    }
    return "records of an unknown kind";
}

const json_t *tg_member(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

const char *tg_json_type_phrase(const json_t *value) {
    if (json_is_object(value)) return "an object";
    if (json_is_array(value)) return "a list";
    if (json_is_string(value)) return "a string";
    if (json_is_number(value)) return "a number";
    return json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null";
}

tg_status tg_raise_wrong_member(const json_t *object, const char *key, const char *expected) {
    const json_t *value = json_object_get(object, key);
    if (!value) return tg_raise(TG_ERROR_FORMAT, "the key \"%s\" is missing", key);
    return tg_raise(TG_ERROR_FORMAT, "\"%s\" must be %s, and is %s", key, expected,
                    tg_json_type_phrase(value));
}

static json_t *parse_object(const char *json, size_t size) {
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_error_t error;
    errno = 0;
    json_t *value = json_loadb(json, size, flags, &error);
    /* A 64-bit hash under a key that is ignored must not spoil the record. */
    if (!value && json_error_code(&error) == json_error_numeric_overflow)
        value = json_loadb(json, size, flags | JSON_DECODE_INT_AS_REAL, &error);
    if (json_is_object(value)) return value;
    if (value)
        tg_raise(TG_ERROR_FORMAT, "a record must be a JSON object, and this is %s",
                 tg_json_type_phrase(value));
    else if (errno == ENOMEM || !*error.text)
        tg_raise(TG_ERROR_MEMORY, "no memory to read a record of %zu bytes", size);
    else
        tg_raise(TG_ERROR_FORMAT, "not valid JSON at byte %d of the record: %s", error.position,
                 error.text);
    json_decref(value);
    return NULL;
}

static void list_keys(json_t *object, char *list, size_t size) {
    size_t used = 0;
    snprintf(list, size, "none");
    for (void *at = json_object_iter(object); at && used < size;
         at = json_object_iter_next(object, at))
        used += (size_t)snprintf(list + used, size - used, "%s\"%s\"", used ? ", " : "",
                                 json_object_iter_key(at));
}

static tg_status take_field(tg_record *record, const char *field) {
    const json_t *value = json_object_get(record->object, field);
    if (!value) {
        char keys[256];
        list_keys(record->object, keys, sizeof keys);
        return tg_raise(TG_ERROR_FORMAT, "the key \"%s\" is missing; the record's keys are %s",
                        field, keys);
    }
    if (!json_is_string(value) && !json_is_array(value))
        return tg_raise_wrong_member(record->object, field, "a string or a list of messages");
    record->key = field;
    record->kind = json_is_string(value)                         ? TG_RECORD_TEXT
                   : tg_member(json_array_get(value, 0), "from") ? TG_RECORD_SHAREGPT
                                                                 : TG_RECORD_MESSAGES;
    return TG_OK;
}

static tg_status raise_no_kind(json_t *object) {
    char keys[256];
    list_keys(object, keys, sizeof keys);
    for (size_t i = 0; i < TG_LENGTH(kinds); i++) {
        const char *pair[] = {kinds[i].key, kinds[i].second_key};
        for (size_t j = 0; j < 2 && pair[j]; j++) {
            if (json_is_null(json_object_get(object, pair[j])))
                return tg_raise(TG_ERROR_FORMAT, "\"%s\" is null", pair[j]);
            if (pair[1] && tg_member(object, pair[j]) && !json_object_get(object, pair[1 - j]))
                return tg_raise(TG_ERROR_FORMAT,
                                "the record has \"%s\" but no \"%s\"; its keys are %s", pair[j],
                                pair[1 - j], keys);
        }
    }
    return tg_raise(TG_ERROR_FORMAT,
                    "a record needs \"text\", \"messages\", \"prompt\" and \"completion\", "
                    "\"instruction\" and \"output\", or \"conversations\", unless --field names "
                    "another key; this one's keys are %s",
                    keys);
}

tg_status tg_parse_record(const char *json, size_t size, const char *field, tg_record *record) {
    *record = (tg_record){.object = parse_object(json, size), .size = size};
    if (!record->object) return tg_error();
    if (field) return take_field(record, field);
    for (size_t i = 0; i < TG_LENGTH(kinds); i++) {
        if (!tg_member(record->object, kinds[i].key)) continue;
        if (kinds[i].second_key && !tg_member(record->object, kinds[i].second_key)) continue;
        record->kind = kinds[i].kind;
        record->key = kinds[i].second_key ? NULL : kinds[i].key;
        return TG_OK;
    }
    return raise_no_kind(record->object);
}
