/* Matrix products as a GPU makes them: with addends, on joined values, padded, and in the loss. */
#include "tests/ops/gpu/test_products.h"

#include "ops/matmul/epilogue.h"
#include "runtime/platform/gpu/rates.h"
#include "startup/self_tests.h"
#include "tests/support/array_ops.h"
#include "tests/support/checks.h"
#include "tests/support/dice.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Whole numbers from -most to most, whose sums and products are exact in f32. */
static array integers(tg_shape shape, int64_t most, uint64_t seed) {
    dice die = {seed};
    array result = array_zeros(shape);
    for (int64_t i = 0; i < result.count; i++)
        result.data[i] = (double)(roll(&die, 2 * most + 1) - most);
    return result;
}

static array linear(array x, array weight) {
    return array_matmul(x, array_transpose(weight, 0, 1));
}

static _Atomic int products, passes;

static void count_kernel(const char *op_name) {
    products += strcmp(op_name, "matmul") == 0;
    passes += strcmp(op_name, "elementwise") == 0 || strcmp(op_name, "copy") == 0;
}

static void count_kernels_of(tg_tensor *tensor) {
    tg_wait_all();
    products = passes = 0;
    assert_ok(tg_realize(tensor));
    tg_wait_all();
}

/* With tiles of 5, the product's terms are summed in pieces. A transposed addend cannot be read
 * from the memory of the result. */
TEST(a_sum_rides_on_its_product) {
    const tg_dtype types[] = {TG_BF16, TG_F32, TG_F64};
    array x = integers(TG_SHAPE(2, 7, 12), 3, 1), bias = integers(TG_SHAPE(7), 9, 2);
    array first = integers(TG_SHAPE(7, 12), 3, 3), second = integers(TG_SHAPE(7, 12), 3, 4);
    array rest = integers(TG_SHAPE(2, 7, 7), 9, 5);
    array both = array_zip(plus, array_zip(plus, linear(x, first), bias), linear(x, second));
    for (int64_t max_tile = 0; max_tile <= 5; max_tile += 5) {
        restart_with(
            (configuration){.gpus = 1, .max_tile = max_tile, .before_kernel = count_kernel});
        for (size_t t = 0; t < COUNT(types); t++) {
            tg_tensor *input = tensor_from(x, types[t]), *stored = tensor_from(rest, types[t]);
            tg_tensor *one = tensor_from(first, types[t]), *other = tensor_from(second, types[t]);
            tg_tensor *offset = tensor_from(bias, types[t]);
            tg_tensor *sum =
                tg_add(tg_add(stored, tg_dropout(NULL, tg_linear(input, one, NULL), 0)),
                       tg_linear(input, other, NULL));
            count_kernels_of(sum);
            if (max_tile == 0) assert_int_equal(passes, 0);
            array plain = array_zip(plus, linear(x, first), linear(x, second));
            assert_array(sum, array_zip(plus, plain, rest), 0);
            assert_array(stored, rest, 0);
            count_kernels_of(tg_linear(input, one, offset));
            if (max_tile == 0) assert_int_equal(passes, 0);
            assert_array(tg_add(tg_add(tg_linear(input, one, offset), tg_transpose(stored, 1, 2)),
                                tg_linear(input, other, NULL)),
                         array_zip(plus, both, array_transpose(rest, 1, 2)), 0);
        }
    }
}

/* Concatenates the results of several kernels, with a view between each kernel and the join. */
static tg_tensor *join_heads(const array *parts, int count) {
    tg_tensor *joined[3];
    for (int p = 0; p < count; p++) {
        tg_tensor *heads = tg_neg(tensor_from(parts[p], TG_F32));
        joined[p] = tg_flatten(heads, 2);
    }
    return tg_concat(joined, (size_t)count, -1);
}

TEST(joined_results_are_read_in_one_piece) {
    array parts[3], flat[3];
    for (int p = 0; p < 3; p++) {
        parts[p] = integers(TG_SHAPE(4, 5, 2 + p, 3), 9, (uint64_t)p);
        flat[p] = array_reshape(parts[p], TG_SHAPE(4, 5, -1));
    }
    array weight = integers(TG_SHAPE(6, 27), 9, 7);
    array expected = array_zip(times, linear(array_concat(flat, 3, 2), weight), NUMBERS(-1));
    for (int64_t max_tile = 0; max_tile <= 4; max_tile += 4) {
        restart_with(
            (configuration){.gpus = 1, .max_tile = max_tile, .before_kernel = count_kernel});
        tg_tensor *result = tg_linear(join_heads(parts, 3), tensor_from(weight, TG_F32), NULL);
        count_kernels_of(result);
        if (max_tile == 0) assert_true(products == 1 && passes <= 3);
        assert_array(result, expected, 0);
    }
}

