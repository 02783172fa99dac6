/* The paths of the CUDA kernels that only larger tensors reach, and agreement with the CPU where
 * that is promised to the bit. */
#include "tests/ops/gpu/test_products.h"
#include "tests/ops/gpu/test_shared_launches.h"
#include "tests/support/array_ops.h"
#include "tests/support/checks.h"
#include "tests/support/dice.h"

#include <math.h>
#include <stdlib.h>

/* Small integers, whose sums and products are exact in f32. */
static array integers(tg_shape shape, uint64_t seed) {
    dice die = {seed};
    array result = array_zeros(shape);
    for (int64_t i = 0; i < result.count; i++) result.data[i] = roll(&die, 41) - 20;
    return result;
}

TEST(long_reductions_in_every_direction) {
    const struct {
        tg_shape shape, axes;
    } cases[] = {{TG_SHAPE(70001), TG_SHAPE(0)},           {TG_SHAPE(3, 40003), TG_SHAPE(1)},
                 {TG_SHAPE(9001, 7), TG_SHAPE(0)},         {TG_SHAPE(1100, 70), TG_SHAPE(0)},
                 {TG_SHAPE(37, 1030), TG_SHAPE(1)},        {TG_SHAPE(130, 3, 301), TG_SHAPE(0, 2)},
                 {TG_SHAPE(2, 4500, 3, 5), TG_SHAPE(1, 2)}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        array x = integers(cases[i].shape, i);
        x.data[x.count - 1] = 99;
        tg_shape axes = cases[i].axes;
        tg_tensor *tensor = tensor_from(x, i % 2 ? TG_I32 : TG_F32);
        assert_array(tg_sum_over(tensor, axes, false), array_reduce(plus, 0, x, axes, false), 0);
        assert_array(tg_max_over(tensor, axes, false),
                     array_reduce(larger, -INFINITY, x, axes, false), 0);
    }
}

TEST(transposes_with_ragged_squares) {
    const tg_dtype types[] = {TG_U8, TG_BF16, TG_F32, TG_F64};
    for (size_t t = 0; t < COUNT(types); t++) {
        array x = array_rounded(integers(TG_SHAPE(3, 45, 70), t), types[t]);
        tg_tensor *turned = tg_transpose(tensor_from(x, types[t]), 1, 2);
        assert_array(tg_reshape(turned, TG_SHAPE(-1)), array_transpose(x, 1, 2), 0);
    }
}

/* The first classes are masked, so that some threads meet nothing but -inf. */
TEST(cross_entropy_of_wide_rows) {
    enum { ROWS = 5, MASKED = 300 };
    const int64_t widths[] = {601, 1030, 5003};
    for (size_t w = 0; w < COUNT(widths); w++) {
        int64_t classes = widths[w];
        array x = integers(TG_SHAPE(ROWS, classes), w);
        array labels = array_zeros(TG_SHAPE(ROWS));
        array slopes = array_zeros(x.shape);
        double loss = 0;
        for (int64_t r = 0; r < ROWS; r++) {
            double *row = x.data + r * classes, total = 0;
            int64_t label = classes - 1 - 7 * r;
            labels.data[r] = (double)label;
            for (int64_t c = 0; c < MASKED; c++) row[c] = -INFINITY;
            for (int64_t c = 0; c < classes; c++) total += exp(row[c]);
            for (int64_t c = 0; c < classes; c++)
                slopes.data[r * classes + c] = (exp(row[c]) / total - (c == label)) / ROWS;
            loss += (log(total) - row[label]) / ROWS;
        }
        tg_tape_reset(test_tape);
        tg_tensor *logits = watched(tensor_from(x, TG_F32));
        tg_tensor *actual = tg_cross_entropy(logits, tensor_from(labels, TG_I64));
        assert_array(gradient_of(actual, logits), slopes, 1e-7);
        assert_near(actual, 1e-5, loss);
    }
}

TEST(batches_that_merge_and_repeat) {
    const tg_shape shapes[][2] = {{TG_SHAPE(2, 3, 5, 8), TG_SHAPE(2, 3, 8, 4)},
                                  {TG_SHAPE(2, 1, 5, 7), TG_SHAPE(3, 7, 9)},
                                  {TG_SHAPE(4, 2, 1, 5, 3), TG_SHAPE(2, 3, 3, 2)}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        array a = integers(shapes[i][0], 1), b = integers(shapes[i][1], 2);
        assert_array(tg_matmul(tensor_from(a, TG_F32), tensor_from(b, TG_F32)), array_matmul(a, b),
                     0);
    }
}

TEST(more_batches_than_a_grid_is_high) {
    array a = integers(TG_SHAPE(65537, 1, 2), 1), b = integers(TG_SHAPE(65537, 2, 2), 2);
    assert_array(tg_matmul(tensor_from(a, TG_F32), tensor_from(b, TG_F32)), array_matmul(a, b), 0);
}

/* 1 + 2^-20 is 1 in tf32. The sizes are those at which tensor cores would be chosen. */
TEST(f32_products_keep_all_their_bits) {
    const double x = 1 + 0x1p-20;
    tg_tensor *a = tg_full(TG_SHAPE(128, 128), x, TG_F32);
    assert_all(tg_matmul(a, tg_eye(128, 128, TG_F32)), x, 0);
    tg_tensor *filters = tg_reshape(tg_eye(32, 32, TG_F32), TG_SHAPE(32, 32, 1, 1));
    assert_all(tg_conv2d(tg_reshape(a, TG_SHAPE(2, 32, 16, 16)), filters, NULL, NULL), x, 0);
}

/* A residual connection around a norm, and a gated product, with the gradients of both. */
enum { BLOCK_RESULTS = 5 };

