/* Lookups, norms, softmax, dropout and losses: their hard inputs, and their misuse. */
#include "tests/support/core_groups.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#define ZEROS(...) tg_zeros(TG_SHAPE(__VA_ARGS__), TG_F32)
#define IDS(...) VECTOR_OF(TG_I64, __VA_ARGS__)
#define NO_IDS(...) tg_zeros(TG_SHAPE(__VA_ARGS__), TG_I64)

TEST(repeated_ids_add_up) {
    tg_tensor *table = watched(MATRIX(3, 1, 10, 20, 30));
    tg_tensor *rows = tg_embedding(table, IDS(2, 0, 2, 2));
    tg_gradients *gradients = tg_backward_seeded(test_tape, rows, MATRIX(4, 1, 1, 2, 3, 4));
    assert_values(tg_gradient(gradients, table), 2, 0, 8);
    assert_values(rows, 30, 10, 30, 30);
}

TEST(one_id_may_fill_a_batch) {
    allow_tiles_of(2500);
    tg_tensor *sums = tg_scatter_add(ZEROS(3), 0, tg_ones(TG_SHAPE(5001), TG_I32),
                                     tg_ones(TG_SHAPE(5001), TG_F32));
    assert_values(sums, 0, 5001, 0);
}

TEST(an_index_out_of_range_is_named) {
    tg_tensor *table = ZEROS(5, 2), *ids = tg_reshape(IDS(0, 1, 2, 3, 4, 0, 5, 1), TG_SHAPE(2, 4));
    assert_raises(tg_item(tg_sum(tg_embedding(table, ids))), TG_ERROR_DATA, "embedding",
                  "index 5 at position 6", "[5, 2]");
    assert_raises(tg_item(tg_sum(tg_embedding(table, IDS(0, -1)))), TG_ERROR_DATA,
                  "index -1 at position 1");
    assert_raises(tg_item(tg_sum(tg_gather(ZEROS(2, 5), 1, ids))), TG_ERROR_DATA, "gather",
                  "index 5 at position 6", "[2, 5]");
    assert_raises(tg_item(tg_sum(tg_scatter_add(ZEROS(2, 5), 1, ids, ZEROS(2, 4)))), TG_ERROR_DATA,
                  "scatter_add", "index 5 at position 6", "[2, 5]");
    assert_values(tg_embedding(table, IDS(4)), 0, 0);
}

/* A tensor that failed cannot be read, so its NaN must be seen in another way: an update whose
 * scale is not finite leaves the weight as it was. */
static void update_if_finite(tg_tensor *value) {
    tg_tensor *weight = VECTOR(1);
    tg_sgd_options sgd = tg_sgd_defaults(1);
    assert_ok(tg_sgd_update(weight, VECTOR(1), NULL, tg_sum(value), &sgd));
    assert_values(weight, 1);
}

TEST(an_index_out_of_range_gives_nan) {
    tg_tensor *ones = tg_ones(TG_SHAPE(5), TG_F32), *ids = IDS(0, 1, 2, 9, 4);
    update_if_finite(tg_embedding(tg_unsqueeze(ones, 1), ids));
    update_if_finite(tg_scatter_add(ones, 0, ids, ones));
}

static atomic_int additions;

static void count_additions(const char *op_name) {
    additions += strcmp(op_name, "elementwise") == 0;
}

TEST(a_tied_table_gets_one_gradient) {
    configuration counting = current_configuration();
    counting.before_kernel = count_additions;
    restart_with(counting);
    tg_tensor *table = watched(MATRIX(3, 2, 1, 0, 0, 1, 1, 1));
    tg_tensor *logits = tg_linear(tg_embedding(table, IDS(2)), table, NULL);
    tg_gradients *gradients = tg_backward_seeded(test_tape, logits, MATRIX(1, 3, 1, 2, 3));
    additions = 0;
    assert_values(tg_gradient(gradients, table), 1, 1, 2, 2, 7, 8);
    /* Where sums are cut up, their partial results are added too. */
    if (!counting.split && !counting.max_tile && !counting.tiling_seed && !counting.tp_groups &&
        !counting.spreads_all)
        assert_int_equal(additions > 0, counting.unfused);
}

