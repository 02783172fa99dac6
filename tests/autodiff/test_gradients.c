/* Gradients that are easy to get wrong, and the conventions at kinks. The values are PyTorch's. */
#include "tests/support/core_groups.h"

#include <math.h>

static tg_tensor *seeded_gradient(tg_tensor *value, tg_tensor *seed, tg_tensor *leaf) {
    return tg_gradient(tg_backward_seeded(test_tape, value, seed), leaf);
}

TEST(a_value_used_twice) {
    tg_tensor *x = watched(VECTOR(3));
    tg_tensor *y = tg_mul_scalar(x, 2);
    tg_tensor *z = tg_add(tg_mul(y, y), y);
    assert_values(gradient_of(z, x), 26);
    assert_values(z, 42);

    tg_tensor *row = watched(MATRIX(1, 2, 1, 2));
    assert_values(gradient_of(tg_matmul(row, tg_transpose(row, 0, 1)), row), 2, 4);
}

TEST(rows_picked_more_than_once) {
    tg_tensor *table = watched(VECTOR(5, 6, 7)), *picked[4];
    static const int ids[] = {2, 0, 2, 2};
    for (int i = 0; i < 4; i++) picked[i] = tg_slice(table, 0, ids[i], ids[i] + 1, 1);
    assert_values(seeded_gradient(tg_concat(picked, 4, 0), VECTOR(1, 2, 3, 4), table), 2, 0, 8);
}

TEST(slices_that_touch_overlap_or_cross) {
    tg_tensor *x = watched(tg_ones(TG_SHAPE(2, 6), TG_F32));
    /* Axis, start, stop, step and weight. */
    static const int slices[][5] = {{1, 4, 5, 1, 1}, {1, 0, 2, 1, 2}, {0, 1, 2, 1, 100},
                                    {1, 2, 3, 1, 4}, {1, 1, 6, 2, 8}, {1, 3, 3, 1, 16}};
    tg_tensor *loss = tg_mul_scalar(tg_sum(x), 1000);
    for (size_t s = 0; s < COUNT(slices); s++) {
        const int *at = slices[s];
        loss = tg_add(loss, tg_mul_scalar(tg_sum(tg_slice(x, at[0], at[1], at[2], at[3])), at[4]));
    }
    assert_values(gradient_of(loss, x), 1002, 1010, 1004, 1008, 1001, 1008, 1102, 1110, 1104, 1108,
                  1101, 1108);
}

TEST(joined_slices_have_a_second_derivative) {
    tg_tensor *x = watched(VECTOR(2, 3, 5));
    tg_tensor *slopes = gradient_of(tg_mul(tg_slice(x, 0, 0, 1, 1), tg_slice(x, 0, 2, 3, 1)), x);
    assert_values(seeded_gradient(slopes, VECTOR(1, 10, 100), x), 100, 0, 1);
    assert_values(slopes, 5, 0, 2);
}

TEST(a_concat_with_a_constant_part) {
    tg_tensor *b = watched(VECTOR(7, 8, 9));
    tg_tensor *joined = tg_concat((tg_tensor *[]){VECTOR(1, 1), b}, 2, 0);
    assert_values(seeded_gradient(joined, VECTOR(1, 2, 3, 4, 5), b), 3, 4, 5);
}

TEST(a_broadcast_is_undone) {
    tg_tensor *b = watched(MATRIX(2, 1, 10, 20));
    tg_tensor *gradient = gradient_of(tg_sum(tg_mul(MATRIX(2, 3, 1, 2, 3, 4, 5, 6), b)), b);
    assert_shape(gradient, 2, 1);
    assert_values(gradient, 6, 15);
}

TEST(heads_that_share_a_value) {
    tg_tensor *values = watched(shaped(TG_SHAPE(2, 1, 1, 1), NUMBERS(10, 20)));
    tg_tensor *output = tg_flatten(tg_matmul(tg_ones(TG_SHAPE(2, 2, 1, 1), TG_F32), values), 0);
    assert_values(output, 10, 10, 20, 20);
    assert_values(seeded_gradient(output, VECTOR(1, 2, 3, 4), values), 3, 7);
}

TEST(an_input_changed_before_backward) {
    for (int change_has_run = 0; change_has_run <= 1; change_has_run++) {
        tg_tensor *x = VECTOR(1, 2), *w = watched(VECTOR(5, 6));
        tg_tensor *loss = tg_matmul(x, w);
        assert_ok(tg_assign_add(x, VECTOR(10)));
        if (change_has_run) assert_values(x, 11, 12);
        assert_values(gradient_of(loss, w), 1, 2);
        assert_values(x, 11, 12);
    }
}

