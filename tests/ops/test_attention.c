/* Attention, rotary positions and key-value caches: values worked by hand, and the properties that
 * a row of the op harness cannot express. */
#include "tests/support/array_ops.h"
#include "tests/support/core_groups.h"

#include <math.h>
#include <string.h>

static tg_tensor *drawn(tg_shape shape, tg_dtype dtype) {
    return tensor_from(array_from(tg_normal(NULL, shape, 0, 1, dtype)), dtype);
}

TEST(heads_of_a_group_share_their_values) {
    tg_tensor *v = watched(shaped(TG_SHAPE(2, 1, 1), NUMBERS(10, 20)));
    tg_tensor *y = tg_attention(tg_ones(TG_SHAPE(4, 1, 1), TG_F32),
                                tg_ones(TG_SHAPE(2, 1, 1), TG_F32), v, NULL);
    assert_values(y, 10, 10, 20, 20);
    assert_values(gradient_of(tg_sum(tg_mul(tg_flatten(y, 0), VECTOR(1, 2, 3, 4))), v), 3, 7);
}

TEST(a_fully_masked_row_gives_zeros) {
    tg_tensor *q = watched(tg_zeros(TG_SHAPE(1, 2, 1), TG_F32));
    tg_tensor *v = watched(shaped(TG_SHAPE(1, 2, 1), NUMBERS(2, 4)));
    tg_attention_options options = tg_attention_defaults();
    options.mask = tg_cast(MATRIX(2, 2, 1, 1, 0, 0), TG_BOOL);
    tg_tensor *y = tg_attention(q, q, v, &options);
    assert_values(y, 3, 0);
    tg_gradients *gradients = tg_backward(test_tape, tg_sum(tg_slice(y, 1, 0, 1, 1)));
    assert_values(tg_gradient(gradients, v), 0.5, 0.5);
    assert_values(tg_gradient(gradients, q), 0, 0);
}

TEST(scores_may_be_far_from_zero_and_nan_spreads) {
    tg_tensor *q = shaped(TG_SHAPE(1, 3, 1), NUMBERS(20000, -20000, NAN));
    tg_tensor *k = shaped(TG_SHAPE(1, 3, 1), NUMBERS(1, 1, 2));
    tg_tensor *v = shaped(TG_SHAPE(1, 3, 1), NUMBERS(2, 4, 7));
    assert_values(tg_attention(q, k, v, NULL), 7, 3, NAN);
}

/* Causal attention from a whole matrix of scores, in f64. */
static tg_tensor *attend_plainly(tg_tensor *const *x, int64_t window, tg_tensor *boosts) {
    int64_t queries = tg_dim(x[0], -2), keys = tg_dim(x[1], -2);
    tg_tensor *q = tg_reshape(tg_cast(x[0], TG_F64), TG_SHAPE(2, 2, 2, queries, -1));
    tg_tensor *k = tg_unsqueeze(tg_cast(x[1], TG_F64), 2);
    tg_tensor *v = tg_unsqueeze(tg_cast(x[2], TG_F64), 2);
    tg_tensor *scores =
        tg_mul_scalar(tg_matmul(q, tg_transpose(k, -1, -2)), 1 / sqrt((double)tg_dim(q, -1)));
    tg_tensor *positions = tg_arange((double)(keys - queries), (double)keys, 1, TG_F64);
    tg_tensor *seen =
        tg_less_equal(tg_arange(0, (double)keys, 1, TG_F64), tg_unsqueeze(positions, 1));
    tg_tensor *weights = tg_mul(tg_exp(scores), seen);
    if (window)
        weights = tg_mul(weights,
                         tg_greater(tg_arange((double)window, (double)(window + keys), 1, TG_F64),
                                    tg_unsqueeze(positions, 1)));
    weights = tg_div(weights, tg_sum_over(weights, TG_AXES(-1), true));
    weights = tg_mul(weights, tg_reshape(boosts, tg_shape_of(weights)));
    return tg_reshape(tg_matmul(weights, v), TG_SHAPE(2, 4, queries, -1));
}