TEST(a_large_mean_does_not_spoil_a_variance) {
    tg_tensor *x = VECTOR(40000, 40001, 40002, 40003);
    assert_near(tg_layer_norm(x, NULL, NULL, 1e-5), 1e-4, -1.3416, -0.4472, 0.4472, 1.3416);
    assert_near(tg_batch_norm(tg_unsqueeze(x, 1), NULL, NULL, NULL, NULL, NULL), 1e-4, -1.3416,
                -0.4472, 0.4472, 1.3416);
    assert_near(tg_variance(x), 1e-6, 5.0 / 3);
    assert_values(tg_variance(VECTOR(1)), NAN);
}

TEST(a_norm_may_have_a_zero_weight) {
    tg_tensor *x = watched(VECTOR(3, 4)), *w = watched(VECTOR(0, 1));
    tg_gradients *gradients = tg_backward(test_tape, tg_sum(tg_rms_norm(x, w, 0)));
    assert_near(tg_gradient(gradients, w), 1e-4, 0.8485, 1.1314);
    assert_near(tg_gradient(gradients, x), 1e-4, -0.1358, 0.1018);
}

/* In bf16, 1001 cannot be held, and a running sum of ones stops at 256. */
TEST(narrow_activations_give_wide_gradients) {
    allow_tiles_of(300);
    tg_tensor *x = tg_expand(VECTOR_OF(TG_BF16, -2, 2), TG_SHAPE(1001, 2));
    tg_tensor *w = watched(VECTOR(1, 3)), *b = watched(VECTOR(0, 0));
    tg_tensor *y = tg_layer_norm(x, w, b, 0);
    assert_int_equal(tg_dtype_of(y), TG_BF16);
    tg_gradients *gradients = tg_backward(test_tape, tg_sum(y));
    assert_values(tg_gradient(gradients, w), -1001, 1001);
    assert_values(tg_gradient(gradients, b), 1001, 1001);
}

TEST(batch_norm_keeps_running_statistics) {
    tg_tensor *x = MATRIX(4, 2, 1, 0, 2, 0, 3, 0, 6, 8), *mean = VECTOR(1, 0), *var = VECTOR(1, 2);
    tg_batch_norm_options options = tg_batch_norm_defaults();
    options.momentum = 0.25;
    options.eps = 0;
    tg_batch_norm(watched(x), NULL, NULL, mean, var, &options);
    options.training = false;
    assert_near(tg_batch_norm(MATRIX(1, 2, 1.5, 0), NULL, NULL, mean, var, &options), 1e-6, 0,
                -0.5 / sqrt(5.5));
    assert_near(mean, 1e-6, 1.5, 0.5);
    assert_near(var, 1e-6, 0.75 + 0.25 * 14 / 3, 5.5);
}

TEST(softmax_takes_masked_and_distant_logits) {
    tg_tensor *masked = VECTOR(-INFINITY, -INFINITY, 0, 0);
    assert_values(tg_softmax(masked, 0), 0, 0, 0.5, 0.5);
    assert_near(tg_log_softmax(masked, 0), 1e-6, -INFINITY, -INFINITY, -log(2), -log(2));
    tg_tensor *distant = MATRIX(2, 2, -20000, -20000, 20000, 20000);
    assert_all(tg_softmax(distant, 1), 0.5, 0);
    assert_all(tg_log_softmax(distant, 1), -log(2), 1e-6);
    assert_values(tg_softmax(MATRIX(2, 2, -INFINITY, -INFINITY, 0, NAN), 1), NAN, NAN, NAN, NAN);
    allow_tiles_of(100);
    assert_all(tg_softmax(tg_zeros(TG_SHAPE(512), TG_BF16), 0), 1.0 / 512, 0);
}

/* The first row of the Hessian of y[0]. */
static tg_tensor *curvature(tg_tensor *y, tg_tensor *x) {
    tg_tensor *slopes = gradient_of(tg_slice(y, 0, 0, 1, 1), x);
    return gradient_of(tg_slice(slopes, 0, 0, 1, 1), x);
}

