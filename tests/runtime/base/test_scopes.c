/* How errors travel, and how long tensors live. Leaks and stale pointers show under ASan. */
#include "tests/support/core_groups.h"

#include <math.h>
#include <string.h>

static tg_tensor *failing_add(void) {
    return tg_add(VECTOR(1, 2), VECTOR(1, 2, 3));
}

TEST(a_scope_keeps_its_first_error) {
    tg_scope scope = tg_scope_begin();
    assert_ok(tg_error());
    failing_add();
    tg_exp(NULL);
    assert_status(tg_error(), TG_ERROR_SHAPE);
    assert_status(tg_scope_end(scope), TG_ERROR_SHAPE);
    assert_non_null(strstr(tg_error_message(), "[3]"));
    assert_ok(tg_error());
}

TEST(an_error_tensor_passes_through_every_op) {
    tg_scope scope = tg_scope_begin();
    tg_tensor *error = failing_add(), *good = MATRIX(1, 1, 1);
    assert_non_null(error);
    assert_int_equal(tg_rank(error), 0);
    assert_int_equal(tg_dtype_of(error), TG_F32);
    tg_tensor *passed[] = {tg_exp(error),
                           tg_add(good, error),
                           tg_sum(error),
                           tg_transpose(error, 0, 1),
                           tg_linear(good, good, error),
                           tg_concat((tg_tensor *[]){good, error}, 2, 0),
                           tg_detach(error)};
    for (size_t i = 0; i < COUNT(passed); i++) {
        tg_error_clear();
        assert_status(tg_check(passed[i]), TG_ERROR_SHAPE);
        assert_non_null(strstr(tg_error_message(), "[3]"));
    }
    assert_true(isnan(tg_item(error)));
    assert_null(tg_backward(test_tape, error));
    assert_status(tg_assign(good, error), TG_ERROR_SHAPE);
    assert_status(tg_scope_end(scope), TG_ERROR_SHAPE);
}

TEST(a_retained_error_fails_later_scopes) {
    tg_scope scope = tg_scope_begin();
    tg_tensor *error = tg_retain(failing_add());
    tg_scope_end(scope);
    assert_raises(tg_neg(error), TG_ERROR_SHAPE, "add", "[3]");
    tg_release(error);
}

TEST(an_error_can_be_cleared) {
    failing_add();
    tg_error_clear();
    assert_ok(tg_error());
    assert_values(tg_neg(VECTOR(1)), -1);
}

TEST(a_program_can_raise_its_own_error) {
    tg_scope scope = tg_scope_begin();
    assert_status(tg_raise(TG_ERROR_IO, "no %s at %d", "luck", 7), TG_ERROR_IO);
    tg_tensor *error = tg_error_tensor();
    assert_string_equal(tg_error_message(), "no luck at 7");
    assert_raises(tg_exp(error), TG_ERROR_IO, "no luck at 7");
    assert_status(tg_scope_end(scope), TG_ERROR_IO);
    assert_raises(tg_raise(TG_ERROR_FORMAT, "%20000s", "padded"), TG_ERROR_FORMAT, " ");
}

TEST(an_inner_scope_neither_sees_nor_spoils_an_outer_error) {
    tg_scope outer = tg_scope_begin();
    tg_raise(TG_ERROR_IO, "outer");
    tg_scope inner = tg_scope_begin();
    assert_ok(tg_error());
    failing_add();
    assert_status(tg_scope_end(inner), TG_ERROR_SHAPE);
    assert_status(tg_error(), TG_ERROR_IO);
    assert_status(tg_scope_end(outer), TG_ERROR_IO);
    assert_string_equal(tg_error_message(), "outer");
}

TEST(ending_a_scope_ends_those_inside_it) {
    tg_scope outer = tg_scope_begin();
    tg_scope inner = tg_scope_begin();
    tg_scope_begin();
    failing_add();
    assert_status(tg_scope_end(outer), TG_ERROR_SHAPE);
    assert_ok(tg_error());

    tg_scope later = tg_scope_begin();
    tg_tensor *x = VECTOR(4);
    assert_int_not_equal(tg_scope_end(inner), TG_OK);
    tg_error_clear();
    assert_values(x, 4);
    assert_ok(tg_scope_end(later));
}

static tg_tensor *squared_sum(tg_tensor *a, tg_tensor *b) {
    tg_scope scope = tg_scope_begin();
    return tg_scope_return(scope, tg_square(tg_add(a, b)));
}

TEST(a_function_returns_its_result_or_its_error) {
    assert_values(squared_sum(VECTOR(1, 2), VECTOR(3)), 16, 25);
    assert_raises(squared_sum(VECTOR(1, 2), VECTOR(1, 2, 3)), TG_ERROR_SHAPE, "add");
    assert_null(tg_scope_return(tg_scope_begin(), NULL));
    tg_tensor *older = VECTOR(5);
    assert_ptr_equal(tg_scope_return(tg_scope_begin(), older), older);
    assert_values(older, 5);
}

TEST(a_function_passes_its_status_on) {
    assert_ok(tg_scope_pass(tg_scope_begin()));
    tg_scope outer = tg_scope_begin(), own = tg_scope_begin();
    failing_add();
    tg_scope_begin();
    assert_status(tg_scope_pass(own), TG_ERROR_SHAPE);
    assert_status(tg_scope_end(outer), TG_ERROR_SHAPE);
    assert_non_null(strstr(tg_error_message(), "[3]"));
}

TEST(a_retained_tensor_outlives_its_scope_and_its_inputs) {
    tg_scope scope = tg_scope_begin();
    tg_tensor *sum = tg_add(VECTOR(1, 2), VECTOR(10, 20));
    assert_ptr_equal(tg_retain(sum), sum);
    tg_retain(sum);
    assert_ok(tg_scope_end(scope));
    tg_release(sum);
    assert_values(sum, 11, 22);
    tg_release(sum);
    tg_release(NULL);
}

TEST(a_scope_may_end_with_work_in_flight) {
    for (int i = 0; i < 50; i++) {
        tg_scope scope = tg_scope_begin();
        tg_tensor *x = tg_full(TG_SHAPE(5, 5), i, TG_F32);
        tg_realize(tg_matmul(x, x));
        assert_ok(tg_scope_end(scope));
    }
    assert_all(tg_matmul(tg_ones(TG_SHAPE(5, 5), TG_F32), tg_ones(TG_SHAPE(5), TG_F32)), 5, 0);
}

static const struct CMUnitTest tests[] = {
    LISTED(a_scope_keeps_its_first_error),
    LISTED(an_error_tensor_passes_through_every_op),
    LISTED(a_retained_error_fails_later_scopes),
    LISTED(an_error_can_be_cleared),
    LISTED(a_program_can_raise_its_own_error),
    LISTED(an_inner_scope_neither_sees_nor_spoils_an_outer_error),
    LISTED(ending_a_scope_ends_those_inside_it),
    LISTED(a_function_returns_its_result_or_its_error),
    LISTED(a_function_passes_its_status_on),
    LISTED(a_retained_tensor_outlives_its_scope_and_its_inputs),
    LISTED(a_scope_may_end_with_work_in_flight),
};
GROUP(scopes, tests);
