/* What runs when, and that values never change under an op that has used them. */
#include "tests/support/core_groups.h"

#include <stdatomic.h>

static atomic_int kernels_run;

static void count_kernel(const char *op_name) {
    (void)op_name;
    kernels_run++;
}

/* Tensors are left in one tile, so that the count of kernels does not depend on the
 * configuration. */
static void restart_counting_kernels(void) {
    configuration whole = current_configuration();
    whole.max_tile = whole.split = whole.tp_groups = 0;
    whole.tiling_seed = 0;
    whole.spreads_all = false;
    whole.before_kernel = count_kernel;
    restart_with(whole);
}

static int kernels_to_realize(tg_tensor *const *tensors, size_t count) {
    tg_wait_all();
    kernels_run = 0;
    assert_ok(tg_realize_all(tensors, count));
    tg_wait_all();
    return kernels_run;
}

TEST(nothing_runs_until_it_is_needed) {
    int64_t before = tg_count(TG_COUNT_TASKS_SUBMITTED);
    tg_tensor *x = watched(tg_ones(TG_SHAPE(4, 4), TG_F32));
    tg_tensor *gradient = gradient_of(tg_sum(tg_matmul(x, x)), x);
    assert_int_equal(tg_count(TG_COUNT_TASKS_SUBMITTED), before);
    assert_all(gradient, 8, 0);
    assert_true(tg_count(TG_COUNT_TASKS_SUBMITTED) > before);
}

TEST(a_sum_times_a_tensor_is_one_kernel) {
    restart_counting_kernels();
    tg_tensor *inputs[] = {VECTOR(1, 2), VECTOR(10, 20), VECTOR(2, 3)};
    assert_ok(tg_realize_all(inputs, 3));
    tg_tensor *result = tg_mul(tg_add(inputs[0], inputs[1]), inputs[2]);
    assert_int_equal(kernels_to_realize(&result, 1), current_configuration().unfused ? 2 : 1);
    assert_int_equal(kernels_to_realize(&result, 1), 0);
    assert_values(result, 22, 66);
}

TEST(tensors_realized_together_share_their_work) {
    restart_counting_kernels();
    tg_tensor *x = MATRIX(2, 2, 1, 2, 3, 4);
    assert_ok(tg_realize(x));
    tg_tensor *shared = tg_matmul(x, x);
    tg_tensor *results[] = {tg_matmul(shared, x), tg_matmul(x, shared), NULL};
    results[2] = results[0];
    assert_int_equal(kernels_to_realize(results, 3), 3);
    assert_values(results[0], 37, 54, 81, 118);
    assert_values(results[1], 37, 54, 81, 118);
}

TEST(a_value_that_was_fused_away_is_recomputed) {
    tg_tensor *sum = tg_add(VECTOR(1, 2), VECTOR(10, 20));
    assert_values(tg_mul_scalar(sum, 2), 22, 44);
    assert_values(sum, 11, 22);
}

TEST(earlier_ops_keep_the_old_value) {
    tg_tensor *x = VECTOR(1, 2);
    tg_tensor *before = tg_mul_scalar(x, 10);
    assert_ok(tg_assign(x, VECTOR(3, 4)));
    tg_tensor *between = tg_mul_scalar(x, 10);
    assert_ok(tg_fill(x, 5));
    assert_values(tg_stack((tg_tensor *[]){before, between, x}, 3, 0), 10, 20, 30, 40, 5, 5);
}

TEST(a_retained_value_survives_an_update_of_its_input) {
    tg_tensor *x = VECTOR(1, 2);
    tg_tensor *before = tg_retain(tg_mul_scalar(x, 10));
    assert_ok(tg_assign_add(x, VECTOR(1)));
    assert_values(x, 2, 3);
    assert_values(before, 10, 20);
    tg_release(before);
}

TEST(a_value_retained_after_it_was_fused_away_survives_an_update) {
    tg_tensor *x = VECTOR(1, 2);
    tg_tensor *before = tg_mul_scalar(x, 10);
    assert_values(tg_neg(before), -10, -20);
    tg_retain(before);
    assert_ok(tg_assign_add(x, VECTOR(1)));
    assert_values(x, 2, 3);
    assert_values(before, 10, 20);
    tg_release(before);
}

TEST(an_op_on_a_fused_away_value_survives_an_update) {
    tg_tensor *x = VECTOR(1, 2);
    tg_tensor *fused_away = tg_neg(tg_mul_scalar(x, 10));
    assert_values(tg_neg(fused_away), 10, 20);
    tg_tensor *later = tg_square(fused_away);
    assert_ok(tg_assign_add(x, VECTOR(1)));
    assert_values(x, 2, 3);
    assert_values(later, 100, 400);
}

/* The planner may let an update overwrite an input of the temporary, which then expires. So a read
 * may give the old value or that error, but never another number. */
static void assert_old_value_or_expiry(tg_tensor *temporary, double old_value) {
    tg_scope scope = tg_scope_begin();
    double value = tg_item(temporary);
    tg_status status = tg_scope_end(scope);
    if (status == TG_OK)
        assert_true(value == old_value);
    else
        assert_raises(tg_item(temporary), TG_ERROR_EXPIRED, "retain");
}

TEST(a_temporary_may_expire_but_never_lies) {
    tg_tensor *x = VECTOR(1);
    assert_ok(tg_realize(x));
    tg_tensor *used = tg_mul_scalar(x, 10), *unused = tg_mul_scalar(x, 100);
    tg_sgd_options options = tg_sgd_defaults(1);
    assert_ok(tg_sgd_update(x, tg_neg(used), NULL, NULL, &options));
    assert_values(x, 11);
    assert_old_value_or_expiry(used, 10);
    assert_old_value_or_expiry(unused, 100);
    assert_old_value_or_expiry(tg_neg(unused), -100);
    assert_values(tg_neg(x), -11);
}

