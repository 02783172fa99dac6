/* JSON files and values, through Jansson. */
#ifndef TG_IO_JSON_H
#define TG_IO_JSON_H

#include <jansson.h>
#include <tilegrad/tensor.h>

#include "io/file.h"

enum { TG_MAX_JSON_MIB = 32 };

/* These parse a JSON object in which no key comes twice. The caller frees the result, which is NULL
 * on an error. Files may have any encoding that text.h reads; tg_parse_json_header is for the JSON
 * within a binary file, which must be plain UTF-8. `flags` are Jansson's. */
json_t *tg_parse_json(tg_bytes bytes);
json_t *tg_parse_json_with(tg_bytes bytes, size_t flags);
json_t *tg_parse_json_within(tg_bytes bytes, size_t flags, int limit_mib);
json_t *tg_parse_json_header(tg_bytes bytes);
json_t *tg_load_json(const char *path);

/* Checks the version of a stored format, which counts from 1. One past `newest` is TG_ERROR_STATE,
 * not TG_ERROR_FORMAT, so that a later release's file is not taken for a damaged one. */
tg_status tg_check_version(const json_t *file, const char *key, int newest);

/* tg_save_json replaces the file as tg_file_replace does, and tg_write_json is its tg_file_writer.
 * A NULL value, which Jansson's builders give when memory runs out, is an error. */
tg_status tg_save_json(const char *path, const json_t *value);
tg_status tg_write_json(FILE *stream, const void *value);

/* JSON's null for NULL, or else a string from any bytes, such as a path's. If they are not UTF-8,
 * all but ASCII become '?'. */
json_t *tg_json_text(const char *text);

json_t *tg_json_from_shape(tg_shape shape);

/* False, with no error, unless the value is a list of at most TG_MAX_RANK integers from 0 up. */
bool tg_json_to_shape(const json_t *value, tg_shape *shape);

#endif
