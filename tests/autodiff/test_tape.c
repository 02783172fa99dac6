/* Leaves, resets, seeds, regions with no gradient, and gradients of gradients. */
#include "tests/support/core_groups.h"

#include <math.h>

TEST(a_gradient_has_its_leafs_shape_and_type) {
    tg_tensor *narrow = watched(VECTOR_OF(TG_BF16, 1, 2));
    tg_tensor *unused = watched(tg_ones(TG_SHAPE(2, 3), TG_F64));
    tg_tensor *loss = tg_sum(tg_mul(narrow, VECTOR_OF(TG_F64, 3, 4)));
    tg_gradients *gradients = tg_backward(test_tape, loss);
    assert_ptr_equal(tg_gradients_source(gradients), loss);
    assert_true(tg_has_gradient(gradients, narrow));
    assert_int_equal(tg_dtype_of(tg_gradient(gradients, narrow)), TG_BF16);
    assert_values(tg_gradient(gradients, narrow), 3, 4);

    assert_false(tg_has_gradient(gradients, unused));
    tg_tensor *zeros = tg_gradient(gradients, unused);
    assert_shape(zeros, 2, 3);
    assert_int_equal(tg_dtype_of(zeros), TG_F64);
    assert_all(zeros, 0, 0);
}

TEST(a_leaf_can_be_its_own_loss) {
    tg_tensor *x = watched(VECTOR(5));
    assert_values(gradient_of(x, x), 1);
}

TEST(trainable_tensors_are_leaves_until_frozen) {
    tg_tensor *w = VECTOR(2), *x = watched(VECTOR(3));
    assert_false(tg_is_trainable(w));
    assert_ok(tg_set_trainable(w, true));
    assert_true(tg_is_trainable(w));
    assert_values(gradient_of(tg_mul(w, x), w), 3);

    tg_tape_reset(test_tape);
    assert_ok(tg_set_trainable(w, false));
    assert_false(tg_has_gradient(tg_backward(test_tape, tg_mul(w, x)), w));
}

TEST(a_value_with_many_elements_needs_a_seed) {
    tg_tensor *x = watched(VECTOR(1, 2));
    tg_tensor *y = tg_square(x);
    assert_raises(assert_null(tg_backward(test_tape, y)), TG_ERROR_SHAPE, "[2]");
    assert_raises(tg_backward_seeded(test_tape, y, VECTOR(1, 2, 3)), TG_ERROR_SHAPE, "[2]", "[3]");
    assert_values(tg_gradient(tg_backward_seeded(test_tape, y, VECTOR(10, 100)), x), 20, 400);
}

TEST(backward_can_run_twice_and_does_not_accumulate) {
    tg_tensor *x = watched(VECTOR(3));
    tg_tensor *square = tg_square(x), *cube = tg_mul(square, x);
    assert_values(gradient_of(cube, x), 27);
    assert_values(gradient_of(cube, x), 27);
    assert_values(gradient_of(square, x), 6);
}

TEST(backward_works_after_the_forward_pass_was_read) {
    tg_tensor *x = watched(VECTOR(0, 1));
    tg_scope scope = tg_scope_begin();
    tg_tensor *loss = tg_scope_return(scope, tg_sum(tg_exp(tg_mul_scalar(x, 2))));
    assert_near(loss, 1e-5, 1 + exp(2));
    assert_near(gradient_of(loss, x), 1e-5, 2, 2 * exp(2));
}

TEST(updates_may_run_one_by_one_after_the_loss_was_read) {
    tg_tensor *a = watched(VECTOR(2)), *b = watched(VECTOR(3));
    tg_tensor *loss = tg_mul(tg_square(a), b);
    assert_values(loss, 12);
    tg_gradients *gradients = tg_backward(test_tape, loss);
    assert_ok(tg_assign_add(a, tg_gradient(gradients, a)));
    assert_values(a, 14);
    assert_ok(tg_assign_add(b, tg_gradient(gradients, b)));
    assert_values(b, 7);
}

TEST(a_reset_keeps_the_leaves_from_before_the_first_op) {
    tg_tensor *first = watched(VECTOR(1)), *second = watched(VECTOR(2));
    tg_tensor *sum = tg_add(first, second);
    tg_tensor *late = watched(VECTOR(3));
    assert_values(gradient_of(tg_mul(sum, late), late), 3);
    assert_int_equal(tg_tape_watched_count(test_tape), 3);

    tg_tape_reset(test_tape);
    assert_int_equal(tg_tape_watched_count(test_tape), 2);
    assert_ptr_equal(tg_tape_watched(test_tape, 0), first);
    assert_ptr_equal(tg_tape_watched(test_tape, 1), second);
    assert_raises(tg_tape_watched(test_tape, 2), TG_ERROR_ARGUMENT, "2");
    assert_values(gradient_of(tg_mul(first, second), first), 2);
}

TEST(the_tape_keeps_its_leaves_alive) {
    tg_scope scope = tg_scope_begin();
    watched(VECTOR(4));
    assert_ok(tg_scope_end(scope));
    tg_tensor *x = tg_tape_watched(test_tape, 0);
    assert_values(gradient_of(tg_square(x), x), 8);
}

