/* Parsing a record, and telling its kind from its keys. */
#ifndef TG_NN_DOCUMENTS_RECORD_H
#define TG_NN_DOCUMENTS_RECORD_H

#include <jansson.h>
#include <tilegrad/documents.h>

typedef struct {
    json_t *object;
    size_t size; /* of its JSON */
    tg_record_kind kind;
    const char *key; /* of a text or a list of messages; NULL for the kinds with several keys */
} tg_record;

/* `field` may be NULL. The caller frees the record's object, after an error too. */
tg_status tg_parse_record(const char *json, size_t size, const char *field, tg_record *record);

/* NULL for a null too, which is how a table such as Parquet's says that a row lacks a key. */
const json_t *tg_member(const json_t *object, const char *key);

/* Raises the error for a key whose value is missing, or is not `expected`, such as "a string". */
tg_status tg_raise_wrong_member(const json_t *object, const char *key, const char *expected);

/* Such as "a list". */
const char *tg_json_type_phrase(const json_t *value);

#endif
