/* Inputs on which naive formulas overflow, cancel or stall. The values are PyTorch's. */
#include "tests/support/core_groups.h"

#include <math.h>

static tg_tensor *row_mean(tg_tensor *x) {
    return tg_mean_over(x, TG_AXES(-1), true);
}

static tg_tensor *softmax(tg_tensor *x) {
    tg_tensor *weights = tg_exp(tg_sub(x, tg_detach(tg_max_over(x, TG_AXES(-1), true))));
    return tg_div(weights, tg_sum_over(weights, TG_AXES(-1), true));
}

TEST(a_large_mean_is_removed_exactly) {
    tg_tensor *x = VECTOR(40000, 40001, 40002, 40003);
    tg_tensor *centred = tg_sub(x, row_mean(x));
    assert_near(tg_mul(centred, tg_rsqrt(row_mean(tg_square(centred)))), 1e-4, -1.3416, -0.4472,
                0.4472, 1.3416);
}

TEST(a_zero_weight_in_an_rms_norm) {
    tg_tensor *x = watched(VECTOR(3, 4)), *w = watched(VECTOR(0, 1));
    tg_tensor *normed = tg_mul(tg_mul(x, tg_rsqrt(row_mean(tg_square(x)))), w);
    tg_gradients *gradients = tg_backward(test_tape, tg_sum(normed));
    assert_near(tg_gradient(gradients, w), 1e-4, 0.8485, 1.1314);
    assert_near(tg_gradient(gradients, x), 1e-4, -0.1358, 0.1018);
}

TEST(a_rotation_of_paired_halves) {
    tg_tensor *q = VECTOR(1, 2, 3, 4);
    tg_tensor *angles = tg_pow(VECTOR(10000), VECTOR(0, -0.5, 0, -0.5));
    tg_tensor *halves[] = {tg_neg(tg_slice(q, 0, 2, 4, 1)), tg_slice(q, 0, 0, 2, 1)};
    assert_near(tg_add(tg_mul(q, tg_cos(angles)), tg_mul(tg_concat(halves, 2, 0), tg_sin(angles))),
                1e-4, -1.9841, 1.9599, 2.4624, 4.0198);
}

TEST(a_tile_of_logits_may_be_all_minus_infinity) {
    allow_tiles_of(2);
    tg_tensor *logits = watched(MATRIX(1, 4, -INFINITY, -INFINITY, 0, 0));
    assert_values(softmax(logits), 0, 0, 0.5, 0.5);
    tg_tensor *loss = tg_cross_entropy(logits, VECTOR_OF(TG_I64, 2));
    assert_near(gradient_of(loss, logits), 1e-6, 0, 0, -0.5, 0.5);
    assert_near(loss, 1e-6, log(2));
}

TEST(logits_may_be_far_from_zero) {
    tg_tensor *logits = watched(MATRIX(2, 2, -20000, -20000, 20000, 20000));
    assert_all(softmax(logits), 0.5, 0);
    tg_tensor *loss = tg_cross_entropy(logits, VECTOR_OF(TG_I64, 0, 1));
    assert_near(gradient_of(loss, logits), 1e-6, -0.25, 0.25, 0.25, -0.25);
    assert_near(loss, 1e-6, log(2));
}

static array repeated_to_37(array pattern) {
    array result = array_zeros(TG_SHAPE(37));
    for (int64_t i = 0; i < result.count; i++) result.data[i] = pattern.data[i % pattern.count];
    return result;
}

TEST(activations_far_from_zero) {
    tg_tensor *(*const activations[])(tg_tensor *) = {tg_gelu, tg_gelu_tanh, tg_silu};
    for (size_t i = 0; i < COUNT(activations); i++) {
        tg_tensor *x = watched(tensor_from(repeated_to_37(NUMBERS(-100, -25, 25, 100)), TG_F32));
        tg_tensor *y = activations[i](x);
        assert_array(y, repeated_to_37(NUMBERS(0, 0, 25, 100)), 1e-5);
        assert_array(gradient_of(tg_sum(y), x), repeated_to_37(NUMBERS(0, 0, 1, 1)), 1e-5);
    }
}

TEST(the_exact_gelu_has_the_exact_slope) {
    tg_tensor *x = watched(VECTOR(1));
    assert_near(gradient_of(tg_gelu(x), x), 5e-5, 1.0833);
}

/* A running f32 total stops growing at 2^24. */
TEST(long_sums_do_not_stall) {
    const int64_t length = 20000000;
    allow_tiles_of(length / 3 + 1);
    assert_values(tg_mean(tg_ones(TG_SHAPE(length), TG_F32)), 1);
    tg_tensor *columns = tg_expand(tg_ones(TG_SHAPE(length, 1), TG_F32), TG_SHAPE(length, 2));
    assert_values(tg_mean_over(columns, TG_AXES(0), false), 1, 1);
    /* Elements that really lie apart take long to fill, so only one worker on the CPU tries them.
     */
    if (current_configuration().cpus > 1 || current_configuration().gpus > 0) return;
    assert_values(tg_mean_over(tg_ones(TG_SHAPE(length, 2), TG_F32), TG_AXES(0), false), 1, 1);
}