TEST(what_came_before_a_reset_is_a_mismatch) {
    tg_tensor *x = watched(VECTOR(3));
    tg_tensor *loss = tg_retain(tg_square(x));
    tg_gradients *gradients = tg_backward(test_tape, loss);
    tg_tape_reset(test_tape);
    tg_neg(x);
    assert_raises(assert_null(tg_backward(test_tape, loss)), TG_ERROR_TAPE_MISMATCH, "reset");
    assert_raises(tg_gradient(gradients, x), TG_ERROR_TAPE_MISMATCH, "reset");
    assert_values(loss, 9);
    tg_release(loss);
}

TEST(a_value_of_another_tape_is_a_mismatch) {
    tg_tensor *x = watched(VECTOR(3));
    tg_tensor *loss = tg_square(x);
    tg_tape *other = tg_tape_new();
    tg_tensor *y = tg_tape_watch(other, VECTOR(4));
    tg_tensor *other_loss = tg_square(y);
    assert_raises(tg_backward(other, loss), TG_ERROR_TAPE_MISMATCH, "tape");
    assert_raises(tg_backward(test_tape, other_loss), TG_ERROR_TAPE_MISMATCH, "tape");
    tg_gradients *gradients = tg_backward(other, other_loss);
    assert_values(tg_gradient(gradients, y), 8);
    assert_values(gradient_of(loss, x), 6);
    tg_tape_free(other);
    assert_raises(tg_gradient(gradients, y), TG_ERROR_TAPE_MISMATCH, "tape");
}

TEST(detach_stops_the_gradient) {
    tg_tensor *x = watched(VECTOR(3));
    assert_values(gradient_of(tg_mul(x, tg_detach(tg_square(x))), x), 9);
    assert_values(gradient_of(tg_mul(x, tg_detach(x)), x), 3);
    assert_values(gradient_of(tg_mul(x, tg_cast(tg_cast(x, TG_I32), TG_F32)), x), 3);
}

TEST(regions_with_no_gradient_nest) {
    tg_tensor *x = watched(VECTOR(3));
    tg_no_grad_begin();
    tg_no_grad_begin();
    tg_tensor *inner = tg_square(x);
    tg_no_grad_end();
    tg_tensor *outer = tg_reshape(x, TG_SHAPE(1));
    tg_no_grad_end();
    assert_values(gradient_of(tg_mul(x, tg_add(inner, outer)), x), 12);
}

TEST(gradients_of_gradients) {
    tg_tensor *x = watched(VECTOR_OF(TG_F64, 0.5, 2));
    tg_tensor *first = gradient_of(tg_sum(tg_add(tg_pow_scalar(x, 4), tg_sin(x))), x);
    tg_tensor *second = gradient_of(tg_sum(first), x);
    tg_tensor *third = gradient_of(tg_sum(second), x);
    assert_near(first, 1e-12, 0.5 + cos(0.5), 32 + cos(2));
    assert_near(second, 1e-12, 3 - sin(0.5), 48 - sin(2));
    assert_near(third, 1e-12, 12 - cos(0.5), 48 - cos(2));
}

/* For |Ax|^2 the Hessian is 2 At A. */
TEST(a_hessian_times_a_vector) {
    tg_tensor *x = watched(VECTOR(7, 1, -1));
    tg_tensor *product = tg_matmul(MATRIX(2, 2, 1, 2, 3, 4), tg_slice(x, 0, 1, 3, 1));
    tg_tensor *slope = gradient_of(tg_sum(tg_square(product)), x);
    assert_values(gradient_of(tg_matmul(slope, VECTOR(5, 1, 10)), x), 0, 300, 428);
}

TEST(second_slopes_of_activations) {
    tg_tensor *(*const activations[])(tg_tensor *) = {tg_tanh, tg_sigmoid,   tg_silu, tg_erf,
                                                      tg_gelu, tg_gelu_tanh, tg_relu};
    const double at = 0.7, step = 1e-5;
    for (size_t i = 0; i < COUNT(activations); i++) {
        tg_tensor *x = watched(VECTOR_OF(TG_F64, at - step, at, at + step));
        tg_tensor *slope = gradient_of(tg_sum(activations[i](x)), x);
        array first = array_from(slope);
        assert_all(gradient_of(tg_sum(slope), x), (first.data[2] - first.data[0]) / (2 * step),
                   1e-4);
    }
}

static const struct CMUnitTest tests[] = {
    LISTED(a_gradient_has_its_leafs_shape_and_type),
    LISTED(a_leaf_can_be_its_own_loss),
    LISTED(trainable_tensors_are_leaves_until_frozen),
    LISTED(a_value_with_many_elements_needs_a_seed),
    LISTED(backward_can_run_twice_and_does_not_accumulate),
    LISTED(backward_works_after_the_forward_pass_was_read),
    LISTED(updates_may_run_one_by_one_after_the_loss_was_read),
    LISTED(a_reset_keeps_the_leaves_from_before_the_first_op),
    LISTED(the_tape_keeps_its_leaves_alive),
    LISTED(what_came_before_a_reset_is_a_mismatch),
    LISTED(a_value_of_another_tape_is_a_mismatch),
    LISTED(detach_stops_the_gradient),
    LISTED(regions_with_no_gradient_nest),
    LISTED(gradients_of_gradients),
    LISTED(a_hessian_times_a_vector),
    LISTED(second_slopes_of_activations),
};
GROUP(tape, tests);
