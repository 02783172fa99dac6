/* A vector holds one field of many rows. A struct's vector has a child for each of its fields, and
 * a list's has one child with the elements of all its lists. */
#include "io/records/row_json.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/array.h"
#include "io/records/records.h"
#include "io/support.h"
#include "io/text.h"

/* DuckDB's numbers for its types. Each kind of integer has four, for 1, 2, 4 and 8 bytes. */
enum {
    BOOLEAN = 1,
    TINYINT = 2,
    UTINYINT = 6,
    FLOAT = 10,
    DOUBLE = 11,
    VARCHAR = 17,
    BLOB = 18,
    LIST = 24,
    STRUCT = 25,
    MAP = 26 /* stored as a list of structs with a key and a value */
};

enum { DEEPEST = 128, MAX_RECORD_SIZE = TG_MAX_RECORD_MIB << 20 };

struct tg_column {
    int type;
    bool is_json; /* its strings are JSON already */
    char *name;   /* of a struct's field */
    const void *values;
    const uint64_t *validity; /* a bit for each row, or NULL if none is null */
    tg_column *children;
    size_t child_count;
};

static bool describe(const tg_duckdb *call, void *vector, int depth, tg_column *column);

static bool describe_children(const tg_duckdb *call, void *vector, void *type, int depth,
                              tg_column *column) {
    if (depth == DEEPEST) {
        tg_raise(TG_ERROR_FORMAT, "a column is nested more than %d deep", DEEPEST);
        return false;
    }
    size_t count = column->type == STRUCT ? call->struct_type_child_count(type) : 1;
    if (!(column->children = tg_zeroed(count, sizeof *column))) return false;
    column->child_count = count;
    if (column->type != STRUCT)
        return describe(call, call->list_vector_get_child(vector), depth + 1, column->children);
    for (size_t i = 0; i < count; i++) {
        tg_column *field = &column->children[i];
        char *name = call->struct_type_child_name(type, i);
        field->name = tg_text("%s", name ? name : "");
        call->free(name);
        if (!field->name ||
            !describe(call, call->struct_vector_get_child(vector, i), depth + 1, field))
            return false;
    }
    return true;
}

static bool describe(const tg_duckdb *call, void *vector, int depth, tg_column *column) {
    void *type = call->vector_get_column_type(vector);
    char *alias = call->logical_type_get_alias(type);
    column->type = call->get_type_id(type);
    column->is_json = alias && strcmp(alias, "JSON") == 0;
    column->values = column->type == STRUCT ? NULL : call->vector_get_data(vector);
    column->validity = call->vector_get_validity(vector);
    bool is_nested = column->type == LIST || column->type == STRUCT || column->type == MAP;
    bool is_described = !is_nested || describe_children(call, vector, type, depth, column);
    call->free(alias);
    call->destroy_logical_type(&type);
    return is_described;
}

tg_column *tg_describe_column(const tg_duckdb *call, void *vector) {
    tg_column *column = tg_zeroed(1, sizeof *column);
    if (column && describe(call, vector, 0, column)) return column;
    tg_column_free(column);
    return NULL;
}

static void free_parts(tg_column *column) {
    for (size_t i = 0; i < column->child_count; i++) free_parts(&column->children[i]);
    free(column->children);
    free(column->name);
}

void tg_column_free(tg_column *column) {
    if (column) free_parts(column);
    free(column);
}

static void put(tg_row_text *text, const char *bytes, size_t count) {
    if (text->status != TG_OK || count == 0) return;
    if (count > MAX_RECORD_SIZE - text->size) {
        text->status = tg_raise(TG_ERROR_FORMAT, "the record is larger than the limit of %d MiB",
                                TG_MAX_RECORD_MIB);
        return;
    }
    if (text->size + count > text->capacity) {
        char *data = realloc(text->data, 2 * (text->size + count));
        if (!data) {
            text->status = tg_raise(TG_ERROR_MEMORY, "no memory for a record");
            return;
        }
        text->data = data;
        text->capacity = 2 * (text->size + count);
    }
    memcpy(text->data + text->size, bytes, count);
    text->size += count;
}

static void put_word(tg_row_text *text, const char *word) {
    put(text, word, strlen(word));
}

static void put_escape(tg_row_text *text, char byte) {
    static const char named[] = "\"\\\n\t\r", letters[] = "\"\\ntr";
    const char *found = byte ? strchr(named, byte) : NULL;
    char escape[8] = {'\\', (char)(found ? letters[found - named] : '\0')};
    if (!found) snprintf(escape, sizeof escape, "\\u%04x", (unsigned char)byte);
    put_word(text, escape);
}

