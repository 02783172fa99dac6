/* Reading and writing safetensors files, and refusing those whose layout is wrong. */
#include <string.h>

#include "tests/support/files.h"

/* Takes ' for ", to keep the headers below readable. */
static buffer file_of(const char *header, const void *data, size_t size) {
    buffer bytes = {0};
    append(&bytes, &(uint64_t){strlen(header)}, 8);
    for (; *header; header++) append(&bytes, *header == '\'' ? "\"" : header, 1);
    append(&bytes, data, size);
    return bytes;
}

static tg_dict *load(buffer bytes) {
    write_file("tensors", bytes.data, bytes.size);
    return tg_load_safetensors("tensors");
}

static buffer unordered_and_unaligned(void) {
    return file_of("{'b': {'dtype': 'BF16', 'shape': [1, 2], 'data_offsets': [1, 5]},"
                   " '__metadata__': {'format': 'pt'},"
                   " 'none': {'dtype': 'F32', 'shape': [0], 'data_offsets': [1, 1]},"
                   " 'a': {'dtype': 'I8', 'shape': [], 'data_offsets': [0, 1]}}  ",
                   "\xfd\xc0\x3f\x00\xc0", 5);
}

static void reads_any_order_and_alignment(void **state) {
    (void)state;
    tg_dict *tensors = load(unordered_and_unaligned());
    assert_int_equal(tg_dict_size(tensors), 3);
    ASSERT_VALUES(tg_dict_find(tensors, "a"), 0, -3);
    ASSERT_VALUES(tg_dict_find(tensors, "b"), 0, 1.5, -2);
    assert_int_equal(tg_dtype_of(tg_dict_find(tensors, "b")), TG_BF16);
    assert_int_equal(tg_numel(tg_dict_find(tensors, "none")), 0);
    tg_dict_free(tensors);
}

#define BYTES(name, shape, offsets)                                                                \
    "'" name "': {'dtype': 'U8', 'shape': " shape ", 'data_offsets': " offsets "}"

static void refuses_a_wrong_layout(void **state) {
    (void)state;
    const struct {
        const char *header, *cause;
    } rows[] = {
        {"{" BYTES("a", "[3]", "[0, 3]") "," BYTES("b", "[2]", "[2, 4]") "}", "overlaps"},
        {"{" BYTES("a", "[1]", "[0, 1]") "," BYTES("b", "[2]", "[2, 4]") "}", "gap"},
        {"{" BYTES("a", "[2]", "[0, 2]") "," BYTES("a", "[2]", "[2, 4]") "}", "duplicate"},
        {"{" BYTES("a", "[5]", "[0, 5]") "}", "truncated"},
        {"{" BYTES("a", "[3]", "[0, 3]") "}", "too long"},
        {"{" BYTES("a", "[3]", "[0, 4]") "}", "needs 3 bytes"},
        {"{" BYTES("a", "[4]", "[4, 0]") "}", "needs 4 bytes"},
        {"{" BYTES("a", "[-4]", "[0, 4]") "}", "needs a dtype, a shape"},
        {"{" BYTES("a", "[4.0]", "[0, 4]") "}", "needs a dtype, a shape"},
        {"{" BYTES("a", "[4]", "[0]") "}", "two data_offsets"},
        {"{" BYTES("a", "[4611686018427387905, 4]", "[0, 4]") "}", "no array can have"},
        {"{'a': {'dtype': 'F8_E4M3', 'shape': [4], 'data_offsets': [0, 4]}}", "F8_E4M3"},
        {"{'a': 1}", "needs a dtype"},
        {"{'a': ", "not valid JSON"},
        {"[]", "not a safetensors file"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        assert_null(load(file_of(rows[i].header, "abcd", 4)));
        assert_raised(TG_ERROR_FORMAT, rows[i].cause);
    }
    write_text("pointer", "version https://git-lfs.github.com/spec/v1\n");
    assert_null(tg_load_safetensors("pointer"));
    assert_raised(TG_ERROR_FORMAT, "Git LFS");
}

static void refuses_every_truncation(void **state) {
    (void)state;
    for (buffer cut = unordered_and_unaligned(); --cut.size > 0;) {
        assert_null(load(cut));
        assert_raised(TG_ERROR_FORMAT, "truncated");
    }
}

static void loads_what_it_saves(void **state) {
    (void)state;
    tg_dict *saved = tg_dict_new();
    for (int dtype = TG_BOOL; dtype >= TG_F32; dtype--)
        tg_dict_add(saved, tg_dtype_name(dtype), tg_cast(FLOATS(TG_SHAPE(3), 1, 0, 1), dtype));
    tg_dict_add(saved, "\"größe\"\n", tg_scalar(0.5, TG_F32));
    assert_int_equal(tg_save_safetensors("saved", saved), TG_OK);
    assert_int_equal(read_file("saved").data[0] % 8, 0);

    tg_dict *loaded = tg_load_safetensors("saved");
    assert_int_equal(tg_dict_size(loaded), tg_dict_size(saved));
    for (tg_dtype dtype = TG_F32; dtype <= TG_BOOL; dtype++) {
        assert_int_equal(tg_dtype_of(tg_dict_find(loaded, tg_dtype_name(dtype))), dtype);
        ASSERT_VALUES(tg_dict_find(loaded, tg_dtype_name(dtype)), 0, 1, 0, 1);
    }
    ASSERT_VALUES(tg_dict_find(loaded, "\"größe\"\n"), 0, 0.5);

    tg_dict_add(saved, "\xff", tg_scalar(0, TG_F32));
    tg_save_safetensors("saved", saved);
    assert_raised(TG_ERROR_ARGUMENT, "UTF-8");
    tg_dict_free(saved);
    tg_dict_free(loaded);
}

static void a_dict_is_assigned_whole_or_not_at_all(void **state) {
    (void)state;
    tg_dict *target = tg_dict_new(), *source = tg_dict_new();
    tg_dict_add(target, "a", tg_zeros(TG_SHAPE(2), TG_F32));
    tg_dict_add(target, "b", tg_zeros(TG_SHAPE(2), TG_F32));
    tg_dict_add(target, "b", tg_zeros(TG_SHAPE(2), TG_F32));
    assert_raised(TG_ERROR_ARGUMENT, "twice");

    tg_dict_add(source, "a", tg_ones(TG_SHAPE(2), TG_BF16));
    tg_dict_assign(target, source);
    assert_raised(TG_ERROR_SHAPE, "\"b\" is missing");
    tg_dict_assign(source, target);
    assert_raised(TG_ERROR_SHAPE, "no place for the tensor \"b\"");
    tg_dict_add(source, "b", tg_ones(TG_SHAPE(1), TG_F32));
    tg_dict_assign(target, source);
    assert_raised(TG_ERROR_SHAPE, "[1], not [2]");
    ASSERT_VALUES(tg_dict_find(target, "a"), 0, 0, 0);
    tg_dict_free(target);
    tg_dict_free(source);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(reads_any_order_and_alignment),
        SCOPED_TEST(refuses_a_wrong_layout),
        SCOPED_TEST(refuses_every_truncation),
        SCOPED_TEST(loads_what_it_saves),
        SCOPED_TEST(a_dict_is_assigned_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