static void compare_with_whole_scores(int64_t queries, int64_t keys, int64_t window, double dropout,
                                      tg_dtype dtype, double tolerance) {
    tg_tape_reset(test_tape);
    tg_tensor *x[] = {drawn(TG_SHAPE(2, 4, queries, 5), dtype),
                      drawn(TG_SHAPE(2, 2, keys, 5), dtype), drawn(TG_SHAPE(2, 2, keys, 3), dtype)};
    tg_tensor *seed = drawn(TG_SHAPE(2, 4, queries, 3), dtype);
    for (int i = 0; i < 3; i++) tg_set_trainable(x[i], true);
    tg_attention_options options = tg_attention_defaults();
    options.causal = true;
    options.window = window;
    options.dropout = dropout;
    tg_generator_state state = tg_generator_get_state(NULL);
    tg_tensor *y = tg_attention(x[0], x[1], x[2], &options);
    assert_int_equal(tg_generator_get_state(NULL).calls, state.calls + (dropout > 0));
    tg_generator_set_state(NULL, state);
    tg_tensor *kept = tg_bernoulli(NULL, TG_SHAPE(2, 4, queries, keys), 1 - dropout, TG_F64);
    tg_tensor *expected =
        attend_plainly(x, window, tg_mul_scalar(kept, dropout < 1 ? 1 / (1 - dropout) : 0));
    tg_gradients *ours = tg_backward_seeded(test_tape, y, seed);
    tg_gradients *plain = tg_backward_seeded(test_tape, expected, tg_cast(seed, TG_F64));
    assert_array(y, array_from(expected), tolerance);
    for (int i = 0; i < 3; i++)
        assert_array(tg_gradient(ours, x[i]), array_from(tg_gradient(plain, x[i])), tolerance);
}

TEST(strips_of_queries_add_up_to_the_whole) {
    allow_tiles_of(300);
    compare_with_whole_scores(259, 259, 0, 0, TG_F32, 2e-5);
    compare_with_whole_scores(67, 149, 0, 0, TG_BF16, 0.03);
}

TEST(dropout_keeps_what_bernoulli_would) {
    compare_with_whole_scores(3, 5, 0, 0.5, TG_F32, 1e-5);
    compare_with_whole_scores(3, 3, 0, 1, TG_F32, 0);
    allow_tiles_of(100);
    compare_with_whole_scores(67, 69, 0, 0.25, TG_F64, 1e-12);
    compare_with_whole_scores(67, 141, 6, 0.25, TG_F64, 1e-12);
}

static bool has_nan(tg_tensor *x, int64_t first_row, int64_t end_row) {
    array rows = array_slice(array_from(x), 1, first_row, end_row, 1);
    for (int64_t i = 0; i < rows.count; i++)
        if (isnan(rows.data[i])) return true;
    return false;
}

/* A kernel that only masked the scores outside the window would multiply a NaN by a weight of 0,
 * and so spread it along the whole sequence. No path's block of queries is longer than BLOCK. */
TEST(blocks_outside_the_window_are_skipped) {
    enum { BLOCK = 256, LENGTH = 2 * BLOCK + 3, WIDTH = 8 };
    const tg_dtype dtypes[] = {TG_F32, TG_BF16};
    const tg_shape shape = TG_SHAPE(1, LENGTH, WIDTH);
    allow_tiles_of(LENGTH);
    array values = array_full(shape, 1), seed = array_full(shape, 1);
    values.data[0] = seed.data[seed.count - 1] = NAN;
    tg_attention_options options = tg_attention_defaults();
    options.causal = true;
    options.window = 5;
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        tg_tape_reset(test_tape);
        tg_tensor *q = watched(drawn(shape, dtypes[d]));
        tg_tensor *v = watched(tensor_from(values, dtypes[d]));
        tg_tensor *y = tg_attention(q, drawn(shape, dtypes[d]), v, &options);
        tg_gradients *gradients = tg_backward_seeded(test_tape, y, tensor_from(seed, dtypes[d]));
        assert_true(has_nan(y, 0, 1));
        assert_false(has_nan(y, BLOCK, LENGTH));
        assert_false(has_nan(tg_gradient(gradients, q), BLOCK, LENGTH - 1));
        assert_true(has_nan(tg_gradient(gradients, v), LENGTH - 1, LENGTH));
        assert_false(has_nan(tg_gradient(gradients, v), 0, BLOCK));
    }
}

