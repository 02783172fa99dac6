/* The values of a template, which behave as Python's do. Only a namespace ever changes.
 *
 * A value has an origin: a number that the caller gives to its data, and 0 for the template's own.
 * Each byte of a string keeps its origin through joining, trimming and the like, so the caller can
 * tell which bytes of the result came from which data. */
#ifndef TG_IO_JINJA_VALUE_H
#define TG_IO_JINJA_VALUE_H

#include <jansson.h>
#include <string.h>

#include "io/jinja/run.h"

typedef uint16_t tg_jinja_origin;

/* This bit is added to the origin of each byte that a generation block has written. */
enum { TG_JINJA_GENERATED = 0x8000 };

typedef enum {
    TG_JINJA_ABSENT, /* an argument that was not given, or a variable that was never set */
    TG_JINJA_UNDEFINED,
    TG_JINJA_NONE,
    TG_JINJA_BOOLEAN,
    TG_JINJA_INTEGER,
    TG_JINJA_REAL,
    TG_JINJA_STRING,
    TG_JINJA_LIST,
    TG_JINJA_TUPLE,
    TG_JINJA_RANGE,
    TG_JINJA_VIEW,      /* of a dict's keys, values or items */
    TG_JINJA_GENERATOR, /* what filters such as map give: it has no length, and is true even if
                           empty */
    TG_JINJA_DICT,
    TG_JINJA_NAMESPACE,
    TG_JINJA_LOOP,
    TG_JINJA_MACRO,
    TG_JINJA_FUNCTION,
    TG_JINJA_METHOD
} tg_jinja_type;

/* Memory with room to grow. A string or a list that ends where the used part does is extended in
 * place, which no other value can see. So a template that collects its result in a variable takes
 * linear time. */
typedef struct {
    void *data;
    tg_jinja_origin *origins; /* of a string's bytes */
    size_t used, capacity;
} tg_jinja_storage;

typedef struct tg_jinja_value {
    tg_jinja_type type;
    tg_jinja_origin origin; /* of all a string's bytes, if it has no storage */
    bool is_markup;         /* it has been through the filter "safe" */
    size_t size;            /* in bytes, items or pairs */
    union {
        int64_t integer; /* also a boolean, and a range's start */
        double real;
        const char *text; /* valid UTF-8, with no zero after it; an undefined value's name */
        /* A dict has each key before its value. A namespace has one item, its dict; a method has
         * the value that it belongs to; and a loop has its list and its position. */
        struct tg_jinja_value *items;
        const struct tg_jinja_node *macro;
    };
    union {
        tg_jinja_storage *storage;
        int64_t step;  /* of a range */
        int64_t scope; /* the number of the one in which a macro was defined */
        const struct tg_jinja_builtin *builtin;
    };
} tg_jinja_value;

/* As arguments for "%.*s". */
#define TG_JINJA_QUOTED(string) (int)((string).size < 400 ? (string).size : 400), (string).text

static inline tg_jinja_value tg_jinja_empty(tg_jinja_type type) {
    return (tg_jinja_value){.type = type};
}

static inline tg_jinja_value tg_jinja_boolean(bool value) {
    return (tg_jinja_value){.type = TG_JINJA_BOOLEAN, .integer = value};
}

static inline tg_jinja_value tg_jinja_integer(int64_t value) {
    return (tg_jinja_value){.type = TG_JINJA_INTEGER, .integer = value};
}

static inline tg_jinja_value tg_jinja_real(double value) {
    return (tg_jinja_value){.type = TG_JINJA_REAL, .real = value};
}

/* These two do not copy the text. */
static inline tg_jinja_value tg_jinja_bytes(const char *text, size_t size) {
    return (tg_jinja_value){.type = TG_JINJA_STRING, .text = text, .size = size};
}

static inline tg_jinja_value tg_jinja_string(const char *text) {
    return tg_jinja_bytes(text, strlen(text));
}

static inline tg_jinja_value tg_jinja_undefined(tg_jinja_value name) {
    if (name.type != TG_JINJA_STRING) name = tg_jinja_string("item");
    return (tg_jinja_value){.type = TG_JINJA_UNDEFINED, .text = name.text, .size = name.size};
}

static inline bool tg_jinja_is_text(tg_jinja_value value, const char *text) {
    return value.type == TG_JINJA_STRING && value.size == strlen(text) &&
           !memcmp(value.text, text, value.size);
}

