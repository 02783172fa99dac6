/* Wrong arguments give an error that names the op and the shapes, and the next scope works. */
#include "tests/support/core_groups.h"

#include <math.h>

static tg_tensor *zeros(tg_shape shape) {
    return tg_zeros(shape, TG_F32);
}

#define ZEROS(...) zeros(TG_SHAPE(__VA_ARGS__))
#define TENSORS(...) ((tg_tensor *[]){__VA_ARGS__})

TEST(shapes_that_do_not_fit) {
    tg_tensor *x = ZEROS(2, 3), *y = ZEROS(4, 5);
    assert_raises(tg_mul(x, y), TG_ERROR_SHAPE, "mul", "[2, 3]", "[4, 5]");
    assert_raises(tg_where(tg_less(x, x), x, y), TG_ERROR_SHAPE, "where", "[2, 3]", "[4, 5]");
    assert_raises(tg_matmul(x, y), TG_ERROR_SHAPE, "matmul", "[2, 3]", "[4, 5]");
    assert_raises(tg_matmul(x, ZEROS(1, 5)), TG_ERROR_SHAPE, "matmul", "[2, 3]", "[1, 5]");
    assert_raises(tg_matmul(x, zeros(TG_SCALAR)), TG_ERROR_SHAPE, "matmul", "[]");
    assert_raises(tg_matmul(ZEROS(2, 1, 1), ZEROS(3, 1, 1)), TG_ERROR_SHAPE, "matmul", "[3, 1, 1]");
    assert_raises(tg_reshape(x, TG_SHAPE(4, 2)), TG_ERROR_SHAPE, "reshape", "[2, 3]", "[4, 2]");
    assert_raises(tg_reshape(x, TG_SHAPE(4, -1)), TG_ERROR_SHAPE, "reshape", "[2, 3]");
    assert_raises(tg_reshape(x, TG_SHAPE(-1, -1)), TG_ERROR_SHAPE, "reshape");
    assert_raises(tg_reshape(x, TG_SHAPE(-2, -3)), TG_ERROR_SHAPE, "reshape");
    assert_raises(tg_reshape(ZEROS(0, 3), TG_SHAPE(0, -1)), TG_ERROR_SHAPE, "reshape");
    assert_raises(tg_expand(x, TG_SHAPE(2, 6)), TG_ERROR_SHAPE, "expand", "[2, 3]", "[2, 6]");
    assert_raises(tg_expand(x, TG_SHAPE(3)), TG_ERROR_SHAPE, "expand", "[2, 3]", "[3]");
    assert_raises(tg_squeeze(x, 0), TG_ERROR_SHAPE, "squeeze", "[2, 3]");
    assert_raises(tg_concat(TENSORS(x, y), 2, 0), TG_ERROR_SHAPE, "concat", "[2, 3]", "[4, 5]");
    assert_raises(tg_concat(TENSORS(x, ZEROS(3)), 2, 0), TG_ERROR_SHAPE, "concat", "[3]");
    assert_raises(tg_stack(TENSORS(x, ZEROS(4, 3)), 2, 0), TG_ERROR_SHAPE, "stack", "[4, 3]");
    assert_raises(tg_assign(ZEROS(3), x), TG_ERROR_SHAPE, "assign", "[2, 3]", "[3]");
    assert_raises(tg_assign_add(ZEROS(3), x), TG_ERROR_SHAPE, "assign", "[2, 3]", "[3]");
    assert_raises(tg_max(ZEROS(2, 0)), TG_ERROR_SHAPE, "max", "[2, 0]");
    assert_raises(tg_argmax(ZEROS(2, 0), 1), TG_ERROR_SHAPE, "argmax", "[2, 0]");
    assert_values(tg_add(VECTOR(1), VECTOR(2)), 3);
}

