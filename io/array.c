/* Converting elements from the form in which a file stores them (any width, byte order and strides)
 * to one of the tensor types. */
#include "io/array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/rehearsal.h>
#include <tilegrad/runtime.h>

#include "io/mapping.h"
#include "io/support.h"

/* The tensor type that each stored form is read as. For each type, the form that needs no
 * conversion comes first, which tg_stored_kind_of relies on. */
static const struct {
    tg_stored_kind kind;
    unsigned size;
    tg_dtype dtype;
} stored_types[] = {
    {TG_STORED_FLOAT, 4, TG_F32},    {TG_STORED_FLOAT, 8, TG_F64},
    {TG_STORED_BFLOAT, 2, TG_BF16},  {TG_STORED_FLOAT, 2, TG_F16},
    {TG_STORED_SIGNED, 4, TG_I32},   {TG_STORED_SIGNED, 8, TG_I64},
    {TG_STORED_UNSIGNED, 1, TG_U8},  {TG_STORED_BOOL, 1, TG_BOOL},
    {TG_STORED_SIGNED, 1, TG_I32},   {TG_STORED_SIGNED, 2, TG_I32},
    {TG_STORED_UNSIGNED, 2, TG_I32}, {TG_STORED_UNSIGNED, 4, TG_I64},
    {TG_STORED_UNSIGNED, 8, TG_I64}, {TG_STORED_FLOAT, sizeof(long double), TG_F64},
};

bool tg_stored_dtype(tg_stored_kind kind, size_t element_size, tg_dtype *dtype) {
    for (size_t i = 0; i < TG_LENGTH(stored_types); i++) {
        if (stored_types[i].kind != kind || stored_types[i].size != element_size) continue;
        *dtype = stored_types[i].dtype;
        return true;
    }
    return false;
}

tg_stored_kind tg_stored_kind_of(tg_dtype dtype) {
    size_t i = 0;
    while (stored_types[i].dtype != dtype) i++;
    return stored_types[i].kind;
}

int64_t tg_element_count(tg_shape shape) {
    int64_t product = 1;
    bool empty = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t extent = shape.dims[axis];
        empty |= extent == 0;
        if (extent < 0 || __builtin_mul_overflow(product, extent ? extent : 1, &product)) return -1;
    }
    return empty ? 0 : product;
}

tg_status tg_stored_size(const tg_stored_array *stored, size_t *size) {
    int64_t count = tg_element_count(stored->shape), bytes;
    if (count < 0 || __builtin_mul_overflow(count, stored->element_size, &bytes))
        return tg_raise(TG_ERROR_FORMAT, "no array can have the shape %s",
                        tg_format_shape(stored->shape).text);
    *size = (size_t)bytes;
    return TG_OK;
}

typedef union {
    unsigned char bytes[sizeof(long double)];
    uint64_t bits;
    long double extended;
    double f64;
} element;

/* Converts one element, and leaves the result in the first bytes of `value`. False for an unsigned
 * one that no i64 holds. */
static bool convert(const tg_stored_array *stored, const unsigned char *source, element *value) {
    size_t size = stored->element_size;
    value->bits = 0;
    for (size_t i = 0; i < size; i++)
        value->bytes[i] = source[stored->big_endian ? size - 1 - i : i];
    if (stored->kind == TG_STORED_BOOL) value->bits = value->bits != 0;
    if (stored->kind == TG_STORED_SIGNED && size < 8 && value->bytes[size - 1] >= 0x80)
        value->bits |= UINT64_MAX << (8 * size);
    if (stored->kind == TG_STORED_FLOAT && size > 8) value->f64 = (double)value->extended;
    return stored->kind != TG_STORED_UNSIGNED || value->bits <= INT64_MAX;
}

/* Sets each axis's stride in bytes. They are unsigned, so that adding a negative one wraps around
 * as it should. Returns whether the elements are packed and row-major. */
static bool find_strides(const tg_stored_array *stored, size_t *strides) {
    const tg_shape shape = stored->shape;
    bool is_row_major = !stored->column_major;
    size_t packed = stored->element_size;
    for (int i = 0; i < shape.rank; i++) {
        int axis = stored->column_major ? i : shape.rank - 1 - i;
        strides[axis] =
            stored->strides ? (size_t)stored->strides[axis] * stored->element_size : packed;
        is_row_major &= strides[axis] == packed || shape.dims[axis] == 1;
        packed *= (size_t)shape.dims[axis];
    }
    return is_row_major;
}

static tg_status convert_all(const tg_stored_array *stored, const unsigned char *source,
                             tg_array *array) {
    const tg_shape shape = stored->shape;
    size_t strides[TG_MAX_RANK] = {0};
    find_strides(stored, strides);
    int64_t index[TG_MAX_RANK] = {0};
    size_t size = tg_dtype_size(array->dtype), offset = 0;
    for (size_t i = 0; i < array->count; i++) {
        element value = {0};
        if (!convert(stored, source + (ptrdiff_t)offset, &value))
            return tg_raise(TG_ERROR_FORMAT, "element %zu is too large for an i64", i);
        memcpy((char *)array->allocation + i * size, value.bytes, size);
        for (int axis = shape.rank - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++index[axis] < shape.dims[axis]) break;
            offset -= strides[axis] * (size_t)shape.dims[axis];
            index[axis] = 0;
        }
    }
    return TG_OK;
}

int64_t tg_stored_integer(const tg_stored_array *stored, const unsigned char *source) {
    element value = {0};
    return convert(stored, source, &value) ? (int64_t)value.bits : INT64_MAX;
}