TEST(a_window_counts_the_query_itself) {
    tg_tensor *x = tg_zeros(TG_SHAPE(1, 4, 1), TG_F32);
    tg_attention_options options = tg_attention_defaults();
    options.causal = true;
    options.window = 2;
    assert_values(tg_attention(x, x, shaped(TG_SHAPE(1, 4, 1), NUMBERS(2, 4, 8, 16)), &options), 2,
                  3, 6, 12);
}

TEST(rotary_pairs_the_halves) {
    assert_near(tg_rotary(MATRIX(1, 4, 1, 2, 3, 4), VECTOR(1, 0.01), 1), 1e-4, -1.9841, 1.9599,
                2.4624, 4.0198);
}

TEST(a_cache_gives_the_whole_sequence_with_one_plan) {
    enum { LENGTH = 7 };
    array q = array_from(drawn(TG_SHAPE(4, LENGTH, 2), TG_F32));
    array k = array_from(drawn(TG_SHAPE(2, LENGTH, 2), TG_F32));
    array v = array_from(drawn(TG_SHAPE(2, LENGTH, 3), TG_F32));
    tg_tensor *frequencies = VECTOR(0.3);
    tg_attention_options options = tg_attention_defaults();
    options.causal = true;
    array whole = array_from(tg_attention(tg_rotary(tensor_from(q, TG_F32), frequencies, 0),
                                          tg_rotary(tensor_from(k, TG_F32), frequencies, 0),
                                          tensor_from(v, TG_F32), &options));

    tg_tensor *keys = tg_full(TG_SHAPE(2, LENGTH + 2, 2), NAN, TG_F32);
    tg_tensor *values = tg_full(TG_SHAPE(2, LENGTH + 2, 3), NAN, TG_F32);
    int64_t plans = 0;
    for (int64_t at = 0; at < LENGTH; at++) {
        tg_scope scope = tg_scope_begin();
        tg_tensor *query = tensor_from(array_slice(q, 1, at, at + 1, 1), TG_F32);
        tg_tensor *key = tensor_from(array_slice(k, 1, at, at + 1, 1), TG_F32);
        assert_ok(tg_assign_slice(keys, -2, at, tg_rotary(key, frequencies, at)));
        assert_ok(
            tg_assign_slice(values, -2, at, tensor_from(array_slice(v, 1, at, at + 1, 1), TG_F32)));
        options.valid_keys = at + 1;
        assert_array(tg_attention(tg_rotary(query, frequencies, at), keys, values, &options),
                     array_slice(whole, 1, at, at + 1, 1), 1e-5);
        assert_ok(tg_scope_end(scope));
        /* The first step makes the cache, and the second may give it another tiling. */
        if (at == 2) plans = tg_count(TG_COUNT_PLANS_BUILT);
    }
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
}

TEST(assigning_a_slice_spares_earlier_readers) {
    tg_tensor *x = VECTOR(1, 2, 3, 4, 5);
    tg_tensor *doubled = tg_add(x, x);
    assert_ok(tg_assign_slice(x, 0, 1, tg_slice(x, 0, 0, 3, 1)));
    assert_values(x, 1, 1, 2, 3, 5);
    assert_values(doubled, 2, 4, 6, 8, 10);
}

static _Atomic int copies;

static void count_copies(const char *op_name) {
    copies += strcmp(op_name, "copy") == 0;
}

TEST(splitting_and_merging_heads_costs_no_copy) {
    restart_with((configuration){"counting", .cpus = 1, .before_kernel = count_copies});
    tg_tensor *projected = watched(drawn(TG_SHAPE(2, 5, 8, 4), TG_F32));
    tg_tensor *weight = drawn(TG_SHAPE(3, 16), TG_F32);
    tg_tensor *frequencies = VECTOR(1, 0.1);
    copies = 0;
    tg_tensor *heads = tg_transpose(projected, 1, 2);
    tg_tensor *y = tg_attention(tg_rotary(tg_slice(heads, 1, 0, 4, 1), frequencies, 0),
                                tg_slice(heads, 1, 4, 6, 1), tg_slice(heads, 1, 6, 8, 1), NULL);
    y = tg_linear(tg_flatten(tg_transpose(y, 1, 2), 2), weight, NULL);
    tg_tensor *slope = tg_gradient(tg_backward_seeded(test_tape, y, y), projected);
    assert_ok(tg_realize(tg_sum_over(slope, TG_AXES(0), true)));
    tg_wait_all();
    assert_int_equal(copies, 0);
}

