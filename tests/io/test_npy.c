/* Reading and writing NumPy's .npy files: every type and order, and files that are damaged. */
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "io/tensor_formats.h"
#include "tests/support/files.h"

static tg_tensor *load(buffer bytes) {
    write_file("array.npy", bytes.data, bytes.size);
    return tg_load_npy("array.npy");
}

static buffer three_of(int version, char order, const char *type, const void *data, size_t size) {
    char header[96];
    snprintf(header, sizeof header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (3,), }\n",
             order, type);
    unsigned char elements[3 * sizeof(long double)];
    memcpy(elements, data, 3 * size);
    for (size_t i = 0; i < 3 * size && order == '>'; i++)
        memcpy(elements + i / size * size + size - 1 - i % size, (const char *)data + i, 1);
    return npy_bytes(version, header, elements, 3 * size);
}

static void reads_every_type_order_and_version(void **state) {
    (void)state;
    const struct {
        const char *type;
        size_t size;
        const void *data;
        tg_dtype dtype;
        double expected[3];
    } rows[] = {
        {"b1", 1, (uint8_t[]){0, 1, 7}, TG_BOOL, {0, 1, 1}},
        {"i1", 1, (int8_t[]){-128, 2, 127}, TG_I32, {-128, 2, 127}},
        {"i2", 2, (int16_t[]){-300, 2, 32767}, TG_I32, {-300, 2, 32767}},
        {"i4", 4, (int32_t[]){-70000, 2, INT32_MAX}, TG_I32, {-70000, 2, INT32_MAX}},
        {"i8", 8, (int64_t[]){-5000000000, 2, 3}, TG_I64, {-5e9, 2, 3}},
        {"u1", 1, (uint8_t[]){0, 2, 255}, TG_U8, {0, 2, 255}},
        {"u2", 2, (uint16_t[]){0, 2, 65535}, TG_I32, {0, 2, 65535}},
        {"u4", 4, (uint32_t[]){0, 2, UINT32_MAX}, TG_I64, {0, 2, UINT32_MAX}},
        {"u8", 8, (uint64_t[]){0, 2, 5000000000}, TG_I64, {0, 2, 5e9}},
        {"f2", 2, (uint16_t[]){0xbe00, 0x4000, 0x7bff}, TG_F16, {-1.5, 2, 65504}},
        {"f4", 4, (float[]){-1.5F, 2, 0.25F}, TG_F32, {-1.5, 2, 0.25}},
        {"f8", 8, (double[]){-0.1, 2, 1e300}, TG_F64, {-0.1, 2, 1e300}},
        {"f16", 16, (long double[]){-0.1, 2, 1e300}, TG_F64, {-0.1, 2, 1e300}},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++)
        for (int version = 1; version <= 3; version++)
            for (const char *order = "<>|="; *order; order++) {
                tg_tensor *tensor =
                    load(three_of(version, *order, rows[i].type, rows[i].data, rows[i].size));
                assert_int_equal(tg_dtype_of(tensor), rows[i].dtype);
                assert_values(tensor, rows[i].expected, 3, 0);
            }
}

static void reads_fortran_order(void **state) {
    (void)state;
    tg_tensor *tensor =
        load(npy_bytes(1, "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 2), }",
                       (uint8_t[]){0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}, 12));
    assert_true(tg_shape_equal(tg_shape_of(tensor), TG_SHAPE(2, 3, 2)));
    ASSERT_VALUES(tensor, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11);
}

static void reads_headers_of_other_writers(void **state) {
    (void)state;
    const char *headers[] = {
        "{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }   \n",
        "{\"shape\":(1,2,),\"fortran_order\":False,\"descr\":\"u1\"}",
    };
    for (size_t i = 0; i < TG_LENGTH(headers); i++) {
        tg_tensor *tensor = load(npy_bytes(1, headers[i], "\4\5", 2));
        assert_true(tg_shape_equal(tg_shape_of(tensor), TG_SHAPE(1, 2)));
        ASSERT_VALUES(tensor, 0, 4, 5);
    }
}