static bool needs_no_conversion(const tg_stored_array *stored, tg_dtype dtype) {
    size_t size = stored->element_size, strides[TG_MAX_RANK];
    return stored->kind == tg_stored_kind_of(dtype) && size == tg_dtype_size(dtype) &&
           dtype != TG_BOOL && (!stored->big_endian || size == 1) && find_strides(stored, strides);
}

tg_status tg_check_stored_size(const tg_stored_array *stored, size_t given) {
    size_t size = 0;
    if (tg_stored_size(stored, &size) != TG_OK) return TG_ERROR_FORMAT;
    if (given < size)
        return tg_raise(TG_ERROR_FORMAT,
                        "the data is truncated: the shape %s needs %zu bytes, and there are %zu",
                        tg_format_shape(stored->shape).text, size, given);
    if (given > size)
        return tg_raise(TG_ERROR_FORMAT, "there is more data than the %zu bytes of the shape %s",
                        size, tg_format_shape(stored->shape).text);
    return TG_OK;
}

tg_status tg_array_decode(const tg_stored_array *stored, tg_bytes bytes, tg_array *array) {
    *array = (tg_array){.shape = stored->shape, .data = bytes.data};
    if (!tg_stored_dtype(stored->kind, stored->element_size, &array->dtype))
        return tg_raise(TG_ERROR_FORMAT, "the elements are of an unknown type");
    if (tg_check_stored_size(stored, bytes.size) != TG_OK) return TG_ERROR_FORMAT;
    array->count = bytes.size / stored->element_size;
    bool is_plain = needs_no_conversion(stored, array->dtype);
    if (is_plain && (uintptr_t)bytes.data % stored->element_size == 0) return TG_OK;

    array->data = array->allocation = tg_zeroed(array->count, tg_dtype_size(array->dtype));
    if (!array->data) return TG_ERROR_MEMORY;
    if (is_plain) memcpy(array->allocation, bytes.data, bytes.size);
    tg_status status = is_plain ? TG_OK : convert_all(stored, bytes.data, array);
    if (status != TG_OK) tg_array_free(array);
    return status;
}

tg_status tg_array_load(const char *path, tg_status (*parse)(tg_bytes, tg_array *),
                        tg_array *array) {
    *array = (tg_array){0};
    tg_bytes file;
    tg_status status = tg_file_map(path, &file);
    if (status != TG_OK) return status;
    tg_scope scope = tg_scope_begin();
    bool is_parsed = tg_check_not_lfs_pointer(file) == TG_OK && parse(file, array) == TG_OK;
    status = tg_scope_pass_reading(scope, file, path);
    if (is_parsed && status != TG_OK) tg_array_free(array);
    if (status == TG_OK && !array->allocation)
        array->file = file;
    else
        tg_file_unmap(&file);
    return status;
}

/* The value of a bf16 or f16, whose fraction has `digits` bits. */
static double narrow_float(unsigned bits, int digits) {
    int last_exponent = 0x7FFF >> digits, exponent = (int)(bits & 0x7FFF) >> digits;
    unsigned fraction = bits % (1U << digits);
    double magnitude = exponent == last_exponent
                           ? (fraction ? NAN : INFINITY)
                           : ldexp(exponent ? fraction + (1U << digits) : 2 * fraction,
                                   exponent - last_exponent / 2 - digits);
    return bits >> 15 ? -magnitude : magnitude;
}

double tg_array_element(const tg_array *array, size_t index) {
    switch (array->dtype) {
    case TG_F32: return ((const float *)array->data)[index];
    case TG_F64: return ((const double *)array->data)[index];
    case TG_BF16: return narrow_float(((const uint16_t *)array->data)[index], 7);
    case TG_F16: return narrow_float(((const uint16_t *)array->data)[index], 10);
    case TG_I32: return ((const int32_t *)array->data)[index];
    case TG_I64: return (double)((const int64_t *)array->data)[index];
    default: return ((const uint8_t *)array->data)[index];
    }
}

tg_status tg_array_from_tensor(tg_tensor *tensor, tg_array *array) {
    *array = (tg_array){.shape = tg_shape_of(tensor), .dtype = tg_dtype_of(tensor)};
    tg_status status = tg_check(tensor);
    if (status != TG_OK) return status;
    array->count = (size_t)tg_numel(tensor);
    array->data = array->allocation = tg_zeroed(array->count, tg_dtype_size(array->dtype));
    if (!array->data) return TG_ERROR_MEMORY;
    status = tg_read(tensor, array->allocation, array->count, array->dtype);
    if (status != TG_OK) tg_array_free(array);
    return status;
}

tg_tensor *tg_array_to_tensor(const tg_array *array) {
    return tg_from_array(array->data, array->count, array->shape, array->dtype);
}

/* Raises the error of any failed training step. A failed step leaves the weights as they were, so
 * they can be read, but saving them without an error would pass them off as trained. */
static tg_status check_steps(void) {
    tg_scope scope = tg_scope_begin();
    tg_wait_all();
    return tg_scope_pass(scope);
}

tg_status tg_write_elements(FILE *stream, tg_tensor *tensor) {
    if (tg_is_rehearsing())
        return tg_read(tensor, NULL, (size_t)tg_numel(tensor), tg_dtype_of(tensor));
    tg_array array;
    tg_status status = tg_array_from_tensor(tensor, &array);
    if (status == TG_OK) status = check_steps();
    if (status == TG_OK) fwrite(array.data, tg_dtype_size(array.dtype), array.count, stream);
    tg_array_free(&array);
    return status;
}

void tg_array_free(tg_array *array) {
    free(array->allocation);
    tg_file_unmap(&array->file);
    *array = (tg_array){0};
}