static void put_string(tg_row_text *text, const char *bytes, size_t size) {
    put_word(text, "\"");
    size_t start = 0;
    for (size_t at = 0; at < size; at++) {
        if ((unsigned char)bytes[at] >= ' ' && bytes[at] != '"' && bytes[at] != '\\') continue;
        put(text, bytes + start, at - start);
        put_escape(text, bytes[at]);
        start = at + 1;
    }
    put(text, bytes + start, size - start);
    put_word(text, "\"");
}

/* Some writers store text as plain bytes. */
static void put_text(tg_row_text *text, const tg_column *column, uint64_t row) {
    enum { LONGEST_INLINE = 12 };
    const tg_duckdb_string *string = (const tg_duckdb_string *)column->values + row;
    const char *bytes = string->size > LONGEST_INLINE
                            ? string->pointer
                            : (const char *)string + offsetof(tg_duckdb_string, prefix);
    if (column->is_json)
        put(text, bytes, string->size);
    else if (column->type == VARCHAR || tg_utf8_valid_size(bytes, string->size) == string->size)
        put_string(text, bytes, string->size);
    else
        put_word(text, "null");
}

/* Jansson writes a point whatever the locale. */
static void put_real(tg_row_text *text, double value) {
    char digits[40];
    json_t *real = isfinite(value) ? json_real(value) : json_null();
    size_t size = real ? json_dumpb(real, digits, sizeof digits, JSON_ENCODE_ANY) : 0;
    json_decref(real);
    if (size == 0) text->status = tg_raise(TG_ERROR_MEMORY, "no memory for a record");
    put(text, digits, size);
}

static void put_integer(tg_row_text *text, const tg_column *column, uint64_t row) {
    tg_stored_array stored = {.kind =
                                  column->type < UTINYINT ? TG_STORED_SIGNED : TG_STORED_UNSIGNED,
                              .element_size = (size_t)1 << (column->type - TINYINT) % 4};
    const unsigned char *place = (const unsigned char *)column->values + row * stored.element_size;
    /* A hash may be past the integers that Jansson parses. */
    if (stored.kind == TG_STORED_UNSIGNED && stored.element_size == 8 && place[7] > INT8_MAX) {
        put_real(text, (double)((const uint64_t *)column->values)[row]);
        return;
    }
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, tg_stored_integer(&stored, place));
    put_word(text, digits);
}

static void put_value(tg_row_text *text, const tg_column *column, uint64_t row);

static void put_list(tg_row_text *text, const tg_column *column, uint64_t row) {
    tg_duckdb_list list = ((const tg_duckdb_list *)column->values)[row];
    put_word(text, "[");
    for (uint64_t i = 0; i < list.count && text->status == TG_OK; i++) {
        if (i > 0) put_word(text, ",");
        put_value(text, column->children, list.first + i);
    }
    put_word(text, "]");
}

static void put_struct(tg_row_text *text, const tg_column *column, uint64_t row) {
    put_word(text, "{");
    for (size_t i = 0; i < column->child_count; i++) {
        const tg_column *field = &column->children[i];
        if (i > 0) put_word(text, ",");
        put_string(text, field->name, strlen(field->name));
        put_word(text, ":");
        put_value(text, field, row);
    }
    put_word(text, "}");
}

static void put_value(tg_row_text *text, const tg_column *column, uint64_t row) {
    bool is_null = column->validity && !(column->validity[row / 64] >> row % 64 & 1);
    int type = is_null ? 0 : column->type;
    if (type == BOOLEAN)
        put_word(text, ((const uint8_t *)column->values)[row] ? "true" : "false");
    else if (type >= TINYINT && type < FLOAT)
        put_integer(text, column, row);
    else if (type == FLOAT)
        put_real(text, ((const float *)column->values)[row]);
    else if (type == DOUBLE)
        put_real(text, ((const double *)column->values)[row]);
    else if (type == VARCHAR || type == BLOB)
        put_text(text, column, row);
    else if (type == LIST || type == MAP)
        put_list(text, column, row);
    else if (type == STRUCT)
        put_struct(text, column, row);
    else
        put_word(text, "null");
}

tg_status tg_write_row(const tg_column *column, uint64_t row, tg_row_text *text) {
    text->size = 0;
    text->status = TG_OK;
    put_value(text, column, row);
    return text->status;
}
