/* Calling a user's gradient rule, and checking what it gives. */
#include "ops/compose.h"
#include "ops/custom/custom.h"

struct tg_applied {
    const tg_gradient_context *context;
    const tg_custom_attrs *attrs;
    int result_count;
};

static bool fits(const tg_custom_attrs *attrs, int index, const tg_tensor *input,
                 const tg_tensor *gradient) {
    if (!tg_usable(attrs->name, gradient)) return false;
    bool has_shape = tg_shape_equal(tg_shape_of(input), tg_shape_of(gradient));
    return (has_shape && tg_dtype_of(input) == tg_dtype_of(gradient)) ||
           TG_REFUSE(has_shape ? TG_ERROR_TYPE : TG_ERROR_SHAPE,
                     "%s: input %d is %s %s, but the gradient rule gave %s %s", attrs->name, index,
                     tg_dtype_name(tg_dtype_of(input)), TG_SHAPE_TEXT(input),
                     tg_dtype_name(tg_dtype_of(gradient)), TG_SHAPE_TEXT(gradient));
}

void tg_custom_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    tg_applied applied = {.context = context, .attrs = context->attrs};
    if (!applied.attrs->gradient) {
        tg_raise(TG_ERROR_ARGUMENT, "backward: the op %s has no gradient", applied.attrs->name);
        return;
    }
    while (applied.result_count < TG_MAX_OUTPUTS && context->outputs[applied.result_count])
        applied.result_count++;
    for (int i = 0; i < context->input_count; i++) {
        tg_tensor *gradient =
            context->wanted[i] ? applied.attrs->gradient(&applied, (size_t)i) : NULL;
        if (gradient && fits(applied.attrs, i, context->inputs[i], gradient))
            gradients[i] = gradient;
    }
}

static bool has_index(const tg_applied *applied, const char *kind, size_t index, int count) {
    return index < (size_t)count ||
           TG_REFUSE(TG_ERROR_ARGUMENT, "%s: its gradient rule asked for %s %zu of %d",
                     applied->attrs->name, kind, index, count);
}

tg_tensor *tg_applied_input(const tg_applied *applied, size_t index) {
    if (!has_index(applied, "input", index, applied->context->input_count))
        return tg_error_tensor();
    return applied->context->inputs[index];
}

tg_tensor *tg_applied_result(const tg_applied *applied, size_t index) {
    if (!has_index(applied, "result", index, applied->result_count)) return tg_error_tensor();
    return applied->context->outputs[index];
}

tg_tensor *tg_applied_upstream(const tg_applied *applied, size_t index) {
    if (!has_index(applied, "result", index, applied->result_count)) return tg_error_tensor();
    const tg_tensor *result = applied->context->outputs[index];
    tg_tensor *upstream = applied->context->upstream[index];
    return upstream ? upstream : tg_zeros(tg_shape_of(result), tg_dtype_of(result));
}

double tg_applied_number(const tg_applied *applied, size_t index) {
    return has_index(applied, "number", index, TG_CUSTOM_MAX_NUMBERS)
               ? applied->context->args[index].number
               : 0;
}

void *tg_applied_data(const tg_applied *applied) {
    return applied->attrs->data;
}
