/* An .npy file is a magic string, a version, the header's length, a Python dict such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } and the elements. */
#include <string.h>
#include <tilegrad/io.h>

#include "io/mapping.h"
#include "io/tensor_formats.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, LENGTH_OFFSET = MAGIC_SIZE + 2, DATA_ALIGNMENT = 64 };

typedef struct {
    const char *at, *end;
} cursor;

static void skip_spaces(cursor *text) {
    while (text->at < text->end && *text->at && strchr(" \t\r\n", *text->at)) text->at++;
}

static bool take(cursor *text, const char *token) {
    skip_spaces(text);
    size_t length = strlen(token);
    if ((size_t)(text->end - text->at) < length || memcmp(text->at, token, length) != 0)
        return false;
    text->at += length;
    return true;
}

static bool take_string(cursor *text, cursor *content) {
    if (!take(text, "'") && !take(text, "\"")) return false;
    const char *close = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
    if (!close) return false;
    *content = (cursor){text->at, close};
    text->at = close + 1;
    return true;
}

static bool take_number(cursor *text, int64_t *number) {
    skip_spaces(text);
    const char *start = text->at;
    for (*number = 0; text->at < text->end && *text->at >= '0' && *text->at <= '9'; text->at++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *text->at - '0', number))
            return false;
    return text->at > start;
}

static bool equals(cursor text, const char *word) {
    return take(&text, word) && text.at == text.end;
}

static tg_status malformed(void) {
    return tg_raise(TG_ERROR_FORMAT, "the .npy header is malformed");
}

static const char *describe_kind(char letter) {
    switch (letter) {
    case 'c': return "complex numbers";
    case 'O': return "Python objects";
    case 'S':
    case 'U': return "text";
    case 'm':
    case 'M': return "times";
    default: return "an unknown type";
    }
}

static tg_status parse_type(cursor *text, tg_stored_array *stored) {
    if (take(text, "["))
        return tg_raise(TG_ERROR_FORMAT, "the array holds records with fields, not plain numbers");
    cursor type;
    if (!take_string(text, &type)) return malformed();
    stored->big_endian = take(&type, ">");
    if (!stored->big_endian && !take(&type, "<") && !take(&type, "|")) take(&type, "=");
    if (type.at == type.end) return malformed();
    char letter = *type.at++;
    int64_t size;
    tg_dtype dtype;
    if (letter == TG_STORED_BFLOAT || !take_number(&type, &size) || type.at != type.end ||
        !tg_stored_dtype((tg_stored_kind)letter, (size_t)size, &dtype))
        return tg_raise(TG_ERROR_FORMAT, "the array holds %s, not real numbers or bools",
                        describe_kind(letter));
    stored->kind = (tg_stored_kind)letter;
    stored->element_size = (size_t)size;
    return TG_OK;
}

static tg_status parse_order(cursor *text, tg_stored_array *stored) {
    stored->column_major = take(text, "True");
    return stored->column_major || take(text, "False") ? TG_OK : malformed();
}

static tg_status parse_shape(cursor *text, tg_stored_array *stored) {
    tg_shape *shape = &stored->shape;
    if (!take(text, "(")) return malformed();
    for (bool more = true; !take(text, ")"); more = take(text, ",")) {
        int64_t extent;
        if (!more || !take_number(text, &extent)) return malformed();
        if (shape->rank == TG_MAX_RANK)
            return tg_raise(TG_ERROR_FORMAT, "the array has more than %d axes", TG_MAX_RANK);
        shape->dims[shape->rank++] = extent;
        take(text, "L"); /* as Python 2 wrote long integers */
    }
    return TG_OK;
}

static tg_status parse_header(cursor text, tg_stored_array *stored) {
    enum { KEYS = 3 };
    static const struct {
        const char *name;
        tg_status (*parse)(cursor *, tg_stored_array *);
    } keys[KEYS] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};

    unsigned seen = 0;
    if (!take(&text, "{")) return malformed();
    for (bool more = true; !take(&text, "}"); more = take(&text, ",")) {
        cursor name;
        if (!more || !take_string(&text, &name) || !take(&text, ":")) return malformed();
        unsigned key = 0;
        while (key < KEYS && !equals(name, keys[key].name)) key++;
        if (key == KEYS || seen & 1U << key) return malformed();
        seen |= 1U << key;
        tg_status status = keys[key].parse(&text, stored);
        if (status != TG_OK) return status;
    }
    skip_spaces(&text);
    return seen == (1U << KEYS) - 1 && text.at == text.end ? TG_OK : malformed();
}

