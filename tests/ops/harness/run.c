/* Runs a trial through the library, and compares what comes back. */
#include "tests/ops/harness/trial.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdio.h>

static const char *const layout_names[] = {"dense", "transposed", "sliced"};

static tg_tensor *stored_transposed(array x, tg_dtype dtype) {
    return tg_transpose(tensor_from(array_transpose(x, -1, -2), dtype), -1, -2);
}

/* Every second element of a longer last axis, with NaN or 77 between them. */
static tg_tensor *stored_sliced(array x, tg_dtype dtype) {
    array pairs[] = {array_full(x.shape, tg_dtype_is_float(dtype) ? NAN : 77), x};
    tg_shape doubled = x.shape;
    doubled.dims[doubled.rank - 1] *= 2;
    array padded = array_reshape(array_stack(pairs, 2, -1), doubled);
    return tg_slice(tensor_from(padded, dtype), -1, 1, INT64_MAX, 2);
}

static tg_tensor *stored(array x, tg_dtype dtype, layout storage) {
    if (storage == DENSE || x.shape.rank == 0 || x.shape.rank == TG_MAX_RANK)
        return tensor_from(x, dtype);
    if (storage == TRANSPOSED && x.shape.rank >= 2) return stored_transposed(x, dtype);
    return stored_sliced(x, dtype);
}

static void print_trial(const trial *prepared, layout storage) {
    const op_call *call = &prepared->call;
    print_error("%s, case %td, %s, %s", call->row->name, call->args - call->row->cases,
                tg_dtype_name(call->dtype), layout_names[storage]);
    for (int k = 0; k < call->row->operand_count; k++)
        print_error(" %s", tg_format_shape(prepared->operands[k].shape).text);
    print_error(", under %s\n", current_configuration().name);
}

static void print_operands_at(const trial *prepared, const tg_shape *index) {
    for (int k = 0; k < prepared->call.row->operand_count; k++)
        print_error("  where operand %d is %.17g\n", k, *array_at(prepared->operands[k], index));
}

/* `operand` says whose gradient this is, or is -1 for the result. */
static bool matches(const trial *prepared, int operand, tg_tensor *tensor) {
    const expectation *expected = operand < 0 ? &prepared->result : &prepared->gradients[operand];
    tg_dtype dtype = operand < 0 ? prepared->result_type : prepared->operand_types[operand];
    char subject[32] = "the result";
    if (operand >= 0) snprintf(subject, sizeof subject, "gradient %d", operand);

    array actual = array_from(tensor);
    if (tg_error() != TG_OK) {
        print_error("%s failed: %s\n", subject, tg_error_message());
        return false;
    }
    if (tg_dtype_of(tensor) != dtype || !tg_shape_equal(actual.shape, expected->values.shape)) {
        print_error("%s is %s %s instead of %s %s\n", subject, tg_dtype_name(tg_dtype_of(tensor)),
                    tg_format_shape(actual.shape).text, tg_dtype_name(dtype),
                    tg_format_shape(expected->values.shape).text);
        return false;
    }
    bool is_rounded = operand < 0 && prepared->call.row->rounds_on_gpus &&
                      prepared->call.dtype == TG_BF16 && current_configuration().gpus > 0;
    tg_shape index = first_index(actual.shape);
    for (int64_t i = 0; i < actual.count; i++, next_index(&index, actual.shape)) {
        double value = expected->values.data[i], tolerance = expected->tolerances.data[i];
        if (is_rounded) tolerance += unit_roundoff(TG_BF16) * (1 + fabs(value));
        if (isinf(tolerance) && isfinite(value) ? isfinite(actual.data[i])
                                                : is_close(actual.data[i], value, tolerance))
            continue;
        print_error("%s has %.17g at %s instead of %.17g, give or take %.2g\n", subject,
                    actual.data[i], tg_format_shape(index).text, value, tolerance);
        if (operand < 0 && prepared->call.row->is_elementwise) print_operands_at(prepared, &index);
        return false;
    }
    return true;
}

static bool record_and_compare(const trial *prepared, layout storage, tg_tape *tape) {
    const op_row *row = prepared->call.row;
    tg_tensor *operands[MAX_OPERANDS] = {NULL};
    for (int k = 0; k < row->operand_count; k++) {
        operands[k] = stored(prepared->operands[k], prepared->operand_types[k], storage);
        if (prepared->gradients[k].values.data) tg_tape_watch(tape, operands[k]);
    }
    tg_tensor *outputs[1 + MAX_OPERANDS] = {row->record(&prepared->call, operands)};
    int owners[1 + MAX_OPERANDS] = {-1};
    size_t output_count = 1;
    if (prepared->seed.data) {
        tg_tensor *seed = stored(prepared->seed, prepared->result_type, storage);
        tg_gradients *gradients = tg_backward_seeded(tape, outputs[0], seed);
        for (int k = 0; k < row->operand_count; k++) {
            if (!prepared->gradients[k].values.data) continue;
            owners[output_count] = k;
            outputs[output_count++] = tg_gradient(gradients, operands[k]);
        }
    }
    tg_realize_all(outputs, output_count);
    for (size_t i = 0; i < output_count; i++)
        if (!matches(prepared, owners[i], outputs[i])) return false;
    return true;
}

bool run_trial(const trial *prepared, layout storage) {
    size_t mark = scratch_mark();
    tg_scope scope = tg_scope_begin();
    tg_tape *tape = tg_tape_new();
    bool passed = record_and_compare(prepared, storage, tape);
    if (!passed) print_trial(prepared, storage);
    tg_tape_free(tape);
    tg_scope_end(scope);
    scratch_release(mark);
    return passed;
}
