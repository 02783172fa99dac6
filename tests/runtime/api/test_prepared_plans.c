/* Prepared plans: tg_plan_begin and tg_plan_end, the counts that a plan gives, and executing it
 * again and again. */
#include "tests/support/core_groups.h"

#include <string.h>

static bool is_whole(void) {
    configuration now = current_configuration();
    return now.max_tile == 0 && now.tiling_seed == 0 && now.split == 0 && now.tp_groups == 0 &&
           !now.spreads_all;
}

TEST(a_plan_is_counted_without_running) {
    tg_tensor *a = VECTOR(1, 2, 3, 4), *b = VECTOR(10, 20, 30, 40), *c = VECTOR(0.1);
    int64_t tasks = tg_count(TG_COUNT_TASKS_SUBMITTED), bytes = tg_count(TG_COUNT_LIVE_BYTES);
    assert_ok(tg_plan_begin());
    tg_tensor *y = tg_mul(tg_add(a, b), c);
    tg_prepared_plan *plan = tg_plan_end(&y, 1);
    assert_int_equal(tg_count(TG_COUNT_TASKS_SUBMITTED), tasks);
    assert_int_equal(tg_count(TG_COUNT_LIVE_BYTES), bytes);
    if (!current_configuration().unfused) {
        assert_string_equal(tg_plan_kernel_name(plan, 0), "add+mul");
        assert_string_equal(tg_plan_task_name(plan, 0), "add+mul");
        assert_int_equal(tg_plan_count(plan, TG_PLAN_BUFFERS), 0);
    }
    if (is_whole())
        assert_int_equal(tg_plan_count(plan, TG_PLAN_KERNELS), 1 + current_configuration().unfused);

    int64_t plans = tg_count(TG_COUNT_PLANS_BUILT);
    assert_ok(tg_plan_execute(plan));
    assert_near(y, 1e-6, 1.1, 2.2, 3.3, 4.4);
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
    assert_int_equal(tg_count(TG_COUNT_TASKS_SUBMITTED) - tasks,
                     tg_plan_count(plan, TG_PLAN_TASKS));
    tg_plan_free(plan);
}

TEST(what_lies_between_two_products_is_a_buffer) {
    tg_tensor *x = tg_ones(TG_SHAPE(2, 3), TG_F32), *w = tg_ones(TG_SHAPE(3, 5), TG_F32);
    tg_tensor *v = tg_ones(TG_SHAPE(5, 1), TG_F32);
    tg_plan_begin();
    tg_tensor *y = tg_matmul(tg_matmul(x, w), v);
    tg_prepared_plan *plan = tg_plan_end(&y, 1);
    if (is_whole()) {
        assert_int_equal(tg_plan_count(plan, TG_PLAN_BUFFERS), 1);
        assert_int_equal(tg_plan_buffer_bytes(plan, 0), sizeof(float[2][5]));
        assert_non_null(strstr(tg_format_plan(plan), "buffer 0: 40 bytes"));
    }
    assert_ok(tg_plan_execute(plan));
    assert_values(y, 15, 15);
    tg_plan_free(plan);
}

TEST(the_gradients_of_disjoint_slices_are_not_added) {
    tg_tensor *x = watched(VECTOR(1, 2, 3, 4));
    tg_plan_begin();
    tg_tensor *product = tg_mul(tg_slice(x, 0, 0, 2, 1), tg_slice(x, 0, 2, 4, 1));
    tg_tensor *gradient = tg_gradient(tg_backward_seeded(test_tape, product, VECTOR(1, 10)), x);
    tg_prepared_plan *plan = tg_plan_end(&gradient, 1);
    for (int64_t k = 0; k < tg_plan_count(plan, TG_PLAN_KERNELS); k++)
        assert_null(strstr(tg_plan_kernel_name(plan, k), "add"));
    assert_ok(tg_plan_execute(plan));
    assert_values(gradient, 3, 40, 1, 20);
    tg_plan_free(plan);
}

TEST(a_plan_needs_no_memory_for_its_inputs) {
    allow_tiles_of(1 << 20);
    tg_tensor *huge = tg_zeros(TG_SHAPE(65536, 50257), TG_F32);
    tg_plan_begin();
    tg_tensor *y = tg_exp(huge);
    tg_prepared_plan *plan = tg_plan_end(&y, 1);
    /* The input is one tile, of which each GPU may get a copy. */
    assert_in_range(tg_plan_count(plan, TG_PLAN_PEAK_BYTES), 2 * 13174571008,
                    (3 + current_configuration().gpus) * 13174571008);
    tg_plan_free(plan);
}