tg_status tg_parse_npy_header(tg_bytes bytes, tg_stored_array *stored, tg_bytes *elements) {
    if (bytes.size >= 2 && memcmp(bytes.data, "PK", 2) == 0)
        return tg_raise(TG_ERROR_FORMAT, "this is a zip archive, such as .npz, not an .npy file");
    if (memcmp(bytes.data, magic, bytes.size < MAGIC_SIZE ? bytes.size : MAGIC_SIZE) != 0)
        return tg_raise(TG_ERROR_FORMAT, "not an .npy file");
    if (bytes.size < LENGTH_OFFSET + sizeof(uint32_t))
        return tg_raise(TG_ERROR_FORMAT, "the header is truncated");
    int major = bytes.data[MAGIC_SIZE], minor = bytes.data[MAGIC_SIZE + 1];
    if (major < 1 || major > 3 || minor != 0)
        return tg_raise(TG_ERROR_FORMAT, "the .npy version is %d.%d; only 1.0 to 3.0 are known",
                        major, minor);

    size_t length = 0, length_size = major == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    memcpy(&length, bytes.data + LENGTH_OFFSET, length_size);
    size_t start = LENGTH_OFFSET + length_size + length;
    if (start > bytes.size) return tg_raise(TG_ERROR_FORMAT, "the header is truncated");

    const char *end = (const char *)bytes.data + start;
    *stored = (tg_stored_array){0};
    *elements = (tg_bytes){bytes.data + start, bytes.size - start};
    return parse_header((cursor){end - length, end}, stored);
}

tg_status tg_parse_npy(tg_bytes bytes, tg_array *array) {
    tg_stored_array stored;
    tg_bytes elements = {0};
    tg_status status = tg_parse_npy_header(bytes, &stored, &elements);
    return status == TG_OK ? tg_array_decode(&stored, elements, array) : status;
}

tg_tensor *tg_load_npy(const char *path) {
    tg_array array;
    if (tg_array_load(path, tg_parse_npy, &array) != TG_OK) return tg_error_tensor();
    tg_tensor *tensor = tg_array_to_tensor(&array);
    if (tg_file_check(array.file, TG_WATCH_CONTENT) != TG_OK) tensor = tg_error_tensor();
    tg_array_free(&array);
    return tensor;
}

void tg_write_npy_header(FILE *stream, tg_shape shape, tg_stored_kind kind, size_t size) {
    tg_shape_text extents = tg_format_shape(shape);
    char header[sizeof extents + 64];
    int used = snprintf(header, sizeof header,
                        "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (%.*s%s), }",
                        size == 1 ? '|' : '<', kind, size, (int)strlen(extents.text) - 2,
                        extents.text + 1, shape.rank == 1 ? "," : "");
    int before = LENGTH_OFFSET + sizeof(uint16_t);
    int length = ((before + used) / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT - before;
    fprintf(stream, "%s%c%c%c%c%-*s\n", magic, 1, 0, length & 0xff, length >> 8, length - 1,
            header);
}

static tg_status write_npy(FILE *stream, const void *content) {
    tg_tensor *tensor = (tg_tensor *)content;
    tg_dtype dtype = tg_dtype_of(tensor);
    tg_write_npy_header(stream, tg_shape_of(tensor), tg_stored_kind_of(dtype),
                        tg_dtype_size(dtype));
    return tg_write_elements(stream, tensor);
}

tg_status tg_save_npy(const char *path, tg_tensor *tensor) {
    tg_status status = tg_check(tensor);
    if (status != TG_OK) return status;
    if (tg_dtype_of(tensor) == TG_BF16)
        return tg_raise(TG_ERROR_TYPE, "tg_save_npy: NumPy has no bf16; cast the tensor to f32");
    status = tg_check_replaceable(path, ".npy", 0, magic);
    return status == TG_OK ? tg_file_replace(path, write_npy, tensor) : status;
}
