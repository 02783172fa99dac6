/* Products in bf16 with f32 weights, and the projection that is fused with its loss. */
#include "ops/matmul/matmul.h"
#include "ops/matmul/op.h"
#include "tests/support/array_ops.h"
#include "tests/support/core_groups.h"
#include "tests/support/dice.h"

#include <math.h>
#include <string.h>

/* Small whole numbers, whose products and sums are exact in f32. */
static array whole_numbers(tg_shape shape, int64_t least, int64_t most) {
    dice die = {(uint64_t)shape_count(shape)};
    array x = array_zeros(shape);
    for (int64_t i = 0; i < x.count; i++)
        x.data[i] = (double)(least + roll(&die, most - least + 1));
    return x;
}

static void check_exact_linear(int64_t rows, int64_t in, int64_t out, tg_dtype weight_dtype) {
    tg_tape_reset(test_tape);
    array x = whole_numbers(TG_SHAPE(rows, in), -9, 30);
    array weight = whole_numbers(TG_SHAPE(out, in), -7, 20);
    array bias = whole_numbers(TG_SHAPE(out), -50, 50);
    array seed = whole_numbers(TG_SHAPE(rows, out), -5, 90);
    tg_tensor *leaves[] = {tensor_from(x, TG_BF16), tensor_from(weight, weight_dtype),
                           tensor_from(bias, weight_dtype)};
    for (int i = 0; i < 3; i++) tg_set_trainable(leaves[i], true);
    tg_tensor *y = tg_linear(leaves[0], leaves[1], leaves[2]);
    tg_gradients *gradients = tg_backward_seeded(test_tape, y, tensor_from(seed, TG_BF16));
    array exact = array_zip(plus, array_matmul(x, array_transpose(weight, 0, 1)), bias);
    assert_array(y, array_rounded(exact, TG_BF16), 0);
    array slopes[] = {array_matmul(seed, weight), array_matmul(array_transpose(seed, 0, 1), x),
                      array_reduce(plus, 0, seed, TG_AXES(0), false)};
    for (int i = 0; i < 3; i++)
        assert_array(tg_gradient(gradients, leaves[i]),
                     array_rounded(slopes[i], tg_dtype_of(leaves[i])), 0);
}

TEST(bf16_sums_are_rounded_once_and_f32_gradients_never) {
    check_exact_linear(17, 19, 13, TG_F32);
    check_exact_linear(17, 19, 13, TG_BF16);
}

TEST(large_weights_are_cast_in_panels) {
    allow_tiles_of(800);
    check_exact_linear(3, 701, 811, TG_F32);
    check_exact_linear(3, 701, 811, TG_BF16);
    check_exact_linear(811, 701, 3, TG_F32);
}

/* The results are [5, 3] in `dtype`, and then `second` if that has a rank. */
static void record_fused(tg_matmul_attrs attrs, const array *inputs, int count, tg_dtype dtype,
                         tg_type second, tg_tensor **results) {
    attrs.is_bf16 = true;
    tg_request request = {.op = &tg_op_matmul,
                          .attrs = &attrs,
                          .input_count = count,
                          .output_count = second.shape.rank > 0 ? 2 : 1,
                          .outputs = {{TG_SHAPE(5, 3), dtype}, second}};
    for (int i = 0; i < count; i++) request.inputs[i] = tensor_from(inputs[i], TG_BF16);
    tg_record(&request, results);
}

/* Only a plan for a GPU makes these nodes, but a policy with free placement may run them on a core.
 * A GELU leaves large numbers as they are, and its slope is 0 or 1 far from 0 and a half at 0. */