TEST(views_and_copies_are_values_of_their_own) {
    tg_tensor *x = MATRIX(2, 2, 1, 2, 3, 4), *copy = tg_zeros(TG_SHAPE(2, 2), TG_F32);
    assert_ok(tg_assign(copy, x));
    tg_tensor *views[] = {tg_reshape(x, TG_SHAPE(2, 2)),
                          tg_transpose(x, 0, 1),
                          tg_detach(x),
                          tg_cast(x, TG_F32),
                          tg_slice(x, 0, 0, 2, 1),
                          copy};
    assert_ok(tg_realize_all(views, COUNT(views)));
    for (size_t i = 0; i < COUNT(views); i++) {
        assert_ok(tg_assign_add(views[i], VECTOR(10)));
        assert_values(tg_sum(views[i]), 50);
    }
    assert_values(x, 1, 2, 3, 4);
}

TEST(an_update_may_read_its_target_in_another_order) {
    array values = array_from(tg_reshape(tg_arange(0, 49, 1, TG_F32), TG_SHAPE(7, 7)));
    tg_tensor *x = tensor_from(values, TG_F32);
    assert_ok(tg_realize(x));
    assert_ok(tg_assign_add(x, tg_transpose(x, 0, 1)));
    for (int row = 0; row < 7; row++)
        for (int column = 0; column < 7; column++)
            values.data[7 * row + column] = 8 * (row + column);
    assert_array(x, values, 0);
    assert_ok(tg_assign(x, tg_sub(x, tg_slice(x, 0, 0, 1, 1))));
    for (int64_t i = 0; i < 49; i++) values.data[i] = (double)(i - i % 7) * 8 / 7;
    assert_array(x, values, 0);
}

TEST(two_tensors_can_trade_values) {
    tg_tensor *a = VECTOR(1, 2, 3, 4, 5), *b = VECTOR(6, 7, 8, 9, 10);
    assert_ok(tg_realize_all((tg_tensor *[]){a, b}, 2));
    tg_tensor *old_a = tg_detach(a);
    assert_ok(tg_assign(a, tg_add_scalar(b, 1)));
    assert_ok(tg_assign(b, tg_add_scalar(old_a, 1)));
    assert_values(a, 7, 8, 9, 10, 11);
    assert_values(b, 2, 3, 4, 5, 6);
}

TEST(a_pending_update_runs_with_the_next_read_of_anything) {
    tg_tensor *x = VECTOR(1, 2);
    assert_ok(tg_assign_add(x, VECTOR(1)));
    assert_values(tg_neg(VECTOR(1)), -1);
    int64_t plans = tg_count(TG_COUNT_PLANS_BUILT), tasks = tg_count(TG_COUNT_TASKS_SUBMITTED);
    assert_ok(tg_realize(x));
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
    assert_int_equal(tg_count(TG_COUNT_TASKS_SUBMITTED), tasks);
    assert_values(x, 2, 3);
}

TEST(changing_numbers_reuse_the_plan) {
    int64_t plans = 0;
    for (int step = 0; step < 10; step++) {
        tg_scope scope = tg_scope_begin();
        tg_tensor *x = tg_add(VECTOR(step, 1), tg_full(TG_SHAPE(2), step, TG_F32));
        tg_tensor *noise = tg_floor(tg_uniform(NULL, TG_SHAPE(2), 0, 1, TG_F32));
        tg_tensor *y = tg_clamp(tg_mul_scalar(tg_add(x, noise), step), 0, 100 + step);
        assert_values(y, step < 8 ? 2 * step * step : 100 + step, (step + 1) * step);
        assert_ok(tg_scope_end(scope));
        if (step == 0) plans = tg_count(TG_COUNT_PLANS_BUILT);
    }
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
}

TEST(graphs_that_differ_slightly_do_not_share_a_plan) {
    tg_tensor *x = MATRIX(2, 2, 1, 2, 3, 4), *y = MATRIX(2, 2, 5, 6, 7, 8);
    assert_values(tg_sub(x, y), -4, -4, -4, -4);
    assert_values(tg_sub(y, x), 4, 4, 4, 4);
    assert_values(tg_sub(x, x), 0, 0, 0, 0);
    assert_values(tg_add(x, y), 6, 8, 10, 12);
    assert_values(tg_sum_over(x, TG_AXES(0), false), 4, 6);
    assert_values(tg_sum_over(x, TG_AXES(1), false), 3, 7);
    assert_values(tg_neg(tg_slice(x, 0, 0, 1, 1)), -1, -2);
    assert_values(tg_neg(tg_slice(x, 0, 1, 2, 1)), -3, -4);
}

static const struct CMUnitTest tests[] = {
    LISTED(nothing_runs_until_it_is_needed),
    LISTED(a_sum_times_a_tensor_is_one_kernel),
    LISTED(tensors_realized_together_share_their_work),
    LISTED(a_value_that_was_fused_away_is_recomputed),
    LISTED(earlier_ops_keep_the_old_value),
    LISTED(a_retained_value_survives_an_update_of_its_input),
    LISTED(a_value_retained_after_it_was_fused_away_survives_an_update),
    LISTED(an_op_on_a_fused_away_value_survives_an_update),
    LISTED(a_temporary_may_expire_but_never_lies),
    LISTED(views_and_copies_are_values_of_their_own),
    LISTED(an_update_may_read_its_target_in_another_order),
    LISTED(two_tensors_can_trade_values),
    LISTED(a_pending_update_runs_with_the_next_read_of_anything),
    LISTED(changing_numbers_reuse_the_plan),
    LISTED(graphs_that_differ_slightly_do_not_share_a_plan),
};
GROUP(laziness, tests);
