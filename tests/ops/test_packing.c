/* Rows that are packed with several examples: the properties of attention and rotary positions that
 * a row of the op harness cannot express. */
#include "tests/support/array_ops.h"
#include "tests/support/core_groups.h"
#include "tests/support/dice.h"

#include <math.h>
#include <string.h>

/* On a GPU, bf16 heads of this width take our fused kernels, and f32 ones the strips. */
enum { WIDTH = 8 };
static const tg_dtype dtypes[] = {TG_F32, TG_BF16};

static tg_tensor *drawn(tg_shape shape, tg_dtype dtype) {
    return tensor_from(array_from(tg_normal(NULL, shape, 0, 1, dtype)), dtype);
}

/* Each row has two examples. The second starts at `split` in the first row, and one later in each
 * further row. */
static array two_examples(int64_t rows, int64_t length, int64_t split) {
    array first_keys = array_zeros(TG_SHAPE(rows, length));
    for (int64_t i = 0; i < first_keys.count; i++) {
        int64_t second = split + i / length;
        first_keys.data[i] = i % length < second ? 0 : (double)second;
    }
    return first_keys;
}

static tg_tensor *attend(tg_tensor *q, tg_tensor *k, tg_tensor *v, tg_tensor *first_keys) {
    tg_attention_options options = tg_attention_defaults();
    options.causal = true;
    options.first_keys = first_keys;
    return tg_attention(q, k, v, &options);
}

static tg_tensor *turn(tg_tensor *x, tg_tensor *positions) {
    tg_rotary_options options = tg_rotary_defaults();
    options.positions = positions;
    return tg_rotary_with(x, VECTOR(1, 0.1), &options);
}

TEST(a_query_sees_from_its_first_key_to_itself) {
    tg_tensor *x = tg_zeros(TG_SHAPE(1, 5, 1), TG_F32);
    tg_tensor *v = shaped(TG_SHAPE(1, 5, 1), NUMBERS(2, 4, 9, 16, 32));
    assert_near(attend(x, x, v, VECTOR_OF(TG_I32, 0, 0, 0, 3, 3)), 1e-5, 2, 3, 5, 16, 24);
}

static bool has_nan(tg_tensor *x, int64_t first_row, int64_t end_row) {
    array rows = array_slice(array_from(x), 2, first_row, end_row, 1);
    for (int64_t i = 0; i < rows.count; i++)
        if (isnan(rows.data[i])) return true;
    return false;
}

/* A kernel that only masked the scores between examples would multiply a NaN by a weight of 0, and
 * so spread it to the other example. Every path skips blocks of 64 queries and 64 keys. */
TEST(blocks_between_examples_are_skipped) {
    enum { SPLIT = 128, LENGTH = 270 };
    const tg_shape shape = TG_SHAPE(1, 1, LENGTH, WIDTH);
    allow_tiles_of(LENGTH);
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        for (int spoiled = 0; spoiled < 2; spoiled++) {
            tg_tape_reset(test_tape);
            tg_tensor *x[4];
            for (size_t i = 0; i < COUNT(x); i++) {
                array values = array_full(shape, 1);
                for (int64_t row = 0; row < LENGTH; row++)
                    if ((row >= SPLIT) == spoiled) values.data[row * WIDTH] = NAN;
                x[i] = watched(tensor_from(values, dtypes[d]));
            }
            tg_tensor *y =
                attend(x[0], x[1], x[2], tensor_from(two_examples(1, LENGTH, SPLIT), TG_I32));
            tg_gradients *gradients = tg_backward_seeded(test_tape, y, x[3]);
            for (int i = 0; i < 4; i++) {
                tg_tensor *result = i < 3 ? tg_gradient(gradients, x[i]) : y;
                assert_int_equal(has_nan(result, 0, SPLIT), !spoiled);
                assert_int_equal(has_nan(result, SPLIT, LENGTH), spoiled);
            }
        }
    }
}