TEST(each_execution_reads_the_present_values) {
    tg_tensor *x = tg_zeros(TG_SHAPE(5), TG_F32), *w = VECTOR(1, 1, 1, 1, 1);
    tg_tensor *snapshot = tg_zeros(TG_SHAPE(5), TG_F32);
    tg_assign(snapshot, w);
    tg_plan_begin();
    tg_tensor *y = tg_sub(tg_mul(tg_detach(x), w), snapshot);
    tg_prepared_plan *plan = tg_plan_end(&y, 1);

    tg_assign(x, VECTOR(1, 2, 3, 4, 5));
    assert_ok(tg_plan_execute(plan));
    tg_tensor *first = tg_neg(y);
    tg_assign_add(w, w);
    assert_ok(tg_plan_execute(plan));
    assert_values(y, 1, 3, 5, 7, 9);
    assert_values(first, 0, -1, -2, -3, -4);
    tg_plan_free(plan);
    assert_values(y, 1, 3, 5, 7, 9);
}

TEST(assignments_happen_at_each_execution_and_not_before) {
    tg_tensor *a = VECTOR(0), *b = VECTOR(1), *copy = VECTOR(7);
    tg_plan_begin();
    tg_tensor *sum = tg_add(a, b);
    tg_assign(copy, a);
    tg_assign(a, b);
    tg_assign(b, sum);
    tg_prepared_plan *fibonacci = tg_plan_end(NULL, 0);
    assert_values(copy, 7);
    assert_values(a, 0);
    for (int i = 0; i < 10; i++) assert_ok(tg_plan_execute(fibonacci));
    assert_values(tg_concat((tg_tensor *[]){copy, a, b}, 3, 0), 34, 55, 89);
    tg_plan_free(fibonacci);
}

static tg_module *seeded_layer(void) {
    tg_layer_options options = tg_layer_defaults();
    options.own_seed = true;
    return TG_SEQUENTIAL(tg_linear_layer(6, 5, &options), tg_function_layer(tg_tanh));
}

static tg_tensor *step(tg_module *model, tg_optimizer *optimizer, tg_tensor *x) {
    tg_tape_reset(test_tape);
    tg_tensor *loss = tg_mean(tg_square(tg_forward(model, x)));
    tg_optimizer_step(optimizer, tg_backward(test_tape, loss));
    return loss;
}

TEST(a_prepared_step_trains_as_a_recorded_one) {
    tg_optimizer_options options = tg_optimizer_defaults(TG_SGD, 0.1);
    options.momentum = 0.9;
    options.clip = 0.1;
    tg_module *planned = seeded_layer(), *recorded = seeded_layer();
    tg_optimizer *optimizer = tg_optimizer_new(planned, &options);
    tg_optimizer *other = tg_optimizer_new(recorded, &options);
    tg_tensor *x = tg_zeros(TG_SHAPE(7, 6), TG_F32);
    tg_plan_begin();
    tg_tensor *loss = step(planned, optimizer, x);
    tg_prepared_plan *plan = tg_plan_end(NULL, 0);
    for (int i = 0; i < 6; i++) {
        tg_scope scope = tg_scope_begin();
        tg_assign(x, tg_normal(NULL, tg_shape_of(x), 0, 1, TG_F32));
        assert_ok(tg_realize(x));
        int64_t tasks = tg_count(TG_COUNT_TASKS_SUBMITTED);
        assert_ok(tg_plan_execute(plan));
        if (i > 0 && is_whole())
            assert_int_equal(tg_count(TG_COUNT_TASKS_SUBMITTED) - tasks,
                             tg_plan_count(plan, TG_PLAN_TASKS));
        assert_near(loss, 1e-6, tg_item(step(recorded, other, x)));
        assert_near(tg_optimizer_gradient_norm(optimizer), 1e-6,
                    tg_item(tg_optimizer_gradient_norm(other)));
        assert_ok(tg_scope_end(scope));
    }
    tg_plan_free(plan);
    tg_optimizer_free(optimizer);
    tg_optimizer_free(other);
    tg_module_free(planned);
    tg_module_free(recorded);
}