static inline bool tg_jinja_is_whole(tg_jinja_value value) {
    return value.type == TG_JINJA_INTEGER || value.type == TG_JINJA_BOOLEAN;
}

static inline bool tg_jinja_is_number(tg_jinja_value value) {
    return tg_jinja_is_whole(value) || value.type == TG_JINJA_REAL;
}

static inline double tg_jinja_as_real(tg_jinja_value number) {
    return number.type == TG_JINJA_REAL ? number.real : (double)number.integer;
}

/* Whether tg_jinja_item takes it. */
static inline bool tg_jinja_has_items(tg_jinja_value value) {
    return value.type >= TG_JINJA_LIST && value.type <= TG_JINJA_GENERATOR;
}

static inline tg_jinja_value tg_jinja_item(tg_jinja_value list, size_t index) {
    if (list.type != TG_JINJA_RANGE) return list.items[index];
    return tg_jinja_integer((int64_t)((uint64_t)list.integer + index * (uint64_t)list.step));
}

/* Whether an optional argument is neither absent nor none. */
static inline bool tg_jinja_is_given(tg_jinja_value value) {
    return value.type != TG_JINJA_ABSENT && value.type != TG_JINJA_NONE;
}

static inline tg_jinja_value tg_jinja_substring(tg_jinja_value string, size_t start, size_t end) {
    string.text += start;
    string.size = end - start;
    return string;
}

/* NULL if all bytes have the string's own origin. */
static inline tg_jinja_origin *tg_jinja_origins(tg_jinja_value string) {
    if (!string.storage) return NULL;
    return string.storage->origins + (string.text - (const char *)string.storage->data);
}

void tg_jinja_append(tg_jinja_run *run, tg_jinja_value *string, tg_jinja_value piece);
void tg_jinja_append_text(tg_jinja_run *run, tg_jinja_value *string, const char *text, size_t size,
                          tg_jinja_origin origin);
void tg_jinja_push(tg_jinja_run *run, tg_jinja_value *list, tg_jinja_value item);

/* NULL if the dict has no such key. */
tg_jinja_value *tg_jinja_find(tg_jinja_run *run, tg_jinja_value dict, tg_jinja_value key);

/* For a dict that is still being built. tg_jinja_add is for a key that it cannot have yet. */
void tg_jinja_put(tg_jinja_run *run, tg_jinja_value *dict, tg_jinja_value key,
                  tg_jinja_value value);
void tg_jinja_add(tg_jinja_run *run, tg_jinja_value *dict, tg_jinja_value key,
                  tg_jinja_value value);

/* The strings stay those of the JSON, which must outlive the value. */
tg_jinja_value tg_jinja_from_json(tg_jinja_run *run, const json_t *json, tg_jinja_origin origin);

bool tg_jinja_is_true(tg_jinja_value value);
bool tg_jinja_equal(tg_jinja_run *run, tg_jinja_value left, tg_jinja_value right);

/* Below, at or above 0. */
int tg_jinja_compare(tg_jinja_run *run, tg_jinja_value left, tg_jinja_value right);

/* What a loop over the value goes through, as something that tg_jinja_item takes. */
tg_jinja_value tg_jinja_iterate(tg_jinja_run *run, tg_jinja_value value);

/* A dict's pairs, as tuples. */
tg_jinja_value tg_jinja_pairs(tg_jinja_run *run, tg_jinja_value dict, tg_jinja_type type);

/* Sorts items by the keys at the same positions. Equal ones stay in order. */
tg_jinja_value tg_jinja_sort(tg_jinja_run *run, tg_jinja_value items, tg_jinja_value keys,
                             bool is_reversed);

/* Such as "a string". */
const char *tg_jinja_type_phrase(tg_jinja_value value);

/* Fails with "USE cannot take a string", or says which name is undefined. */
_Noreturn void tg_jinja_reject(tg_jinja_run *run, const char *use, tg_jinja_value value);

/* These return the value, or reject it if it has another type. */
tg_jinja_value tg_jinja_need_string(tg_jinja_run *run, const char *use, tg_jinja_value value);
int64_t tg_jinja_need_integer(tg_jinja_run *run, const char *use, tg_jinja_value value);

#endif