TEST(layers_whose_shapes_do_not_fit) {
    tg_tensor *x = ZEROS(2, 3), *images = ZEROS(1, 3, 4, 4);
    assert_raises(tg_linear(x, ZEROS(4, 5), NULL), TG_ERROR_SHAPE, "linear", "[2, 3]", "[4, 5]");
    assert_raises(tg_linear(x, ZEROS(4, 3), ZEROS(3)), TG_ERROR_SHAPE, "linear", "[3]");
    assert_raises(tg_conv2d(x, images, NULL, NULL), TG_ERROR_SHAPE, "conv2d", "[2, 3]");
    assert_raises(tg_conv2d(images, ZEROS(2, 2, 3, 3), NULL, NULL), TG_ERROR_SHAPE, "conv2d",
                  "[1, 3, 4, 4]", "[2, 2, 3, 3]");
    assert_raises(tg_conv2d(images, ZEROS(2, 3, 5, 5), NULL, NULL), TG_ERROR_SHAPE, "conv2d");
    assert_raises(tg_conv2d(images, ZEROS(2, 3, 3, 3), ZEROS(3), NULL), TG_ERROR_SHAPE, "conv2d");
    assert_raises(tg_max_pool2d(x, NULL), TG_ERROR_SHAPE, "max_pool2d", "[2, 3]");
    assert_raises(tg_max_pool2d(ZEROS(1, 1, 1, 4), NULL), TG_ERROR_SHAPE, "max_pool2d");
    assert_raises(tg_cross_entropy(x, VECTOR_OF(TG_I64, 0, 0, 0)), TG_ERROR_SHAPE, "cross_entropy",
                  "[2, 3]", "[3]");
    tg_sgd_options sgd = tg_sgd_defaults(0.1);
    assert_raises(tg_sgd_update(x, ZEROS(3), NULL, NULL, &sgd), TG_ERROR_SHAPE, "sgd", "[2, 3]");
    assert_raises(tg_sgd_update(x, x, NULL, ZEROS(3), &sgd), TG_ERROR_SHAPE, "sgd", "[3]");
}

TEST(axes_out_of_range) {
    tg_tensor *x = ZEROS(2, 3);
    static const int axes[] = {3, -4, INT32_MAX, INT32_MIN};
    for (size_t i = 0; i < COUNT(axes); i++) {
        int axis = axes[i];
        assert_raises(tg_dim(x, axis), TG_ERROR_SHAPE, "[2, 3]");
        assert_raises(tg_flatten(x, axis), TG_ERROR_SHAPE, "flatten", "[2, 3]");
        assert_raises(tg_squeeze(x, axis), TG_ERROR_SHAPE, "squeeze", "[2, 3]");
        assert_raises(tg_unsqueeze(x, axis), TG_ERROR_SHAPE, "unsqueeze", "[2, 3]");
        assert_raises(tg_transpose(x, 0, axis), TG_ERROR_SHAPE, "transpose", "[2, 3]");
        assert_raises(tg_permute(x, TG_AXES(0, axis)), TG_ERROR_SHAPE, "permute", "[2, 3]");
        assert_raises(tg_slice(x, axis, 0, 1, 1), TG_ERROR_SHAPE, "slice", "[2, 3]");
        assert_raises(tg_concat(TENSORS(x, x), 2, axis), TG_ERROR_SHAPE, "concat", "[2, 3]");
        assert_raises(tg_stack(TENSORS(x, x), 2, axis), TG_ERROR_SHAPE, "stack", "[2, 3]");
        assert_raises(tg_sum_over(x, TG_AXES(axis), false), TG_ERROR_SHAPE, "sum", "[2, 3]");
        assert_raises(tg_mean_over(x, TG_AXES(axis), true), TG_ERROR_SHAPE, "mean", "[2, 3]");
        assert_raises(tg_min_over(x, TG_AXES(axis), true), TG_ERROR_SHAPE, "min", "[2, 3]");
        assert_raises(tg_argmax(x, axis), TG_ERROR_SHAPE, "argmax", "[2, 3]");
    }
    assert_raises(tg_sum_over(x, TG_AXES(INT64_C(1) << 32), false), TG_ERROR_SHAPE, "sum");
    assert_raises(tg_sum_over(x, TG_AXES(1, -1), false), TG_ERROR_SHAPE, "sum", "[2, 3]");
    assert_raises(tg_sum_over(x, (tg_shape){.rank = 99}, false), TG_ERROR_SHAPE, "sum");
    assert_raises(tg_permute(x, TG_AXES(0, 0)), TG_ERROR_SHAPE, "permute", "[2, 3]");
    assert_raises(tg_permute(x, TG_AXES(0)), TG_ERROR_SHAPE, "permute", "[2, 3]");
    assert_raises(tg_unsqueeze(ZEROS(1, 1, 1, 1, 1, 1, 1, 1), 0), TG_ERROR_SHAPE, "unsqueeze");
}

