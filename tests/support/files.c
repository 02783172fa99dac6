#include "tests/support/files.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

static char scratch_folder[] = "scratch-XXXXXX";
static tg_scope test_scope;

int enter_scratch_folder(void **state) {
    (void)state;
    return mkdtemp(scratch_folder) ? chdir(scratch_folder) : -1;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk) {
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

int leave_scratch_folder(void **state) {
    (void)state;
    return chdir("..") == 0 ? nftw(scratch_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) : -1;
}

int start_in_scratch_folder(void **state) {
    return tg_init(NULL) == TG_OK ? enter_scratch_folder(state) : -1;
}

int stop_in_scratch_folder(void **state) {
    tg_shutdown();
    return leave_scratch_folder(state);
}

int open_scope(void **state) {
    (void)state;
    test_scope = tg_scope_begin();
    return 0;
}

int close_scope(void **state) {
    (void)state;
    if (tg_scope_end(test_scope) == TG_OK) return 0;
    print_error("the test left an error: %s\n", tg_error_message());
    return -1;
}

void append(buffer *bytes, const void *data, size_t size) {
    assert_true(size < sizeof bytes->data - bytes->size);
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
}

buffer npy_bytes(int version, const char *header, const void *data, size_t size) {
    buffer bytes = {{0x93, 'N', 'U', 'M', 'P', 'Y', (unsigned char)version, 0}, 8};
    uint32_t length = (uint32_t)strlen(header);
    append(&bytes, &length, version == 1 ? 2 : 4);
    append(&bytes, header, length);
    append(&bytes, data, size);
    return bytes;
}

buffer idx_bytes(int type, tg_shape shape, const void *data, size_t size) {
    buffer bytes = {{0, 0, (unsigned char)type, (unsigned char)shape.rank}, 4};
    for (int axis = 0; axis < shape.rank; axis++)
        append(&bytes, &(uint32_t){__builtin_bswap32((uint32_t)shape.dims[axis])}, 4);
    append(&bytes, data, size);
    return bytes;
}

buffer gzip_bytes(const void *data, size_t size) {
    buffer bytes = {0};
    z_stream stream = {.next_in = data,
                       .avail_in = (uInt)size,
                       .next_out = bytes.data,
                       .avail_out = sizeof bytes.data};
    assert_int_equal(deflateInit2(&stream, 6, Z_DEFLATED, 16 + MAX_WBITS, 8, 0), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    bytes.size = stream.total_out;
    deflateEnd(&stream);
    return bytes;
}

void write_file(const char *path, const void *data, size_t size) {
    FILE *stream = fopen(path, "w");
    assert_non_null(stream);
    assert_int_equal(fwrite(data, 1, size, stream), size);
    assert_int_equal(fclose(stream), 0);
}

void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

buffer read_file(const char *path) {
    buffer bytes = {0};
    FILE *stream = fopen(path, "r");
    assert_non_null(stream);
    bytes.size = fread(bytes.data, 1, sizeof bytes.data - 1, stream);
    assert_true(feof(stream));
    fclose(stream);
    return bytes;
}

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("expected \"%s\" in \"%s\"", part, text);
}

void assert_close(double actual, double expected, double tolerance) {
    if (!(fabs(actual - expected) <= tolerance))
        fail_msg("%.17g is not within %g of %.17g", actual, tolerance, expected);
}

void assert_token_ids(const tg_tokenizer *tokenizer, const char *text, const char *expected) {
    if (!tokenizer) fail_msg("%s", tg_error_message());
    size_t count;
    int32_t *ids = tg_tokenize(tokenizer, text, strlen(text), &count);
    char listed[256] = "";
    for (size_t i = 0; i < count; i++) sprintf(listed + strlen(listed), i ? " %d" : "%d", ids[i]);
    assert_string_equal(listed, expected);
    free(ids);
}

void assert_raised(tg_status status, const char *cause) {
    assert_int_not_equal(tg_error(), TG_OK);
    assert_contains(tg_error_message(), cause);
    assert_int_equal(tg_error(), status);
    tg_error_clear();
}

void assert_values(tg_tensor *tensor, const double *expected, size_t count, double tolerance) {
    double actual[64];
    assert_true(count <= TG_LENGTH(actual));
    if (tg_read(tg_cast(tensor, TG_F64), actual, count, TG_F64) != TG_OK)
        fail_msg("%s", tg_error_message());
    for (size_t i = 0; i < count; i++) assert_close(actual[i], expected[i], tolerance);
}
