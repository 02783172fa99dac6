/* A safetensors file is the header's length in 64 bits, a JSON object that gives each tensor's
 * type, shape and range of bytes, and then those bytes, with no gaps. */
#include <stdlib.h>
#include <string.h>
#include <tilegrad/io.h>

#include "io/json.h"
#include "io/mapping.h"
#include "io/support.h"
#include "io/tensor_formats.h"

static const char metadata_key[] = "__metadata__";

static const struct {
    const char *name;
    tg_stored_kind kind;
    size_t size;
} types[] = {
    {"F64", TG_STORED_FLOAT, 8},    {"F32", TG_STORED_FLOAT, 4},    {"F16", TG_STORED_FLOAT, 2},
    {"BF16", TG_STORED_BFLOAT, 2},  {"I64", TG_STORED_SIGNED, 8},   {"I32", TG_STORED_SIGNED, 4},
    {"I16", TG_STORED_SIGNED, 2},   {"I8", TG_STORED_SIGNED, 1},    {"U64", TG_STORED_UNSIGNED, 8},
    {"U32", TG_STORED_UNSIGNED, 4}, {"U16", TG_STORED_UNSIGNED, 2}, {"U8", TG_STORED_UNSIGNED, 1},
    {"BOOL", TG_STORED_BOOL, 1},
};

typedef struct {
    const char *name;
    tg_stored_array stored;
    size_t begin, end;
} entry;

static tg_status parse_entry(const char *name, const json_t *fields, entry *result) {
    *result = (entry){.name = name};
    const char *type = json_string_value(json_object_get(fields, "dtype"));
    tg_shape range;
    if (!type || !tg_json_to_shape(json_object_get(fields, "shape"), &result->stored.shape) ||
        !tg_json_to_shape(json_object_get(fields, "data_offsets"), &range) || range.rank != 2)
        return tg_raise(TG_ERROR_FORMAT,
                        "\"%s\" needs a dtype, a shape of at most %d axes and two data_offsets",
                        name, TG_MAX_RANK);
    for (size_t i = 0; i < TG_LENGTH(types); i++) {
        if (strcmp(types[i].name, type) != 0) continue;
        result->stored.kind = types[i].kind;
        result->stored.element_size = types[i].size;
    }
    if (result->stored.element_size == 0)
        return tg_raise(TG_ERROR_FORMAT, "\"%s\" has the type %s, which tilegrad lacks", name,
                        type);

    result->begin = (size_t)range.dims[0];
    result->end = (size_t)range.dims[1];
    size_t size = 0;
    if (tg_stored_size(&result->stored, &size) != TG_OK) return TG_ERROR_FORMAT;
    if (result->begin + size != result->end)
        return tg_raise(TG_ERROR_FORMAT, "\"%s\" has the offsets %s, but its shape needs %zu bytes",
                        name, tg_format_shape(range).text, size);
    return TG_OK;
}

static int compare_ranges(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->begin != b->begin) return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end) return a->end < b->end ? -1 : 1;
    return strcmp(a->name, b->name);
}

static tg_status check_layout(const entry *sorted, size_t count, size_t data_size) {
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        if (sorted[i].begin != end)
            return tg_raise(TG_ERROR_FORMAT, "the data of \"%s\" %s", sorted[i].name,
                            sorted[i].begin < end ? "overlaps another's" : "comes after a gap");
        end = sorted[i].end;
    }
    if (end == data_size) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "the file is %s: its tensors need %zu bytes, and it has %zu",
                    end > data_size ? "truncated" : "too long", end, data_size);
}

static tg_status list_entries(json_t *header, tg_bytes data, tg_entry_visitor visit,
                              void *context) {
    entry *entries = tg_zeroed(json_object_size(header), sizeof *entries);
    if (!entries) return TG_ERROR_MEMORY;
    tg_status status = TG_OK;
    size_t count = 0;
    const char *name;
    json_t *fields;
    json_object_foreach(header, name, fields) {
        if (status == TG_OK && strcmp(name, metadata_key) != 0)
            status = parse_entry(name, fields, &entries[count++]);
    }
    qsort(entries, count, sizeof *entries, compare_ranges);
    if (status == TG_OK) status = check_layout(entries, count, data.size);

    for (const entry *next = entries; status == TG_OK && next < entries + count; next++)
        status = visit(context, next->name, &next->stored,
                       (tg_bytes){data.data + next->begin, next->end - next->begin});
    free(entries);
    return status;
}

tg_status tg_list_safetensors(tg_bytes bytes, tg_entry_visitor visit, void *context) {
    if (tg_check_not_lfs_pointer(bytes) != TG_OK) return TG_ERROR_FORMAT;
    uint64_t length;
    if (bytes.size <= sizeof length) return tg_raise(TG_ERROR_FORMAT, "the header is truncated");
    memcpy(&length, bytes.data, sizeof length);
    tg_bytes rest = {bytes.data + sizeof length, bytes.size - sizeof length};
    if (rest.data[0] != '{') return tg_raise(TG_ERROR_FORMAT, "not a safetensors file");
    if (length > rest.size) return tg_raise(TG_ERROR_FORMAT, "the header is truncated");

    json_t *header = tg_parse_json_header((tg_bytes){rest.data, length});
    if (!header) return TG_ERROR_FORMAT;
    tg_bytes data = {rest.data + length, rest.size - length};
    tg_status status = list_entries(header, data, visit, context);
    json_decref(header);
    return status;
}

typedef struct {
    tg_array_visitor visit;
    void *context;
    bool is_mapped;
} decoder;