TEST(reads_that_do_not_fit) {
    tg_tensor *x = ZEROS(2, 3);
    float room[6];
    assert_raises(assert_true(isnan(tg_item(x))), TG_ERROR_SHAPE, "[2, 3]");
    assert_raises(assert_true(isnan(tg_at(x, TG_AXES(2, 0)))), TG_ERROR_SHAPE, "[2, 3]");
    assert_raises(tg_at(x, TG_AXES(0, -4)), TG_ERROR_SHAPE, "[2, 3]");
    assert_raises(tg_at(x, TG_AXES(0)), TG_ERROR_SHAPE, "[2, 3]");
    assert_raises(tg_read(x, room, 5, TG_F32), TG_ERROR_SHAPE, "[2, 3]");
    assert_raises(tg_read(x, room, 6, TG_I32), TG_ERROR_TYPE, "f32", "i32");
    assert_raises(tg_from_array(room, 5, TG_SHAPE(2, 3), TG_F32), TG_ERROR_SHAPE, "[2, 3]");
}

TEST(types_that_an_op_does_not_take) {
    tg_tensor *x = ZEROS(2, 2), *whole = tg_zeros(TG_SHAPE(2, 2), TG_I32);
    tg_sgd_options sgd = tg_sgd_defaults(0.1);
    assert_raises(tg_where(x, x, x), TG_ERROR_TYPE, "where", "f32");
    assert_raises(tg_matmul(x, tg_cast(x, TG_F64)), TG_ERROR_TYPE, "matmul", "f32", "f64");
    assert_raises(tg_cross_entropy(x, ZEROS(2)), TG_ERROR_TYPE, "cross_entropy", "f32");
    assert_raises(tg_cross_entropy(whole, VECTOR_OF(TG_I64, 0, 0)), TG_ERROR_TYPE, "i32");
    assert_raises(tg_sgd_update(whole, whole, NULL, NULL, &sgd), TG_ERROR_TYPE, "sgd", "i32");
    assert_raises(tg_sgd_update(x, tg_cast(x, TG_F64), NULL, NULL, &sgd), TG_ERROR_TYPE, "sgd");
    assert_raises(tg_uniform(NULL, TG_SHAPE(2), 0, 1, TG_I32), TG_ERROR_TYPE, "uniform", "i32");
    assert_raises(tg_normal(NULL, TG_SHAPE(2), 0, 1, TG_U8), TG_ERROR_TYPE, "normal", "u8");
    assert_raises(tg_random_integers(NULL, TG_SHAPE(2), 0, 5, TG_F32), TG_ERROR_TYPE, "f32");
    assert_raises(tg_tape_watch(test_tape, whole), TG_ERROR_TYPE, "i32");
    assert_raises(tg_set_trainable(whole, true), TG_ERROR_TYPE, "i32");
    assert_raises(tg_cast(x, (tg_dtype)99), TG_ERROR_TYPE, "cast");
    assert_raises(tg_zeros(TG_SCALAR, (tg_dtype)-1), TG_ERROR_TYPE, "type");
}

TEST(sizes_that_overflow) {
    const int64_t huge = INT64_C(1) << 40;
    assert_raises(ZEROS(huge, huge), TG_ERROR_SHAPE, "1099511627776");
    assert_raises(ZEROS(INT64_C(1) << 62), TG_ERROR_SHAPE, "4611686018427387904");
    assert_raises(ZEROS(2, -3), TG_ERROR_SHAPE, "[2, -3]");
    assert_raises(zeros((tg_shape){.rank = 9}), TG_ERROR_SHAPE, "9");
    assert_raises(zeros((tg_shape){.rank = -1}), TG_ERROR_SHAPE, "-1");
    assert_raises(tg_eye(huge, huge, TG_F32), TG_ERROR_SHAPE, "eye");
    assert_raises(tg_expand(ZEROS(1), TG_SHAPE(huge, huge)), TG_ERROR_SHAPE, "expand");
    assert_raises(tg_reshape(ZEROS(0), TG_SHAPE(huge, huge)), TG_ERROR_SHAPE, "reshape");
    assert_raises(tg_reshape(ZEROS(4), TG_SHAPE(huge, huge, -1)), TG_ERROR_SHAPE, "reshape");
    assert_raises(tg_add(ZEROS(huge, 1), ZEROS(huge)), TG_ERROR_SHAPE, "add");
    assert_raises(tg_matmul(ZEROS(huge, 1), ZEROS(1, huge)), TG_ERROR_SHAPE, "matmul");
    assert_raises(tg_uniform(NULL, TG_SHAPE(huge, huge), 0, 1, TG_F32), TG_ERROR_SHAPE, "uniform");
}

TEST(a_tensor_too_large_for_memory_is_refused) {
    assert_raises(tg_realize(ZEROS(INT64_C(1) << 24, INT64_C(1) << 24)), TG_ERROR_MEMORY, "memory");
    assert_values(tg_add(VECTOR(1), VECTOR(2)), 3);
}

