#include <math.h>

#include "tests/io/support.h"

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
        SCOPED_TEST(a_negative_size_fails_the_layer),
    };
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
