/* Ops on frozen weights, which may be bf16 and get no gradient. */
#include "tests/support/array_ops.h"
#include "tests/support/core_groups.h"
#include "tests/support/dice.h"

#include <math.h>

/* Multiples of a sixteenth up to 1, which are exact in bf16, as are their products' sums in f32. */
static array sixteenths(tg_shape shape, uint64_t seed) {
    dice die = {seed};
    array x = array_zeros(shape);
    for (int64_t i = 0; i < x.count; i++) x.data[i] = (double)(roll(&die, 33) - 16) / 16;
    return x;
}

static tg_tensor *frozen(array values, tg_dtype dtype) {
    tg_tensor *weight = tensor_from(values, dtype);
    tg_set_role(weight, TG_ROLE_FROZEN);
    return weight;
}

static void check_exact_product(int64_t rows, int64_t in, int64_t out, tg_dtype dtype,
                                tg_dtype held) {
    tg_tape_reset(test_tape);
    array x = sixteenths(TG_SHAPE(rows, in), 1), weight = sixteenths(TG_SHAPE(out, in), 2);
    array bias = sixteenths(TG_SHAPE(out), 3), seed = sixteenths(TG_SHAPE(rows, out), 4);
    tg_tensor *input = watched(tensor_from(x, dtype));
    tg_tensor *y = tg_linear(input, frozen(weight, held), frozen(bias, held));
    tg_gradients *gradients = tg_backward_seeded(test_tape, y, tensor_from(seed, dtype));
    array exact = array_zip(plus, array_matmul(x, array_transpose(weight, 0, 1)), bias);
    assert_array(y, array_rounded(exact, dtype), 0);
    assert_array(tg_gradient(gradients, input), array_rounded(array_matmul(seed, weight), dtype),
                 0);
}

/* The CPU packs such a weight in blocks (ops/matmul/gemm/packed.h). The sizes leave part of a patch
 * over in each direction, and take several blocks along the terms and along the columns. */
TEST(products_with_a_weight_are_exact_at_every_edge) {
    allow_tiles_of(400);
    const int64_t sizes[][3] = {{48, 16, 128}, {49, 781, 43}, {50, 24, 1561}, {53, 403, 139}};
    for (size_t s = 0; s < COUNT(sizes); s++) {
        check_exact_product(sizes[s][0], sizes[s][1], sizes[s][2], TG_F32, TG_F32);
        check_exact_product(sizes[s][0], sizes[s][1], sizes[s][2], TG_F32, TG_BF16);
        check_exact_product(sizes[s][0], sizes[s][1], sizes[s][2], TG_BF16, TG_BF16);
    }
    check_exact_product(1, 5, 3, TG_BF16, TG_BF16);
    check_exact_product(1, 5, 3, TG_F32, TG_BF16);
}

TEST(a_bf16_weight_meets_many_rows_in_turns) {
    restart_with((configuration){"alone", .cpus = 1});
    check_exact_product(1031, 17, 80, TG_F32, TG_BF16);
}

/* Its gradient would be rounded with no word of it. */
TEST(a_bf16_weight_of_an_f32_input_must_be_frozen) {
    tg_tensor *x = MATRIX(1, 2, 1, 2), *weight = tg_ones(TG_SHAPE(3, 2), TG_BF16);
    assert_raises(tg_linear(x, weight, NULL), TG_ERROR_TYPE, "linear", "bf16");
    tg_set_role(weight, TG_ROLE_FROZEN);
    assert_values(tg_linear(x, weight, NULL), 3, 3, 3);
    assert_raises(tg_linear(x, watched(weight), NULL), TG_ERROR_TYPE, "linear", "bf16");
}

enum { ROWS = 18, WIDTH = 8, CLASSES = 11, RANK = 2, FACTORS = 4 };

static tg_tensor *adapted(tg_tensor *x, tg_tensor *weight, tg_tensor *const *factors) {
    return tg_add(tg_linear(x, weight, NULL),
                  tg_linear(tg_linear(x, factors[0], NULL), factors[1], NULL));
}

/* Returns the loss of a small network whose activations and weights have these types, and sets the
 * gradients of its adapters. In f64 the weights are trained too, which takes the ops' usual paths,
 * and the harness holds those to plain loops. */