TEST(executing_again_builds_and_allocates_nothing) {
    restart_with(current_configuration());
    tg_tensor *x = tg_ones(TG_SHAPE(7, 7), TG_F32);
    tg_plan_begin();
    tg_assign_add(x, tg_mean(x));
    tg_prepared_plan *plan = tg_plan_end(NULL, 0);
    for (int i = 0; i < 10; i++) tg_plan_execute(plan);
    int64_t plans = tg_count(TG_COUNT_PLANS_BUILT), bytes = tg_count(TG_COUNT_LIVE_BYTES);
    for (int i = 0; i < 10; i++) tg_plan_execute(plan);
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
    assert_int_equal(tg_count(TG_COUNT_LIVE_BYTES), bytes);
    assert_all(x, 0x1p20, 2);
    tg_plan_free(plan);
}

TEST(a_draw_or_a_step_number_is_never_repeated) {
    tg_plan_begin();
    tg_tensor *noise = tg_bernoulli(NULL, TG_SHAPE(2), 1, TG_F32);
    tg_prepared_plan *plan = tg_plan_end(&noise, 1);
    assert_ok(tg_plan_execute(plan));
    assert_values(noise, 1, 1);
    assert_raises(tg_plan_execute(plan), TG_ERROR_STATE, "random", "once");
    tg_plan_free(plan);

    tg_tensor *p = VECTOR(1), *m = VECTOR(0), *v = VECTOR(0);
    tg_plan_begin();
    tg_adam_update(p, VECTOR(2), m, v, NULL, 1, NULL);
    plan = tg_plan_end(NULL, 0);
    assert_ok(tg_plan_execute(plan));
    assert_raises(tg_plan_execute(plan), TG_ERROR_STATE, "Adam", "once");
    assert_near(p, 1e-6, 0.999);
    tg_plan_free(plan);
}

static void prepare_with(tg_tensor *(*function)(tg_tensor *), tg_tensor *x) {
    tg_plan_begin();
    tg_tensor *y = function(x);
    assert_null(tg_plan_end(&y, 1));
    tg_neg(y);
}

static tg_tensor *read_inside(tg_tensor *x) {
    return tg_mul_scalar(x, tg_item(tg_sum(x)));
}

static tg_tensor *begin_again(tg_tensor *x) {
    tg_plan_begin();
    return x;
}

static tg_tensor *leave_a_scope_open(tg_tensor *x) {
    tg_scope_begin();
    return tg_neg(x);
}

static tg_tensor *fail_on_the_side(tg_tensor *x) {
    tg_add(x, VECTOR(1, 2, 3));
    return tg_neg(x);
}

TEST(misuse_is_an_error) {
    tg_tensor *x = VECTOR(1, 2);
    assert_raises(prepare_with(read_inside, x), TG_ERROR_STATE, "read", "tg_plan_end");
    assert_raises(prepare_with(begin_again, x), TG_ERROR_STATE, "already");
    assert_raises(prepare_with(leave_a_scope_open, x), TG_ERROR_STATE, "still open");
    assert_raises(prepare_with(fail_on_the_side, x), TG_ERROR_SHAPE, "[3]");
    assert_raises(tg_plan_end(NULL, 0), TG_ERROR_STATE, "tg_plan_begin");
    assert_raises(tg_plan_execute(NULL), TG_ERROR_ARGUMENT, "NULL");
    assert_raises(tg_plan_count(NULL, TG_PLAN_TASKS), TG_ERROR_ARGUMENT, "NULL");

    tg_plan_begin();
    tg_tensor *y = tg_neg(x);
    tg_prepared_plan *plan = tg_plan_end(&y, 1);
    assert_raises(tg_realize(y), TG_ERROR_STATE, "tg_plan_execute");
    assert_raises(tg_plan_kernel_name(plan, -1), TG_ERROR_ARGUMENT, "-1");
    assert_raises(tg_plan_task_name(plan, 99), TG_ERROR_ARGUMENT, "99");
    assert_raises((tg_plan_begin(), tg_plan_execute(plan)), TG_ERROR_STATE, "preparing");
    assert_ok(tg_plan_execute(plan));
    assert_values(y, -1, -2);
    tg_plan_free(plan);
}

static const struct CMUnitTest tests[] = {
    LISTED(a_plan_is_counted_without_running),
    LISTED(what_lies_between_two_products_is_a_buffer),
    LISTED(the_gradients_of_disjoint_slices_are_not_added),
    LISTED(a_plan_needs_no_memory_for_its_inputs),
    LISTED(each_execution_reads_the_present_values),
    LISTED(assignments_happen_at_each_execution_and_not_before),
    LISTED(a_prepared_step_trains_as_a_recorded_one),
    LISTED(executing_again_builds_and_allocates_nothing),
    LISTED(a_draw_or_a_step_number_is_never_repeated),
    LISTED(misuse_is_an_error),
};
GROUP(plans, tests);