TEST(products_that_are_fused_for_a_gpu_run_anywhere) {
    array a = whole_numbers(TG_SHAPE(5, 7), 1, 4), b = whole_numbers(TG_SHAPE(7, 3), 1, 4);
    array bias = NUMBERS(3, 1, 2), rest = whole_numbers(TG_SHAPE(5, 3), -1, 1);
    array product = array_matmul(a, b), biased = array_zip(plus, product, bias);
    tg_tensor *results[TG_MAX_OUTPUTS];
    const tg_type none = {0};

    record_fused((tg_matmul_attrs){.has_bias = true}, (array[]){a, b, bias, rest}, 4, TG_BF16, none,
                 results);
    assert_array(results[0], array_zip(plus, biased, rest), 0);

    record_fused((tg_matmul_attrs){.has_bias = true, .epilogue = TG_EPILOGUE_GELU},
                 (array[]){a, b, NUMBERS(3, -128, 2)}, 3, TG_BF16,
                 (tg_type){TG_SHAPE(5, 3), TG_BF16}, results);
    array before = array_zip(plus, product, NUMBERS(3, -128, 2));
    assert_array(results[0], array_zip(larger, before, NUMBERS(0)), 1e-6);
    assert_array(results[1], before, 0);

    record_fused((tg_matmul_attrs){.epilogue = TG_EPILOGUE_GELU_GRADIENT},
                 (array[]){a, b, array_zip(times, rest, NUMBERS(8))}, 3, TG_BF16, none, results);
    array slopes = array_zip(times, array_zip(plus, rest, NUMBERS(1)), NUMBERS(0.5));
    assert_array(results[0], array_zip(times, product, slopes), 1e-6);

    record_fused((tg_matmul_attrs){.transposes_a = true, .epilogue = TG_EPILOGUE_BIAS_GRADIENT},
                 (array[]){array_transpose(a, 0, 1), b}, 2, TG_F32,
                 (tg_type){TG_SHAPE(1, 5), TG_F32}, results);
    assert_array(results[0], product, 0);
    assert_array(results[1], array_sum(a, TG_AXES(1), false), 0);
}

static tg_tensor *drawn(tg_shape shape, tg_dtype dtype) {
    tg_tensor *x = tensor_from(array_from(tg_normal(NULL, shape, 0, 1, dtype)), dtype);
    tg_set_trainable(x, true);
    return x;
}

static void compare_with_separate_ops(int64_t rows, tg_dtype dtype, double factor, int frozen,
                                      double tolerance) {
    tg_tape_reset(test_tape);
    tg_tensor *leaves[] = {drawn(TG_SHAPE(rows, 3), dtype), drawn(TG_SHAPE(5, 3), TG_F32)};
    if (frozen >= 0) tg_set_trainable(leaves[frozen], false);
    tg_tensor *labels = tensor_from(whole_numbers(TG_SHAPE(rows), -1, 4), TG_I32);
    tg_cross_entropy_options options = tg_cross_entropy_defaults();
    options.ignored_label = -1;
    tg_tensor *losses[] = {tg_linear_cross_entropy(leaves[0], leaves[1], labels, &options),
                           tg_cross_entropy_with(tg_linear(tg_cast(leaves[0], TG_F64),
                                                           tg_cast(leaves[1], TG_F64), NULL),
                                                 labels, &options)};
    tg_gradients *gradients[2];
    for (int i = 0; i < 2; i++)
        gradients[i] =
            tg_backward(test_tape, factor == 1 ? losses[i] : tg_mul_scalar(losses[i], factor));
    assert_array(losses[0], array_from(losses[1]), tolerance);
    for (int i = 0; i < 2; i++)
        if (i != frozen)
            assert_array(tg_gradient(gradients[0], leaves[i]),
                         array_from(tg_gradient(gradients[1], leaves[i])),
                         i == 0 ? tolerance * 4 / (double)rows : tolerance);
}

TEST(either_gradient_may_be_wanted_for_any_upstream) {
    for (int frozen = -1; frozen < 2; frozen++) {
        compare_with_separate_ops(11, TG_F32, 1, frozen, 2e-6);
        compare_with_separate_ops(11, TG_F32, -0.5, frozen, 2e-6);
    }
}

TEST(chunks_of_rows_add_up_to_the_whole) {
    allow_tiles_of(1500);
    compare_with_separate_ops(2051, TG_F32, 1, -1, 1e-5);
    compare_with_separate_ops(2051, TG_BF16, 1, -1, 2e-2);
}

TEST(ignored_and_invalid_labels) {
    tg_tensor *x = watched(tg_ones(TG_SHAPE(2, 1), TG_F32));
    tg_tensor *weight = watched(tg_zeros(TG_SHAPE(4, 1), TG_F32));
    tg_tensor *loss = tg_linear_cross_entropy(x, weight, VECTOR_OF(TG_I64, -100, 1), NULL);
    assert_near(gradient_of(loss, weight), 1e-6, 0.25, -0.75, 0.25, 0.25);
    assert_near(loss, 1e-4, 1.3863);
    loss = tg_linear_cross_entropy(x, weight, VECTOR_OF(TG_I64, -100, -100), NULL);
    assert_all(gradient_of(loss, weight), 0, 0);
    assert_values(loss, NAN);
    assert_raises(tg_item(tg_linear_cross_entropy(x, weight, VECTOR_OF(TG_I64, 0, 4), NULL)),
                  TG_ERROR_DATA, "row 1", "label 4", "4 classes");
    assert_raises(tg_item(tg_linear_cross_entropy(x, weight, VECTOR_OF(TG_I64, -4, 0), NULL)),
                  TG_ERROR_DATA, "row 0", "label -4");
}

