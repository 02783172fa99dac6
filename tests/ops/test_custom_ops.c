/* Ops written as a user would, with the public header alone. */
#include "tests/support/array_ops.h"
#include "tests/support/core_groups.h"

#include <stdatomic.h>
#include <string.h>

static void product_on_cpu(const tg_tile *tile) {
    const double *a = tg_tile_input(tile, 0), *b = tg_tile_input(tile, 1);
    double *c = tg_tile_result(tile, 0);
    int64_t rows = tg_tile_extent(tile, '*'), depth = tg_tile_extent(tile, 'k');
    int64_t columns = tg_tile_extent(tile, 'n');
    for (int64_t m = 0; m < rows; m++)
        for (int64_t k = 0; k < depth; k++)
            for (int64_t n = 0; n < columns; n++)
                c[m * columns + n] +=
                    tg_tile_number(tile, 0) * a[m * depth + k] * b[k * columns + n];
}

static tg_tensor *product(tg_tensor *a, tg_tensor *b, double scale);

static tg_tensor *product_gradient(const tg_applied *applied, size_t input) {
    tg_tensor *upstream = tg_applied_upstream(applied, 0);
    tg_tensor *other = tg_transpose(tg_applied_input(applied, 1 - input), 0, 1);
    double scale = tg_applied_number(applied, 0);
    return input == 0 ? product(upstream, other, scale) : product(other, upstream, scale);
}

static tg_tensor *product(tg_tensor *a, tg_tensor *b, double scale) {
    tg_custom_op op = tg_custom_op_defaults("product", "*k, kn -> *n", product_on_cpu);
    op.input_dtypes[0] = op.input_dtypes[1] = op.result_dtypes[0] = TG_F64;
    op.gradient = product_gradient;
    op.numbers[0] = scale;
    return tg_apply(&op, (tg_tensor *[]){a, b}, 2);
}

static array ramp(tg_shape shape) {
    array values = array_zeros(shape);
    for (int64_t i = 0; i < values.count; i++) values.data[i] = (double)(i * 7 % 11 - 5);
    return values;
}

TEST(a_summed_axis_may_be_cut_and_inputs_may_be_views) {
    array a = ramp(TG_SHAPE(2, 7, 5)), b = ramp(TG_SHAPE(7, 1));
    tg_tensor *swapped = tg_transpose(tg_neg(tensor_from(a, TG_F64)), 1, 2);
    tg_tensor *spread = tg_expand(tensor_from(b, TG_F64), TG_SHAPE(7, 6));
    tg_tensor *c = product(swapped, spread, -1);
    assert_shape(c, 2, 5, 6);
    assert_array(c, array_matmul(array_transpose(a, 1, 2), array_expand(b, TG_SHAPE(7, 6))), 0);
    assert_all(product(tg_ones(TG_SHAPE(3, 0), TG_F64), tg_ones(TG_SHAPE(0, 2), TG_F64), 1), 0, 0);
}

TEST(a_changing_number_builds_no_plan) {
    tg_tensor *a = tensor_from(array_full(TG_SHAPE(1, 1), 3), TG_F64);
    assert_values(product(a, a, 1), 9);
    int64_t plans = tg_count(TG_COUNT_PLANS_BUILT);
    assert_values(product(a, a, 2), 18);
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
}

TEST(a_gradient_rule_can_be_differentiated_again) {
    tg_tensor *a = watched(tg_ones(TG_SHAPE(5, 7), TG_F64));
    tg_tensor *b = watched(tg_ones(TG_SHAPE(7, 3), TG_F64));
    tg_tensor *loss = tg_sum(product(a, b, 2));
    assert_all(gradient_of(loss, b), 10, 0);
    tg_tensor *of_a = gradient_of(loss, a);
    assert_all(of_a, 6, 0);
    assert_all(gradient_of(tg_sum(of_a), b), 10, 0);
}