/* With two classes softmax is the sigmoid s, here 3/4, of their difference. */
TEST(softmax_has_second_derivatives) {
    tg_tensor *x = watched(VECTOR(log(3), 0));
    assert_near(curvature(tg_softmax(x, 0), x), 1e-6, -3.0 / 32, 3.0 / 32);
    assert_near(curvature(tg_log_softmax(x, 0), x), 1e-6, -3.0 / 16, 3.0 / 16);
    assert_near(curvature(tg_square(tg_softmax(x, 0)), x), 1e-6, -9.0 / 128, 9.0 / 128);
    double expected = 2.0 / 16 - 2 * log(0.75) * 3 / 16;
    assert_near(curvature(tg_square(tg_log_softmax(x, 0)), x), 1e-6, expected, -expected);
}

TEST(average_pooling_has_second_derivatives) {
    tg_tensor *x = watched(VECTOR(1, 2, 3, 4));
    tg_tensor *mean = tg_average_pool2d(tg_reshape(x, TG_SHAPE(1, 1, 2, 2)), NULL);
    assert_all(curvature(tg_flatten(tg_square(mean), 0), x), 0.125, 0);
}

TEST(binary_cross_entropy_takes_any_logit) {
    tg_tensor *x = watched(VECTOR(0, -1000, 1000, 30));
    tg_loss_options each = tg_loss_defaults();
    each.reduction = TG_REDUCE_NONE;
    tg_tensor *losses = tg_binary_cross_entropy_with(x, VECTOR(1, 1, 0, 1), &each);
    assert_near(losses, 1e-6, log(2), 1000, 1000, 0);
    assert_near(tg_slice(losses, 0, 3, 4, 1), 1e-19, exp(-30));
    assert_near(gradient_of(tg_sum(losses), x), 1e-6, -0.5, -1, 1, 0);
    assert_near(curvature(losses, x), 1e-6, 0.25, 0, 0, 0);
}

TEST(dropout_differentiates_the_mask_that_it_drew) {
    tg_seed(1);
    tg_tensor *x = watched(tg_ones(TG_SHAPE(64), TG_F32)), *y = tg_dropout(NULL, x, 0.5);
    tg_tensor *loss = tg_sum(y);
    array slopes = array_from(gradient_of(loss, x));
    assert_array(y, slopes, 0);
    assert_in_range((int)tg_item(loss), 2 * 16, 2 * 48);
}

static double times_factor(void *factor, double x) {
    return x * *(const double *)factor;
}

TEST(a_c_function_runs_on_the_cpu_or_is_refused) {
    double factors[] = {2, 10};
    tg_tensor *x = watched(VECTOR(1, 2, 3, 4, 5));
    assert_raises(tg_map_elements(x, NULL, NULL), TG_ERROR_ARGUMENT, "map_elements", "NULL");
    assert_raises(tg_backward(test_tape, tg_sum(tg_map_elements(x, times_factor, factors))),
                  TG_ERROR_ARGUMENT, "map_elements", "no gradient");
    if (current_configuration().cpus == 0) {
        assert_raises(tg_realize(tg_map_elements(x, times_factor, factors)), TG_ERROR_DEVICE,
                      "map_elements", "no CPU worker");
        assert_values(tg_neg(x), -1, -2, -3, -4, -5);
        return;
    }
    for (size_t i = 0; i < COUNT(factors); i++)
        assert_values(tg_sum(tg_map_elements(tg_neg(x), times_factor, &factors[i])),
                      -15 * factors[i]);
}

TEST(like_and_fill_draw_as_the_plain_forms_do) {
    tg_shape shape = TG_SHAPE(3, 5);
    tg_seed(7);
    array expected[] = {array_from(tg_uniform(NULL, shape, 1, 3, TG_F64)),
                        array_from(tg_normal(NULL, shape, 1, 3, TG_F64)),
                        array_from(tg_bernoulli(NULL, shape, 0.4, TG_F64))};
    /* These ids are out of range, so the test would fail if the values of `like` were read. */
    tg_tensor *like = tg_embedding(ZEROS(1, 5), IDS(7, 7, 7));
    tg_seed(7);
    assert_array(tg_uniform_like(NULL, like, 1, 3, TG_F64), expected[0], 0);
    assert_array(tg_normal_like(NULL, like, 1, 3, TG_F64), expected[1], 0);
    assert_array(tg_bernoulli_like(NULL, like, 0.4, TG_F64), expected[2], 0);

    tg_tensor *target = tg_zeros(shape, TG_F64);
    tg_seed(7);
    assert_ok(tg_fill_uniform(NULL, target, 1, 3));
    assert_array(target, expected[0], 0);
    assert_ok(tg_fill_normal(NULL, target, 1, 3));
    assert_array(target, expected[1], 0);
    assert_ok(tg_fill_bernoulli(NULL, target, 0.4));
    assert_raises(tg_fill_uniform(NULL, target, 3, 1), TG_ERROR_ARGUMENT, "uniform");
    assert_raises(tg_fill_normal(NULL, NULL, 0, 1), TG_ERROR_ARGUMENT, "normal", "NULL");
    assert_raises(tg_fill_normal(NULL, IDS(1), 0, 1), TG_ERROR_TYPE, "normal", "i64");
    assert_array(target, expected[2], 0);
}