static tg_tensor *ones(tg_shape shape) {
    return tg_ones(shape, TG_F32);
}

TEST(bad_arguments_are_named) {
    tg_tensor *x = ones(TG_SHAPE(3, 5, 4));
    tg_tensor *two_heads = ones(TG_SHAPE(2, 5, 4));
    assert_raises(tg_attention(x, two_heads, two_heads, NULL), TG_ERROR_SHAPE, "do not divide");
    assert_raises(tg_attention(x, x, two_heads, NULL), TG_ERROR_SHAPE, "[2, 5, 4]");
    assert_raises(tg_attention(VECTOR(1), VECTOR(1), VECTOR(1), NULL), TG_ERROR_SHAPE, "heads");
    assert_raises(tg_attention(x, x, tg_cast(x, TG_BF16), NULL), TG_ERROR_TYPE, "bf16");
    assert_raises(tg_attention(x, NULL, x, NULL), TG_ERROR_ARGUMENT, "attention");
    tg_attention_options options = tg_attention_defaults();
    options.mask = ones(TG_SHAPE(5, 5));
    assert_raises(tg_attention(x, x, x, &options), TG_ERROR_TYPE, "mask", "not bool");
    options.mask = tg_ones(TG_SHAPE(2, 1, 5), TG_BOOL);
    assert_raises(tg_attention(x, x, x, &options), TG_ERROR_SHAPE, "mask", "[3, 5, 5]");
    options.soft_cap = -1;
    assert_raises(tg_attention(x, x, x, &options), TG_ERROR_ARGUMENT, "soft cap -1");
    options.soft_cap = INFINITY;
    assert_raises(tg_attention(x, x, x, &options), TG_ERROR_ARGUMENT, "soft cap inf");
    options.window = 2;
    assert_raises(tg_attention(x, x, x, &options), TG_ERROR_ARGUMENT, "window 2", "causal");
    options.window = -2;
    assert_raises(tg_attention(x, x, x, &options), TG_ERROR_ARGUMENT, "window -2", "negative");
    options.dropout = NAN;
    assert_raises(tg_attention(x, x, x, &options), TG_ERROR_ARGUMENT, "dropout");
    options.valid_keys = 6;
    assert_raises(tg_attention(x, x, x, &options), TG_ERROR_ARGUMENT, "6 keys");

    assert_raises(tg_rotary(x, VECTOR(1, 2, 3), 0), TG_ERROR_SHAPE, "frequencies [3]");
    assert_raises(tg_assign_slice(x, 0, 2, two_heads), TG_ERROR_SHAPE, "position 2 of axis 0");
    assert_raises(tg_assign_slice(x, 0, -1, two_heads), TG_ERROR_SHAPE, "position -1");
    assert_raises(tg_assign_slice(x, 1, 0, two_heads), TG_ERROR_SHAPE, "[2, 5, 4]");
}

static const struct CMUnitTest tests[] = {
    LISTED(heads_of_a_group_share_their_values),
    LISTED(a_fully_masked_row_gives_zeros),
    LISTED(scores_may_be_far_from_zero_and_nan_spreads),
    LISTED(strips_of_queries_add_up_to_the_whole),
    LISTED(dropout_keeps_what_bernoulli_would),
    LISTED(blocks_outside_the_window_are_skipped),
    LISTED(a_window_counts_the_query_itself),
    LISTED(rotary_pairs_the_halves),
    LISTED(a_cache_gives_the_whole_sequence_with_one_plan),
    LISTED(assigning_a_slice_spares_earlier_readers),
    LISTED(splitting_and_merging_heads_costs_no_copy),
    LISTED(bad_arguments_are_named),
};
GROUP(attention, tests);
