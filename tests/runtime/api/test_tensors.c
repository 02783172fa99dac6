/* Making and reading tensors, and arithmetic small enough to check by hand. */
#include "tests/support/core_groups.h"

#include <math.h>

static tg_tensor *counting(tg_shape shape) {
    return tg_reshape(tg_arange(1, (double)shape_count(shape) + 1, 1, TG_F32), shape);
}

TEST(a_sum_times_a_broadcast_number) {
    tg_tensor *sum = tg_add(VECTOR(1, 2, 3, 4), VECTOR(10, 20, 30, 40));
    assert_near(tg_mul(sum, VECTOR(0.1)), 1e-6, 1.1, 2.2, 3.3, 4.4);
}

TEST(a_transpose_plus_a_row) {
    tg_tensor *sum = tg_add(tg_transpose(counting(TG_SHAPE(2, 3)), 0, 1), MATRIX(1, 2, 100, 200));
    assert_shape(sum, 3, 2);
    assert_values(sum, 101, 204, 102, 205, 103, 206);
}

TEST(small_products) {
    assert_values(tg_matmul(MATRIX(2, 2, 1, 2, 3, 4), MATRIX(2, 2, 5, 6, 7, 8)), 19, 22, 43, 50);
    tg_tensor *product =
        tg_matmul(counting(TG_SHAPE(4, 3)), MATRIX(3, 2, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6));
    assert_near(product, 1e-5, 2.2, 2.8, 4.9, 6.4, 7.6, 10, 10.3, 13.6);
}

TEST(shapes_broadcast_from_the_right) {
    tg_tensor *x = counting(TG_SHAPE(3, 2));
    assert_shape(tg_add(x, MATRIX(1, 2, 1, 2)), 3, 2);
    assert_shape(tg_add(x, VECTOR(1, 2)), 3, 2);
    assert_raises(tg_add(x, VECTOR(1, 2, 3)), TG_ERROR_SHAPE, "add", "[3, 2]", "[3]");
}

TEST(a_tensor_describes_itself) {
    tg_tensor *x = tg_zeros(TG_SHAPE(2, 3, 5), TG_BF16);
    assert_int_equal(tg_rank(x), 3);
    assert_int_equal(tg_dim(x, 1), 3);
    assert_int_equal(tg_dim(x, -1), 5);
    assert_int_equal(tg_numel(x), 30);
    assert_int_equal(tg_dtype_of(x), TG_BF16);
    assert_string_equal(tg_format_shape(tg_shape_of(x)).text, "[2, 3, 5]");
    assert_string_equal(tg_format_shape(TG_SCALAR).text, "[]");
    assert_true(tg_shape_equal(tg_shape_of(x), TG_SHAPE(2, 3, 5)));
    assert_false(tg_shape_equal(TG_SHAPE(2, 3), TG_SHAPE(2, 3, 1)));
    assert_false(tg_shape_equal(TG_SHAPE(2, 3), TG_SHAPE(3, 2)));
    assert_true(tg_shape_equal((tg_shape){1, {4, 9}}, TG_SHAPE(4)));
}

TEST(single_elements_can_be_read) {
    tg_tensor *x = counting(TG_SHAPE(5, 7));
    assert_true(tg_at(x, TG_AXES(0, 0)) == 1);
    assert_true(tg_at(x, TG_AXES(4, 6)) == 35);
    assert_true(tg_at(tg_transpose(x, 0, 1), TG_AXES(5, 3)) == 27);
    assert_true(tg_item(tg_slice(tg_flatten(x, 0), 0, 8, 9, 1)) == 9);
    for (tg_dtype dtype = TG_F32; dtype <= TG_BOOL; dtype++)
        assert_true(tg_item(tg_scalar(3, dtype)) == (dtype == TG_BOOL ? 1 : 3));
}

TEST(the_callers_array_is_copied_at_once) {
    float values[] = {1, 2};
    tg_tensor *x = tg_from_array(values, 2, TG_SHAPE(2), TG_F32);
    values[0] = NAN;
    assert_values(x, 1, 2);
}

TEST(sizes_past_32_bits_are_exact) {
    tg_tensor *logits = tg_zeros(TG_SHAPE(65536, 50257), TG_F32);
    assert_int_equal(tg_numel(logits) * (int64_t)tg_dtype_size(TG_F32), 13174571008);
    assert_shape(tg_slice(tg_flatten(logits, 0), 0, 3000000000, INT64_MAX, 1), 293642752);
}

TEST(many_tensors_can_be_joined) {
    enum { PARTS = 100 };
    tg_tensor *parts[PARTS];
    for (int i = 0; i < PARTS; i++) parts[i] = VECTOR(i);
    assert_array(tg_concat(parts, PARTS, 0), array_from(tg_arange(0, PARTS, 1, TG_F32)), 0);
    assert_values(tg_concat(parts + 7, 1, 0), 7);
}

static const struct CMUnitTest tests[] = {
    LISTED(a_sum_times_a_broadcast_number),
    LISTED(a_transpose_plus_a_row),
    LISTED(small_products),
    LISTED(shapes_broadcast_from_the_right),
    LISTED(a_tensor_describes_itself),
    LISTED(single_elements_can_be_read),
    LISTED(the_callers_array_is_copied_at_once),
    LISTED(sizes_past_32_bits_are_exact),
    LISTED(many_tensors_can_be_joined),
};
GROUP(tensors, tests);