static tg_tensor *slope_through_attention(array x, array weight) {
    tg_tensor *input = watched(tensor_from(x, TG_F32));
    tg_tensor *qkv = tg_linear(input, tensor_from(weight, TG_F32), NULL), *heads[3];
    for (int64_t p = 0; p < 3; p++)
        heads[p] = tg_transpose(
            tg_reshape(tg_slice(qkv, -1, 8 * p, 8 * p + 8, 1), TG_SHAPE(3, 5, 2, 4)), 1, 2);
    tg_attention_options options = tg_attention_defaults();
    options.scale = 1.0 / 64;
    tg_tensor *loss = tg_sum(tg_square(tg_attention(heads[0], heads[1], heads[2], &options)));
    return gradient_of(loss, input);
}

TEST(one_backward_product_serves_queries_keys_and_values) {
    array x = integers(TG_SHAPE(3, 5, 8), 2, 1), weight = integers(TG_SHAPE(24, 8), 2, 2);
    restart_with((configuration){.cpus = 1});
    array expected = array_from(slope_through_attention(x, weight));
    restart_with((configuration){.gpus = 1, .before_kernel = count_kernel});
    tg_tensor *slope = slope_through_attention(x, weight);
    count_kernels_of(slope);
    assert_int_equal(products, 2);
    assert_array(slope, expected, 1e-3);
}

TEST(a_fused_relu_keeps_nan) {
    tg_tensor *x = MATRIX(3, 2, 1, 2, NAN, 0, -3, 1);
    assert_values(tg_relu(tg_linear(x, MATRIX(1, 2, 1, 1), VECTOR(0.5))), 3.5, NAN, 0);
}

/* The product is large enough that padded copies of its operands pay off. Each row of x picks out
 * only two terms, so that the expected values need no product on the host. */
TEST(a_large_product_with_odd_extents) {
    enum { ROWS = 1501, TERMS = 1203, COLUMNS = 1301 };
    array x = array_zeros(TG_SHAPE(ROWS, TERMS)),
          weight = integers(TG_SHAPE(COLUMNS, TERMS), 30, 1);
    array bias = integers(TG_SHAPE(COLUMNS), 30, 2),
          rest = integers(TG_SHAPE(ROWS, COLUMNS), 30, 3);
    array expected = array_zip(plus, rest, bias);
    for (int64_t i = 0; i < ROWS; i++) {
        const int64_t picked[] = {i % (TERMS - 1), TERMS - 1};
        for (size_t p = 0; p < COUNT(picked); p++) {
            x.data[i * TERMS + picked[p]] = 1;
            for (int64_t j = 0; j < COLUMNS; j++)
                expected.data[i * COLUMNS + j] += weight.data[j * TERMS + picked[p]];
        }
    }
    restart_with((configuration){.gpus = 1});
    tg_tensor *product =
        tg_linear(tensor_from(x, TG_BF16), tensor_from(weight, TG_BF16), tensor_from(bias, TG_F32));
    assert_array(tg_add(product, tensor_from(rest, TG_BF16)), expected, 0);
}