TEST(lookups_refuse_what_does_not_fit) {
    tg_tensor *x = ZEROS(2, 3), *ids = NO_IDS(2, 1);
    assert_raises(tg_embedding(ZEROS(4), ids), TG_ERROR_SHAPE, "embedding", "[4]", "[2, 1]");
    assert_raises(tg_embedding(ZEROS(0, 4), ids), TG_ERROR_SHAPE, "embedding", "[0, 4]");
    assert_raises(tg_embedding(x, NO_IDS(1, 1, 1, 1, 1, 1, 1, 1)), TG_ERROR_SHAPE, "embedding");
    assert_raises(tg_embedding(x, x), TG_ERROR_TYPE, "embedding", "[2, 3]", "f32");
    assert_raises(tg_embedding(NULL, ids), TG_ERROR_ARGUMENT, "embedding", "NULL");
    assert_raises(tg_embedding(x, NULL), TG_ERROR_ARGUMENT, "embedding", "NULL");
    assert_raises(tg_gather(x, 2, ids), TG_ERROR_SHAPE, "gather", "[2, 3]");
    assert_raises(tg_gather(x, 1, NO_IDS(2)), TG_ERROR_SHAPE, "gather", "[2]", "[2, 3]");
    assert_raises(tg_gather(x, 1, NO_IDS(3, 1)), TG_ERROR_SHAPE, "gather", "[3, 1]", "[2, 3]");
    assert_raises(tg_gather(ZEROS(2, 0), 1, ids), TG_ERROR_SHAPE, "gather", "[2, 0]");
    assert_raises(tg_gather(x, 1, tg_less(x, x)), TG_ERROR_TYPE, "gather", "bool");
    assert_raises(tg_scatter_add(x, 1, ids, x), TG_ERROR_SHAPE, "scatter_add", "[2, 1]", "[2, 3]");
    assert_raises(tg_scatter_add(x, 1, ids, ids), TG_ERROR_TYPE, "scatter_add", "f32", "i64");
    assert_raises(tg_scatter_add(x, 1, ids, NULL), TG_ERROR_ARGUMENT, "scatter_add", "NULL");
}

