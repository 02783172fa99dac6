/* Whole files are unpacked with libdeflate, which is three times as quick as zlib. It cannot stop
 * part of the way, so zlib unpacks a file's first bytes. */
#include "io/gzip.h"

#include <libdeflate.h>
#include <limits.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "io/support.h"

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS, DEFLATE_BEST_RATIO = 1032 };

bool tg_is_gzip(tg_bytes bytes) {
    return bytes.size >= 2 && bytes.data[0] == 0x1f && bytes.data[1] == 0x8b;
}

/* zlib counts in 32 bits. */
static uInt portion(ptrdiff_t left) {
    return left < UINT_MAX ? (uInt)left : UINT_MAX;
}

static tg_status unpack_start(z_stream *stream, const unsigned char *in_end,
                              const unsigned char *out_end) {
    while (stream->next_out < out_end) {
        stream->avail_in = portion(in_end - stream->next_in);
        stream->avail_out = portion(out_end - stream->next_out);
        int result = inflate(stream, Z_NO_FLUSH);
        if (result == Z_STREAM_END) {
            /* As in gzip itself, further members follow on and other trailing bytes are padding. */
            if (!tg_is_gzip((tg_bytes){stream->next_in, (size_t)(in_end - stream->next_in)})) break;
            result = inflateReset(stream);
        }
        if (result == Z_BUF_ERROR) return tg_raise(TG_ERROR_FORMAT, "the gzip data is truncated");
        if (result != Z_OK)
            return tg_raise(result == Z_MEM_ERROR ? TG_ERROR_MEMORY : TG_ERROR_FORMAT,
                            "the gzip data is damaged (%s)",
                            stream->msg ? stream->msg : zError(result));
    }
    return TG_OK;
}

tg_status tg_gunzip_start(tg_bytes packed, unsigned char *data, size_t *size) {
    z_stream stream = {.next_in = packed.data, .next_out = data};
    tg_status status = inflateInit2(&stream, GZIP_WINDOW_BITS) == Z_OK
                           ? unpack_start(&stream, packed.data + packed.size, data + *size)
                           : tg_raise(TG_ERROR_MEMORY, "no memory for zlib");
    *size = (size_t)(stream.next_out - data);
    inflateEnd(&stream);
    return status;
}

static tg_status unpack_members(struct libdeflate_decompressor *decompressor, tg_bytes rest,
                                size_t limit, unsigned char *data, size_t *size) {
    for (size_t taken = 0, made = 0; tg_is_gzip(rest); *size += made) {
        enum libdeflate_result result = libdeflate_gzip_decompress_ex(
            decompressor, rest.data, rest.size, data + *size, limit - *size, &taken, &made);
        /* A stream that has been cut may also seem to go on too long. */
        if (result != LIBDEFLATE_SUCCESS)
            return tg_raise(TG_ERROR_FORMAT, "the gzip data is truncated or damaged%s",
                            result == LIBDEFLATE_INSUFFICIENT_SPACE
                                ? ", or holds more data than its header declares"
                                : "");
        rest = (tg_bytes){rest.data + taken, rest.size - taken};
    }
    return TG_OK;
}

tg_status tg_gunzip(tg_bytes packed, size_t limit, unsigned char **data, size_t *size) {
    if (limit / DEFLATE_BEST_RATIO > packed.size) limit = packed.size * DEFLATE_BEST_RATIO;
    *size = 0;
    *data = tg_zeroed(limit, 1);
    if (!*data) return TG_ERROR_MEMORY;
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    tg_status status = decompressor ? unpack_members(decompressor, packed, limit, *data, size)
                                    : tg_raise(TG_ERROR_MEMORY, "no memory for libdeflate");
    libdeflate_free_decompressor(decompressor);
    if (status != TG_OK) {
        free(*data);
        *data = NULL;
    }
    return status;
}