/* Every `period`th of the rows from `first` on is trained. */
static void compare_with_some_trained(tg_dtype dtype, int64_t first, int64_t period, int frozen,
                                      tg_reduction reduction) {
    enum { ROWS = 150, WIDTH = 11, CLASSES = 37 };
    tg_scope scope = tg_scope_begin();
    tg_tape_reset(test_tape);
    bool is_column_major = period % 2;
    tg_tensor *leaves[] = {
        drawn(is_column_major ? TG_SHAPE(WIDTH, ROWS) : TG_SHAPE(ROWS, WIDTH), dtype),
        drawn(TG_SHAPE(CLASSES, WIDTH), dtype == TG_BF16 && frozen != 1 ? TG_F32 : dtype)};
    if (frozen >= 0) tg_set_trainable(leaves[frozen], false);
    tg_tensor *x = is_column_major ? tg_transpose(leaves[0], 0, 1) : leaves[0];
    array chosen = whole_numbers(TG_SHAPE(ROWS), 0, CLASSES - 1);
    for (int64_t row = 0; row < ROWS; row++)
        if (row < first || row % period != 0) chosen.data[row] = TG_IGNORED_LABEL;
    tg_tensor *labels = tensor_from(chosen, frozen < 0 ? TG_I32 : TG_I64);
    tg_cross_entropy_options options = tg_cross_entropy_defaults();
    options.reduction = reduction;
    tg_tensor *logits = tg_linear(tg_cast(x, TG_F64), tg_cast(leaves[1], TG_F64), NULL);
    tg_tensor *losses[] = {tg_linear_cross_entropy(x, leaves[1], labels, &options),
                           tg_cross_entropy_with(logits, labels, &options)};
    tg_gradients *gradients[2];
    for (int i = 0; i < 2; i++)
        gradients[i] = tg_backward(test_tape, tg_sum(tg_mul(losses[i], losses[i])));
    tg_tensor *results[3][2] = {{losses[0], losses[1]}};
    for (int leaf = 0; leaf < 2; leaf++)
        for (int i = 0; i < 2 && leaf != frozen; i++)
            results[1 + leaf][i] = tg_gradient(gradients[i], leaves[leaf]);
    for (int r = 0; r < 3; r++) {
        if (!results[r][0]) continue;
        array wanted = array_from(results[r][1]);
        double largest = 0;
        for (int64_t i = 0; i < wanted.count; i++) largest = fmax(largest, fabs(wanted.data[i]));
        assert_array(results[r][0], wanted,
                     largest * (dtype == TG_BF16  ? 0.04
                                : dtype == TG_F32 ? 1e-5
                                                  : 1e-12));
    }
    assert_ok(tg_scope_pass(scope));
}

TEST(trained_rows_alone_give_the_same_results) {
    allow_tiles_of(70);
    const tg_dtype dtypes[] = {TG_F32, TG_BF16, TG_F64};
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        compare_with_some_trained(dtypes[d], 0, 4, -1, TG_REDUCE_MEAN);
        compare_with_some_trained(dtypes[d], 9, 1, -1, TG_REDUCE_SUM);
        compare_with_some_trained(dtypes[d], 80, 3, 1, TG_REDUCE_MEAN);
        compare_with_some_trained(dtypes[d], 80, 2, 0, TG_REDUCE_NONE);
        compare_with_some_trained(dtypes[d], 1000, 2, -1, TG_REDUCE_SUM);
    }
}

TEST(a_bad_label_among_ignored_ones_is_named_by_its_own_row) {
    allow_tiles_of(70);
    array labels = array_full(TG_SHAPE(150), TG_IGNORED_LABEL);
    labels.data[90] = 1;
    labels.data[101] = 4;
    tg_tensor *x = tg_ones(TG_SHAPE(150, 2), TG_F32), *weight = tg_ones(TG_SHAPE(4, 2), TG_F32);
    assert_raises(tg_item(tg_linear_cross_entropy(x, weight, tensor_from(labels, TG_I32), NULL)),
                  TG_ERROR_DATA, "row 101", "label 4");
}