TEST(null_tensors) {
    tg_tensor *x = ZEROS(2, 2), *none = NULL;
    tg_sgd_options sgd = tg_sgd_defaults(0.1);
    tg_adam_options adam = tg_adam_defaults(0.1);
    float room[4];
#define assert_refuses_null(call) assert_raises(call, TG_ERROR_ARGUMENT, "NULL")
    assert_refuses_null(tg_check(none));
    assert_refuses_null(tg_exp(none));
    assert_refuses_null(tg_cast(none, TG_F32));
    assert_refuses_null(tg_add(x, none));
    assert_refuses_null(tg_add(none, x));
    assert_refuses_null(tg_mul_scalar(none, 2));
    assert_refuses_null(tg_pow_scalar(none, 1));
    assert_refuses_null(tg_clamp(none, -INFINITY, INFINITY));
    assert_refuses_null(tg_where(tg_less(x, x), x, none));
    assert_refuses_null(tg_reshape(none, TG_SCALAR));
    assert_refuses_null(tg_flatten(none, 0));
    assert_refuses_null(tg_squeeze(none, 0));
    assert_refuses_null(tg_unsqueeze(none, 0));
    assert_refuses_null(tg_permute(none, TG_AXES(0)));
    assert_refuses_null(tg_transpose(none, 0, 1));
    assert_refuses_null(tg_expand(none, TG_SHAPE(2)));
    assert_refuses_null(tg_slice(none, 0, 0, 1, 1));
    assert_refuses_null(tg_concat(TENSORS(x, none), 2, 0));
    assert_refuses_null(tg_stack(TENSORS(none, x), 2, 0));
    assert_refuses_null(tg_sum(none));
    assert_refuses_null(tg_mean(none));
    assert_refuses_null(tg_max_over(none, TG_AXES(0), false));
    assert_refuses_null(tg_argmax(none, 0));
    assert_refuses_null(tg_matmul(x, none));
    assert_refuses_null(tg_linear(x, none, NULL));
    assert_refuses_null(tg_conv2d(none, x, NULL, NULL));
    assert_refuses_null(tg_max_pool2d(none, NULL));
    assert_refuses_null(tg_cross_entropy(x, none));
    assert_refuses_null(tg_assign(none, x));
    assert_refuses_null(tg_assign(x, none));
    assert_refuses_null(tg_assign_add(x, none));
    assert_refuses_null(tg_fill(none, 0));
    assert_refuses_null(tg_sgd_update(x, none, NULL, NULL, &sgd));
    assert_refuses_null(tg_adam_update(x, x, none, none, NULL, 1, &adam));
    assert_refuses_null(tg_realize(none));
    assert_refuses_null(tg_item(none));
    assert_refuses_null(tg_at(none, TG_SCALAR));
    assert_refuses_null(tg_read(none, room, 4, TG_F32));
    assert_refuses_null(tg_detach(none));
    assert_refuses_null(tg_set_trainable(none, true));
    assert_refuses_null(tg_tape_watch(test_tape, none));
    assert_refuses_null(tg_backward(test_tape, none));

    assert_refuses_null(tg_from_array(NULL, 4, TG_SHAPE(4), TG_F32));
    assert_refuses_null(tg_read(x, NULL, 4, TG_F32));
    assert_refuses_null(tg_concat(NULL, 2, 0));
    assert_refuses_null(tg_realize_all(NULL, 2));
    assert_refuses_null(tg_tape_watch(NULL, x));
    assert_refuses_null(tg_backward(NULL, tg_sum(x)));
    assert_refuses_null(tg_gradient(NULL, x));
    assert_all(x, 0, 0);
}

