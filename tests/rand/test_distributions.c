/* Statistics of random tensors. The seeds are fixed, and each bound is one that a true sample
 * breaks less than once in ten thousand times. */
#include "tests/support/core_groups.h"

#include <math.h>
#include <stdlib.h>

enum { SAMPLES = 65536 };

static const double sigmas = 4;

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static array sorted(array sample) {
    sample = array_copy(sample);
    qsort(sample.data, (size_t)sample.count, sizeof(double), compare_doubles);
    return sample;
}

static void assert_kolmogorov_smirnov(array sample, double (*cumulative)(double)) {
    sample = sorted(sample);
    double count = (double)sample.count, distance = 0;
    for (int64_t i = 0; i < sample.count; i++) {
        double gap = cumulative(sample.data[i]) - (double)i / count;
        distance = fmax(distance, fmax(gap, 1 / count - gap));
    }
    assert_true(distance * sqrt(count) < 2.23);
}

/* `variance` is that of one sample's power. */
static void assert_moment(array sample, int order, double expected, double variance) {
    double total = 0, count = (double)sample.count;
    for (int64_t i = 0; i < sample.count; i++) total += pow(sample.data[i], order);
    assert_true(fabs(total / count - expected) < sigmas * sqrt(variance / count));
}

static array standardized(array sample, double offset, double scale) {
    for (int64_t i = 0; i < sample.count; i++) sample.data[i] = (sample.data[i] - offset) / scale;
    return sample;
}

static double uniform_cumulative(double x) {
    return x;
}

static double normal_cumulative(double x) {
    return erfc(-x / sqrt(2)) / 2;
}

TEST(uniform_samples_are_uniform) {
    tg_seed(1);
    for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
        array u =
            standardized(array_from(tg_uniform(NULL, TG_SHAPE(SAMPLES), -3, 5, dtype)), -3, 8);
        assert_kolmogorov_smirnov(u, uniform_cumulative);
        assert_moment(u, 1, 1.0 / 2, 1.0 / 12);
        assert_moment(u, 2, 1.0 / 3, 4.0 / 45);
    }
}

TEST(normal_samples_are_normal) {
    tg_seed(2);
    for (tg_dtype dtype = TG_F32; dtype <= TG_F16; dtype++) {
        array z = standardized(array_from(tg_normal(NULL, TG_SHAPE(SAMPLES), 1, 3, dtype)), 1, 3);
        assert_kolmogorov_smirnov(z, normal_cumulative);
        assert_moment(z, 1, 0, 1);
        assert_moment(z, 2, 1, 2);
        assert_moment(z, 3, 0, 15);
        assert_moment(z, 4, 3, 96);
    }
}

TEST(bernoulli_samples_have_their_rate) {
    tg_seed(3);
    assert_moment(array_from(tg_bernoulli(NULL, TG_SHAPE(SAMPLES), 0.3, TG_U8)), 1, 0.3, 0.21);
    assert_all(tg_bernoulli(NULL, TG_SHAPE(SAMPLES), 0, TG_BF16), 0, 0);
    assert_all(tg_bernoulli(NULL, TG_SHAPE(SAMPLES), 1, TG_BF16), 1, 0);
}

static void assert_equally_likely(const int *counts, int outcomes, int draws) {
    double expected = (double)draws / outcomes;
    for (int i = 0; i < outcomes; i++)
        assert_true(fabs(counts[i] - expected) < (sigmas + 1) * sqrt(expected));
}

TEST(integers_are_equally_likely) {
    tg_seed(4);
    array sample = array_from(tg_random_integers(NULL, TG_SHAPE(SAMPLES), -3, 4, TG_I32));
    int counts[7] = {0};
    for (int64_t i = 0; i < sample.count; i++) {
        assert_in_range((int64_t)sample.data[i] + 3, 0, 6);
        counts[(int)sample.data[i] + 3]++;
    }
    assert_equally_likely(counts, 7, SAMPLES);
}

/* Taking a remainder would favour the low part of a range that is three quarters of a word. */
TEST(wide_ranges_of_integers_have_no_bias) {
    tg_seed(5);
    static const int64_t halves[] = {INT64_C(3) << 29, INT64_C(3) << 61};
    for (size_t i = 0; i < COUNT(halves); i++) {
        array sample =
            array_from(tg_random_integers(NULL, TG_SHAPE(SAMPLES), -halves[i], halves[i], TG_I64));
        assert_kolmogorov_smirnov(standardized(sample, (double)-halves[i], 2 * (double)halves[i]),
                                  uniform_cumulative);
    }
}

TEST(orders_are_equally_likely) {
    enum { DRAWS = 1200 };
    tg_seed(6);
    int counts[6] = {0};
    for (int i = 0; i < DRAWS; i++) {
        array order = array_from(tg_permutation(NULL, 3));
        counts[2 * (int)order.data[0] + (order.data[1] > order.data[2])]++;
    }
    assert_equally_likely(counts, 6, DRAWS);
}

TEST(rounding_never_reaches_the_upper_bound) {
    tg_seed(7);
    static const double bounds[][2] = {{0, 1}, {-1, 0}, {0.1, 0.3}, {100, 101}, {-6e4, 6e4}};
    for (tg_dtype dtype = TG_F32; dtype <= TG_F16; dtype++)
        for (size_t i = 0; i < COUNT(bounds); i++) {
            array u =
                array_from(tg_uniform(NULL, TG_SHAPE(SAMPLES), bounds[i][0], bounds[i][1], dtype));
            for (int64_t j = 0; j < u.count; j++)
                assert_true(u.data[j] >= bounds[i][0] && u.data[j] < bounds[i][1]);
        }
}

static array centred_uniforms(int64_t count) {
    return standardized(array_from(tg_uniform(NULL, TG_SHAPE(count), 0, 1, TG_F32)), 0.5,
                        sqrt(1.0 / 12));
}

/* Both have mean 0 and variance 1. */
static void assert_uncorrelated(const double *a, const double *b) {
    double total = 0;
    for (int i = 0; i < SAMPLES; i++) total += a[i] * b[i];
    assert_true(fabs(total / SAMPLES) < 0.02);
}

TEST(streams_are_uncorrelated) {
    configuration two_tiles = current_configuration();
    two_tiles.max_tile = SAMPLES;
    restart_with(two_tiles);
    tg_seed(8);
    array first = centred_uniforms((int64_t)2 * SAMPLES), second = centred_uniforms(SAMPLES);
    array same_plan = centred_uniforms(SAMPLES);
    tg_seed(9);
    array next_seed = centred_uniforms(SAMPLES);
    assert_uncorrelated(first.data, first.data + SAMPLES);
    assert_uncorrelated(first.data, first.data + 1);
    assert_uncorrelated(first.data, second.data);
    assert_uncorrelated(second.data, same_plan.data);
    assert_uncorrelated(first.data, next_seed.data);
    assert_uncorrelated(second.data, next_seed.data);

    array normals = array_from(tg_normal(NULL, TG_SHAPE(SAMPLES + 1), 0, 1, TG_F32));
    assert_uncorrelated(normals.data, normals.data + 1);
}

static const struct CMUnitTest tests[] = {
    LISTED(uniform_samples_are_uniform),
    LISTED(normal_samples_are_normal),
    LISTED(bernoulli_samples_have_their_rate),
    LISTED(integers_are_equally_likely),
    LISTED(wide_ranges_of_integers_have_no_bias),
    LISTED(orders_are_equally_likely),
    LISTED(rounding_never_reaches_the_upper_bound),
    LISTED(streams_are_uncorrelated),
};
GROUP_RUN_ONCE(distributions, tests);
