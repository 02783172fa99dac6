/* Whole training loops: published figures, steady memory, and weights that failures cannot touch.
 */
#include "tests/support/array_ops.h"
#include "tests/support/classifier.h"
#include "tests/support/core_groups.h"
#include "tests/support/dice.h"

#include <math.h>

static array xorshift_values(uint64_t *stream, tg_shape shape, double scale) {
    array result = array_zeros(shape);
    for (int64_t i = 0; i < result.count; i++) {
        *stream ^= *stream << 13;
        *stream ^= *stream >> 7;
        *stream ^= *stream << 17;
        result.data[i] = ((double)((*stream * 0x2545F4914F6CDD1D) >> 40) * 0x1p-23 - 1) * scale;
    }
    return result;
}

/* The weight's stream starts at SplitMix64's output for the state `seed`, and the bias's at the
 * next output. */
static void make_layer(uint64_t seed, int64_t inputs, int64_t outputs, tg_tensor **parameters) {
    dice seeds = {seed - 0x9E3779B97F4A7C15};
    uint64_t weight_stream = roll_bits(&seeds), bias_stream = roll_bits(&seeds);
    double scale = 1 / sqrt((double)inputs);
    array weight = xorshift_values(&weight_stream, TG_SHAPE(inputs, outputs), scale);
    array bias = xorshift_values(&bias_stream, TG_SHAPE(outputs), scale);
    parameters[0] = watched(tensor_from(array_transpose(weight, 0, 1), TG_F32));
    parameters[1] = watched(tensor_from(bias, TG_F32));
}

/* The example that the fandhe-ai library publishes; PyTorch gives the same losses. */
TEST(a_loop_written_by_hand_gives_the_published_losses) {
    uint64_t stream = 0xC0FFEE;
    tg_tensor *x = tensor_from(xorshift_values(&stream, TG_SHAPE(4, 8), 1), TG_F32);
    tg_tensor *y = tensor_from(xorshift_values(&stream, TG_SHAPE(4, 4), 1), TG_F32);
    tg_tensor *p[4];
    make_layer(0x11111111, 8, 16, p);
    make_layer(0x22222222, 16, 4, p + 2);
    for (int step = 1; step <= 100; step++) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(test_tape);
        tg_tensor *prediction = tg_linear(tg_relu(tg_linear(x, p[0], p[1])), p[2], p[3]);
        tg_tensor *loss = tg_mean(tg_square(tg_sub(prediction, y)));
        tg_gradients *gradients = tg_backward(test_tape, loss);
        for (int i = 0; i < 4; i++)
            tg_assign_add(p[i], tg_mul_scalar(tg_gradient(gradients, p[i]), -0.05));
        tg_realize(p[0]);
        if (step == 1) assert_near(loss, 1e-6, 0.5237394);
        if (step == 100) assert_near(loss, 1e-6, 0.0551543);
        assert_ok(tg_scope_end(scope));
    }
}

TEST(a_steady_loop_stops_growing) {
    allow_tiles_of(6);
    static const tg_count_key keys[] = {TG_COUNT_LIVE_HANDLES, TG_COUNT_LIVE_BYTES,
                                        TG_COUNT_PLANS_BUILT};
    int64_t early[COUNT(keys)];
    classifier model = classifier_new(1);
    assert_ok(classifier_train(&model, 10));
    tg_wait_all();
    for (size_t i = 0; i < COUNT(keys); i++) early[i] = tg_count(keys[i]);
    assert_ok(classifier_train(&model, 990));
    tg_wait_all();
    for (size_t i = 0; i < COUNT(keys); i++) {
        assert_true(early[i] > 0);
        assert_int_equal(tg_count(keys[i]), early[i]);
    }
    classifier_free(&model);
}

TEST(a_bad_label_leaves_the_weights_as_they_were) {
    classifier model = classifier_new(2);
    assert_ok(classifier_train(&model, 3));
    uint64_t before = classifier_fingerprint(&model);
    tg_tensor *labels = VECTOR_OF(TG_I64, 0, 1, 2, 3, 0, CLASSIFIER_CLASSES, 0);
    assert_raises(tg_item(classifier_step(&model, labels)), TG_ERROR_DATA, "row 5");
    assert_int_equal(classifier_fingerprint(&model), before);

    assert_true(isfinite(tg_item(classifier_step(&model, NULL))));
    assert_int_not_equal(classifier_fingerprint(&model), before);
    classifier_free(&model);
}

