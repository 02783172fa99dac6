/* An input is an IDX file. The target also gzips it and reads that, since a gzip file that the
 * fuzzer had changed would only fail its checksum. */
#define ZLIB_CONST
#include <zlib.h>

#include "io/gzip.h"
#include "tests/fuzz/arrays.h"

static tg_bytes pack(tg_bytes plain) {
    enum { SMALLEST_GZIP_WINDOW = 16 + 9 };
    z_stream stream = {.next_in = plain.data, .avail_in = (uInt)plain.size};
    REQUIRE(deflateInit2(&stream, 1, Z_DEFLATED, SMALLEST_GZIP_WINDOW, 1, 0) == Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, plain.size) + 8;
    unsigned char *packed = stream.next_out = malloc(stream.avail_out);
    REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
    deflateEnd(&stream);
    return (tg_bytes){packed, stream.total_out};
}

static void run(tg_bytes input) {
    tg_array plain = {0}, unpacked = {0};
    tg_status status = tg_parse_idx(input, &plain);
    if (status == TG_OK) check_array(&plain);
    if (!tg_is_gzip(input)) {
        tg_bytes packed = pack(input);
        REQUIRE(tg_parse_idx(packed, &unpacked) == status);
        REQUIRE(status != TG_OK || are_same_arrays(&plain, &unpacked));
        free((void *)packed.data);
    }
    tg_array_free(&plain);
    tg_array_free(&unpacked);
}

static void start(void) {
    tg_bytes images = LITERAL("\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\3abcdef");
    add_seed(images);
    add_seed(LITERAL("\0\0\x0b\1\0\0\0\2\xfe\xff\0\1"));
    add_seed(LITERAL("\0\0\x0e\0\x3f\xf8\0\0\0\0\0\0"));
    tg_bytes members[] = {pack((tg_bytes){images.data, 7}),
                          pack((tg_bytes){images.data + 7, images.size - 7})};
    tg_bytes both = join_bytes(members, 2);
    add_seed(both);
    free((void *)members[0].data);
    free((void *)members[1].data);
    free((void *)both.data);
}

const fuzz_target fuzz_idx = {"idx", start, run};
