/* Element types: promotion, rounding, and integers that a double cannot hold. */
#include "tests/support/core_groups.h"

#include <math.h>

TEST(types_have_sizes_and_names) {
    static const char *const names[] = {"f32", "f64", "bf16", "f16", "i32", "i64", "u8", "bool"};
    static const size_t sizes[] = {4, 8, 2, 2, 4, 8, 1, 1};
    for (tg_dtype dtype = TG_F32; dtype <= TG_BOOL; dtype++) {
        assert_string_equal(tg_dtype_name(dtype), names[dtype]);
        assert_int_equal(tg_dtype_size(dtype), sizes[dtype]);
        assert_int_equal(tg_dtype_is_float(dtype), dtype <= TG_F16);
    }
    assert_string_equal(tg_dtype_name((tg_dtype)99), "invalid");
    assert_int_equal(tg_dtype_size((tg_dtype)99), 0);
}

/* torch.promote_types, in the order of tg_dtype. */
static const tg_dtype promoted[8][8] = {
    {TG_F32, TG_F64, TG_F32, TG_F32, TG_F32, TG_F32, TG_F32, TG_F32},
    {TG_F64, TG_F64, TG_F64, TG_F64, TG_F64, TG_F64, TG_F64, TG_F64},
    {TG_F32, TG_F64, TG_BF16, TG_F32, TG_BF16, TG_BF16, TG_BF16, TG_BF16},
    {TG_F32, TG_F64, TG_F32, TG_F16, TG_F16, TG_F16, TG_F16, TG_F16},
    {TG_F32, TG_F64, TG_BF16, TG_F16, TG_I32, TG_I64, TG_I32, TG_I32},
    {TG_F32, TG_F64, TG_BF16, TG_F16, TG_I64, TG_I64, TG_I64, TG_I64},
    {TG_F32, TG_F64, TG_BF16, TG_F16, TG_I32, TG_I64, TG_U8, TG_U8},
    {TG_F32, TG_F64, TG_BF16, TG_F16, TG_I32, TG_I64, TG_U8, TG_BOOL},
};

TEST(every_pair_promotes_as_in_pytorch) {
    for (tg_dtype a = TG_F32; a <= TG_BOOL; a++)
        for (tg_dtype b = TG_F32; b <= TG_BOOL; b++) {
            tg_tensor *product = tg_mul(VECTOR_OF(a, 3, 0), VECTOR_OF(b, 5, 1));
            assert_int_equal(tg_dtype_of(product), promoted[a][b]);
            assert_values(product, round_to(a, 3) * round_to(b, 5), 0);
        }
}

TEST(a_scalar_tensor_promotes_only_across_kinds) {
    assert_int_equal(tg_dtype_of(tg_mul(VECTOR_OF(TG_BF16, 1), tg_scalar(2, TG_F32))), TG_BF16);
    assert_int_equal(tg_dtype_of(tg_mul(tg_scalar(2, TG_I64), VECTOR_OF(TG_U8, 1))), TG_U8);
    assert_int_equal(tg_dtype_of(tg_mul(VECTOR_OF(TG_I64, 1), tg_scalar(2, TG_F64))), TG_F64);
    assert_int_equal(tg_dtype_of(tg_mul(tg_scalar(1, TG_BF16), tg_scalar(2, TG_F32))), TG_F32);
}

TEST(a_number_takes_the_tensors_type_if_it_can) {
    assert_int_equal(tg_dtype_of(tg_add_scalar(VECTOR_OF(TG_BF16, 1), 0.5)), TG_BF16);
    assert_int_equal(tg_dtype_of(tg_add_scalar(VECTOR_OF(TG_I32, 1), 2)), TG_I32);
    assert_values(tg_add_scalar(VECTOR_OF(TG_I32, 1), 0.5), 1.5);
    assert_values(tg_clamp(VECTOR_OF(TG_I32, 0, 1, 2), 0.5, 1.5), 0.5, 1, 1.5);
    assert_values(tg_mul_scalar(VECTOR_OF(TG_F64, 1), 0.1), 0.1);
    assert_values(tg_mul_scalar(VECTOR_OF(TG_F16, 0.25), 131072), 32768);
}

