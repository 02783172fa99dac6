#include "tests/product/graphs/program.h"

#include "tests/support/suite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void note(program *run, const char *format, ...) {
    size_t used = strlen(run->listing);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(run->listing + used, sizeof run->listing - used, format, arguments);
    va_end(arguments);
}

array map_ids(double (*function)(double), array ids) {
    array result = array_copy(ids);
    for (int64_t i = 0; i < result.count; i++) result.data[i] = function(ids.data[i]);
    return result;
}

array stored_ids(array ids, tg_dtype dtype) {
    array result = array_copy(ids);
    for (int64_t i = 0; i < result.count; i++) result.data[i] = number_stored(ids.data[i], dtype);
    return result;
}

static variable *add_variable(program *run, tg_tensor *tensor, tg_dtype dtype, array ids) {
    if (run->count == MOST_VARIABLES) abort();
    variable *fresh = &run->variables[run->count];
    *fresh = (variable){
        .name = run->count++, .tensor = tensor, .dtype = dtype, .ids = stored_ids(ids, dtype)};
    note(run, "t%d %s %s = ", fresh->name, tg_dtype_name(dtype), tg_format_shape(ids.shape).text);
    return fresh;
}

static array random_values(program *run, tg_shape shape, tg_dtype dtype) {
    array values = array_zeros(shape);
    for (int64_t i = 0; i < values.count; i++)
        values.data[i] = round_to(dtype, roll_between(&run->die, -2.5, 2.5));
    return values;
}

variable *add_input(program *run, tg_shape shape, tg_dtype dtype) {
    array values = random_values(run, shape, dtype);
    variable *input =
        add_variable(run, tensor_from(values, dtype), dtype, map_ids(number_new, values));
    input->is_leaf = tg_dtype_is_float(dtype) && roll(&run->die, 2);
    input->is_state = input->reads_state = !input->is_leaf && roll(&run->die, 3);
    if (input->is_leaf) tg_tape_watch(run->tape, input->tensor);
    note(run, "%s\n", input->is_leaf ? "leaf" : input->is_state ? "state" : "constant");
    return input;
}

variable *add_result(program *run, const char *op, const variable *a, const variable *b,
                     tg_tensor *tensor, tg_dtype dtype, array ids) {
    variable *result = add_variable(run, tensor, dtype, ids);
    result->reads_state = a->reads_state || (b && b->reads_state);
    result->is_stale = a->is_stale || (b && b->is_stale);
    note(run, "%s t%d", op, a->name);
    if (b) note(run, " t%d", b->name);
    note(run, "\n");
    return result;
}

/* The bounds are of first order, and the evaluator's own arithmetic rounds too. */
static void compare(program *run, tg_tensor *tensor, const variable *subject,
                    estimate (*expect)(double id)) {
    array actual = array_from(tensor);
    if (tg_error() != TG_OK) return;
    if (tg_dtype_of(tensor) != subject->dtype ||
        !tg_shape_equal(actual.shape, subject->ids.shape)) {
        note(run, "  is %s %s\n", tg_dtype_name(tg_dtype_of(tensor)),
             tg_format_shape(actual.shape).text);
        run->has_failed = true;
    }
    for (int64_t i = 0; i < actual.count && !run->has_failed; i++) {
        estimate expected = expect(subject->ids.data[i]);
        if (is_close(actual.data[i], expected.value, 2 * expected.error)) continue;
        note(run, "  element %" PRId64 " is %.17g instead of %.17g, give or take %.2g\n", i,
             actual.data[i], expected.value, 2 * expected.error);
        run->has_failed = true;
    }
}

void note_expiries(program *run) {
    for (variable *old = run->variables; old < run->variables + run->count; old++)
        old->may_have_expired |= old->is_stale && !old->is_retained;
}

void check_variable(program *run, const variable *subject) {
    if (run->has_failed || tg_error() != TG_OK) return;
    note(run, "read t%d\n", subject->name);
    compare(run, subject->tensor, subject, value_of);
    if (tg_error() == TG_ERROR_EXPIRED && subject->may_have_expired) {
        note(run, "  has expired\n");
        tg_error_clear();
    }
    note_expiries(run);
}

void check_gradients(program *run) {
    if (run->has_failed || tg_error() != TG_OK) return;
    /* The loss must depend on some leaf, whichever terms are drawn. */
    tg_tensor *loss = tg_tape_watch(run->tape, tg_scalar(0, TG_F64));
    double total = number_new(0);
    for (const variable *term = run->variables; term < run->variables + run->count; term++) {
        bool is_recent = term - run->variables >= run->count - 3;
        if (term->may_have_expired || (!is_recent && roll(&run->die, 4))) continue;
        note(run, "the loss uses t%d\n", term->name);
        array weights = random_values(run, term->ids.shape, TG_F64);
        tg_tensor *weighted = tg_mul(tg_cast(term->tensor, TG_F64), tensor_from(weights, TG_F64));
        loss = tg_add(loss, tg_sum(weighted));
        for (int64_t i = 0; i < weights.count; i++)
            total = number_add(total, number_mul(term->ids.data[i], number_new(weights.data[i])));
    }
    differentiate(total);
    tg_gradients *gradients = tg_backward(run->tape, loss);

    tg_tensor *results[MOST_VARIABLES];
    const variable *leaves[MOST_VARIABLES];
    size_t count = 0;
    for (const variable *leaf = run->variables; leaf < run->variables + run->count; leaf++) {
        if (!leaf->is_leaf) continue;
        leaves[count] = leaf;
        results[count++] = tg_gradient(gradients, leaf->tensor);
    }
    note_expiries(run);
    if (roll(&run->die, 2)) tg_realize_all(results, count);
    for (size_t i = 0; i < count && !run->has_failed && tg_error() == TG_OK; i++) {
        note(run, "read the gradient of t%d\n", leaves[i]->name);
        compare(run, results[i], leaves[i], derivative_for);
    }
}
