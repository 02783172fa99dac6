/* Arrays in host memory: what the parsers of all formats give. */
#ifndef TG_IO_ARRAY_H
#define TG_IO_ARRAY_H

#include <tilegrad/tensor.h>

#include "io/file.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the formats assume a little-endian host");

/* Row-major elements, aligned and in this machine's byte order. `data` points into the parsed bytes
 * if those need no conversion, and otherwise into `allocation`. */
typedef struct {
    tg_shape shape;
    tg_dtype dtype;
    size_t count;
    const void *data;
    void *allocation;
    tg_bytes file; /* mapped by tg_array_load */
} tg_array;

/* The kinds of element, by their letters in NumPy's type strings. NumPy has no bf16, so 'B' is
 * ours. */
typedef enum {
    TG_STORED_BOOL = 'b',
    TG_STORED_SIGNED = 'i',
    TG_STORED_UNSIGNED = 'u',
    TG_STORED_FLOAT = 'f',
    TG_STORED_BFLOAT = 'B'
} tg_stored_kind;

/* How a file holds an array. */
typedef struct {
    tg_shape shape;
    tg_stored_kind kind;
    size_t element_size;
    bool big_endian;
    bool column_major;
    const int64_t *strides; /* in elements, for an array in memory; NULL if it is packed */
} tg_stored_array;

/* The type that elements of this kind and size are read as; false if there is none. */
bool tg_stored_dtype(tg_stored_kind kind, size_t element_size, tg_dtype *dtype);
tg_stored_kind tg_stored_kind_of(tg_dtype dtype);

/* -1 for a negative extent, or if the extents other than 0 multiply past 64 bits. */
int64_t tg_element_count(tg_shape shape);

/* The bytes that the elements take. A size that overflows is an error. */
tg_status tg_stored_size(const tg_stored_array *stored, size_t *size);

/* An error unless the elements take exactly so many bytes. */
tg_status tg_check_stored_size(const tg_stored_array *stored, size_t given);

/* The value of one integer element, or INT64_MAX if it is larger. */
int64_t tg_stored_integer(const tg_stored_array *stored, const unsigned char *source);

/* Makes an array of stored elements, converting them if need be. `bytes.size` must be the size of
 * the packed elements, also when `stored` has strides. Free the result with tg_array_free. */
tg_status tg_array_decode(const tg_stored_array *stored, tg_bytes bytes, tg_array *array);

/* Maps a file and parses it. An error's message starts with the path. */
tg_status tg_array_load(const char *path, tg_status (*parse)(tg_bytes, tg_array *),
                        tg_array *array);

double tg_array_element(const tg_array *array, size_t index);

/* Waits for a tensor's value, and copies it into a new array. */
tg_status tg_array_from_tensor(tg_tensor *tensor, tg_array *array);

/* A copy, as a tensor of the scope. */
tg_tensor *tg_array_to_tensor(const tg_array *array);

/* Waits for a tensor's value, and writes its elements. */
tg_status tg_write_elements(FILE *stream, tg_tensor *tensor);

void tg_array_free(tg_array *array);

#endif