static int64_t run_block(tg_dtype dtype, tg_shape shape, array *values) {
    tg_shape row = TG_SHAPE(shape.dims[1]);
    tg_tensor *x = watched(tensor_from(integers(shape, 1), dtype));
    tg_tensor *branch = watched(tensor_from(integers(shape, 2), dtype));
    tg_tensor *up = watched(tensor_from(integers(shape, 3), dtype));
    tg_tensor *weight = watched(tensor_from(integers(row, 4), TG_F32));
    tg_tensor *slopes = tensor_from(integers(shape, 5), dtype);
    assert_ok(tg_plan_begin());
    tg_tensor *sum = tg_add(x, branch);
    tg_tensor *y = tg_add(tg_mul(tg_silu(tg_layer_norm(sum, weight, NULL, 1e-5)), up), sum);
    /* Two of the gradients pass through a further op, because the planner fuses less into a node
     * whose own result is asked for. */
    tg_gradients *found = tg_backward_seeded(test_tape, y, slopes);
    tg_tensor *results[BLOCK_RESULTS] = {y, sum, tg_gradient(found, x),
                                         tg_neg(tg_gradient(found, weight)),
                                         tg_sum_over(tg_gradient(found, up), TG_AXES(0), false)};
    tg_prepared_plan *plan = tg_plan_end(results, BLOCK_RESULTS);
    assert_ok(tg_plan_execute(plan));
    for (int i = 0; i < BLOCK_RESULTS; i++) values[i] = array_from(results[i]);
    int64_t kernels = tg_plan_count(plan, TG_PLAN_KERNELS);
    tg_plan_free(plan);
    return kernels;
}

/* The CPU, unfused, rounds after every op. The shapes have so many rows that the warps which share
 * a row must go on to others. */
TEST(fused_norms_and_gates_agree_with_the_cpu) {
    const tg_shape shapes[] = {TG_SHAPE(70, 576), TG_SHAPE(19, 1600), TG_SHAPE(9, 4096),
                               TG_SHAPE(300, 24), TG_SHAPE(40, 30)};
    for (size_t s = 0; s < COUNT(shapes); s++) {
        tg_dtype dtype = s == 3 ? TG_F16 : TG_BF16;
        array expected[BLOCK_RESULTS], actual[BLOCK_RESULTS];
        restart_with((configuration){.cpus = 1, .unfused = true});
        run_block(dtype, shapes[s], expected);
        restart_with((configuration){.gpus = 1});
        /* The kernels are the norm, the gate, the gradient of each, the negation, the sum and its
         * cast. */
        assert_int_equal(run_block(dtype, shapes[s], actual), 7);
        for (int i = 0; i < BLOCK_RESULTS; i++) {
            double error = 0, size = 0;
            for (int64_t k = 0; k < expected[i].count; k++) {
                error += fabs(actual[i].data[k] - expected[i].data[k]);
                size += fabs(expected[i].data[k]);
            }
            assert_true(error < 1e-4 * size);
        }
    }
}

enum { DRAWS = 10 };

static void draw_everything(array *values) {
    tg_generator *g = tg_generator_new(0x123456789ABCDEF0);
    tg_shape shape = TG_SHAPE(37, 53);
    tg_tensor *tensors[DRAWS];
    int count = 0;
    const tg_dtype floats[] = {TG_F32, TG_F64, TG_BF16, TG_F16};
    for (size_t t = 0; t < COUNT(floats); t++)
        tensors[count++] = tg_uniform(g, shape, -0.3, 1.7, floats[t]);
    tensors[count++] = tg_bernoulli(g, shape, 0.37, TG_BOOL);
    tensors[count++] = tg_bernoulli(g, TG_SHAPE(37, 16), 0.9, TG_BOOL);
    tensors[count++] = tg_bernoulli(g, shape, 0.9, TG_F32);
    tensors[count++] = tg_random_integers(g, shape, -5, (int64_t)1 << 40, TG_I64);
    tensors[count++] = tg_permutation(g, 1000);
    tensors[count++] = tg_normal(g, shape, 0, 1, TG_F32);
    for (int i = 0; i < count; i++) values[i] = array_from(tensors[i]);
    tg_generator_free(g);
}

TEST(random_values_are_the_cpus) {
    array expected[DRAWS], actual[DRAWS];
    restart_with((configuration){.cpus = 1});
    draw_everything(expected);
    for (int64_t max_tile = 0; max_tile < 20; max_tile += 19) {
        restart_with((configuration){.gpus = 1, .max_tile = max_tile});
        draw_everything(actual);
        for (int i = 0; i < DRAWS - 1; i++)
            assert_memory_equal(actual[i].data, expected[i].data,
                                (size_t)expected[i].count * sizeof(double));
        const double *normals = expected[DRAWS - 1].data;
        for (int64_t i = 0; i < expected[DRAWS - 1].count; i++)
            assert_true(is_close(actual[DRAWS - 1].data[i], normals[i],
                                 8 * unit_roundoff(TG_F32) * fabs(normals[i])));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {LISTED(long_reductions_in_every_direction),
                                       LISTED(transposes_with_ragged_squares),
                                       LISTED(cross_entropy_of_wide_rows),
                                       LISTED(batches_that_merge_and_repeat),
                                       LISTED(more_batches_than_a_grid_is_high),
                                       LISTED(f32_products_keep_all_their_bits),
                                       LISTED(fused_norms_and_gates_agree_with_the_cpu),
                                       LISTED(random_values_are_the_cpus)};
    int status = run_group(
        &(test_group){.name = "kernels", .tests = tests, .count = COUNT(tests), .runs_once = true});
    if (status == EXIT_SUCCESS) status = test_shared_launches();
    return status == EXIT_SUCCESS ? test_products() : status;
}