TEST(norms_refuse_what_does_not_fit) {
    tg_tensor *x = ZEROS(2, 3), *w = ZEROS(3), *two = ZEROS(2);
    assert_raises(tg_layer_norm(x, two, NULL, 0), TG_ERROR_SHAPE, "layer_norm", "[2]", "[2, 3]");
    assert_raises(tg_layer_norm(x, w, x, 0), TG_ERROR_SHAPE, "layer_norm", "bias", "[2, 3]");
    assert_raises(tg_layer_norm(w, x, NULL, 0), TG_ERROR_SHAPE, "layer_norm", "[3]", "[2, 3]");
    assert_raises(tg_layer_norm(tg_sum(x), NULL, NULL, 0), TG_ERROR_SHAPE, "layer_norm", "[]");
    assert_raises(tg_layer_norm(NULL, w, w, 0), TG_ERROR_ARGUMENT, "layer_norm", "NULL");
    assert_raises(tg_rms_norm(x, tg_cast(w, TG_F64), 0), TG_ERROR_TYPE, "rms_norm", "f64", "[3]");
    assert_raises(tg_rms_norm(IDS(1), NULL, 0), TG_ERROR_TYPE, "rms_norm", "i64");
    assert_raises(tg_rms_norm(x, w, -1), TG_ERROR_ARGUMENT, "rms_norm", "eps");
    assert_raises(tg_rms_norm(x, w, NAN), TG_ERROR_ARGUMENT, "rms_norm", "eps");

    assert_raises(tg_batch_norm(w, NULL, NULL, NULL, NULL, NULL), TG_ERROR_SHAPE, "batch_norm",
                  "[3]");
    assert_raises(tg_batch_norm(x, w, w, w, two, NULL), TG_ERROR_SHAPE, "running variance", "[2]",
                  "[2, 3]");
    assert_raises(tg_batch_norm(ZEROS(1, 3), w, w, NULL, NULL, NULL), TG_ERROR_SHAPE, "two values",
                  "[1, 3]");
    assert_raises(tg_batch_norm(x, w, w, w, NULL, NULL), TG_ERROR_ARGUMENT, "variance is NULL");
    tg_batch_norm_options options = tg_batch_norm_defaults();
    options.training = false;
    assert_raises(tg_batch_norm(x, w, w, NULL, NULL, &options), TG_ERROR_ARGUMENT, "mean is NULL");
    options.momentum = 2;
    assert_raises(tg_batch_norm(x, w, w, w, w, &options), TG_ERROR_ARGUMENT, "momentum");
}

TEST(the_rest_refuse_what_does_not_fit) {
    tg_tensor *x = ZEROS(2, 3);
    assert_raises(tg_softmax(x, 2), TG_ERROR_SHAPE, "softmax", "[2, 3]");
    assert_raises(tg_log_softmax(IDS(1), 0), TG_ERROR_TYPE, "log_softmax", "i64");
    assert_raises(tg_variance_over(x, TG_AXES(-3), false, 1), TG_ERROR_SHAPE, "variance", "[2, 3]");
    assert_raises(tg_variance_over(x, TG_AXES(0), false, NAN), TG_ERROR_ARGUMENT, "variance");
    assert_raises(tg_dropout(NULL, x, 1.5), TG_ERROR_ARGUMENT, "dropout", "1.5");
    assert_raises(tg_dropout(NULL, x, NAN), TG_ERROR_ARGUMENT, "dropout");
    assert_raises(tg_dropout(NULL, IDS(1), 0.5), TG_ERROR_TYPE, "dropout", "i64");
    assert_raises(tg_average_pool2d(x, NULL), TG_ERROR_SHAPE, "average_pool2d", "[2, 3]");
    assert_raises(tg_mean_squared_error(ZEROS(2, 1), ZEROS(2)), TG_ERROR_SHAPE,
                  "mean_squared_error", "[2, 1]", "[2]");
    assert_raises(tg_binary_cross_entropy(x, NULL), TG_ERROR_ARGUMENT, "binary_cross_entropy",
                  "NULL");
    tg_loss_options options = tg_loss_defaults();
    options.reduction = (tg_reduction)3;
    assert_raises(tg_mean_squared_error_with(x, x, &options), TG_ERROR_ARGUMENT, "reduction");
}

static const struct CMUnitTest tests[] = {
    LISTED(repeated_ids_add_up),
    LISTED(one_id_may_fill_a_batch),
    LISTED(an_index_out_of_range_is_named),
    LISTED(an_index_out_of_range_gives_nan),
    LISTED(a_tied_table_gets_one_gradient),
    LISTED(a_large_mean_does_not_spoil_a_variance),
    LISTED(a_norm_may_have_a_zero_weight),
    LISTED(narrow_activations_give_wide_gradients),
    LISTED(batch_norm_keeps_running_statistics),
    LISTED(softmax_takes_masked_and_distant_logits),
    LISTED(softmax_has_second_derivatives),
    LISTED(average_pooling_has_second_derivatives),
    LISTED(binary_cross_entropy_takes_any_logit),
    LISTED(dropout_differentiates_the_mask_that_it_drew),
    LISTED(a_c_function_runs_on_the_cpu_or_is_refused),
    LISTED(like_and_fill_draw_as_the_plain_forms_do),
    LISTED(lookups_refuse_what_does_not_fit),
    LISTED(norms_refuse_what_does_not_fit),
    LISTED(the_rest_refuse_what_does_not_fit),
};
GROUP(layers, tests);