/* The sum of squares of a small layer's result. NULL first keys mean one example in each row. */
static tg_tensor *loss_of(tg_tensor *x, tg_tensor *weight, tg_tensor *first_keys) {
    int64_t rows = tg_dim(x, 0), length = tg_dim(x, 1);
    tg_tensor *positions =
        first_keys ? tg_sub(tg_arange(0, (double)length, 1, TG_I32), first_keys) : NULL;
    tg_tensor *projected = tg_reshape(tg_linear(x, weight, NULL), TG_SHAPE(rows, length, 2, 4));
    tg_tensor *heads = turn(tg_transpose(projected, 1, 2), positions);
    /* The values turn too, so that the result depends on positions and not just on distances. */
    return tg_sum(tg_square(tg_add_scalar(attend(heads, heads, heads, first_keys), 1)));
}

enum { ROWS = 4, TOKENS = 7 };

static array packed_gradient(array x, tg_tensor *weight, int64_t split) {
    tg_tape_reset(test_tape);
    tg_tensor *first_keys = tensor_from(two_examples(ROWS, TOKENS, split), TG_I32);
    return array_from(gradient_of(loss_of(tensor_from(x, TG_F32), weight, first_keys), weight));
}

static tg_tensor *gradient_of_each_alone(array x, tg_tensor *weight, int64_t split) {
    tg_tape_reset(test_tape);
    tg_tensor *loss = tg_zeros(TG_SCALAR, TG_F32);
    for (int64_t row = 0; row < ROWS; row++) {
        const int64_t ends[] = {0, split + row, TOKENS};
        for (int e = 0; e < 2; e++) {
            array example =
                array_slice(array_slice(x, 0, row, row + 1, 1), 1, ends[e], ends[e + 1], 1);
            loss = tg_add(loss, loss_of(tensor_from(example, TG_F32), weight, NULL));
        }
    }
    return gradient_of(loss, weight);
}

TEST(one_plan_gives_the_gradient_of_each_example_alone) {
    array x = array_from(drawn(TG_SHAPE(ROWS, TOKENS, 3), TG_F32));
    tg_tensor *weight = drawn(TG_SHAPE(8, 3), TG_F32);
    tg_set_trainable(weight, true);
    /* The first run may give the weight another tiling. */
    packed_gradient(x, weight, 1);
    packed_gradient(x, weight, 2);
    int64_t plans = tg_count(TG_COUNT_PLANS_BUILT);
    array packed = packed_gradient(x, weight, 3);
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
    assert_array(gradient_of_each_alone(x, weight, 3), packed, 1e-3);
}

static _Atomic int attention_calls;

static void count_attention(const char *op_name) {
    attention_calls += strcmp(op_name, "attention") == 0;
}

static void expect_cut_into(int parts, configuration cutting) {
    cutting.before_kernel = count_attention;
    restart_with(cutting);
    array x = array_from(drawn(TG_SHAPE(ROWS, TOKENS, 3), TG_F32));
    tg_tensor *weight = drawn(TG_SHAPE(8, 3), TG_F32);
    tg_set_trainable(weight, true);
    attention_calls = 0;
    array packed = packed_gradient(x, weight, 2);
    assert_int_equal(attention_calls, parts);
    assert_array(gradient_of_each_alone(x, weight, 2), packed, 1e-3);
}

TEST(micro_batches_cut_the_first_keys_with_the_batch) {
    expect_cut_into(ROWS, (configuration){"micro-batches", .cpus = 1, .micro_batch = 1});
}

TEST(each_worker_of_a_group_takes_a_head_with_the_same_first_keys) {
    expect_cut_into(2 * ROWS, (configuration){"tensor-parallel", .cpus = 2, .split = 2,
                                              .tp_groups = 1, .micro_batch = 1});
}

/* Runs both passes, and reads a gradient. */
static void differentiate_with(array first_keys, tg_dtype dtype) {
    tg_tape_reset(test_tape);
    const tg_shape shape = TG_SHAPE(first_keys.shape.dims[0], 1, first_keys.shape.dims[1], WIDTH);
    tg_tensor *x = watched(tensor_from(array_full(shape, 1), dtype));
    tg_tensor *y = attend(x, x, x, tensor_from(first_keys, TG_I32));
    array_from(tg_gradient(tg_backward_seeded(test_tape, y, y), x));
}