TEST(uneven_tiles_of_a_batch_weigh_rows_equally) {
    tg_tensor *logits = watched(MATRIX(4, 4, log(3), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
    tg_tensor *loss = tg_cross_entropy(logits, VECTOR_OF(TG_I64, 0, 0, 0, 0));
    double a = 1.0 / 24, b = 1.0 / 16;
    assert_near(gradient_of(loss, logits), 1e-6, -3 * a, a, a, a, -3 * b, b, b, b, -3 * b, b, b, b,
                -3 * b, b, b, b);
    assert_near(loss, 1e-4, 1.2130);
}

TEST(clipping_takes_one_norm_over_all_gradients) {
    tg_module *module = tg_module_begin(NULL, 0);
    tg_tensor *a = tg_module_add_parameter(module, "a", VECTOR(0));
    tg_tensor *b = tg_module_add_parameter(module, "b", VECTOR(0));
    tg_optimizer_options options = tg_optimizer_defaults(TG_SGD, 1);
    options.clip = 1;
    tg_optimizer *optimizer = tg_optimizer_new(tg_module_end(module), &options);
    tg_tensor *loss = tg_add(tg_mul_scalar(a, 3), tg_mul_scalar(b, 4));
    assert_ok(tg_optimizer_step(optimizer, tg_backward(test_tape, loss)));
    assert_near(tg_optimizer_gradient_norm(optimizer), 1e-6, 5);
    assert_near(a, 1e-6, -0.6);
    assert_near(b, 1e-6, -0.8);
    tg_optimizer_free(optimizer);
    tg_module_free(module);
}

TEST(a_product_of_ragged_tiles) {
    tg_tensor *a = watched(tg_ones(TG_SHAPE(5, 7), TG_F32));
    tg_tensor *b = watched(tg_ones(TG_SHAPE(7, 3), TG_F32));
    tg_tensor *product = tg_matmul(a, b);
    tg_gradients *gradients = tg_backward(test_tape, tg_sum(product));
    assert_all(product, 7, 0);
    assert_all(tg_gradient(gradients, a), 3, 0);
    assert_all(tg_gradient(gradients, b), 5, 0);
}

TEST(ties_share_the_gradient) {
    tg_tensor *x = watched(VECTOR(1, 5, 5)), *five = VECTOR(5);
    assert_values(gradient_of(tg_max(x), x), 0, 0.5, 0.5);
    assert_values(gradient_of(tg_min(tg_neg(x)), x), 0, -0.5, -0.5);
    assert_values(gradient_of(tg_sum(tg_maximum(x, five)), x), 0, 0.5, 0.5);
    assert_values(gradient_of(tg_sum(tg_minimum(five, x)), x), 1, 0.5, 0.5);
}

TEST(a_pooling_window_picks_its_first_largest) {
    tg_tensor *x = watched(shaped(TG_SHAPE(1, 1, 2, 4), NUMBERS(1, 5, 2, 2, 5, 5, 2, 2)));
    assert_values(gradient_of(tg_sum(tg_max_pool2d(x, NULL)), x), 0, 1, 1, 0, 0, 0, 0, 0);
}

TEST(slopes_at_kinks) {
    tg_tensor *x = watched(VECTOR(-1, 0, 1));
    assert_values(gradient_of(tg_sum(tg_relu(x)), x), 0, 0, 1);
    assert_values(gradient_of(tg_sum(tg_abs(x)), x), -1, 0, 1);
    assert_values(gradient_of(tg_sum(tg_clamp(x, 0, 1)), x), 0, 0, 0);
    assert_values(gradient_of(tg_sum(tg_clamp(x, -1, 1)), x), 0, 1, 0);
    assert_values(gradient_of(tg_sum(tg_floor(x)), x), 0, 0, 0);
}

TEST(powers_of_zero_have_finite_slopes) {
    tg_tensor *base = watched(VECTOR(0, 0, -2)), *exponent = watched(VECTOR(0, 2, 2));
    assert_values(gradient_of(tg_sum(tg_pow_scalar(base, 0)), base), 0, 0, 0);
    tg_gradients *gradients = tg_backward(test_tape, tg_sum(tg_pow(base, exponent)));
    assert_values(tg_gradient(gradients, base), 0, 0, -4);
    assert_values(tg_gradient(gradients, exponent), 0, 0, NAN);
}

TEST(an_unchosen_branch_gets_zero_not_nan) {
    tg_tensor *x = watched(VECTOR(-1, 2));
    tg_tensor *seed = VECTOR(INFINITY, 1);
    assert_values(seeded_gradient(tg_where(VECTOR_OF(TG_BOOL, 0, 1), x, VECTOR(0)), seed, x), 0, 1);
    assert_values(seeded_gradient(tg_relu(x), seed, x), 0, 1);
}

TEST(a_dropout_mask_is_the_same_in_both_passes) {
    tg_tensor *x = watched(tg_ones(TG_SHAPE(64), TG_F32));
    tg_tensor *y = tg_mul_scalar(tg_mul(x, tg_bernoulli(NULL, TG_SHAPE(64), 0.5, TG_F32)), 2);
    array forward = array_from(y);
    assert_array(gradient_of(tg_sum(y), x), forward, 0);
    assert_in_range((uint64_t)tg_item(tg_sum(y)), 2, 126);
}

static const struct CMUnitTest tests[] = {
    LISTED(a_value_used_twice),
    LISTED(rows_picked_more_than_once),
    LISTED(slices_that_touch_overlap_or_cross),
    LISTED(joined_slices_have_a_second_derivative),
    LISTED(a_concat_with_a_constant_part),
    LISTED(a_broadcast_is_undone),
    LISTED(heads_that_share_a_value),
    LISTED(an_input_changed_before_backward),
    LISTED(uneven_tiles_of_a_batch_weigh_rows_equally),
    LISTED(clipping_takes_one_norm_over_all_gradients),
    LISTED(a_product_of_ragged_tiles),
    LISTED(ties_share_the_gradient),
    LISTED(a_pooling_window_picks_its_first_largest),
    LISTED(slopes_at_kinks),
    LISTED(powers_of_zero_have_finite_slopes),
    LISTED(an_unchosen_branch_gets_zero_not_nan),
    LISTED(a_dropout_mask_is_the_same_in_both_passes),
};
GROUP(gradients, tests);
