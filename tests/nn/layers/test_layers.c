/* The built-in layers: embeddings, norms, dropout, pooling and attention. */
#include <math.h>

#include "tests/support/files.h"

static void an_embedding_starts_as_normal_and_looks_up_rows(void **state) {
    (void)state;
    tg_module *layer = tg_embedding_layer(200, 100, NULL);
    tg_tensor *table = tg_module_tensor(layer, "weight");
    assert_close(tg_item(tg_variance(table)), 1, 0.05);
    tg_tensor *rows = tg_forward(layer, tg_full(TG_SHAPE(2, 3), 199, TG_I32));
    assert_close(tg_at(rows, TG_AXES(1, 2, 7)), tg_at(table, TG_AXES(199, 7)), 0);
    tg_module_free(layer);
}

static void row_norms_start_plain_and_use_their_parameters(void **state) {
    (void)state;
    tg_module *layer = tg_layer_norm_layer(TG_SHAPE(2, 2), 0, NULL);
    tg_tensor *x = FLOATS(TG_SHAPE(1, 2, 2), 1, 1, 7, 7);
    ASSERT_VALUES(tg_forward(layer, x), 1e-6, -1, -1, 1, 1);
    tg_fill(tg_module_tensor(layer, "weight"), 2);
    tg_fill(tg_module_tensor(layer, "bias"), 10);
    ASSERT_VALUES(tg_forward(layer, x), 1e-6, 8, 8, 12, 12);
    tg_module_free(layer);

    layer = tg_rms_norm_layer(TG_SHAPE(2), 15, NULL);
    ASSERT_VALUES(tg_forward(layer, x), 1e-6, 0.25, 0.25, 0.875, 0.875);
    tg_dict *parameters = tg_module_parameters(layer, NULL);
    assert_int_equal(tg_dict_size(parameters), 1);
    tg_dict_free(parameters);
    tg_module_free(layer);
}

static void batch_norm_learns_its_statistics_only_in_training(void **state) {
    (void)state;
    tg_batch_norm_options settings = tg_batch_norm_defaults();
    settings.eps = 0;
    tg_module *layer = tg_batch_norm_layer(1, &settings, NULL);
    tg_tape *tape = tg_tape_new();
    tg_tensor *x = FLOATS(TG_SHAPE(2, 1), 8, 12);
    for (int step = 0; step < 2; step++) {
        tg_tape_reset(tape);
        tg_tensor *y = tg_forward(layer, x);
        tg_gradients *gradients = tg_backward(tape, tg_sum(tg_mul(y, x)));
        ASSERT_VALUES(tg_gradient(gradients, tg_module_tensor(layer, "weight")), 1e-6, 4);
        ASSERT_VALUES(y, 1e-6, -1, 1);
    }
    tg_module_set_training(layer, false);
    ASSERT_VALUES(tg_forward(layer, x), 1e-5, 6.1 / sqrt(2.33), 10.1 / sqrt(2.33));
    ASSERT_VALUES(tg_module_tensor(layer, "running_mean"), 1e-6, 1.9);
    ASSERT_VALUES(tg_module_tensor(layer, "running_var"), 1e-6, 2.33);
    assert_false(tg_is_trainable(tg_module_tensor(layer, "running_mean")));
    tg_tape_free(tape);
    tg_module_free(layer);
}

static void dropout_acts_only_in_training(void **state) {
    (void)state;
    tg_module *layer = tg_dropout_layer(0.75);
    tg_tensor *ones = tg_ones(TG_SHAPE(40000), TG_F32), *y = tg_forward(layer, ones);
    ASSERT_VALUES(tg_max(y), 0, 4);
    ASSERT_VALUES(tg_mean(y), 0.05, 1);
    tg_module_set_training(layer, false);
    uint64_t calls = tg_generator_get_state(NULL).calls;
    ASSERT_VALUES(tg_min(tg_forward(layer, ones)), 0, 1);
    assert_int_equal(tg_generator_get_state(NULL).calls, calls);
    tg_module_free(layer);
    assert_null(tg_dropout_layer(-0.5));
    assert_raised(TG_ERROR_ARGUMENT, "-0.5");
}

static void average_pooling_takes_each_windows_mean(void **state) {
    (void)state;
    tg_module *layer = tg_average_pool2d_layer(NULL);
    ASSERT_VALUES(tg_forward(layer, FLOATS(TG_SHAPE(1, 1, 2, 4), 1, 2, 3, 4, 5, 6, 7, 8)), 0, 3.5,
                  5.5);
    tg_module_free(layer);
}

enum { WIDTH = 8, HEADS = 4, HEAD_WIDTH = WIDTH / HEADS };

static tg_tensor *columns_of_head(tg_module *layer, const char *projection, tg_tensor *x,
                                  int64_t head) {
    return tg_slice(tg_forward(tg_module_child(layer, projection), x), -1, head * HEAD_WIDTH,
                    (head + 1) * HEAD_WIDTH, 1);
}