static void sort_on_cpu(const tg_tile *tile) {
    const float *x = tg_tile_input(tile, 0);
    float *sorted = tg_tile_result(tile, 0);
    int32_t *ranks = tg_tile_result(tile, 1);
    int64_t length = tg_tile_extent(tile, 'N');
    for (int64_t row = 0; row < tg_tile_extent(tile, 'r') * length; row += length) {
        for (int64_t i = row; i < row + length; i++) {
            ranks[i] = 0;
            for (int64_t j = row; j < row + length; j++) ranks[i] += x[j] < x[i];
            sorted[row + ranks[i]] = x[i];
        }
    }
    atomic_fetch_add((atomic_int *)tg_tile_data(tile), (int)tg_tile_extent(tile, 'r'));
}

TEST(a_capital_axis_stays_whole) {
    static atomic_int rows_sorted;
    rows_sorted = 0;
    tg_custom_op op = tg_custom_op_defaults("sort", "rN->rN,rN", sort_on_cpu);
    op.result_dtypes[1] = TG_I32;
    op.data = &rows_sorted;
    tg_tensor *x = tg_neg(MATRIX(2, 5, -5, -1, -4, -2, -3, 0, 1, 2, 3, 4)), *results[2];
    assert_ok(tg_apply_all(&op, &x, 1, results, 2));
    assert_values(results[0], 1, 2, 3, 4, 5, -4, -3, -2, -1, 0);
    assert_values(results[1], 4, 0, 3, 1, 2, 4, 3, 2, 1, 0);
    assert_int_equal(rows_sorted, 2);
}

static void one_hot_on_cpu(const tg_tile *tile) {
    const int64_t *labels = tg_tile_input(tile, 0);
    uint8_t *hot = tg_tile_result(tile, 0);
    int64_t classes = tg_tile_extent(tile, 'c');
    for (int64_t i = 0; i < tg_tile_extent(tile, '*'); i++) {
        if (labels[i] >= tg_tile_full_extent(tile, 'c'))
            tg_tile_fail(tile, TG_ERROR_DATA, "100% wrong");
        for (int64_t c = 0; c < classes; c++)
            hot[i * classes + c] = labels[i] == tg_tile_origin(tile, 'c') + c;
    }
}

static tg_tensor *one_hot(tg_tensor *labels, int64_t classes) {
    tg_custom_op op = tg_custom_op_defaults("one \"hot\" &\\", "*->*c", one_hot_on_cpu);
    op.input_dtypes[0] = TG_I64;
    op.result_dtypes[0] = TG_BOOL;
    op.new_extents = TG_SHAPE(classes);
    return tg_apply(&op, &labels, 1);
}

TEST(a_result_may_have_a_new_axis_and_a_kernel_may_fail) {
    tg_tensor *hot = one_hot(VECTOR_OF(TG_I64, 4, 0), 5);
    assert_non_null(strstr(tg_format_dot(&hot, 1), "\"one \\\"hot\\\" &amp;\\\\\\nbool [2, 5]\""));
    assert_values(hot, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0);
    assert_raises(array_from(one_hot(VECTOR_OF(TG_I64, 5), 5)), TG_ERROR_DATA, "hot", "100% wrong");
    assert_raises(one_hot(VECTOR_OF(TG_I64, 0), -2), TG_ERROR_SHAPE, "-2");
}

static void ask_for_too_much(const tg_tile *tile) {
    if (tg_tile_number(tile, 0) == 0)
        tg_tile_input(tile, 1);
    else
        tg_tile_extent(tile, 'z');
}

static tg_tensor *misshapen_gradient(const tg_applied *applied, size_t input) {
    return tg_sum(tg_applied_input(applied, input));
}

static tg_tensor *with_axes(const char *axes, tg_tensor *a, tg_tensor *b) {
    tg_custom_op op = tg_custom_op_defaults("mine", axes, ask_for_too_much);
    return tg_apply(&op, (tg_tensor *[]){a, b}, b ? 2 : 1);
}

