/* Many small calls share a launch, and each gets the result that it would get alone. */
#include "tests/ops/gpu/test_shared_launches.h"

#include "tests/support/array_ops.h"
#include "tests/support/checks.h"
#include "tests/support/dice.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

/* This is more calls than one launch can hold. */
enum { TENSORS = 70 };

static const char *counted_op = "";
static atomic_int launches;

static void count_launch(const char *op) {
    launches += strcmp(op, counted_op) == 0;
}

static void start_counting(const char *op) {
    tg_wait_all();
    counted_op = op;
    launches = 0;
}

/* Most tensors are tiny. Some end just before, at or just after the end of a thread block's
 * part. */
static int64_t length_of(int tensor) {
    static const int64_t lengths[] = {1, 2047, 2048, 2049, 4096, 4101, 16385, 40003};
    return tensor % 9 == 0 ? lengths[tensor / 9] : tensor;
}

static array noise(tg_shape shape, tg_dtype dtype, int seed) {
    dice die = {(uint64_t)seed};
    array result = array_zeros(shape);
    for (int64_t i = 0; i < result.count; i++) result.data[i] = roll_between(&die, -1, 1);
    return array_rounded(result, dtype);
}

/* Every other tensor starts one element into its tile, so that no wide access to it is aligned. */
static tg_tensor *tensor_at_some_offset(array values, tg_dtype dtype, int number) {
    if (number % 2 == 0) return tensor_from(values, dtype);
    array padded = array_zeros(TG_SHAPE(values.count + 1));
    memcpy(padded.data + 1, values.data, (size_t)values.count * sizeof *values.data);
    return tg_slice(tensor_from(padded, dtype), 0, 1, padded.count, 1);
}

static array vector(int number, tg_dtype dtype) {
    return noise(TG_SHAPE(length_of(number)), dtype, number);
}

static double total_of(array values) {
    return array_reduce(plus, 0, values, TG_AXES(0), false).data[0];
}

static void check_whole_sums(tg_dtype dtype, bool squares) {
    tg_tensor *terms[TENSORS], *sums[TENSORS];
    for (int t = 0; t < TENSORS; t++) terms[t] = tensor_at_some_offset(vector(t, dtype), dtype, t);
    start_counting("sum");
    for (int t = 0; t < TENSORS; t++) sums[t] = tg_sum(squares ? tg_square(terms[t]) : terms[t]);
    assert_ok(tg_realize_all(sums, TENSORS));
    tg_wait_all();
    assert_int_equal(launches, 2);
    for (int t = 0; t < TENSORS; t++) {
        array x = vector(t, dtype);
        double expected = total_of(squares ? array_zip(times, x, x) : x);
        assert_near(sums[t], 4 * unit_roundoff(dtype) * (fabs(expected) + sqrt((double)x.count)),
                    expected);
        tg_tensor *aligned = tensor_from(x, dtype);
        assert_array(tg_sum(squares ? tg_square(aligned) : aligned), array_from(sums[t]), 0);
    }
}

TEST(whole_sums) {
    check_whole_sums(TG_F32, true);
    check_whole_sums(TG_F32, false);
    check_whole_sums(TG_BF16, false);
}

TEST(roundings_to_bf16) {
    tg_tensor *rounded[TENSORS];
    start_counting("elementwise");
    for (int t = 0; t < TENSORS; t++)
        rounded[t] = tg_cast(tensor_at_some_offset(vector(t, TG_F32), TG_F32, t), TG_BF16);
    assert_ok(tg_realize_all(rounded, TENSORS));
    for (int t = 0; t < TENSORS; t++)
        assert_array(rounded[t], array_rounded(vector(t, TG_F32), TG_BF16), 0);
    assert_int_equal(launches, 2);
}

TEST(additions_keep_their_order) {
    enum { TERMS = 3 };
    tg_tensor *sums[TENSORS];
    array expected[TENSORS];
    start_counting("elementwise");
    for (int t = 0; t < TENSORS; t++) {
        for (int i = 0; i < TERMS; i++) {
            array x = noise(TG_SHAPE(length_of(t)), TG_F32, t * TERMS + i);
            tg_tensor *term = tensor_at_some_offset(x, TG_F32, t * i);
            sums[t] = i ? tg_add(sums[t], term) : term;
            expected[t] = i ? array_rounded(array_zip(plus, expected[t], x), TG_F32) : x;
        }
    }
    assert_ok(tg_realize_all(sums, TENSORS));
    for (int t = 0; t < TENSORS; t++) assert_array(sums[t], expected[t], 0);
    assert_int_equal(launches, 2);
}

