/* tg_convert, which changes a tensor's type in place. */
#include "tests/support/core_groups.h"

#include <math.h>
#include <tilegrad/rehearsal.h>

/* bf16 has 8 bits of precision, so this lies between 1 and the next number, nearer to 1. */
#define ALMOST_ONE (1 + 0x1p-9)

TEST(the_tensor_takes_the_type_and_keeps_its_role) {
    tg_tensor *x = MATRIX(1, 3, ALMOST_ONE, -2.5, 259), *before = tg_neg(x);
    assert_ok(tg_set_role(x, TG_ROLE_FROZEN));
    assert_ok(tg_convert(x, TG_BF16));
    assert_int_equal(tg_dtype_of(x), TG_BF16);
    assert_int_equal(tg_role_of(x), TG_ROLE_FROZEN);
    assert_shape(x, 1, 3);
    assert_values(x, 1, -2.5, 260);
    assert_values(before, -ALMOST_ONE, 2.5, -259);
    assert_ok(tg_convert(x, TG_I32));
    assert_values(x, 1, -2, 260);
}

TEST(later_assignments_take_the_new_type) {
    tg_tensor *x = VECTOR(1, 2);
    assert_ok(tg_convert(x, TG_BF16));
    assert_ok(tg_assign(x, VECTOR(ALMOST_ONE, 259)));
    assert_values(x, 1, 260);
}

static int64_t tasks_to_realize(tg_tensor *tensor) {
    int64_t before = tg_count(TG_COUNT_TASKS_SUBMITTED);
    assert_ok(tg_realize(tensor));
    return tg_count(TG_COUNT_TASKS_SUBMITTED) - before;
}

/* Unlike an assignment, it does not run with the next read of anything. But its first reader stores
 * it, even one that could do without. */
TEST(the_cast_runs_once_and_only_when_it_is_needed) {
    tg_tensor *x = VECTOR(1, 2), *y = VECTOR(3, 4);
    assert_ok(tg_convert(x, TG_F64));
    assert_ok(tg_convert(y, TG_F64));
    assert_values(tg_neg(y), -3, -4);
    assert_int_equal(tasks_to_realize(y), 0);
    assert_true(tasks_to_realize(x) > 0);
    assert_ok(tg_convert(x, TG_F64));
    assert_int_equal(tasks_to_realize(x), 0);
}

static tg_status hold_fresh_weights(void *dtype) {
    tg_tensor *weights[10];
    for (size_t w = 0; w < COUNT(weights); w++)
        weights[w] = tg_uniform(NULL, TG_SHAPE(1 << 18), 0, 1, TG_F32);
    for (size_t w = 0; w < COUNT(weights); w++) tg_convert(weights[w], *(tg_dtype *)dtype);
    return tg_realize_all(weights, COUNT(weights));
}

static tg_status check_memory_for(tg_dtype dtype) {
    tg_scope scope = tg_scope_begin();
    tg_rehearsal *rehearsal = tg_rehearse(hold_fresh_weights, &dtype);
    if (rehearsal) tg_rehearsal_check_memory(rehearsal);
    tg_rehearsal_free(rehearsal);
    return tg_scope_end(scope);
}

/* Each weight takes 1 MiB in f32, so they fit only if each is converted before the next is drawn.
 */
TEST(only_the_new_type_takes_memory) {
    restart_with((configuration){"8 MiB", .cpus = 1, .memory = 8 << 20});
    assert_ok(check_memory_for(TG_BF16));
    assert_status(check_memory_for(TG_F32), TG_ERROR_MEMORY);
}

TEST(the_new_type_outlasts_a_step_even_one_that_is_skipped) {
    const double gates[] = {1, NAN};
    for (size_t g = 0; g < COUNT(gates); g++) {
        tg_tensor *x = VECTOR(ALMOST_ONE, 2), *leaf = watched(VECTOR(3, 4));
        tg_tape_reset(test_tape);
        tg_tensor *loss = tg_sum(tg_mul(leaf, x));
        assert_ok(tg_convert(x, TG_BF16));
        assert_ok(tg_assign_add(x, VECTOR(1)));
        assert_ok(tg_submit_step(tg_mul_scalar(loss, gates[g]), NULL, 0));
        assert_int_equal(tg_dtype_of(x), TG_BF16);
        assert_values(x, 1 + (g == 0), 2 + (g == 0));
    }
}

TEST(misuse_is_refused_and_changes_nothing) {
    tg_tensor *x = VECTOR(1, 2), *trained = VECTOR(3, 4);
    assert_ok(tg_set_trainable(trained, true));
    assert_raises(tg_convert(trained, TG_BF16), TG_ERROR_STATE, "convert", "trainable");
    assert_raises(tg_convert(NULL, TG_BF16), TG_ERROR_ARGUMENT, "convert", "NULL");
    assert_raises(tg_convert(x, (tg_dtype)99), TG_ERROR_TYPE, "99");
    assert_ok(tg_plan_begin());
    assert_raises(tg_convert(x, TG_BF16), TG_ERROR_STATE, "convert", "prepared plan");
    tg_tensor *negated = tg_neg(x);
    tg_plan_free(tg_plan_end(&negated, 1));
    assert_int_equal(tg_dtype_of(trained), TG_F32);
    assert_int_equal(tg_dtype_of(x), TG_F32);
}

static const struct CMUnitTest tests[] = {
    LISTED(the_tensor_takes_the_type_and_keeps_its_role),
    LISTED(later_assignments_take_the_new_type),
    LISTED(the_cast_runs_once_and_only_when_it_is_needed),
    LISTED(only_the_new_type_takes_memory),
    LISTED(the_new_type_outlasts_a_step_even_one_that_is_skipped),
    LISTED(misuse_is_refused_and_changes_nothing),
};
GROUP(convert, tests);