TEST(a_bad_first_key_is_named) {
    const struct {
        double value;
        const char *words;
    } faults[] = {{-1, "-1 of query 5 in row 2 is negative"},
                  {6, "6 of query 5 in row 2 is past that query"},
                  {2, "2 of query 5 in row 2"}};
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        for (size_t f = 0; f < COUNT(faults); f++) {
            array first_keys = two_examples(3, TOKENS, 1);
            first_keys.data[2 * TOKENS + 5] = faults[f].value;
            assert_raises(differentiate_with(first_keys, dtypes[d]), TG_ERROR_DATA,
                          "attention: the first key", faults[f].words);
        }
    }
}

/* The emulator and the sanitizers would stop a kernel that left its operands. */
TEST(wild_first_keys_are_only_an_error) {
    enum { LENGTH = 270 };
    allow_tiles_of(LENGTH);
    const double wild[] = {INT32_MIN, INT32_MAX, -1, 0, 1, 64, 129, LENGTH - 1, LENGTH};
    dice die = {3};
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        array first_keys = array_zeros(TG_SHAPE(2, LENGTH));
        for (int64_t i = 0; i < first_keys.count; i++)
            first_keys.data[i] = wild[roll(&die, COUNT(wild))];
        assert_raises(differentiate_with(first_keys, dtypes[d]), TG_ERROR_DATA, "first key");
    }
}

/* The loss is NaN, which is what keeps the optimizer from using the step. */
TEST(a_bad_first_key_leaves_the_weights_alone) {
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        tg_module *layer = tg_linear_layer(WIDTH, WIDTH, NULL);
        tg_optimizer *optimizer = tg_adamw(layer, 0.1);
        tg_tensor *x = drawn(TG_SHAPE(1, 3, WIDTH), dtypes[d]);
        array before = array_from(tg_forward(layer, x));
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(test_tape);
        tg_tensor *h = tg_forward(layer, x);
        tg_tensor *loss = tg_sum(tg_cast(attend(h, h, h, VECTOR_OF(TG_I32, 0, 2, 2)), TG_F32));
        tg_optimizer_step(optimizer, tg_backward(test_tape, loss));
        tg_wait_all();
        assert_status(tg_scope_end(scope), TG_ERROR_DATA);
        tg_tape_reset(test_tape);
        assert_array(tg_forward(layer, x), before, 0.02);
        tg_optimizer_free(optimizer);
        tg_module_free(layer);
    }
}

TEST(bad_arguments_are_named) {
    tg_tensor *x = tg_ones(TG_SHAPE(2, 3, 5, 4), TG_F32), *fit = tg_zeros(TG_SHAPE(2, 5), TG_I32);
    assert_raises(attend(x, x, x, tg_cast(fit, TG_I64)), TG_ERROR_TYPE, "first keys", "not i32");
    assert_raises(turn(x, tg_cast(fit, TG_F32)), TG_ERROR_TYPE, "positions", "not integers");
    const tg_shape unfit[] = {TG_SCALAR, TG_SHAPE(2, 1), TG_SHAPE(3, 5), TG_SHAPE(2, 3, 5)};
    for (size_t i = 0; i < COUNT(unfit); i++) {
        tg_tensor *numbers = tg_zeros(unfit[i], TG_I32);
        assert_raises(attend(x, x, x, numbers), TG_ERROR_SHAPE, "first keys", "tokens [2, 5]");
        assert_raises(turn(x, numbers), TG_ERROR_SHAPE, "positions", "tokens [2, 5]");
    }
    tg_attention_options options = tg_attention_defaults();
    options.first_keys = fit;
    assert_raises(tg_attention(x, x, x, &options), TG_ERROR_ARGUMENT, "first keys", "causal");
    options.causal = true;
    options.valid_keys = 4;
    assert_raises(tg_attention(x, x, x, &options), TG_ERROR_ARGUMENT, "5 queries", "there are 4");
}

static const struct CMUnitTest tests[] = {
    LISTED(a_query_sees_from_its_first_key_to_itself),
    LISTED(blocks_between_examples_are_skipped),
    LISTED(one_plan_gives_the_gradient_of_each_example_alone),
    LISTED(micro_batches_cut_the_first_keys_with_the_batch),
    LISTED(each_worker_of_a_group_takes_a_head_with_the_same_first_keys),
    LISTED(a_bad_first_key_is_named),
    LISTED(wild_first_keys_are_only_an_error),
    LISTED(a_bad_first_key_leaves_the_weights_alone),
    LISTED(bad_arguments_are_named),
};
GROUP(packing, tests);