TEST(wrong_axes_and_inputs_are_refused) {
    tg_tensor *x = VECTOR(1, 2), *y = VECTOR(1, 2, 3);
    const char *const flawed[][2] = {
        {"i", "->"},         {"ii->i", "twice"},      {"i*->i", "only letters"},
        {"i->i->i", "only"}, {"abcdefghi->", "more"}, {"i->i,i,i,i,i", "too many"},
        {"i,i->i", "1 in"},  {"i->j", "new_extents"}, {"i->*", "no input"},
        {NULL, "axes"}};
    for (size_t i = 0; i < COUNT(flawed); i++)
        assert_raises(with_axes(flawed[i][0], x, NULL), TG_ERROR_ARGUMENT, "mine", flawed[i][1]);
    assert_raises(with_axes("i,i->i", x, y), TG_ERROR_SHAPE, "mine", "[3]", "'i' is 2");
    assert_raises(with_axes("*,*->*", x, y), TG_ERROR_SHAPE, "[3]", "[2]");
    assert_raises(with_axes("ij->i", x, NULL), TG_ERROR_SHAPE, "[2]", "rank");
    assert_raises(with_axes("i->i", VECTOR_OF(TG_I32, 1), NULL), TG_ERROR_TYPE, "i32", "f32");
    assert_raises(with_axes("i->i", NULL, NULL), TG_ERROR_ARGUMENT, "NULL");
    tg_tensor *deep = tg_ones(TG_SHAPE(2, 2, 2, 2, 2, 2, 2), TG_F32);
    assert_raises(with_axes("*,abcdefg->*", deep, deep), TG_ERROR_SHAPE, "14 axes");
}

TEST(a_wrong_definition_is_an_error) {
    tg_tensor *x = watched(VECTOR(1, 2));
    tg_custom_op op = tg_custom_op_defaults("mine", "i->", ask_for_too_much);
    assert_raises(tg_item(tg_apply(&op, &x, 1)), TG_ERROR_ARGUMENT, "mine", "input 1 of 1");
    op.numbers[0] = 1;
    assert_raises(tg_item(tg_apply(&op, &x, 1)), TG_ERROR_ARGUMENT, "'z'");
    assert_raises(tg_backward(test_tape, tg_apply(&op, &x, 1)), TG_ERROR_ARGUMENT, "mine",
                  "no gradient");
    op.gradient = misshapen_gradient;
    assert_raises(tg_backward(test_tape, tg_apply(&op, &x, 1)), TG_ERROR_SHAPE, "[2]", "[]");
    op.result_dtypes[0] = TG_BF16;
    assert_raises(tg_apply(&op, &x, 1), TG_ERROR_TYPE, "sum", "bf16");
    op.on_cpu = NULL;
    assert_raises(tg_apply(&op, &x, 1), TG_ERROR_ARGUMENT, "CPU kernel");
    op.name = "two\nlines";
    assert_raises(tg_apply(&op, &x, 1), TG_ERROR_ARGUMENT, "name");
    assert_raises(tg_apply(NULL, &x, 1), TG_ERROR_ARGUMENT, "NULL");
}

/* x = x * x + y. The op's data counts the calls that were given a copy of x. */
static void square_and_add_on_cpu(const tg_tile *tile) {
    float *x = tg_tile_result(tile, 0);
    const float *y = tg_tile_input(tile, 1);
    for (int64_t i = 0; i < tg_tile_extent(tile, (char)tg_tile_number(tile, 0)); i++)
        x[i] = x[i] * x[i] + y[i];
    atomic_fetch_add((atomic_int *)tg_tile_data(tile), x != tg_tile_input(tile, 0));
}

static tg_tensor *square_and_add_gradient(const tg_applied *applied, size_t input) {
    tg_tensor *upstream = tg_applied_upstream(applied, 0);
    return input == 0 ? tg_mul(upstream, tg_mul_scalar(tg_applied_input(applied, 0), 2)) : upstream;
}

