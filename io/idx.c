/* An IDX file is two zero bytes, a type code, the rank, a 32-bit extent per axis and the elements,
 * all big-endian. */
#include <stdlib.h>

#include "io/gzip.h"
#include "io/support.h"
#include "io/tensor_formats.h"

static const struct {
    unsigned char code;
    tg_stored_kind kind;
    size_t size;
} idx_types[] = {
    {0x08, TG_STORED_UNSIGNED, 1}, {0x09, TG_STORED_SIGNED, 1}, {0x0b, TG_STORED_SIGNED, 2},
    {0x0c, TG_STORED_SIGNED, 4},   {0x0d, TG_STORED_FLOAT, 4},  {0x0e, TG_STORED_FLOAT, 8},
};

static size_t header_size(int rank) {
    return 4 + 4 * (size_t)rank;
}

static tg_status parse_header(tg_bytes bytes, tg_stored_array *stored) {
    const unsigned char *header = bytes.data;
    *stored = (tg_stored_array){.big_endian = true};
    if (bytes.size < header_size(0)) return tg_raise(TG_ERROR_FORMAT, "the header is truncated");
    for (size_t i = 0; i < TG_LENGTH(idx_types); i++) {
        if (idx_types[i].code != header[2]) continue;
        stored->kind = idx_types[i].kind;
        stored->element_size = idx_types[i].size;
    }
    if (header[0] != 0 || header[1] != 0 || stored->element_size == 0)
        return tg_raise(TG_ERROR_FORMAT, "not an IDX file: it starts with %02x %02x %02x %02x",
                        header[0], header[1], header[2], header[3]);
    if (header[3] > TG_MAX_RANK)
        return tg_raise(TG_ERROR_FORMAT, "the array has %d axes, and the limit is %d", header[3],
                        TG_MAX_RANK);
    stored->shape.rank = header[3];
    if (bytes.size < header_size(header[3]))
        return tg_raise(TG_ERROR_FORMAT, "the header is truncated");
    for (int axis = 0; axis < stored->shape.rank; axis++)
        for (size_t i = 0; i < 4; i++)
            stored->shape.dims[axis] =
                stored->shape.dims[axis] << 8 | header[header_size(axis) + i];
    return TG_OK;
}

static tg_status parse_plain(tg_bytes bytes, tg_array *array) {
    tg_stored_array stored;
    tg_status status = parse_header(bytes, &stored);
    if (status != TG_OK) return status;
    size_t start = header_size(stored.shape.rank);
    return tg_array_decode(&stored, (tg_bytes){bytes.data + start, bytes.size - start}, array);
}

static tg_status declared_size(tg_bytes packed, size_t *size) {
    unsigned char header[4 + 4 * TG_MAX_RANK];
    size_t length = sizeof header;
    tg_stored_array stored = {0};
    tg_status status = tg_gunzip_start(packed, header, &length);
    if (status == TG_OK) status = parse_header((tg_bytes){header, length}, &stored);
    if (status == TG_OK) status = tg_stored_size(&stored, size);
    if (status == TG_OK) *size += header_size(stored.shape.rank);
    return status;
}

tg_status tg_parse_idx(tg_bytes bytes, tg_array *array) {
    if (!tg_is_gzip(bytes)) return parse_plain(bytes, array);
    unsigned char *plain = NULL;
    size_t size = 0;
    tg_status status = declared_size(bytes, &size);
    if (status == TG_OK) status = tg_gunzip(bytes, size, &plain, &size);
    if (status == TG_OK) status = parse_plain((tg_bytes){plain, size}, array);
    if (status == TG_OK && !array->allocation)
        array->allocation = plain;
    else
        free(plain);
    return status;
}
