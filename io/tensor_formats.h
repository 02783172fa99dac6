/* The parsers of tensor files. They take bytes, so that tests and fuzzers need no files. An array
 * may point into those bytes; on an error there is nothing to free. */
#ifndef TG_IO_TENSOR_FORMATS_H
#define TG_IO_TENSOR_FORMATS_H

#include "io/array.h"
#include "io/json.h"

/* MNIST's format, plain or compressed with gzip. */
tg_status tg_parse_idx(tg_bytes bytes, tg_array *array);

tg_status tg_parse_npy(tg_bytes bytes, tg_array *array);

/* Parses only the header, and gives the bytes that follow it as `elements`. */
tg_status tg_parse_npy_header(tg_bytes bytes, tg_stored_array *stored, tg_bytes *elements);

/* Writes the header of an .npy file of row-major, little-endian elements of `size` bytes. */
void tg_write_npy_header(FILE *stream, tg_shape shape, tg_stored_kind kind, size_t size);

/* Checks the whole layout, then visits each tensor in the order of their data. The name and the
 * array last until `visit` returns. */
typedef tg_status (*tg_array_visitor)(void *context, const char *name, const tg_array *array);
tg_status tg_parse_safetensors(tg_bytes bytes, tg_array_visitor visit, void *context);

/* The same for a file, of which only one tensor's pages are held at a time. */
tg_status tg_visit_safetensors(const char *path, tg_array_visitor visit, void *context);

/* The same with the elements as they are stored. It does not read them, so the pages of a mapped
 * file are not loaded. */
typedef tg_status (*tg_entry_visitor)(void *context, const char *name,
                                      const tg_stored_array *stored, tg_bytes elements);
tg_status tg_list_safetensors(tg_bytes bytes, tg_entry_visitor visit, void *context);

/* Adds a tensor to a header, and moves `offset` past its elements. Those of the widest types must
 * come first, to be aligned. */
tg_status tg_safetensors_describe(json_t *header, const char *name, tg_shape shape, tg_dtype dtype,
                                  json_int_t *offset);

/* The bytes of a file that come before the elements: the header's length and its JSON. The caller
 * frees their data. */
tg_status tg_safetensors_encode_header(const json_t *header, tg_bytes *bytes);

#endif