static void refuses_the_rest_by_name(void **state) {
    (void)state;
    const struct {
        const char *type, *shape, *cause;
    } rows[] = {
        {"'<c8'", "(1,)", "complex"},
        {"'|O'", "(1,)", "Python objects"},
        {"'<U2'", "(1,)", "text"},
        {"'<M8[ns]'", "(1,)", "times"},
        {"'<B2'", "(4,)", "unknown type"},
        {"[('a', '<f8')]", "(1,)", "records"},
        {"'<u8'", "(1,)", "too large for an i64"},
        {"'<f4'", "(3,)", "truncated"},
        {"'<f4'", "(1,)", "more data"},
        {"'<f4'", "(-2,)", "malformed"},
        {"'<f4'", "(1 2)", "malformed"},
        {"'<f4'", "(2,), 'shape': (2,)", "malformed"},
        {"'<f4'", "(99999999999999999999,)", "malformed"},
        {"'<f4'", "(4294967296, 4294967296)", "no array can have"},
        {"'<f4'", "(2, 1, 1, 1, 1, 1, 1, 1, 1)", "more than 8 axes"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        char header[128];
        snprintf(header, sizeof header, "{'descr': %s, 'fortran_order': False, 'shape': %s}",
                 rows[i].type, rows[i].shape);
        load(npy_bytes(1, header, &(uint64_t){UINT64_MAX}, 8));
        assert_contains(tg_error_message(), "array.npy: ");
        assert_raised(TG_ERROR_FORMAT, rows[i].cause);
    }
    load(three_of(4, '|', "u1", "abc", 1));
    assert_raised(TG_ERROR_FORMAT, "version is 4.0");
    load((buffer){"PK\3\4", 4});
    assert_raised(TG_ERROR_FORMAT, ".npz");
    load((buffer){"1,2,3\n4,5,6\n", 12});
    assert_raised(TG_ERROR_FORMAT, "not an .npy file");
}

static void refuses_every_truncation(void **state) {
    (void)state;
    buffer whole = three_of(2, '<', "f4", (float[]){1, 2, 3}, 4);
    for (size_t size = 0; size < whole.size; size++) {
        tg_array array;
        tg_parse_npy((tg_bytes){whole.data, size}, &array);
        assert_raised(TG_ERROR_FORMAT, "truncated");
    }
}

static void refuses_what_is_no_file(void **state) {
    (void)state;
    tg_load_npy("absent.npy");
    assert_raised(TG_ERROR_IO, "absent.npy: No such file");
    tg_load_npy(".");
    assert_raised(TG_ERROR_IO, "a folder");
    load((buffer){0});
    assert_raised(TG_ERROR_FORMAT, "empty");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    tg_load_npy("pipe");
    assert_raised(TG_ERROR_IO, "not a regular file");
    tg_save_npy("pipe", tg_scalar(1, TG_F32));
    assert_raised(TG_ERROR_IO, "not a regular file");
    tg_save_npy("absent/array.npy", tg_scalar(1, TG_F32));
    assert_raised(TG_ERROR_IO, "No such file");
}

static void writes_the_format(void **state) {
    (void)state;
    assert_int_equal(tg_save_npy("saved.npy", FLOATS(TG_SHAPE(2), 1, 2)), TG_OK);
    char header[128];
    snprintf(header, sizeof header, "%-117s\n",
             "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }");
    buffer expected = npy_bytes(1, header, (float[]){1, 2}, 8), saved = read_file("saved.npy");
    assert_int_equal(saved.size, expected.size);
    assert_memory_equal(saved.data, expected.data, saved.size);
}

static void loads_what_it_saves(void **state) {
    (void)state;
    const tg_shape shapes[] = {TG_SCALAR, TG_SHAPE(3), TG_SHAPE(2, 0), TG_SHAPE(2, 1, 3)};
    const double ones[] = {1, 1, 1, 1, 1, 1};
    for (tg_dtype dtype = TG_F32; dtype <= TG_BOOL; dtype++)
        for (size_t i = 0; i < TG_LENGTH(shapes) && dtype != TG_BF16; i++) {
            assert_int_equal(tg_save_npy("saved.npy", tg_ones(shapes[i], dtype)), TG_OK);
            tg_tensor *loaded = tg_load_npy("saved.npy");
            assert_int_equal(tg_dtype_of(loaded), dtype);
            assert_true(tg_shape_equal(tg_shape_of(loaded), shapes[i]));
            assert_values(loaded, ones, (size_t)tg_numel(loaded), 0);
        }
    tg_save_npy("saved.npy", tg_ones(TG_SCALAR, TG_BF16));
    assert_raised(TG_ERROR_TYPE, "bf16");
}

static void a_failed_save_leaves_the_old_file_alone(void **state) {
    (void)state;
    assert_int_equal(tg_save_npy("kept.npy", tg_scalar(7, TG_F32)), TG_OK);
    tg_tensor *label = tg_full(TG_SHAPE(1), 4, TG_I32);
    tg_save_npy("kept.npy", tg_cross_entropy(tg_zeros(TG_SHAPE(1, 4), TG_F32), label));
    assert_raised(TG_ERROR_DATA, "label");
    ASSERT_VALUES(tg_load_npy("kept.npy"), 0, 7);
    glob_t leftovers;
    assert_int_equal(glob("kept.npy?*", 0, NULL, &leftovers), GLOB_NOMATCH);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(reads_every_type_order_and_version),
        SCOPED_TEST(reads_fortran_order),
        SCOPED_TEST(reads_headers_of_other_writers),
        SCOPED_TEST(refuses_the_rest_by_name),
        SCOPED_TEST(refuses_every_truncation),
        SCOPED_TEST(refuses_what_is_no_file),
        SCOPED_TEST(writes_the_format),
        SCOPED_TEST(loads_what_it_saves),
        SCOPED_TEST(a_failed_save_leaves_the_old_file_alone),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
