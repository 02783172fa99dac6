#include "tests/product/graphs/program.h"

#include "tests/support/suite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void note(program *self, const char *format, ...) {
    size_t used = strlen(self->listing);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->listing + used, sizeof self->listing - used, format, arguments);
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

static variable *add_variable(program *self, tg_tensor *tensor, tg_dtype dtype, array ids) {
    if (self->count == MOST_VARIABLES) abort();
    variable *fresh = &self->variables[self->count];
    *fresh = (variable){
        .name = self->count++, .tensor = tensor, .dtype = dtype, .ids = stored_ids(ids, dtype)};
    note(self, "t%d %s %s = ", fresh->name, tg_dtype_name(dtype), tg_format_shape(ids.shape).text);
    return fresh;
}

static array random_values(program *self, tg_shape shape, tg_dtype dtype) {
    array values = array_zeros(shape);
    for (int64_t i = 0; i < values.count; i++)
        values.data[i] = round_to(dtype, roll_between(&self->die, -2.5, 2.5));
    return values;
}

variable *add_input(program *self, tg_shape shape, tg_dtype dtype) {
    array values = random_values(self, shape, dtype);
    variable *input =
        add_variable(self, tensor_from(values, dtype), dtype, map_ids(number_new, values));
    input->is_leaf = tg_dtype_is_float(dtype) && roll(&self->die, 2);
    input->is_state = input->reads_state = !input->is_leaf && roll(&self->die, 3);
    if (input->is_leaf) tg_tape_watch(self->tape, input->tensor);
    note(self, "%s\n", input->is_leaf ? "leaf" : input->is_state ? "state" : "constant");
    return input;
}

variable *add_result(program *self, const char *op, const variable *a, const variable *b,
                     tg_tensor *tensor, tg_dtype dtype, array ids) {
    variable *result = add_variable(self, tensor, dtype, ids);
    result->reads_state = a->reads_state || (b && b->reads_state);
    result->is_stale = a->is_stale || (b && b->is_stale);
    note(self, "%s t%d", op, a->name);
    if (b) note(self, " t%d", b->name);
    note(self, "\n");
    return result;
}

/* The bounds are of first order, and the evaluator's own arithmetic rounds too. */
static void compare(program *self, tg_tensor *tensor, const variable *subject,
                    estimate (*expect)(double id)) {
    array actual = array_from(tensor);
    if (tg_error() != TG_OK) return;
    if (tg_dtype_of(tensor) != subject->dtype ||
        !tg_shape_equal(actual.shape, subject->ids.shape)) {
        note(self, "  is %s %s\n", tg_dtype_name(tg_dtype_of(tensor)),
             tg_format_shape(actual.shape).text);
        self->has_failed = true;
    }
    for (int64_t i = 0; i < actual.count && !self->has_failed; i++) {
        estimate expected = expect(subject->ids.data[i]);
        if (is_close(actual.data[i], expected.value, 2 * expected.error)) continue;
        note(self, "  element %" PRId64 " is %.17g instead of %.17g, give or take %.2g\n", i,
             actual.data[i], expected.value, 2 * expected.error);
        self->has_failed = true;
    }
}

void note_expiries(program *self) {
    for (variable *old = self->variables; old < self->variables + self->count; old++)
        old->may_have_expired |= old->is_stale && !old->is_retained;
}

void check_variable(program *self, const variable *subject) {
    if (self->has_failed || tg_error() != TG_OK) return;
    note(self, "read t%d\n", subject->name);
    compare(self, subject->tensor, subject, value_of);
    if (tg_error() == TG_ERROR_EXPIRED && subject->may_have_expired) {
        note(self, "  has expired\n");
        tg_error_clear();
    }
    note_expiries(self);
}

void check_gradients(program *self) {
    if (self->has_failed || tg_error() != TG_OK) return;
    /* The loss must depend on some leaf, whichever terms are drawn. */
    tg_tensor *loss = tg_tape_watch(self->tape, tg_scalar(0, TG_F64));
    double total = number_new(0);
    for (const variable *term = self->variables; term < self->variables + self->count; term++) {
        bool is_recent = term - self->variables >= self->count - 3;
        if (term->may_have_expired || (!is_recent && roll(&self->die, 4))) continue;
        note(self, "the loss uses t%d\n", term->name);
        array weights = random_values(self, term->ids.shape, TG_F64);
        tg_tensor *weighted = tg_mul(tg_cast(term->tensor, TG_F64), tensor_from(weights, TG_F64));
        loss = tg_add(loss, tg_sum(weighted));
        for (int64_t i = 0; i < weights.count; i++)
            total = number_add(total, number_mul(term->ids.data[i], number_new(weights.data[i])));
    }
    differentiate(total);
    tg_gradients *gradients = tg_backward(self->tape, loss);

    tg_tensor *results[MOST_VARIABLES];
    const variable *leaves[MOST_VARIABLES];
    size_t count = 0;
    for (const variable *leaf = self->variables; leaf < self->variables + self->count; leaf++) {
        if (!leaf->is_leaf) continue;
        leaves[count] = leaf;
        results[count++] = tg_gradient(gradients, leaf->tensor);
    }
    note_expiries(self);
    if (roll(&self->die, 2)) tg_realize_all(results, count);
    for (size_t i = 0; i < count && !self->has_failed && tg_error() == TG_OK; i++) {
        note(self, "read the gradient of t%d\n", leaves[i]->name);
        compare(self, results[i], leaves[i], derivative_for);
    }
}
