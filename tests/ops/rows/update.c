/* Calls that change tensors in place. A row's result is the changed tensors, stacked. */
#include "tests/ops/harness/row.h"

#include <math.h>

static const op_case assign_cases[] = {
    {.shapes = {DIMS(5, 7), DIMS(5, 7)}},    {.shapes = {DIMS(5, 7), DIMS(5, 1)}},
    {.shapes = {NO_DIMS, NO_DIMS}},          {.shapes = {DIMS(0, 2), DIMS(2)}},
    {.shapes = {DIMS(2, 1091), DIMS(1091)}},
};
#define assign_add_cases assign_cases

RECORD(assign) {
    tg_assign(x[0], x[1]);
    return x[0];
}

REFERENCE(assign) {
    return array_expand(x[1], x[0].shape);
}

RECORD(assign_add) {
    tg_assign_add(x[0], x[1]);
    return x[0];
}

REFERENCE(assign_add) {
    return array_zip(plus, x[0], x[1]);
}

static const op_case fill_cases[] = {{.shapes = {DIMS(5, 7)}, .numbers = {3.25}},
                                     {.shapes = {DIMS(1091)}, .numbers = {0}}};

RECORD(fill) {
    tg_fill(x[0], call->args->numbers[0]);
    return x[0];
}

REFERENCE(fill) {
    return array_full(x[0].shape, call->args->numbers[0]);
}

/* The operands are the parameter, the gradient, the velocity and, if there is one, the scale.
 * The options are the rate, the momentum, the decay and Nesterov's variant. */
#define SGD(shape, ...)                                                                            \
    .shapes = {shape, shape, shape, NO_DIMS}, .options = &(const tg_sgd_options) {                 \
        sizeof(tg_sgd_options), __VA_ARGS__                                                        \
    }

static const op_case sgd_update_cases[] = {
    {SGD(DIMS(5, 7), 0.1, 0, false, 0)},      {SGD(DIMS(5, 7), 0.1, 0, false, 0.3)},
    {SGD(DIMS(5, 7), 0.2, 0.9, false, 0.01)}, {SGD(DIMS(2, 1091), 0.2, 0.8, true, 0.1)},
    {SGD(NO_DIMS, 0.1, 0.5, true, 0)},        {SGD(DIMS(0), 0.1, 0.5, false, 0)},
};

RECORD(sgd_update) {
    const tg_sgd_options *options = call->args->options;
    tg_sgd_update(x[0], x[1], options->momentum != 0 ? x[2] : NULL, x[3], options);
    return tg_stack((tg_tensor *[]){x[0], x[2]}, 2, 0);
}

REFERENCE(sgd_update) {
    const tg_sgd_options *o = call->args->options;
    array parameter = array_copy(x[0]), velocity = array_copy(x[2]);
    double scale = x[3].data ? x[3].data[0] : 1;
    for (int64_t i = 0; i < parameter.count; i++) {
        double direction = scale * x[1].data[i] + o->weight_decay * parameter.data[i];
        if (o->momentum != 0) {
            velocity.data[i] = o->momentum * velocity.data[i] + direction;
            direction = o->nesterov ? direction + o->momentum * velocity.data[i] : velocity.data[i];
        }
        parameter.data[i] -= o->lr * direction;
    }
    return array_stack((array[]){parameter, velocity}, 2, 0);
}

/* The operands are the parameter, the gradient, both moments and, if there is one, the scale.
 * The options are the rate, both betas, epsilon, the decay and whether it is decoupled. */
#define ADAM(shape, step, ...)                                                                     \
    .shapes = {shape, shape, shape, shape, NO_DIMS}, .numbers = {step},                            \
    .options = &(const tg_adam_options) {                                                          \
        sizeof(tg_adam_options), __VA_ARGS__                                                       \
    }

static const op_case adam_update_cases[] = {
    {ADAM(DIMS(5, 7), 1, 0.1, 0.9, 0.999, 1e-8, false, 0)},
    {ADAM(DIMS(5, 7), 3, 0.1, 0.8, 0.9, 0.1, false, 0.2)},
    {ADAM(DIMS(2, 1091), 7, 0.1, 0.9, 0.95, 0.01, true, 0.2)},
    {ADAM(NO_DIMS, 100000, 0.1, 0, 0.999, 1e-8, true, 0.01)},
    {ADAM(DIMS(0), 1, 0.1, 0.9, 0.999, 1e-8, true, 0)},
};

RECORD(adam_update) {
    tg_adam_update(x[0], x[1], x[2], x[3], x[4], (int64_t)call->args->numbers[0],
                   call->args->options);
    return tg_stack((tg_tensor *[]){x[0], x[2], x[3]}, 3, 0);
}

REFERENCE(adam_update) {
    const tg_adam_options *o = call->args->options;
    array parameter = array_copy(x[0]), first = array_copy(x[2]), second = array_copy(x[3]);
    double scale = x[4].data ? x[4].data[0] : 1, step = call->args->numbers[0];
    for (int64_t i = 0; i < parameter.count; i++) {
        double gradient = scale * x[1].data[i];
        if (o->decoupled_decay) parameter.data[i] *= 1 - o->lr * o->weight_decay;
        if (!o->decoupled_decay) gradient += o->weight_decay * parameter.data[i];
        first.data[i] = o->beta1 * first.data[i] + (1 - o->beta1) * gradient;
        second.data[i] = o->beta2 * second.data[i] + (1 - o->beta2) * gradient * gradient;
        double mean = first.data[i] / (1 - pow(o->beta1, step));
        double variance = second.data[i] / (1 - pow(o->beta2, step));
        parameter.data[i] -= o->lr * mean / (sqrt(variance) + o->eps);
    }
    return array_stack((array[]){parameter, first, second}, 3, 0);
}

/* The operand is the scale, and the number is how many steps came before. */
static const op_case count_step_cases[] = {
    {.shapes = {NO_DIMS}, .numbers = {0}},
    {.shapes = {NO_DIMS}, .numbers = {6}},
};

RECORD(count_step) {
    tg_tensor *steps = tg_scalar(call->args->numbers[0], TG_I64);
    tg_adam_options options = tg_adam_defaults(0.1);
    options.beta2 = 0.5;
    tg_tensor *factors = tg_count_step(steps, x[0], &options);
    return tg_add(factors, tg_cast(steps, tg_dtype_of(x[0])));
}

REFERENCE(count_step) {
    double step = call->args->numbers[0] + 1;
    array sums = array_full(TG_SHAPE(3), step);
    sums.data[0] += x[0].data[0];
    sums.data[1] += 0.1 / (1 - pow(0.9, step));
    sums.data[2] += 1 / sqrt(1 - pow(0.5, step));
    return sums;
}

#define OPTIMIZER .types = F32 | F64, .accuracy = ABSOLUTE, .no_gradient = true

const op_row update_rows[] = {
    {OP(assign, 2), .types = ALL_TYPES, .accuracy = EXACT, .no_gradient = true},
    {OP(assign_add, 2), .types = NUMERIC, .no_gradient = true},
    {OP(fill, 1), .types = ALL_TYPES, .accuracy = EXACT, .no_gradient = true},
    {OP(sgd_update, 3), OPTIMIZER},
    {OP(sgd_update, 4), OPTIMIZER},
    {OP(adam_update, 4), OPTIMIZER, .operands = {[3] = POSITIVE}},
    {OP(adam_update, 5), OPTIMIZER, .operands = {[3] = POSITIVE}},
    {OP(count_step, 1), OPTIMIZER},
    {0},
};