static atomic_int copies;

static tg_custom_op square_and_add(const char *axes) {
    tg_custom_op op = tg_custom_op_defaults("square_and_add", axes, square_and_add_on_cpu);
    op.updates[0] = 0;
    op.gradient = square_and_add_gradient;
    op.numbers[0] = axes[0];
    op.data = &copies;
    copies = 0;
    return op;
}

TEST(updates_in_a_row_make_no_copy) {
    tg_custom_op op = square_and_add("I,I->I");
    tg_tensor *operands[] = {VECTOR(0, 1, -2), VECTOR(1, 0, -3)};
    tg_apply_in_place(&op, operands, 2);
    tg_tensor *total = tg_retain(tg_sum(operands[0]));
    tg_apply_in_place(&op, operands, 2);
    assert_values(total, 3);
    tg_apply_in_place(&op, operands, 2);
    assert_values(operands[0], 5, 1, 1);
    assert_int_equal(copies, 0);
    tg_release(total);
}

TEST(an_old_value_that_is_still_needed_survives_its_update) {
    tg_custom_op op = square_and_add("I,I->I");
    tg_tensor *x = VECTOR(1, 2, 3), *y = VECTOR(1, 1, 1);
    assert_values(tg_apply(&op, (tg_tensor *[]){x, y}, 2), 2, 5, 10);
    assert_int_equal(copies, 1);
    assert_values(x, 1, 2, 3);

    tg_tensor *named = VECTOR(0, 0, 0);
    tg_assign(named, x);
    tg_apply_in_place(&op, (tg_tensor *[]){x, y}, 2);
    tg_tensor *between = tg_retain(tg_reshape(x, TG_SHAPE(3, 1)));
    tg_apply_in_place(&op, (tg_tensor *[]){x, x}, 2);
    assert_values(x, 6, 30, 110);
    assert_values(named, 1, 2, 3);
    assert_values(between, 2, 5, 10);
    tg_release(between);
}

TEST(an_update_may_be_cut_and_may_start_from_a_view) {
    tg_custom_op op = square_and_add("i,i->i");
    tg_tensor *x = tg_slice(tg_arange(0, 18, 1, TG_F32), 0, 0, 18, 2);
    tg_tensor *operands[] = {x, tg_expand(VECTOR(-4), TG_SHAPE(9))};
    tg_apply_in_place(&op, operands, 2);
    assert_values(x, -4, 0, 12, 32, 60, 96, 140, 192, 252);
    tg_apply_in_place(&op, operands, 2);
    tg_apply_in_place(&op, operands, 2);
    assert_values(tg_slice(x, 0, 0, 4, 1), 140, 12, 19596, 1040396);
}

TEST(memory_that_a_temporary_took_from_a_stored_value_is_given_back) {
    tg_custom_op op = square_and_add("I,I->I");
    tg_tensor *operands[] = {VECTOR(1, 1), VECTOR(1, 1)};
    int64_t handles = 0;
    for (int round = 0; round < 40; round++) {
        tg_scope scope = tg_scope_begin();
        tg_apply_in_place(&op, operands, 2);
        tg_assign(operands[0], tg_expand(tg_mul_scalar(tg_sum(operands[0]), 0.25), TG_SHAPE(2)));
        assert_values(operands[0], 1, 1);
        tg_scope_pass(scope);
        if (round == 19) handles = tg_count(TG_COUNT_LIVE_HANDLES);
    }
    assert_true(tg_count(TG_COUNT_LIVE_HANDLES) <= handles);
}

