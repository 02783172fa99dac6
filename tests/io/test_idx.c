/* The reader of IDX files, which is MNIST's format, on good and damaged files, plain and
 * gzipped. */
#include "io/tensor_formats.h"
#include "tests/support/files.h"

static buffer images(void) {
    return idx_bytes(0x08, TG_SHAPE(2, 1, 3), (uint8_t[]){0, 1, 2, 3, 4, 255}, 6);
}

static tg_tensor *parse(buffer bytes) {
    tg_array array;
    if (tg_parse_idx((tg_bytes){bytes.data, bytes.size}, &array) != TG_OK) return NULL;
    tg_tensor *tensor = tg_array_to_tensor(&array);
    tg_array_free(&array);
    return tensor;
}

static void reads_plain_and_packed_alike(void **state) {
    (void)state;
    buffer plain = images(), packed = gzip_bytes(plain.data, plain.size), padded = packed;
    append(&padded, "\0\0\0", 3);
    buffer two_members = gzip_bytes(plain.data, 7);
    buffer rest = gzip_bytes(plain.data + 7, plain.size - 7);
    append(&two_members, rest.data, rest.size);

    const buffer *forms[] = {&plain, &packed, &padded, &two_members};
    for (size_t i = 0; i < TG_LENGTH(forms); i++) {
        tg_tensor *tensor = parse(*forms[i]);
        assert_true(tg_shape_equal(tg_shape_of(tensor), TG_SHAPE(2, 1, 3)));
        ASSERT_VALUES(tensor, 0, 0, 1, 2, 3, 4, 255);
    }
}

static void reads_every_type(void **state) {
    (void)state;
    ASSERT_VALUES(parse(idx_bytes(0x09, TG_SHAPE(1), "\xfe", 1)), 0, -2);
    ASSERT_VALUES(parse(idx_bytes(0x0b, TG_SHAPE(1), "\xfe\xff", 2)), 0, -257);
    ASSERT_VALUES(parse(idx_bytes(0x0c, TG_SHAPE(1), "\0\1\0\2", 4)), 0, 65538);
    ASSERT_VALUES(parse(idx_bytes(0x0d, TG_SHAPE(1), "\x3f\xc0\0\0", 4)), 0, 1.5);
    buffer wide = idx_bytes(0x0e, TG_SHAPE(1), "\x3f\xf8\0\0\0\0\0\0", 8);
    ASSERT_VALUES(parse(gzip_bytes(wide.data, wide.size)), 0, 1.5);
}

static void refuses_every_truncation(void **state) {
    (void)state;
    buffer plain = images();
    for (buffer cut = gzip_bytes(plain.data, plain.size); cut.size-- > 0;) {
        parse(cut);
        assert_raised(TG_ERROR_FORMAT, "truncated");
    }
    while (plain.size-- > 0) {
        parse(plain);
        assert_raised(TG_ERROR_FORMAT, "truncated");
        parse(gzip_bytes(plain.data, plain.size));
        assert_raised(TG_ERROR_FORMAT, "truncated");
    }
}

static void refuses_damage(void **state) {
    (void)state;
    static const uint8_t pixels[4000];
    buffer plain = idx_bytes(0x08, TG_SHAPE(4000), pixels, sizeof pixels);
    buffer wrong_checksum = gzip_bytes(plain.data, plain.size);
    wrong_checksum.data[wrong_checksum.size - 8] ^= 1;
    parse(wrong_checksum);
    assert_raised(TG_ERROR_FORMAT, "damaged");

    append(&plain, "x", 1);
    parse(gzip_bytes(plain.data, plain.size));
    assert_raised(TG_ERROR_FORMAT, "more data");
    parse((buffer){"<html>", 6});
    assert_raised(TG_ERROR_FORMAT, "not an IDX file");
    parse((buffer){{0, 0, 8, 9}, 64});
    assert_raised(TG_ERROR_FORMAT, "9 axes");
}

static void a_header_cannot_claim_memory_that_its_file_cannot_fill(void **state) {
    (void)state;
    buffer petabyte = idx_bytes(0x08, TG_SHAPE(1 << 30, 1024, 1024), "x", 1);
    parse(gzip_bytes(petabyte.data, petabyte.size));
    assert_raised(TG_ERROR_FORMAT, "truncated");
    parse(idx_bytes(0x08, TG_SHAPE(UINT32_MAX, UINT32_MAX, UINT32_MAX), "x", 1));
    assert_raised(TG_ERROR_FORMAT, "no array can have");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(reads_plain_and_packed_alike),
        SCOPED_TEST(reads_every_type),
        SCOPED_TEST(refuses_every_truncation),
        SCOPED_TEST(refuses_damage),
        SCOPED_TEST(a_header_cannot_claim_memory_that_its_file_cannot_fill),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
