/* Micro-batches and recomputation may change memory and time, and nothing else. */
#include "tests/support/core_groups.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 7, ROWS = 24, WIDTH = 16, HIDDEN = 64, LAYERS = 9, STEPS = 2 };

typedef struct {
    array weights;
    double loss;
    int64_t bytes;
    int products;
} result;

static atomic_int products;

static void count_products(const char *op_name) {
    products += strcmp(op_name, "matmul") == 0;
}

static tg_tensor *block(tg_tensor *x, tg_tensor *const *weights, bool centres) {
    tg_tensor *h = tg_gelu(tg_linear(x, weights[0], NULL));
    h = tg_mul(h, tg_bernoulli(NULL, tg_shape_of(h), 0.75, TG_F32));
    if (centres) h = tg_sub(h, tg_mean_over(h, TG_AXES(0), true));
    return tg_add(x, tg_linear(h, weights[1], NULL));
}

/* A residual network with dropout and, if `centres` is set, a statistic of the whole batch. */
static tg_status train(bool centres, result *trained) {
    tg_scope whole = tg_scope_begin();
    tg_seed(5);
    tg_tensor *weights[2 * LAYERS];
    for (int w = 0; w < 2 * LAYERS; w++) {
        tg_shape shape = w % 2 ? TG_SHAPE(WIDTH, HIDDEN) : TG_SHAPE(HIDDEN, WIDTH);
        tg_set_trainable(weights[w] = tg_normal(NULL, shape, 0, 0.1, TG_F32), true);
    }
    tg_tensor *loss = NULL;
    for (int step = 0; step < STEPS && tg_error() == TG_OK; step++) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(test_tape);
        tg_tensor *x = tg_normal(NULL, TG_SHAPE(SAMPLES, ROWS, WIDTH), 0, 1, TG_F32);
        for (int l = 0; l < LAYERS; l++) x = block(x, &weights[2 * l], centres && l == 1);
        /* A third of the rows are ignored, so that micro-batches have unequal shares of the mean.
         */
        tg_tensor *labels = tg_random_integers(NULL, TG_SHAPE(SAMPLES, ROWS), 0, 3, TG_I64);
        tg_cross_entropy_options options = tg_cross_entropy_defaults();
        options.ignored_label = 2;
        loss = tg_cross_entropy_with(x, labels, &options);
        tg_gradients *gradients = tg_backward(test_tape, loss);
        tg_sgd_options sgd = tg_sgd_defaults(0.5);
        for (int w = 0; w < 2 * LAYERS; w++)
            tg_sgd_update(weights[w], tg_gradient(gradients, weights[w]), NULL, NULL, &sgd);
        tg_realize(loss);
        tg_scope_return(scope, loss);
    }
    if (tg_error() != TG_OK) return tg_scope_end(whole);
    trained->loss = tg_item(loss);
    trained->bytes = tg_count(TG_COUNT_LIVE_BYTES);
    trained->weights = array_from(weights[0]);
    tg_wait_all();
    trained->products = products;
    return tg_scope_end(whole);
}

static tg_status train_within(int64_t micro_batch, int64_t memory, bool centres, result *trained) {
    configuration changed = current_configuration();
    changed.micro_batch = micro_batch;
    changed.memory = memory;
    changed.before_kernel = count_products;
    restart_with(changed);
    products = 0;
    return train(centres, trained);
}

static void assert_same_training(const result *actual, const result *expected) {
    assert_true(is_close(actual->loss, expected->loss, 1e-5));
    assert_array(tensor_from(actual->weights, TG_F32), expected->weights, 1e-5);
}

TEST(uneven_micro_batches_give_the_whole_batch) {
    for (int centres = 0; centres < 2; centres++) {
        result whole, sliced;
        assert_ok(train_within(0, 0, centres, &whole));
        assert_ok(train_within(2, 0, centres, &sliced));
        assert_same_training(&sliced, &whole);
        assert_true(sliced.bytes < whole.bytes * (centres ? 0.8 : 0.6));
    }
}

TEST(half_the_memory_is_enough) {
    result whole, limited;
    assert_ok(train_within(0, 0, false, &whole));
    assert_ok(train_within(0, whole.bytes / 2, false, &limited));
    assert_same_training(&limited, &whole);
    assert_true(limited.bytes <= whole.bytes / 2);
}

/* How far the light ops' recomputation alone goes depends on the processor's rates, so the limit is
 * lowered until products are recomputed too. A planner that never does so ends in a refusal. */
TEST(without_micro_batches_it_recomputes_the_same_dropout) {
    result whole;
    assert_ok(train_within(SAMPLES, 0, false, &whole));
    result limited = whole;
    while (limited.products <= whole.products) {
        int64_t memory = limited.bytes * 8 / 10;
        assert_ok(train_within(SAMPLES, memory, false, &limited));
        assert_same_training(&limited, &whole);
        assert_true(limited.bytes <= memory);
    }
    assert_true(limited.bytes <= whole.bytes / 2);
}

TEST(too_little_is_refused_with_a_size_that_works) {
    result trained;
    assert_status(train_within(0, 64 << 10, false, &trained), TG_ERROR_MEMORY);
    assert_int_equal(products, 0);
    const char *needed = strstr(tg_error_message(), "needs ");
    assert_non_null(needed);
    double mebibytes = strtod(needed + strlen("needs "), NULL);
    assert_ok(train_within(0, (int64_t)((mebibytes + 0.1) * 0x1p20), false, &trained));
}

static const struct CMUnitTest tests[] = {
    LISTED(uneven_micro_batches_give_the_whole_batch),
    LISTED(half_the_memory_is_enough),
    LISTED(without_micro_batches_it_recomputes_the_same_dropout),
    LISTED(too_little_is_refused_with_a_size_that_works),
};
GROUP_RUN_ONCE(memory, tests);
