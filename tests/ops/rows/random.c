/* Random values are part of what a seed promises, so each is held to a Philox written out here. */
#include "tests/ops/harness/row.h"

#include <math.h>

/* Both are wider than one word. */
static const tg_generator_state stream = {.seed = 0x0123456789ABCDEF, .calls = 0x500000007};

static tg_generator *rewound(void) {
    tg_generator_set_state(NULL, stream);
    return NULL;
}

/* Word `position` of the call: Philox4x32-10 of the counter (position / 4, call) and the seed. */
static uint32_t word_at(int64_t position) {
    uint32_t c[] = {(uint32_t)(position / 4), 0, (uint32_t)stream.calls, stream.calls >> 32};
    uint32_t key[] = {(uint32_t)stream.seed, stream.seed >> 32};
    for (int round = 0; round < 10; round++) {
        uint64_t first = UINT64_C(0xD2511F53) * c[0], second = UINT64_C(0xCD9E8D57) * c[2];
        c[0] = (uint32_t)(second >> 32) ^ c[1] ^ key[0];
        c[1] = (uint32_t)second;
        c[2] = (uint32_t)(first >> 32) ^ c[3] ^ key[1];
        c[3] = (uint32_t)first;
        key[0] += 0x9E3779B9;
        key[1] += 0xBB67AE85;
    }
    return c[position % 4];
}

static uint64_t long_word_at(int64_t position) {
    return (uint64_t)word_at(2 * position + 1) << 32 | word_at(2 * position);
}

static double unit_at(int64_t position, tg_dtype dtype) {
    return dtype == TG_F64 ? ldexp((double)(long_word_at(position) >> 11), -53)
                           : ldexp(word_at(position) >> 8, -24);
}

static array drawn(const op_call *call, double (*element)(int64_t, tg_dtype, const double *)) {
    array result = array_zeros(call->args->dims);
    for (int64_t i = 0; i < result.count; i++)
        result.data[i] = element(i, call->dtype, call->args->numbers);
    return result;
}

// clang-format off
#define SHAPES_WITH(...)                                                                           \
    {.dims = NO_DIMS, .numbers = {__VA_ARGS__}},                                                   \
    {.dims = DIMS(2, 0), .numbers = {__VA_ARGS__}},                                                \
    {.dims = DIMS(5, 2, 7), .numbers = {__VA_ARGS__}},                                             \
    {.dims = DIMS(3, 1091), .numbers = {__VA_ARGS__}}
// clang-format on

static const op_case uniform_cases[] = {SHAPES_WITH(0, 1), SHAPES_WITH(-3, 2)};

RECORD(uniform) {
    const double *bounds = call->args->numbers;
    return tg_uniform(rewound(), call->args->dims, bounds[0], bounds[1], call->dtype);
}

static double uniform_at(int64_t i, tg_dtype dtype, const double *bounds) {
    return bounds[0] + (bounds[1] - bounds[0]) * unit_at(i, dtype);
}

REFERENCE(uniform) {
    return drawn(call, uniform_at);
}

static const op_case normal_cases[] = {SHAPES_WITH(0, 1), SHAPES_WITH(1, 0.5)};

RECORD(normal) {
    const double *moments = call->args->numbers;
    return tg_normal(rewound(), call->args->dims, moments[0], moments[1], call->dtype);
}

/* Each pair of elements is the cosine and the sine of one Box-Muller draw. */
static double normal_at(int64_t i, tg_dtype dtype, const double *moments) {
    int64_t pair = i - i % 2;
    double radial = 1 - unit_at(pair, dtype), turns = unit_at(pair + 1, dtype);
    if (dtype != TG_F64) {
        radial = ldexp((float)(word_at(pair) >> 1) + 1, -31);
        turns = ldexp(word_at(pair + 1) >> 6, -26) - 0.125;
    }
    double angle = 2 * M_PI * turns;
    return moments[0] + moments[1] * sqrt(-2 * log(radial)) * (i % 2 ? sin(angle) : cos(angle));
}

REFERENCE(normal) {
    return drawn(call, normal_at);
}

static const op_case bernoulli_cases[] = {SHAPES_WITH(0.3)};

RECORD(bernoulli) {
    return tg_bernoulli(rewound(), call->args->dims, call->args->numbers[0], call->dtype);
}

static double bernoulli_at(int64_t i, tg_dtype dtype, const double *probability) {
    (void)dtype;
    return unit_at(i, TG_F32) < *probability;
}

REFERENCE(bernoulli) {
    return drawn(call, bernoulli_at);
}

static const op_case dropout_cases[] = {{.shapes = {DIMS(5, 2, 7)}, .numbers = {0.1}},
                                        {.shapes = {DIMS(3, 1091)}, .numbers = {0.75}},
                                        {.shapes = {NO_DIMS}, .numbers = {0.5}},
                                        {.shapes = {DIMS(9)}, .numbers = {0}},
                                        {.shapes = {DIMS(9)}, .numbers = {1}}};

RECORD(dropout) {
    return tg_dropout(rewound(), x[0], call->args->numbers[0]);
}

REFERENCE(dropout) {
    double share = 1 - call->args->numbers[0];
    array result = array_zeros(x[0].shape);
    for (int64_t i = 0; i < result.count; i++)
        if (unit_at(i, TG_F32) < share) result.data[i] = x[0].data[i] / share;
    return result;
}

static const op_case random_integers_cases[] = {SHAPES_WITH(3, 10), SHAPES_WITH(0, 256)};

RECORD(random_integers) {
    const double *bounds = call->args->numbers;
    return tg_random_integers(rewound(), call->args->dims, (int64_t)bounds[0], (int64_t)bounds[1],
                              call->dtype);
}

static double integer_at(int64_t i, tg_dtype dtype, const double *bounds) {
    (void)dtype;
    return floor(uniform_at(i, TG_F64, bounds));
}

REFERENCE(random_integers) {
    return drawn(call, integer_at);
}

static const op_case permutation_cases[] = {
    {.dims = DIMS(1)}, {.dims = DIMS(11)}, {.dims = DIMS(401)}};

/* How often each number occurs. */
RECORD(permutation) {
    int64_t count = call->args->dims.dims[0];
    tg_tensor *column = tg_unsqueeze(tg_permutation(rewound(), count), 1);
    return tg_sum_over(tg_equal(column, tg_arange(0, (double)count, 1, TG_I64)), TG_AXES(0), false);
}

REFERENCE(permutation) {
    return array_full(call->args->dims, 1);
}

const op_row random_rows[] = {
    {OP(uniform, 0), .types = FLOATS, .accuracy = ABSOLUTE, .no_gradient = true},
    {OP(normal, 0), .types = FLOATS, .accuracy = ABSOLUTE, .no_gradient = true},
    {OP(bernoulli, 0), .types = ALL_TYPES, .accuracy = EXACT, .no_gradient = true},
    {OP(dropout, 1), .types = FLOATS, .is_elementwise = true},
    {OP(random_integers, 0), .types = INTEGERS, .no_gradient = true},
    {OP(permutation, 0), .types = I64, .no_gradient = true},
    {0},
};
