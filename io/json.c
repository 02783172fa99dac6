/* Parsing and writing JSON, with a limit on its size and messages that name the cause. */
#include "io/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "io/mapping.h"
#include "io/support.h"
#include "io/text.h"

static tg_status check_size(tg_bytes bytes, int limit_mib) {
    if (bytes.size <= (size_t)limit_mib << 20) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "%zu bytes of JSON are past the limit of %d MiB", bytes.size,
                    limit_mib);
}

/* Jansson has no error code for most failed allocations, and reports some as bad syntax. So errno
 * tells them from a real mistake in the text. */
static json_t *decode(const void *text, size_t size, size_t flags) {
    json_error_t error;
    errno = 0;
    json_t *value = json_loadb(text, size, flags | JSON_REJECT_DUPLICATES, &error);
    if (json_is_object(value)) return value;
    if (value)
        tg_raise(TG_ERROR_FORMAT, "the JSON is a list, not an object");
    else if (errno == ENOMEM || !*error.text)
        tg_raise(TG_ERROR_MEMORY, "no memory to read %zu bytes of JSON", size);
    else if (json_error_code(&error) == json_error_stack_overflow)
        tg_raise(TG_ERROR_FORMAT, "line %d: the JSON is nested past the limit of %d levels",
                 error.line, JSON_PARSER_MAX_DEPTH);
    else
        tg_raise(TG_ERROR_FORMAT, "not valid JSON: line %d, column %d: %s", error.line,
                 error.column, error.text);
    json_decref(value);
    return NULL;
}

json_t *tg_parse_json_header(tg_bytes bytes) {
    return check_size(bytes, TG_MAX_JSON_MIB) == TG_OK ? decode(bytes.data, bytes.size, 0) : NULL;
}

json_t *tg_parse_json_within(tg_bytes bytes, size_t flags, int limit_mib) {
    size_t size;
    char *text = check_size(bytes, limit_mib) == TG_OK ? tg_parse_text(bytes, &size) : NULL;
    json_t *value = text ? decode(text, size, flags) : NULL;
    free(text);
    return value;
}

json_t *tg_parse_json_with(tg_bytes bytes, size_t flags) {
    return tg_parse_json_within(bytes, flags, TG_MAX_JSON_MIB);
}

json_t *tg_parse_json(tg_bytes bytes) {
    return tg_parse_json_with(bytes, 0);
}

json_t *tg_load_json(const char *path) {
    tg_bytes file;
    if (tg_file_map(path, &file) != TG_OK) return NULL;
    tg_scope scope = tg_scope_begin();
    json_t *value = tg_parse_json(file);
    if (tg_scope_pass_reading(scope, file, path) != TG_OK) {
        json_decref(value);
        value = NULL;
    }
    tg_file_unmap(&file);
    return value;
}

tg_status tg_check_version(const json_t *file, const char *key, int newest) {
    json_int_t version = json_integer_value(json_object_get(file, key));
    if (version < 1)
        return tg_raise(TG_ERROR_FORMAT, "\"%s\" must be a whole number from 1, in bare digits",
                        key);
    if (version <= newest) return TG_OK;
    return tg_raise(TG_ERROR_STATE,
                    "it has %s %lld, and this release reads only up to %d; use a newer tilegrad",
                    key, version, newest);
}

tg_status tg_write_json(FILE *stream, const void *value) {
    /* Fifteen digits give back any number as a person typed it. */
    int failed = json_dumpf(value, stream, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    if (failed && !ferror(stream)) return tg_raise(TG_ERROR_MEMORY, "no memory for JSON");
    fputc('\n', stream);
    return TG_OK;
}

tg_status tg_save_json(const char *path, const json_t *value) {
    return tg_file_replace(path, tg_write_json, value);
}

json_t *tg_json_text(const char *text) {
    if (!text) return json_null();
    json_t *value = json_string(text);
    char *ascii = value ? NULL : strdup(text);
    if (!ascii) return value;
    for (char *letter = ascii; *letter; letter++)
        if ((unsigned char)*letter > 0x7f) *letter = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}

json_t *tg_json_from_shape(tg_shape shape) {
    json_t *list = json_array();
    for (int axis = 0; axis < shape.rank; axis++) {
        if (json_array_append_new(list, json_integer(shape.dims[axis])) == 0) continue;
        json_decref(list);
        return NULL;
    }
    return list;
}

bool tg_json_to_shape(const json_t *value, tg_shape *shape) {
    if (!json_is_array(value) || json_array_size(value) > TG_MAX_RANK) return false;
    *shape = (tg_shape){.rank = (int)json_array_size(value)};
    for (int axis = 0; axis < shape->rank; axis++) {
        const json_t *extent = json_array_get(value, (size_t)axis);
        if (!json_is_integer(extent) || json_integer_value(extent) < 0) return false;
        shape->dims[axis] = json_integer_value(extent);
    }
    return true;
}