/* A running bf16 total stops growing at 256. */
TEST(narrow_floats_are_summed_in_f32) {
    assert_all(softmax(tg_zeros(TG_SHAPE(512), TG_BF16)), 1.0 / 512, 0);
    tg_tensor *ones = tg_ones(TG_SHAPE(1024), TG_BF16);
    assert_values(tg_matmul(ones, ones), 1024);
    assert_values(tg_mean(tg_full(TG_SHAPE(8), 60000, TG_F16)), 60000);
}

TEST(idle_moments_decay_to_zero_not_to_a_subnormal) {
    tg_tensor *weight = VECTOR(1, 1), *gradient = VECTOR(0, 0);
    tg_tensor *first = VECTOR(0x1p-126, -0x1p-100), *second = VECTOR(0x1p-126, 0x1p-100);
    tg_tensor *velocity = VECTOR(-0x1p-126, 0x1p-100);
    tg_adam_options adam = tg_adam_defaults(0);
    adam.beta1 = adam.beta2 = 0.5;
    assert_ok(tg_adam_update(weight, gradient, first, second, NULL, 1, &adam));
    tg_sgd_options sgd = tg_sgd_defaults(0);
    sgd.momentum = 0.5;
    assert_ok(tg_sgd_update(weight, gradient, velocity, NULL, &sgd));
    assert_values(first, 0, -0x1p-101);
    assert_values(second, 0, 0x1p-101);
    assert_values(velocity, 0, 0x1p-101);
}

TEST(a_sum_of_many_squares) {
    enum { LENGTH = 3 * 512 + 7 };
    allow_tiles_of(LENGTH);
    tg_tensor *x = tg_arange(1, LENGTH + 1, 1, TG_F32);
    double exact = LENGTH * (LENGTH + 1.0) * (2 * LENGTH + 1) / 6;
    assert_near(tg_sum(tg_square(x)), 3e-7 * exact, exact);
}

TEST(ignored_labels_count_for_nothing) {
    allow_tiles_of(1);
    tg_tensor *logits = watched(tg_zeros(TG_SHAPE(2, 4), TG_F32));
    tg_tensor *loss = tg_cross_entropy(logits, VECTOR_OF(TG_I64, TG_IGNORED_LABEL, 1));
    assert_near(gradient_of(loss, logits), 1e-6, 0, 0, 0, 0, 0.25, -0.75, 0.25, 0.25);
    assert_near(loss, 1e-4, 1.3863);

    tg_cross_entropy_options options = tg_cross_entropy_defaults();
    options.ignored_label = 0;
    options.reduction = TG_REDUCE_NONE;
    for (tg_dtype dtype = TG_I32; dtype <= TG_U8; dtype++)
        assert_near(tg_cross_entropy_with(logits, VECTOR_OF(dtype, 0, 1), &options), 1e-4, 0,
                    1.3863);
}

TEST(an_invalid_label_is_an_error_that_names_its_row) {
    tg_tensor *logits = tg_zeros(TG_SHAPE(7, 4), TG_F32);
    assert_raises(tg_item(tg_cross_entropy(logits, VECTOR_OF(TG_I64, 0, 1, 2, 3, 0, 4, 0))),
                  TG_ERROR_DATA, "label 4", "row 5");
    assert_raises(tg_item(tg_cross_entropy(logits, VECTOR_OF(TG_I64, 0, 1, 2, 3, 0, 0, -4))),
                  TG_ERROR_DATA, "label -4", "row 6");
    assert_near(tg_cross_entropy(logits, VECTOR_OF(TG_I64, 0, 1, 2, 3, 0, 0, 0)), 1e-4, 1.3863);
}

static const struct CMUnitTest tests[] = {
    LISTED(a_large_mean_is_removed_exactly),
    LISTED(a_zero_weight_in_an_rms_norm),
    LISTED(a_rotation_of_paired_halves),
    LISTED(a_tile_of_logits_may_be_all_minus_infinity),
    LISTED(logits_may_be_far_from_zero),
    LISTED(activations_far_from_zero),
    LISTED(the_exact_gelu_has_the_exact_slope),
    LISTED(long_sums_do_not_stall),
    LISTED(narrow_floats_are_summed_in_f32),
    LISTED(idle_moments_decay_to_zero_not_to_a_subnormal),
    LISTED(a_sum_of_many_squares),
    LISTED(ignored_labels_count_for_nothing),
    LISTED(an_invalid_label_is_an_error_that_names_its_row),
};
GROUP(numerics, tests);