/* Each sum's terms lie in the worker's scratch memory. Calls that ran one by one could all use the
 * same place there, but calls that share a launch cannot. */
TEST(a_shared_launch_keeps_its_temporaries_apart) {
    tg_tensor *sums[TENSORS];
    for (int t = 0; t < TENSORS; t++) {
        tg_tensor *terms =
            tg_cumulative_sum(tensor_from(array_full(TG_SHAPE(9), t % 16), TG_F32), 0);
        sums[t] = tg_mean(tg_cast(terms, TG_BF16));
    }
    start_counting("sum");
    assert_ok(tg_realize_all(sums, TENSORS));
    for (int t = 0; t < TENSORS; t++) assert_values(sums[t], 5 * (t % 16));
    assert_int_equal(launches, 2);
}

static double rate_of(int tensor) {
    return 0.01 * (tensor + 1);
}

/* From a state of zeros, Adam's first step moves each weight by its rate, against its gradient. */
static void check_updates(const char *op, double scale) {
    bool is_adam = strcmp(op, "adam") == 0;
    tg_tensor *weights[TENSORS], *moments[TENSORS];
    tg_tensor *gate = tensor_from(array_full(TG_SCALAR, scale), TG_F32);
    start_counting(op);
    for (int t = 0; t < TENSORS; t++) {
        array zeros = array_zeros(TG_SHAPE(length_of(t)));
        tg_tensor *gradient = tensor_at_some_offset(noise(zeros.shape, TG_F32, -t), TG_F32, t);
        weights[t] = tensor_from(vector(t, TG_F32), TG_F32);
        moments[t] = tensor_from(zeros, TG_F32);
        tg_adam_options adam = tg_adam_defaults(rate_of(t));
        tg_sgd_options sgd = tg_sgd_defaults(rate_of(t));
        sgd.momentum = 0.9;
        assert_ok(is_adam ? tg_adam_update(weights[t], gradient, moments[t],
                                           tensor_from(zeros, TG_F32), gate, 1, &adam)
                          : tg_sgd_update(weights[t], gradient, moments[t], gate, &sgd));
    }
    assert_ok(tg_realize_all(weights, TENSORS));
    for (int t = 0; t < TENSORS; t++) {
        array weight = vector(t, TG_F32), moment = noise(weight.shape, TG_F32, -t);
        for (int64_t i = 0; i < weight.count; i++) {
            double g = isfinite(scale) ? scale * moment.data[i] : 0;
            weight.data[i] -= rate_of(t) * (is_adam ? g / (fabs(g) + 1e-8) : g);
            moment.data[i] = is_adam ? 0.1 * g : g;
        }
        assert_array(weights[t], weight, 1e-6);
        assert_array(moments[t], moment, 1e-7);
    }
    assert_int_equal(launches, 2);
}

TEST(updates_have_their_own_settings) {
    check_updates("adam", 0.5);
    check_updates("sgd", 0.5);
    check_updates("adam", NAN);
}

/* The kernel sums strips of columns. These shapes have a ragged last strip, few rows, or so many
 * rows that several thread blocks share a strip. */
TEST(column_sums) {
    const tg_shape shapes[] = {TG_SHAPE(1, 8), TG_SHAPE(5, 4104), TG_SHAPE(37, 1032),
                               TG_SHAPE(1100, 72), TG_SHAPE(9001, 8)};
    for (size_t s = 0; s < 2 * COUNT(shapes); s++) {
        tg_dtype dtype = s % 2 ? TG_BF16 : TG_F32;
        array x = noise(shapes[s / 2], dtype, (int)s);
        for (int64_t i = 0; i < x.count; i++) x.data[i] = round(8 * x.data[i]);
        array expected = array_rounded(array_reduce(plus, 0, x, TG_AXES(0), false), dtype);
        assert_array(tg_sum_over(tensor_from(x, dtype), TG_AXES(0), false), expected, 0);
    }
}

int test_shared_launches(void) {
    const struct CMUnitTest tests[] = {LISTED(whole_sums),
                                       LISTED(roundings_to_bf16),
                                       LISTED(additions_keep_their_order),
                                       LISTED(a_shared_launch_keeps_its_temporaries_apart),
                                       LISTED(updates_have_their_own_settings),
                                       LISTED(column_sums)};
    return run_group(&(test_group){.name = "shared_launches",
                                   .tests = tests,
                                   .count = COUNT(tests),
                                   .runs_once = true,
                                   .before_kernel = count_launch});
}