TEST(a_scale_that_is_not_finite_changes_nothing) {
    static const double scales[] = {NAN, INFINITY, -INFINITY};
    tg_sgd_options sgd = tg_sgd_defaults(0.1);
    sgd.momentum = 0.9;
    sgd.weight_decay = 0.1;
    tg_adam_options adam = tg_adamw_defaults(0.1);
    tg_tensor *p = VECTOR(1, 2, 3, 4, 5), *first = VECTOR(6, 6, 6, 6, 6),
              *second = VECTOR(7, 7, 7, 7, 7), *gradient = VECTOR(1, NAN, 1, INFINITY, 1);
    for (size_t i = 0; i < COUNT(scales); i++) {
        assert_ok(tg_sgd_update(p, gradient, first, tg_scalar(scales[i], TG_F32), &sgd));
        assert_ok(
            tg_adam_update(p, gradient, first, second, tg_scalar(scales[i], TG_F32), 1, &adam));
        assert_values(p, 1, 2, 3, 4, 5);
        assert_all(first, 6, 0);
        assert_all(second, 7, 0);
    }
}

TEST(a_parameter_unused_in_a_step_stays) {
    tg_tensor *p = watched(VECTOR(1)), *other = watched(VECTOR(1));
    tg_sgd_options options = tg_sgd_defaults(0.1);
    for (int step = 1; step <= 2; step++) {
        tg_tape_reset(test_tape);
        tg_gradients *gradients = tg_backward(test_tape, tg_mul_scalar(step == 1 ? p : other, 2));
        assert_int_equal(tg_has_gradient(gradients, p), step == 1);
        assert_ok(tg_sgd_update(p, tg_gradient(gradients, p), NULL, NULL, &options));
        assert_near(p, 1e-6, 0.8);
    }
}

TEST(null_options_are_the_defaults) {
    tg_tensor *p = VECTOR(1);
    assert_ok(tg_sgd_update(p, VECTOR(2), NULL, NULL, NULL));
    assert_near(p, 1e-6, 0.998);
    assert_ok(tg_adam_update(p, VECTOR(2), VECTOR(0), VECTOR(0), NULL, 1, NULL));
    assert_near(p, 1e-6, 0.997);
}

TEST(refilling_a_batch_cannot_race_with_the_last_step) {
    tg_tensor *batch = tg_zeros(TG_SHAPE(5), TG_F32), *total = tg_zeros(TG_SCALAR, TG_F32);
    for (int step = 1; step <= 100; step++) {
        tg_scope scope = tg_scope_begin();
        tg_assign(batch, VECTOR(step, step, step, step, step));
        tg_assign_add(total, tg_sum(batch));
        tg_realize(total);
        assert_ok(tg_scope_end(scope));
    }
    assert_values(total, 5 * 5050);
}

/* The norms are added in a tree. These counts of tensors fill it, or leave its last branches short
 * or empty. */
TEST(the_global_norm_takes_each_tensor_once) {
    enum { MOST = 75 };
    const int counts[] = {0, 1, 2, 8, 9, 64, 65, MOST};
    tg_tensor *tensors[MOST];
    for (size_t c = 0; c < COUNT(counts); c++) {
        double squares = 0;
        for (int t = 0; t < counts[c]; t++) {
            bool is_absent = t % 5 == 0 || t / 8 == 2;
            tensors[t] = is_absent ? NULL : VECTOR(t, 1);
            squares += is_absent ? 0 : t * t + 1;
        }
        assert_near(tg_global_norm(tensors, (size_t)counts[c]), 1e-4, sqrt(squares));
    }
}

static const struct CMUnitTest tests[] = {
    LISTED(a_loop_written_by_hand_gives_the_published_losses),
    LISTED(a_steady_loop_stops_growing),
    LISTED(a_bad_label_leaves_the_weights_as_they_were),
    LISTED(a_scale_that_is_not_finite_changes_nothing),
    LISTED(a_parameter_unused_in_a_step_stays),
    LISTED(null_options_are_the_defaults),
    LISTED(refilling_a_batch_cannot_race_with_the_last_step),
    LISTED(the_global_norm_takes_each_tensor_once),
};
GROUP(training, tests);