static double gelu(double x) {
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static double times_gelu_slope(double upstream, double x) {
    return upstream * (gelu(x + 1e-5) - gelu(x - 1e-5)) / 2e-5;
}

static void assert_within_rounding(tg_tensor *tensor, array expected) {
    double largest = 0;
    for (int64_t i = 0; i < expected.count; i++) largest = fmax(largest, fabs(expected.data[i]));
    assert_array(tensor, expected, largest * 0x1p-6);
}

/* Two layers with a GELU between them. Returns how many epilogues their step took. */
static int64_t check_two_layers(int64_t inner) {
    enum { SAMPLES = 4, ROWS = 16 * SAMPLES, WIDTH = 8 };
    array x = array_zip(times, integers(TG_SHAPE(ROWS, WIDTH), 2, 1), NUMBERS(0.25));
    array values[] = {integers(TG_SHAPE(inner, WIDTH), 1, 2), integers(TG_SHAPE(inner), 1, 3),
                      integers(TG_SHAPE(WIDTH, inner), 1, 4), integers(TG_SHAPE(WIDTH), 1, 5)};
    array seed = integers(TG_SHAPE(ROWS, WIDTH), 2, 6);
    array before = array_zip(plus, linear(x, values[0]), values[1]), after = array_copy(before);
    for (int64_t i = 0; i < after.count; i++) after.data[i] = gelu(before.data[i]);
    array slope = array_zip(times_gelu_slope, array_matmul(seed, values[2]), before);
    array expected[] = {
        array_matmul(array_transpose(slope, 0, 1), x), array_sum(slope, TG_AXES(0), false),
        array_matmul(array_transpose(seed, 0, 1), after), array_sum(seed, TG_AXES(0), false),
        array_zip(plus, linear(after, values[2]), values[3])};

    int64_t taken = tg_times_taken(TG_PRODUCT_EPILOGUES);
    tg_tape_reset(test_tape);
    tg_shape samples = TG_SHAPE(SAMPLES, ROWS / SAMPLES, WIDTH);
    tg_tensor *leaves[COUNT(values)], *results[COUNT(expected)];
    for (size_t i = 0; i < COUNT(values); i++) leaves[i] = watched(tensor_from(values[i], TG_F32));
    tg_tensor *input = tensor_from(array_reshape(x, samples), TG_BF16);
    tg_tensor *y =
        tg_linear(tg_gelu_tanh(tg_linear(input, leaves[0], leaves[1])), leaves[2], leaves[3]);
    tg_gradients *gradients =
        tg_backward_seeded(test_tape, y, tensor_from(array_reshape(seed, samples), TG_BF16));
    for (size_t i = 0; i < COUNT(values); i++) results[i] = tg_gradient(gradients, leaves[i]);
    results[COUNT(values)] = y;
    assert_ok(tg_realize_all(results, COUNT(results)));
    for (size_t i = 0; i < COUNT(results); i++) assert_within_rounding(results[i], expected[i]);
    return tg_times_taken(TG_PRODUCT_EPILOGUES) - taken;
}

static bool has_consumer_card(void) {
    char *minor;
    long major = strtol(strstr(tg_info(TG_INFO_GPUS), "capability ") + 11, &minor, 10);
    return tg_is_consumer_card((int)(10 * major + strtol(minor + 1, NULL, 10)));
}

TEST(a_consumer_card_does_without_epilogues) {
    if (!getenv("TILEGRAD_EMULATED_GPUS")) skip();
    const char *given = getenv("TILEGRAD_EMULATED_CAPABILITY");
    char *before = strdup(given ? given : "");
    setenv("TILEGRAD_EMULATED_CAPABILITY", "120", 1);
    restart_with((configuration){.gpus = 1});
    assert_string_equal(tg_failed_paths_text(), "");
    assert_int_equal(check_two_layers(24), 0);
    stop_library();
    setenv("TILEGRAD_EMULATED_CAPABILITY", before, 1);
    free(before);
}

/* An inner width of 13 is misaligned, so those products take the plain path. */
TEST(gelu_and_bias_gradients_are_epilogues) {
    restart_with((configuration){.gpus = 1});
    if (has_consumer_card()) skip();
    assert_non_null(strstr(tg_fast_paths_text(), "product-epilogues"));
    int64_t epilogues = tg_uses_epilogue(TG_EPILOGUE_GELU) +
                        tg_uses_epilogue(TG_EPILOGUE_GELU_GRADIENT) +
                        2 * tg_uses_epilogue(TG_EPILOGUE_BIAS_GRADIENT);
    assert_int_equal(check_two_layers(24), epilogues);
    assert_int_equal(check_two_layers(13), 0);
    restart_with((configuration){.gpus = 1, .micro_batch = 2});
    assert_int_equal(check_two_layers(24), 2 * epilogues);
    restart_with((configuration){.gpus = 1, .max_tile = 8});
    check_two_layers(24);
}

TEST(the_plain_path_takes_over_from_a_wrong_epilogue) {
    if (!getenv("TILEGRAD_EMULATED_GPUS")) skip();
    const char *const plants[] = {[TG_EPILOGUE_GELU] = "gelu",
                                  [TG_EPILOGUE_GELU_GRADIENT] = "gelu-gradient",
                                  [TG_EPILOGUE_BIAS_GRADIENT] = "bias-gradient"};
    for (tg_epilogue e = TG_EPILOGUE_GELU; e < COUNT(plants); e++) {
        if (!tg_uses_epilogue(e)) continue;
        setenv("TILEGRAD_EMULATED_WRONG", plants[e], 1);
        tg_forget_self_tests();
        restart_with((configuration){.gpus = 1});
        assert_non_null(
            strstr(tg_failed_paths_text(), "product-epilogues is not used: on this card"));
        assert_int_equal(check_two_layers(24), 0);
    }
    unsetenv("TILEGRAD_EMULATED_WRONG");
    tg_forget_self_tests();
}

enum { LOSS_ROWS = 5, LOSS_WIDTH = 4, IGNORED = -100 };

/* The mean loss, and its slope by each logit. */
static double reference_loss(array logits, array labels, double smoothing, double cap,
                             array slopes) {
    int64_t classes = logits.shape.dims[1];
    double loss = 0, share = 1.0 / (LOSS_ROWS - 1);
    for (int64_t r = 0; r < LOSS_ROWS; r++) {
        if (labels.data[r] == IGNORED) continue;
        double *row = logits.data + r * classes;
        for (int64_t c = 0; c < classes && cap > 0; c++) row[c] = cap * tanh(row[c] / cap);
        double total = 0;
        for (int64_t c = 0; c < classes; c++) total += exp(row[c]);
        for (int64_t c = 0; c < classes; c++) {
            double target =
                smoothing / (double)classes + (1 - smoothing) * ((double)c == labels.data[r]);
            loss += share * target * (log(total) - row[c]);
            slopes.data[r * classes + c] = share * (exp(row[c]) / total - target);
            if (cap > 0) slopes.data[r * classes + c] *= 1 - pow(row[c] / cap, 2);
        }
    }
    return loss;
}

/* The logits are exact in bf16, so only their slopes are rounded, each by at most 2^-8 of itself.
 */
static void check_bf16_loss(int64_t classes, double smoothing, double cap) {
    array x = integers(TG_SHAPE(LOSS_ROWS, LOSS_WIDTH), 2, 1);
    array weight = integers(TG_SHAPE(classes, LOSS_WIDTH), 2, 2);
    array labels = NUMBERS(0, IGNORED, (double)classes - 1, (double)classes - 3, 1);
    array slopes = array_zeros(TG_SHAPE(LOSS_ROWS, classes));
    double expected = reference_loss(linear(x, weight), labels, smoothing, cap, slopes);

    tg_tape_reset(test_tape);
    tg_tensor *input = watched(tensor_from(x, TG_BF16));
    tg_tensor *head = watched(tensor_from(weight, TG_F32));
    tg_cross_entropy_options options = tg_cross_entropy_defaults();
    options.smoothing = smoothing;
    options.soft_cap = cap;
    tg_tensor *loss = tg_linear_cross_entropy(input, head, tensor_from(labels, TG_I32), &options);
    tg_gradients *gradients = tg_backward(test_tape, loss);
    assert_array(tg_gradient(gradients, input), array_matmul(slopes, weight), 0x1p-7);
    array dweight = array_from(tg_gradient(gradients, head));
    for (int64_t c = 0; c < classes; c++)
        for (int64_t k = 0; k < LOSS_WIDTH; k++) {
            double sum = 0, size = 0;
            for (int64_t r = 0; r < LOSS_ROWS; r++) {
                sum += slopes.data[r * classes + c] * x.data[r * LOSS_WIDTH + k];
                size += fabs(slopes.data[r * classes + c] * x.data[r * LOSS_WIDTH + k]);
            }
            assert_true(is_close(dweight.data[c * LOSS_WIDTH + k], sum, size * 0x1p-8 + 1e-7));
        }
    assert_near(loss, 2e-5, expected);
}

/* The longest row does not fit in shared memory. */
TEST(bf16_losses_for_any_vocabulary) {
    restart_with((configuration){.gpus = 1});
    const int64_t vocabularies[] = {3, 1024, 1027, 60011};
    for (size_t v = 0; v < COUNT(vocabularies); v++) {
        check_bf16_loss(vocabularies[v], 0, 0);
        check_bf16_loss(vocabularies[v], 0.25, 0);
        check_bf16_loss(vocabularies[v], v % 2 ? 0 : 0.25, 5);
    }
}

/* bf16 would round 257 to the other class's 256. */
TEST(the_logit_of_the_label_is_not_rounded) {
    tg_tensor *weight = tg_cast(MATRIX(2, 2, 256, 1, 256, 0), TG_BF16);
    assert_near(tg_linear_cross_entropy(tg_ones(TG_SHAPE(3, 2), TG_BF16), weight,
                                        tg_zeros(TG_SHAPE(3), TG_I32), NULL),
                1e-6, log1p(exp(-1)));
}

int test_products(void) {
    const struct CMUnitTest tests[] = {LISTED(a_sum_rides_on_its_product),
                                       LISTED(joined_results_are_read_in_one_piece),
                                       LISTED(one_backward_product_serves_queries_keys_and_values),
                                       LISTED(a_fused_relu_keeps_nan),
                                       LISTED(gelu_and_bias_gradients_are_epilogues),
                                       LISTED(the_plain_path_takes_over_from_a_wrong_epilogue),
                                       LISTED(a_consumer_card_does_without_epilogues),
                                       LISTED(a_large_product_with_odd_extents),
                                       LISTED(bf16_losses_for_any_vocabulary),
                                       LISTED(the_logit_of_the_label_is_not_rounded)};
    return run_group(&(test_group){
        .name = "products", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