/* Compares with one head at a time, from products and a softmax. */
static void assert_attends(tg_tensor *actual, tg_module *layer, tg_tensor *x, tg_tensor *source,
                           tg_tensor *visible, int64_t groups) {
    tg_tensor *heads[HEADS];
    for (int64_t h = 0; h < HEADS; h++) {
        int64_t group = h * groups / HEADS;
        tg_tensor *keys = tg_transpose(columns_of_head(layer, "key", source, group), -1, -2);
        tg_tensor *scores = tg_mul_scalar(tg_matmul(columns_of_head(layer, "query", x, h), keys),
                                          1 / sqrt(HEAD_WIDTH));
        tg_tensor *weights =
            tg_softmax(tg_where(visible, scores, tg_scalar(-INFINITY, TG_F32)), -1);
        heads[h] = tg_matmul(weights, columns_of_head(layer, "value", source, group));
    }
    tg_tensor *expected = tg_forward(tg_module_child(layer, "output"), tg_concat(heads, HEADS, -1));
    assert_true(tg_shape_equal(tg_shape_of(actual), tg_shape_of(x)));
    ASSERT_VALUES(tg_max(tg_abs(tg_sub(actual, expected))), 1e-5, 0);
}

static void attention_takes_a_source_and_a_mask(void **state) {
    (void)state;
    tg_module *layer = tg_attention_layer(WIDTH, HEADS, NULL, NULL);
    tg_tensor *x = tg_normal(NULL, TG_SHAPE(2, 3, WIDTH), 0, 2, TG_F32);
    tg_tensor *source = tg_normal(NULL, TG_SHAPE(2, 5, WIDTH), 0, 2, TG_F32);
    tg_tensor *mask = tg_logical_not(tg_eye(3, 5, TG_BOOL));
    assert_attends(tg_forward(layer, x), layer, x, x, tg_scalar(1, TG_BOOL), HEADS);
    assert_attends(tg_forward_with(layer, (tg_tensor *[]){x, source, mask}, 3), layer, x, source,
                   mask, HEADS);
    tg_forward(layer, tg_zeros(TG_SHAPE(WIDTH), TG_F32));
    assert_raised(TG_ERROR_SHAPE, "[8]");
    tg_forward(layer, tg_zeros(TG_SHAPE(3, 7), TG_F32));
    assert_raised(TG_ERROR_SHAPE, "[3, 7]");
    tg_module_free(layer);
}

static void attention_follows_its_settings(void **state) {
    (void)state;
    tg_attention_layer_options settings = {sizeof settings, .causal = true, .groups = 2,
                                           .dropout = 1};
    tg_layer_options options = tg_layer_defaults();
    options.bias = false;
    options.own_seed = true;
    tg_module *layer = tg_attention_layer(WIDTH, HEADS, &settings, &options);
    assert_true(tg_item(tg_sum(tg_module_tensor(layer, "key.weight"))) !=
                tg_item(tg_sum(tg_module_tensor(layer, "value.weight"))));
    tg_tensor *x = tg_normal(NULL, TG_SHAPE(5, WIDTH), 0, 2, TG_F32);
    ASSERT_VALUES(tg_max(tg_abs(tg_forward(layer, x))), 0, 0);
    tg_module_set_training(layer, false);
    tg_tensor *positions = tg_arange(0, 5, 1, TG_I64);
    assert_attends(tg_forward(layer, x), layer, x, x,
                   tg_less_equal(positions, tg_unsqueeze(positions, 1)), 2);
    tg_module_free(layer);

    assert_null(tg_attention_layer(WIDTH, 3, NULL, NULL));
    assert_raised(TG_ERROR_SHAPE, "3 heads");
    assert_null(tg_attention_layer(WIDTH, 1, &settings, NULL));
    assert_raised(TG_ERROR_SHAPE, "2 groups");
}

static void a_negative_size_fails_the_layer(void **state) {
    (void)state;
    assert_null(tg_embedding_layer(-1, 4, NULL));
    assert_raised(TG_ERROR_SHAPE, "-1");
    assert_null(tg_layer_norm_layer(TG_SHAPE(-2), 0, NULL));
    assert_raised(TG_ERROR_SHAPE, "-2");
    assert_null(tg_batch_norm_layer(-3, NULL, NULL));
    assert_raised(TG_ERROR_SHAPE, "-3");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(an_embedding_starts_as_normal_and_looks_up_rows),
        SCOPED_TEST(row_norms_start_plain_and_use_their_parameters),
        SCOPED_TEST(batch_norm_learns_its_statistics_only_in_training),
        SCOPED_TEST(dropout_acts_only_in_training),
        SCOPED_TEST(average_pooling_takes_each_windows_mean),
        SCOPED_TEST(attention_takes_a_source_and_a_mask),
        SCOPED_TEST(attention_follows_its_settings),
        SCOPED_TEST(a_negative_size_fails_the_layer),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
