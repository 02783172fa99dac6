/* Tensors come from and go to other libraries through DLPack, with the right owner at each
 * point. */
#include <dlpack/dlpack.h>

#include "tests/support/files.h"

static int deletions;

static void count_deletion(DLManagedTensor *managed) {
    (void)managed;
    deletions++;
}

static int16_t elements[] = {0, 1, 2, 3, 4, -5};
static int64_t two_by_three[] = {2, 3};

static DLManagedTensor matrix(int64_t *strides, size_t first) {
    deletions = 0;
    return (DLManagedTensor){.dl_tensor = {.data = elements,
                                           .device = {kDLCPU, 0},
                                           .ndim = 2,
                                           .dtype = {kDLInt, 16, 1},
                                           .shape = two_by_three,
                                           .strides = strides,
                                           .byte_offset = first * sizeof elements[0]},
                             .deleter = count_deletion};
}

static tg_tensor *take(DLManagedTensor source) {
    tg_tensor *tensor = tg_from_dlpack(&source);
    assert_int_equal(deletions, 1);
    return tensor;
}

static void imports_any_strides(void **state) {
    (void)state;
    ASSERT_VALUES(take(matrix(NULL, 0)), 0, 0, 1, 2, 3, 4, -5);
    ASSERT_VALUES(take(matrix((int64_t[]){1, 2}, 0)), 0, 0, 2, 4, 1, 3, -5);
    ASSERT_VALUES(take(matrix((int64_t[]){0, -2}, 5)), 0, -5, 3, 1, -5, 3, 1);

    DLManagedTensor floats = matrix((int64_t[]){-3, 1}, 6);
    floats.dl_tensor.data = (float[]){1, 2, 3, 4, 5, 6};
    floats.dl_tensor.dtype = (DLDataType){kDLFloat, 32, 1};
    floats.deleter = NULL;
    ASSERT_VALUES(tg_from_dlpack(&floats), 0, 4, 5, 6, 1, 2, 3);
}

static void assert_refused(DLManagedTensor source, tg_status status, const char *cause) {
    deletions = 0;
    assert_int_equal(tg_check(take(source)), status);
    assert_raised(status, cause);
}

static void a_refused_array_is_still_deleted(void **state) {
    (void)state;
    DLManagedTensor source = matrix(NULL, 0);
    source.dl_tensor.dtype = (DLDataType){kDLComplex, 64, 1};
    assert_refused(source, TG_ERROR_TYPE, "code 5");
    source.dl_tensor.dtype = (DLDataType){kDLFloat, 32, 4};
    assert_refused(source, TG_ERROR_TYPE, "4 lanes");
    source = matrix(NULL, 0);
    source.dl_tensor.shape = (int64_t[]){INT64_MAX, 2};
    assert_refused(source, TG_ERROR_FORMAT, "shape");
    source.dl_tensor.data = NULL;
    assert_refused(source, TG_ERROR_ARGUMENT, "NULL");
    source.dl_tensor.ndim = 9;
    assert_refused(source, TG_ERROR_SHAPE, "rank 9");
    source.dl_tensor.device.device_type = kDLCUDA;
    assert_refused(source, TG_ERROR_ARGUMENT, "move it to the CPU");
    tg_from_dlpack(NULL);
    assert_raised(TG_ERROR_ARGUMENT, "from_dlpack");
    assert_null(tg_to_dlpack(NULL));
    assert_raised(TG_ERROR_ARGUMENT, "NULL");
}

static void an_export_outlives_its_tensor(void **state) {
    (void)state;
    tg_scope scope = tg_scope_begin();
    tg_tensor *x = tg_transpose(FLOATS(TG_SHAPE(3, 2), 1, 2, 3, 4, 5, 6), 0, 1);
    DLManagedTensor *copy = tg_to_dlpack(x);
    tg_fill(x, 0);
    tg_realize(x);
    assert_int_equal(tg_scope_end(scope), TG_OK);
    assert_memory_equal(copy->dl_tensor.shape, two_by_three, sizeof two_by_three);
    assert_memory_equal(copy->dl_tensor.data, ((float[]){1, 3, 5, 2, 4, 6}), sizeof(float[6]));
    assert_int_equal((uintptr_t)copy->dl_tensor.data % 256, 0);
    copy->deleter(copy);
}

static void every_type_and_shape_comes_back(void **state) {
    (void)state;
    const tg_shape shapes[] = {TG_SCALAR, TG_SHAPE(2, 0), TG_SHAPE(1, 2, 1, 1, 1, 1, 1, 3)};
    for (tg_dtype dtype = TG_F32; dtype <= TG_BOOL; dtype++) {
        for (size_t s = 0; s < TG_LENGTH(shapes); s++) {
            tg_tensor *back = tg_from_dlpack(tg_to_dlpack(tg_ones(shapes[s], dtype)));
            assert_int_equal(tg_dtype_of(back), dtype);
            assert_true(tg_shape_equal(tg_shape_of(back), shapes[s]));
            assert_close(tg_item(tg_sum(back)), (double)tg_numel(back), 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(imports_any_strides),
        SCOPED_TEST(a_refused_array_is_still_deleted),
        SCOPED_TEST(an_export_outlives_its_tensor),
        SCOPED_TEST(every_type_and_shape_comes_back),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