TEST(a_gradient_sees_the_values_from_before_each_update) {
    tg_custom_op op = square_and_add("i,i->i");
    tg_tensor *w = watched(VECTOR(1, 2, 3));
    tg_tensor *operands[] = {tg_neg(w), VECTOR(1, 1, 1)};
    tg_apply_in_place(&op, operands, 2);
    tg_apply_in_place(&op, operands, 2);
    /* The slope of (w^2 + 1)^2 + 1 is 4 w (w^2 + 1). */
    assert_values(tg_gradient(tg_backward(test_tape, tg_sum(operands[0])), w), 8, 40, 120);
}

TEST(a_step_that_fails_undoes_its_updates) {
    tg_custom_op op = square_and_add("I,I->I");
    tg_tensor *operands[] = {VECTOR(1, 2), VECTOR(1, 1)};
    tg_scope step = tg_scope_begin();
    tg_tape_reset(test_tape);
    tg_neg(watched(VECTOR(1)));
    tg_apply_in_place(&op, operands, 2);
    tg_apply_in_place(&op, operands, 2);
    assert_values(operands[0], 5, 26);
    tg_raise(TG_ERROR_DATA, "a bad batch");
    assert_int_equal(tg_scope_end(step), TG_ERROR_DATA);
    assert_values(operands[0], 1, 2);
}

TEST(a_wrong_update_or_cost_is_an_error) {
    tg_tensor *operands[] = {VECTOR(1, 2), VECTOR(3, 4)};
    tg_custom_op op = square_and_add("i,j->i");
    assert_raises(tg_apply_in_place(&op, operands, 2), TG_ERROR_ARGUMENT, "capital letter");
    op.updates[0] = 1;
    assert_raises(tg_apply_in_place(&op, operands, 2), TG_ERROR_ARGUMENT, "axes differ");
    op.updates[0] = 2;
    assert_raises(tg_apply_in_place(&op, operands, 2), TG_ERROR_ARGUMENT, "no such input");
    op = square_and_add("i,i->i,i");
    assert_raises(tg_apply_in_place(&op, operands, 2), TG_ERROR_ARGUMENT, "result 1 updates no");
    op.updates[1] = 0;
    assert_raises(tg_apply_in_place(&op, operands, 2), TG_ERROR_ARGUMENT, "another result");
    op = square_and_add("i,i->i");
    op.result_dtypes[0] = TG_F64;
    assert_raises(tg_apply_in_place(&op, operands, 2), TG_ERROR_ARGUMENT, "types differ");
    op = square_and_add("i,i->i");
    op.gpu_efficiency = 80;
    assert_raises(tg_apply_in_place(&op, operands, 2), TG_ERROR_ARGUMENT, "gpu_efficiency", "80");
    op = square_and_add("i,i->i");
    op.cpu_seconds = -1;
    assert_raises(tg_apply_in_place(&op, operands, 2), TG_ERROR_ARGUMENT, "cpu_seconds");
    assert_raises(tg_apply_in_place(NULL, operands, 2), TG_ERROR_ARGUMENT, "NULL");
    assert_values(operands[0], 1, 2);
}

static const struct CMUnitTest tests[] = {
    LISTED(a_summed_axis_may_be_cut_and_inputs_may_be_views),
    LISTED(a_changing_number_builds_no_plan),
    LISTED(a_gradient_rule_can_be_differentiated_again),
    LISTED(a_capital_axis_stays_whole),
    LISTED(a_result_may_have_a_new_axis_and_a_kernel_may_fail),
    LISTED(wrong_axes_and_inputs_are_refused),
    LISTED(a_wrong_definition_is_an_error),
    LISTED(updates_in_a_row_make_no_copy),
    LISTED(an_old_value_that_is_still_needed_survives_its_update),
    LISTED(an_update_may_be_cut_and_may_start_from_a_view),
    LISTED(memory_that_a_temporary_took_from_a_stored_value_is_given_back),
    LISTED(a_gradient_sees_the_values_from_before_each_update),
    LISTED(a_step_that_fails_undoes_its_updates),
    LISTED(a_wrong_update_or_cost_is_an_error),
};
GROUP_WITH(custom, tests, .needs_cpu = true);