static void assert_i64(tg_tensor *tensor, int64_t expected) {
    int64_t actual = 0;
    assert_ok(tg_read(tensor, &actual, 1, TG_I64));
    assert_int_equal(actual, expected);
}

static tg_tensor *i64(int64_t value) {
    return tg_from_array(&value, 1, TG_SHAPE(1), TG_I64);
}

TEST(large_integers_keep_every_bit) {
    const int64_t large = (INT64_C(1) << 60) + 1;
    tg_tensor *pair = tg_concat((tg_tensor *[]){i64(large), i64(large + 2)}, 2, 0);
    assert_i64(tg_add(i64(large), i64(2)), large + 2);
    assert_i64(tg_mul_scalar(i64(large), 3), 3 * large);
    assert_i64(tg_sum(pair), 2 * large + 2);
    assert_i64(tg_min(pair), large);
    assert_i64(tg_argmax(pair, 0), 1);
    assert_i64(tg_floor(i64(large)), large);
    assert_i64(tg_matmul(i64(large), i64(3)), 3 * large);
    assert_values(tg_less(i64(large), i64(large + 1)), 1);
    assert_values(tg_add_scalar(VECTOR_OF(TG_I32, 16777216), 1), 16777217);
}

TEST(integers_wrap_around) {
    assert_i64(tg_add(i64(INT64_MAX), i64(1)), INT64_MIN);
    assert_i64(tg_neg(i64(INT64_MIN)), INT64_MIN);
    assert_i64(tg_abs(i64(INT64_MIN)), INT64_MIN);
    assert_values(tg_add_scalar(VECTOR_OF(TG_I32, INT32_MAX), 1), INT32_MIN);
    assert_values(tg_sum(VECTOR_OF(TG_I32, INT32_MAX, INT32_MAX)), 2.0 * INT32_MAX);
    assert_values(tg_cast(tg_add(VECTOR_OF(TG_U8, 200), VECTOR_OF(TG_U8, 100)), TG_F32), 44);
}

TEST(floats_saturate_as_i64) {
    assert_i64(tg_cast(VECTOR(1e30), TG_I64), INT64_MAX);
    assert_i64(tg_cast(VECTOR(-INFINITY), TG_I64), INT64_MIN);
    assert_values(tg_cast(VECTOR(NAN, -1.9, 1.9), TG_I64), 0, -1, 1);
}

TEST(narrow_floats_round_to_even) {
    assert_values(tg_cast(VECTOR(257, 259, 257.01, 3.4e38), TG_BF16), 256, 260, 258, INFINITY);
    assert_values(tg_cast(VECTOR(2049, 2051, 65519, 65520, 0x1p-24, 0x1p-25), TG_F16), 2048, 2052,
                  65504, INFINITY, 0x1p-24, 0);
}

TEST(a_fused_chain_rounds_at_every_op) {
    tg_tensor *x = VECTOR_OF(TG_BF16, 256), *one = VECTOR_OF(TG_BF16, 1);
    assert_values(tg_sub(tg_add(x, one), x), 0);
    assert_values(tg_cast(tg_cast(VECTOR_OF(TG_F64, 0.1), TG_F32), TG_F64), (float)0.1);
    assert_values(tg_cast(tg_cast(VECTOR(2.7), TG_I32), TG_F32), 2);
}

TEST(assignment_casts_to_the_target) {
    tg_tensor *target = VECTOR_OF(TG_I32, 0, 0);
    assert_ok(tg_assign(target, tg_scalar(2.7, TG_F64)));
    assert_int_equal(tg_dtype_of(target), TG_I32);
    assert_values(target, 2, 2);
}

static const struct CMUnitTest tests[] = {
    LISTED(types_have_sizes_and_names),
    LISTED(every_pair_promotes_as_in_pytorch),
    LISTED(a_scalar_tensor_promotes_only_across_kinds),
    LISTED(a_number_takes_the_tensors_type_if_it_can),
    LISTED(large_integers_keep_every_bit),
    LISTED(integers_wrap_around),
    LISTED(floats_saturate_as_i64),
    LISTED(narrow_floats_round_to_even),
    LISTED(a_fused_chain_rounds_at_every_op),
    LISTED(assignment_casts_to_the_target),
};
GROUP(types, tests);