static tg_status decode(void *context, const char *name, const tg_stored_array *stored,
                        tg_bytes elements) {
    const decoder *self = context;
    tg_array array;
    tg_status status = tg_array_decode(stored, elements, &array);
    if (status == TG_OK) status = self->visit(self->context, name, &array);
    tg_array_free(&array);
    if (self->is_mapped) tg_file_forget(elements);
    return status;
}

tg_status tg_parse_safetensors(tg_bytes bytes, tg_array_visitor visit, void *context) {
    return tg_list_safetensors(bytes, decode, &(decoder){visit, context, false});
}

tg_status tg_visit_safetensors(const char *path, tg_array_visitor visit, void *context) {
    tg_bytes file;
    tg_status status = tg_file_map(path, &file);
    if (status != TG_OK) return status;
    tg_scope scope = tg_scope_begin();
    tg_list_safetensors(file, decode, &(decoder){visit, context, true});
    status = tg_scope_pass_reading(scope, file, path);
    tg_file_unmap(&file);
    return status;
}

static tg_status add_to_dict(void *dict, const char *name, const tg_array *array) {
    return tg_dict_add(dict, name, tg_array_to_tensor(array));
}

tg_dict *tg_load_safetensors(const char *path) {
    tg_dict *tensors = tg_dict_new();
    if (tensors && tg_visit_safetensors(path, add_to_dict, tensors) == TG_OK) return tensors;
    tg_dict_free(tensors);
    return NULL;
}

static const char *type_name(tg_dtype dtype) {
    size_t i = 0;
    while (types[i].kind != tg_stored_kind_of(dtype) || types[i].size != tg_dtype_size(dtype)) i++;
    return types[i].name;
}

tg_status tg_safetensors_describe(json_t *header, const char *name, tg_shape shape, tg_dtype dtype,
                                  json_int_t *offset) {
    json_int_t begin = *offset;
    *offset += tg_element_count(shape) * (json_int_t)tg_dtype_size(dtype);
    json_t *fields = json_pack("{ss so s[II]}", "dtype", type_name(dtype), "shape",
                               tg_json_from_shape(shape), "data_offsets", begin, *offset);
    if (!fields) return tg_raise(TG_ERROR_MEMORY, "no memory for a safetensors header");
    if (json_object_set_new(header, name, fields) != 0)
        return tg_raise(TG_ERROR_ARGUMENT, "the name of a tensor to save is not UTF-8");
    return TG_OK;
}

/* Lists the widest types first, which aligns every tensor in a format that allows no padding. */
static tg_status describe_all(json_t *header, const tg_dict *tensors) {
    tg_status status = TG_OK;
    json_int_t offset = 0;
    for (size_t width = 8; width >= 1; width /= 2)
        for (size_t i = 0; status == TG_OK && i < tg_dict_size(tensors); i++) {
            const tg_tensor *tensor = tg_dict_tensor(tensors, i);
            if (tg_dtype_size(tg_dtype_of(tensor)) == width)
                status = tg_safetensors_describe(header, tg_dict_name(tensors, i),
                                                 tg_shape_of(tensor), tg_dtype_of(tensor), &offset);
        }
    return status;
}

tg_status tg_safetensors_encode_header(const json_t *header, tg_bytes *bytes) {
    size_t used = json_dumpb(header, NULL, 0, JSON_COMPACT);
    uint64_t length = (used + 7) / 8 * 8;
    if (length > (size_t)TG_MAX_JSON_MIB << 20)
        return tg_raise(TG_ERROR_ARGUMENT, "the names of %zu tensors are past the limit of %d MiB",
                        json_object_size(header), TG_MAX_JSON_MIB);
    char *start = used ? malloc(sizeof length + length) : NULL;
    if (!start) return tg_raise(TG_ERROR_MEMORY, "no memory for a safetensors header");
    memcpy(start, &length, sizeof length);
    json_dumpb(header, memset(start + sizeof length, ' ', length), used, JSON_COMPACT);
    *bytes = (tg_bytes){(unsigned char *)start, sizeof length + length};
    return TG_OK;
}

static tg_status write_safetensors(FILE *stream, const void *tensors) {
    /* transformers refuses a file that names no framework. */
    json_t *header = json_pack("{s{ss}}", metadata_key, "format", "pt");
    if (!header) return tg_raise(TG_ERROR_MEMORY, "no memory for a safetensors header");
    tg_status status = describe_all(header, tensors);
    tg_bytes encoded = {0};
    if (status == TG_OK) status = tg_safetensors_encode_header(header, &encoded);
    if (status == TG_OK) status = tg_write_bytes(stream, &encoded);
    free((void *)encoded.data);
    const char *name;
    json_t *fields;
    json_object_foreach(header, name, fields) {
        tg_tensor *tensor = tg_dict_find(tensors, name);
        if (status == TG_OK && tensor) status = tg_write_elements(stream, tensor);
    }
    json_decref(header);
    return status;
}

tg_status tg_save_safetensors(const char *path, const tg_dict *tensors) {
    if (!tensors) return tg_raise(TG_ERROR_ARGUMENT, "tg_save_safetensors: NULL dict");
    if (tg_dict_find(tensors, metadata_key))
        return tg_raise(TG_ERROR_ARGUMENT, "tg_save_safetensors: the format reserves the name %s",
                        metadata_key);
    tg_status status = tg_check_replaceable(path, ".safetensors", sizeof(uint64_t), "{\"");
    return status == TG_OK ? tg_file_replace(path, write_safetensors, tensors) : status;
}