static tg_tensor *network_loss(tg_dtype dtype, tg_dtype held, tg_tensor **slopes) {
    tg_tape_reset(test_tape);
    const tg_shape shapes[] = {TG_SHAPE(CLASSES, WIDTH), TG_SHAPE(WIDTH, WIDTH),
                               TG_SHAPE(WIDTH, WIDTH),   TG_SHAPE(WIDTH),
                               TG_SHAPE(WIDTH),          TG_SHAPE(WIDTH)};
    tg_tensor *weights[COUNT(shapes)], *factors[FACTORS];
    for (size_t w = 0; w < COUNT(shapes); w++) {
        weights[w] = frozen(sixteenths(shapes[w], w), shapes[w].rank == 2 ? held : dtype);
        if (dtype == TG_F64) tg_set_trainable(weights[w], true);
    }
    for (int f = 0; f < FACTORS; f++) {
        array values = sixteenths(f % 2 ? TG_SHAPE(WIDTH, RANK) : TG_SHAPE(RANK, WIDTH), 10 + f);
        factors[f] = watched(tensor_from(values, dtype == TG_F64 ? TG_F64 : TG_F32));
    }
    array tokens = array_zeros(TG_SHAPE(ROWS));
    for (int i = 0; i < ROWS; i++) tokens.data[i] = i * 7 % CLASSES;
    tg_tensor *ids = tensor_from(tokens, TG_I32);

    tg_tensor *x = adapted(tg_cast(tg_embedding(weights[0], ids), dtype), weights[1], &factors[0]);
    x = tg_add(x, adapted(tg_rms_norm(x, weights[3], 1e-5), weights[2], &factors[2]));
    x = tg_layer_norm(x, weights[4], weights[5], 1e-5);
    tg_tensor *loss = tg_linear_cross_entropy(x, weights[0], ids, NULL);
    tg_gradients *gradients = tg_backward(test_tape, loss);
    for (int f = 0; f < FACTORS; f++) slopes[f] = tg_gradient(gradients, factors[f]);
    tg_realize_all(slopes, FACTORS);
    return loss;
}

static double largest_of(array values) {
    double largest = 0;
    for (int64_t i = 0; i < values.count; i++) largest = fmax(largest, fabs(values.data[i]));
    return largest;
}

TEST(adapters_get_the_same_gradients_through_frozen_weights) {
    tg_tensor *exact[FACTORS], *slopes[FACTORS];
    array loss = array_from(network_loss(TG_F64, TG_F64, exact));
    const tg_dtype dtypes[][2] = {{TG_F32, TG_F32}, {TG_F32, TG_BF16}, {TG_BF16, TG_BF16}};
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        double error = 16 * unit_roundoff(dtypes[d][0]);
        assert_array(network_loss(dtypes[d][0], dtypes[d][1], slopes), loss,
                     error * largest_of(loss));
        for (int f = 0; f < FACTORS; f++) {
            array expected = array_from(exact[f]);
            assert_array(slopes[f], expected, error * largest_of(expected));
        }
    }
}

TEST(a_frozen_bias_leaves_the_norms_weight_its_gradient) {
    tg_tensor *x = MATRIX(2, 2, 1, 3, 6, 2), *weight = watched(VECTOR(2, 5));
    tg_tensor *y = tg_layer_norm(x, weight, frozen(NUMBERS(1, 1), TG_F32), 0);
    tg_tensor *loss = tg_sum(tg_mul(y, MATRIX(2, 2, 1, 2, 4, 8)));
    assert_near(gradient_of(loss, weight), 1e-6, 4 - 1, 2 - 8);
}

static const struct CMUnitTest tests[] = {
    LISTED(products_with_a_weight_are_exact_at_every_edge),
    LISTED(a_bf16_weight_meets_many_rows_in_turns),
    LISTED(a_bf16_weight_of_an_f32_input_must_be_frozen),
    LISTED(adapters_get_the_same_gradients_through_frozen_weights),
    LISTED(a_frozen_bias_leaves_the_norms_weight_its_gradient),
};
GROUP(frozen_weights, tests);