TEST(settings_out_of_range) {
    tg_tensor *x = ZEROS(2, 2);
    assert_raises(tg_slice(x, 0, 0, 2, 0), TG_ERROR_ARGUMENT, "slice", "step");
    assert_raises(tg_concat(&x, 0, 0), TG_ERROR_ARGUMENT, "concat");
    assert_raises(tg_arange(0, 5, 0, TG_F32), TG_ERROR_ARGUMENT, "arange");
    assert_raises(tg_arange(0, NAN, 1, TG_F32), TG_ERROR_ARGUMENT, "arange");
    assert_raises(tg_arange(0, INFINITY, 1, TG_F32), TG_ERROR_ARGUMENT, "arange");

    tg_shape two = TG_SHAPE(2);
    assert_raises(tg_uniform(NULL, two, 1, 0, TG_F32), TG_ERROR_ARGUMENT, "uniform");
    assert_raises(tg_uniform(NULL, two, 0, INFINITY, TG_F32), TG_ERROR_ARGUMENT, "uniform");
    assert_raises(tg_uniform(NULL, two, 257, 257.5, TG_BF16), TG_ERROR_ARGUMENT, "uniform");
    assert_raises(tg_uniform(NULL, two, -3e38, 3e38, TG_F32), TG_ERROR_ARGUMENT, "uniform");
    assert_raises(tg_normal(NULL, two, 0, -1, TG_F32), TG_ERROR_ARGUMENT, "normal");
    assert_raises(tg_normal(NULL, two, NAN, 1, TG_F32), TG_ERROR_ARGUMENT, "normal");
    assert_raises(tg_bernoulli(NULL, two, 1.5, TG_F32), TG_ERROR_ARGUMENT, "bernoulli");
    assert_raises(tg_bernoulli(NULL, two, NAN, TG_F32), TG_ERROR_ARGUMENT, "bernoulli");
    assert_raises(tg_random_integers(NULL, two, 3, 3, TG_I32), TG_ERROR_ARGUMENT, "integers");
    assert_raises(tg_random_integers(NULL, two, 0, 257, TG_U8), TG_ERROR_ARGUMENT, "u8");
}

TEST(options_out_of_range) {
    tg_tensor *images = ZEROS(1, 2, 4, 4), *weight = ZEROS(2, 2, 1, 1), *x = ZEROS(2, 2);
    tg_conv2d_options conv[] = {tg_conv2d_defaults(), tg_conv2d_defaults(), tg_conv2d_defaults(),
                                tg_conv2d_defaults()};
    conv[0].stride[1] = conv[1].dilation[0] = 0;
    conv[2].groups = 0;
    conv[3].padding[0] = -1;
    for (size_t i = 0; i < COUNT(conv); i++)
        assert_raises(tg_conv2d(images, weight, NULL, &conv[i]), TG_ERROR_ARGUMENT, "conv2d");
    assert_raises(tg_conv2d(images, weight, NULL, &(tg_conv2d_options){0}), TG_ERROR_ARGUMENT,
                  "size");

    tg_pool2d_options pool[] = {tg_pool2d_defaults(0), tg_pool2d_defaults(2)};
    pool[1].padding[1] = 2;
    for (size_t i = 0; i < COUNT(pool); i++)
        assert_raises(tg_max_pool2d(images, &pool[i]), TG_ERROR_ARGUMENT, "max_pool2d");

    tg_cross_entropy_options loss[4];
    for (size_t i = 0; i < COUNT(loss); i++) loss[i] = tg_cross_entropy_defaults();
    loss[0].smoothing = 1.5;
    loss[1].reduction = (tg_reduction)9;
    loss[2].soft_cap = -1;
    loss[3].soft_cap = NAN;
    for (size_t i = 0; i < COUNT(loss); i++)
        assert_raises(tg_cross_entropy_with(x, VECTOR_OF(TG_I64, 0, 0), &loss[i]),
                      TG_ERROR_ARGUMENT, "cross_entropy");

    tg_sgd_options sgd[] = {tg_sgd_defaults(NAN), tg_sgd_defaults(-1), tg_sgd_defaults(0.1)};
    sgd[2].momentum = 0.9;
    for (size_t i = 0; i < COUNT(sgd); i++)
        assert_raises(tg_sgd_update(x, ZEROS(2, 2), NULL, NULL, &sgd[i]), TG_ERROR_ARGUMENT, "sgd");

    tg_adam_options adam = tg_adam_defaults(0.1);
    tg_tensor *first = ZEROS(2, 2), *second = ZEROS(2, 2);
    assert_raises(tg_adam_update(x, x, first, second, NULL, 0, &adam), TG_ERROR_ARGUMENT, "adam");
    adam.beta2 = 1;
    assert_raises(tg_adam_update(x, x, first, second, NULL, 1, &adam), TG_ERROR_ARGUMENT, "adam");
    assert_all(x, 0, 0);
}

static const struct CMUnitTest tests[] = {
    LISTED(shapes_that_do_not_fit),
    LISTED(layers_whose_shapes_do_not_fit),
    LISTED(axes_out_of_range),
    LISTED(reads_that_do_not_fit),
    LISTED(types_that_an_op_does_not_take),
    LISTED(sizes_that_overflow),
    LISTED(a_tensor_too_large_for_memory_is_refused),
    LISTED(null_tensors),
    LISTED(settings_out_of_range),
    LISTED(options_out_of_range),
};
GROUP_RUN_ONCE(misuse, tests);