static _Atomic int chunked_calls, elementwise_calls;

static void count_calls(const char *op_name) {
    chunked_calls += strcmp(op_name, "linear_cross_entropy") == 0;
    elementwise_calls += strcmp(op_name, "elementwise") == 0;
}

TEST(one_pass_gives_the_loss_and_unscaled_gradients) {
    restart_with((configuration){"counting", .cpus = 1, .before_kernel = count_calls});
    tg_tensor *x = drawn(TG_SHAPE(9, 2), TG_F32);
    tg_tensor *weight = drawn(TG_SHAPE(3, 2), TG_F32);
    tg_tensor *labels = tensor_from(whole_numbers(TG_SHAPE(9), 0, 2), TG_I64);
    int passes[2];
    for (int has_backward = 0; has_backward < 2; has_backward++) {
        chunked_calls = elementwise_calls = 0;
        tg_tensor *loss = tg_linear_cross_entropy(x, weight, labels, NULL);
        assert_ok(tg_realize(has_backward ? gradient_of(loss, weight) : loss));
        tg_wait_all();
        assert_int_equal(chunked_calls, 1);
        passes[has_backward] = elementwise_calls;
    }
    assert_int_equal(passes[1], passes[0]);
}

TEST(evaluation_stores_neither_logits_nor_gradients) {
    restart_with((configuration){"alone", .cpus = 1});
    tg_tensor *x = tensor_from(array_zeros(TG_SHAPE(300, 64)), TG_F32);
    tg_tensor *weight = watched(tensor_from(array_zeros(TG_SHAPE(500, 64)), TG_F32));
    int64_t before = tg_count(TG_COUNT_LIVE_BYTES);
    tg_no_grad_begin();
    tg_tensor *loss = tg_linear_cross_entropy(x, weight, tg_zeros(TG_SHAPE(300), TG_I64), NULL);
    tg_no_grad_end();
    assert_near(loss, 1e-5, log(500));
    assert_true(tg_count(TG_COUNT_LIVE_BYTES) - before < tg_numel(weight) * (int64_t)sizeof(float));
}

TEST(bad_operands_are_named) {
    tg_tensor *x = drawn(TG_SHAPE(9, 2), TG_F32);
    tg_tensor *weight = drawn(TG_SHAPE(3, 2), TG_F32);
    tg_tensor *labels = tg_zeros(TG_SHAPE(9), TG_I64);
    assert_raises(tg_linear_cross_entropy(x, tg_transpose(weight, 0, 1), labels, NULL),
                  TG_ERROR_SHAPE, "weight [2, 3]");
    assert_raises(tg_linear_cross_entropy(x, weight, tg_zeros(TG_SHAPE(8), TG_I64), NULL),
                  TG_ERROR_SHAPE, "labels [8]");
    assert_raises(tg_linear_cross_entropy(x, weight, tg_cast(labels, TG_F32), NULL), TG_ERROR_TYPE,
                  "not integers");
    assert_raises(tg_linear_cross_entropy(x, tg_cast(weight, TG_BF16), labels, NULL), TG_ERROR_TYPE,
                  "one type");
    tg_tensor *slope = gradient_of(tg_linear_cross_entropy(x, weight, labels, NULL), x);
    assert_raises(tg_backward(test_tape, tg_sum(slope)), TG_ERROR_ARGUMENT, "second derivative");
}

static const struct CMUnitTest tests[] = {
    LISTED(bf16_sums_are_rounded_once_and_f32_gradients_never),
    LISTED(large_weights_are_cast_in_panels),
    LISTED(products_that_are_fused_for_a_gpu_run_anywhere),
    LISTED(either_gradient_may_be_wanted_for_any_upstream),
    LISTED(chunks_of_rows_add_up_to_the_whole),
    LISTED(ignored_and_invalid_labels),
    LISTED(trained_rows_alone_give_the_same_results),
    LISTED(a_bad_label_among_ignored_ones_is_named_by_its_own_row),
    LISTED(one_pass_gives_the_loss_and_unscaled_gradients),
    LISTED(evaluation_stores_neither_logits_nor_gradients),
    LISTED(bad_operands_are_named),
};
GROUP(projections, tests);
