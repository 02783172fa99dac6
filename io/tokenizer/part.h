/* Reading and writing the parts of a tokenizer.json, such as its normalizer. Each is an object with
 * a "type". */
#ifndef TG_IO_TOKENIZER_PART_H
#define TG_IO_TOKENIZER_PART_H

#include <jansson.h>
#include <string.h>

#include "io/file.h"

/* NULL unless the key has a string. */
static inline const char *tg_part_text(const json_t *part, const char *key) {
    return json_string_value(json_object_get(part, key));
}

static inline bool tg_part_flag(const json_t *part, const char *key) {
    return json_is_true(json_object_get(part, key));
}

/* "" if there is no such part. */
static inline const char *tg_part_type(const json_t *part) {
    const char *type = tg_part_text(part, "type");
    return type ? type : json_is_object(part) ? "with no \"type\"" : "";
}

static inline bool tg_part_is(const json_t *part, const char *type) {
    return strcmp(tg_part_type(part), type) == 0;
}

static inline tg_bytes tg_bytes_of(const char *text) {
    return (tg_bytes){(const unsigned char *)text, strlen(text)};
}

/* These take over the values that they are given. The caller frees the result, which is NULL if
 * memory has run out. tg_describe_bpe gives a whole description, with no other part than its model.
 */
json_t *tg_describe_bpe(json_t *vocabulary, json_t *merges);
json_t *tg_describe_byte_level(bool adds_space);
json_t *tg_describe_metaspace(const char *prepend_scheme);
json_t *tg_describe_split(const char *pattern_kind, json_t *pattern, const char *behavior);
json_t *tg_describe_marks_decoder(bool strips_space);

#endif
