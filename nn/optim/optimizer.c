/* Optimizers: they keep the state of a set of parameters, and record a step's clipping and updates
 * with the functions of functional.h. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/functional.h>
#include <tilegrad/ops.h>
#include <tilegrad/optim.h>
#include <tilegrad/roles.h>
#include <tilegrad/runtime.h>

#include "io/support.h"

enum { MAX_MOMENTS = 2 };

/* Each parameter counts its own updates, as in PyTorch, since a step may give it no gradient.
 * Parameters of one type that have always been updated together are a *cohort*. Their counts are
 * equal, so a step records the counting once for each cohort, and not for each parameter. */
typedef struct {
    tg_tensor *moments[MAX_MOMENTS];
    tg_tensor *steps;
    size_t cohort;      /* the index of its cohort's first member */
    size_t next_cohort; /* the same after the step being recorded, if that is submitted */
    tg_tensor *scale;   /* from count_step, for that step; set only in a cohort's first member */
} parameter_state;

struct tg_optimizer {
    tg_optimizer_options options;
    tg_dict *parameters;
    parameter_state *states;
    tg_tensor **gradients; /* of the step being recorded; NULL where there is none */
    tg_tensor *norm;
    tg_tensor *halt; /* with the option `halts`: 0, and NaN from the first skipped step on */
};

/* PyTorch's name for a moment, or NULL if this optimizer does not keep it. */
static const char *moment_name(const tg_optimizer_options *options, int moment) {
    if (options->kind != TG_SGD) return moment == 0 ? "exp_avg" : "exp_avg_sq";
    return moment == 0 && options->momentum > 0 ? "momentum_buffer" : NULL;
}

static tg_status check_range(const char *name, double value, double limit) {
    if (value >= 0 && value < limit) return TG_OK;
    return tg_raise(TG_ERROR_ARGUMENT, "an optimizer's %s must be in [0, %g), not %g", name, limit,
                    value);
}

static void check_options(const tg_optimizer_options *options) {
    if (options->kind < TG_SGD || options->kind > TG_ADAMW)
        tg_raise(TG_ERROR_ARGUMENT, "there is no optimizer %d", (int)options->kind);
    check_range("lr", options->lr, INFINITY);
    check_range("weight_decay", options->weight_decay, INFINITY);
    check_range("clip", options->clip, INFINITY);
    check_range("momentum", options->momentum, INFINITY);
    check_range("beta1", options->beta1, 1);
    check_range("beta2", options->beta2, 1);
    check_range("eps", options->eps, INFINITY);
    if (options->nesterov && (options->kind != TG_SGD || options->momentum == 0))
        tg_raise(TG_ERROR_ARGUMENT, "nesterov needs SGD with a momentum");
}

static tg_tensor *new_state(tg_shape shape, tg_dtype dtype) {
    tg_tensor *state = tg_retain(tg_zeros(shape, dtype));
    tg_set_role(state, TG_ROLE_OPTIMIZER_STATE);
    return state;
}

/* The moments are lazy zeros, so those of a parameter that stays frozen never take memory. One
 * that is frozen and held in bf16 could never be trained, so it is left out. */
static void add_parameter(tg_optimizer *optimizer, const char *name, tg_tensor *parameter) {
    tg_dtype dtype = tg_dtype_of(parameter);
    if (dtype == TG_BF16 && tg_role_of(parameter) == TG_ROLE_FROZEN) return;
    if (dtype != TG_F32 && dtype != TG_F64)
        tg_raise(TG_ERROR_TYPE, "an optimizer needs f32 or f64, and \"%s\" is %s", name,
                 tg_dtype_name(dtype));
    parameter_state *state = &optimizer->states[tg_dict_size(optimizer->parameters)];
    if (tg_dict_add(optimizer->parameters, name, parameter) != TG_OK) return;
    state->steps = new_state(TG_SCALAR, TG_I64);
    while (tg_dtype_of(tg_dict_tensor(optimizer->parameters, state->cohort)) != dtype)
        state->cohort++;
    for (int i = 0; i < MAX_MOMENTS && moment_name(&optimizer->options, i); i++)
        state->moments[i] = new_state(tg_shape_of(parameter), dtype);
}

static void set_up(tg_optimizer *optimizer, const tg_dict *leaves,
                   const tg_optimizer_options *options) {
    if (!leaves || !options) tg_raise(TG_ERROR_ARGUMENT, "an optimizer needs tensors and options");
    optimizer->options = tg_optimizer_defaults(TG_SGD, 0);
    tg_take_options("an optimizer", &optimizer->options, options);
    check_options(&optimizer->options);
    if (optimizer->options.halts) optimizer->halt = new_state(TG_SCALAR, TG_F32);
    size_t count = tg_dict_size(leaves);
    optimizer->parameters = tg_dict_new();
    optimizer->states = tg_zeroed(count, sizeof(parameter_state));
    optimizer->gradients = tg_zeroed(count, sizeof(tg_tensor *));
    for (size_t i = 0; i < count && tg_error() == TG_OK; i++)
        add_parameter(optimizer, tg_dict_name(leaves, i), tg_dict_tensor(leaves, i));
}

tg_optimizer *tg_optimizer_from_dict(const tg_dict *leaves, const tg_optimizer_options *options) {
    tg_scope scope = tg_scope_begin();
    tg_optimizer *optimizer = tg_zeroed(1, sizeof *optimizer);
    if (optimizer) set_up(optimizer, leaves, options);
    if (tg_scope_pass(scope) == TG_OK) return optimizer;
    tg_optimizer_free(optimizer);
    return NULL;
}

tg_optimizer *tg_optimizer_new(const tg_module *module, const tg_optimizer_options *options) {
    tg_dict *parameters = tg_module_parameters(module, NULL);
    tg_optimizer *optimizer = parameters ? tg_optimizer_from_dict(parameters, options) : NULL;
    tg_dict_free(parameters);
    return optimizer;
}

static tg_optimizer *with_defaults(const tg_module *module, tg_optimizer_kind kind, double lr) {
    tg_optimizer_options options = tg_optimizer_defaults(kind, lr);
    return tg_optimizer_new(module, &options);
}

tg_optimizer *tg_sgd(const tg_module *module, double lr) {
    return with_defaults(module, TG_SGD, lr);
}

tg_optimizer *tg_adam(const tg_module *module, double lr) {
    return with_defaults(module, TG_ADAM, lr);
}

tg_optimizer *tg_adamw(const tg_module *module, double lr) {
    return with_defaults(module, TG_ADAMW, lr);
}

void tg_optimizer_free(tg_optimizer *optimizer) {
    if (!optimizer) return;
    for (size_t i = 0; i < tg_dict_size(optimizer->parameters); i++) {
        for (int moment = 0; moment < MAX_MOMENTS; moment++)
            tg_release(optimizer->states[i].moments[moment]);
        tg_release(optimizer->states[i].steps);
    }
    tg_release(optimizer->halt);
    tg_release(optimizer->norm);
    tg_dict_free(optimizer->parameters);
    free(optimizer->states);
    free(optimizer->gradients);
    free(optimizer);
}

tg_status tg_optimizer_set_lr(tg_optimizer *optimizer, double lr) {
    if (!optimizer) return tg_raise(TG_ERROR_ARGUMENT, "tg_optimizer_set_lr: NULL optimizer");
    tg_status status = check_range("lr", lr, INFINITY);
    if (status == TG_OK) optimizer->options.lr = lr;
    return status;
}

tg_tensor *tg_optimizer_gradient_norm(const tg_optimizer *optimizer) {
    return optimizer ? optimizer->norm : NULL;
}

static tg_tensor *as_type(tg_tensor *x, tg_dtype dtype) {
    return tg_dtype_of(x) == dtype ? x : tg_cast(x, dtype);
}

static tg_tensor *add_unless_null(tg_tensor *a, tg_tensor *b) {
    return a && b ? tg_add(a, b) : a ? a : b;
}

/* NULL if all the tensors are. The terms are added in a tree, since its branches can be computed
 * side by side, and a GPU then does each level in one launch. */
static tg_tensor *sum_of_squares(tg_tensor *const *tensors, size_t count) {
    enum { BRANCHES = 8 }; /* as many terms as one fused kernel reads */
    if (count == 1 && tensors[0]) {
        tg_dtype wide = tg_dtype_of(tensors[0]) == TG_F64 ? TG_F64 : TG_F32;
        return tg_sum(tg_square(as_type(tensors[0], wide)));
    }
    size_t share = 1;
    while (share * BRANCHES < count) share *= BRANCHES;
    tg_tensor *total = NULL;
    for (size_t i = 0; i < count && count > 1; i += share)
        total = add_unless_null(total,
                                sum_of_squares(tensors + i, count - i < share ? count - i : share));
    return total;
}

tg_tensor *tg_global_norm(tg_tensor *const *tensors, size_t count) {
    if (!tensors && count > 0) {
        tg_raise(TG_ERROR_ARGUMENT, "tg_global_norm: the list is NULL");
        return tg_error_tensor();
    }
    tg_tensor *total = sum_of_squares(tensors, count);
    return total ? tg_sqrt(total) : tg_scalar(0, TG_F32);
}

/* 0 for a finite value, and otherwise NaN. */
static tg_tensor *zero_if_finite(tg_tensor *value) {
    tg_tensor *zeros = tg_mul_scalar(value, 0);
    return tg_rank(value) == 0 ? zeros : tg_sum(zeros);
}

/* What the updates multiply the gradients by. NaN makes them do nothing, which spares the weights
 * without this thread waiting for the loss. A finite loss can have gradients that are not, so their
 * norm is looked at even when they are not clipped. */
static tg_tensor *gradient_scale(tg_optimizer *optimizer, tg_tensor *loss, tg_tensor *norm) {
    tg_tensor *gate = zero_if_finite(tg_add(loss, norm));
    if (optimizer->halt) {
        tg_assign_add(optimizer->halt, as_type(gate, TG_F32));
        gate = optimizer->halt;
    }
    if (optimizer->options.clip == 0) return tg_add_scalar(gate, 1);
    tg_tensor *ratio =
        tg_mul_scalar(tg_reciprocal(tg_add_scalar(norm, 1e-6)), optimizer->options.clip);
    return tg_add(tg_clamp(ratio, 0, 1), gate);
}

static tg_adam_options adam_options(const tg_optimizer_options *options, double decay) {
    tg_adam_options adam = tg_adam_defaults(options->lr);
    adam.beta1 = options->beta1;
    adam.beta2 = options->beta2;
    adam.eps = options->eps;
    adam.weight_decay = decay;
    adam.decoupled_decay = options->kind == TG_ADAMW;
    return adam;
}

/* A cohort splits in two when only some of its members have a gradient in this step. */
static void find_next_cohort(tg_optimizer *optimizer, size_t index) {
    parameter_state *states = optimizer->states;
    size_t first = states[index].cohort;
    while (states[first].cohort != states[index].cohort ||
           !optimizer->gradients[first] != !optimizer->gradients[index])
        first++;
    states[index].next_cohort = first;
}

/* Returns the `scale` to give to the updates. SGD needs only the first of the factors, which is the
 * scale itself. It still reads it from there, since a count that no update depends on would become
 * a task of its own. */
static tg_tensor *count_step(const tg_optimizer_options *options, tg_tensor *steps,
                             tg_tensor *scale) {
    tg_adam_options adam = adam_options(options, 0);
    tg_tensor *factors = tg_count_step(steps, scale, &adam);
    return options->kind == TG_SGD ? tg_reshape(tg_slice(factors, 0, 0, 1, 1), TG_SCALAR) : factors;
}

static void count_steps(tg_optimizer *optimizer, tg_tensor *scale) {
    for (size_t i = 0; i < tg_dict_size(optimizer->parameters) && tg_error() == TG_OK; i++) {
        parameter_state *state = &optimizer->states[i];
        find_next_cohort(optimizer, i);
        if (!optimizer->gradients[i]) continue;
        tg_dtype dtype = tg_dtype_of(tg_dict_tensor(optimizer->parameters, i));
        if (state->next_cohort == i)
            state->scale = count_step(&optimizer->options, state->steps, as_type(scale, dtype));
        else
            tg_assign(state->steps, optimizer->states[state->next_cohort].steps);
    }
}

static void update(const tg_optimizer *optimizer, size_t index) {
    const tg_optimizer_options *options = &optimizer->options;
    const parameter_state *state = &optimizer->states[index];
    const parameter_state *first = &optimizer->states[state->next_cohort];
    tg_tensor *parameter = tg_dict_tensor(optimizer->parameters, index);
    tg_tensor *gradient = optimizer->gradients[index];
    bool spared = options->decay_spares_vectors && tg_rank(parameter) < 2;
    double decay = spared ? 0 : options->weight_decay;
    if (options->kind == TG_SGD) {
        tg_sgd_options sgd = tg_sgd_defaults(options->lr);
        sgd.momentum = options->momentum;
        sgd.nesterov = options->nesterov;
        sgd.weight_decay = decay;
        tg_sgd_update(parameter, gradient, state->moments[0], first->scale, &sgd);
    } else {
        tg_adam_options adam = adam_options(options, decay);
        tg_adam_update(parameter, gradient, state->moments[0], state->moments[1], first->scale,
                       TG_COUNTED_STEP, &adam);
    }
}

/* Labels the ops that follow with the parameter's module, for traces. Returns the previous label.
 */
static const char *label_as_module_of(const char *parameter) {
    const char *last_dot = strrchr(parameter, '.');
    char *module = last_dot ? tg_text("%.*s", (int)(last_dot - parameter), parameter) : NULL;
    const char *outer = tg_set_label(module);
    free(module);
    return outer;
}

/* Sets the gradients' norm, and returns the gate for tg_submit_step: NaN if the step is skipped. */
static tg_tensor *record_updates(tg_optimizer *optimizer, const tg_gradients *gradients,
                                 tg_tensor *loss, tg_tensor **norm) {
    size_t count = tg_dict_size(optimizer->parameters);
    for (size_t i = 0; i < count; i++) {
        tg_tensor *parameter = tg_dict_tensor(optimizer->parameters, i);
        bool used = tg_has_gradient(gradients, parameter);
        optimizer->gradients[i] = used ? tg_gradient(gradients, parameter) : NULL;
        if (used) tg_check(optimizer->gradients[i]);
    }
    *norm = tg_retain(tg_global_norm(optimizer->gradients, count));
    tg_tensor *scale = gradient_scale(optimizer, loss, *norm);
    count_steps(optimizer, scale);
    for (size_t i = 0; i < count && tg_error() == TG_OK; i++) {
        if (!optimizer->gradients[i]) continue;
        const char *outer = label_as_module_of(tg_dict_name(optimizer->parameters, i));
        update(optimizer, i);
        tg_set_label(outer);
    }
    return optimizer->halt ? optimizer->halt : scale;
}

static void make_step(tg_optimizer *optimizer, const tg_gradients *gradients) {
    tg_tensor *loss = tg_gradients_source(gradients), *norm = NULL, *gate = NULL;
    if (tg_check(loss) == TG_OK) gate = record_updates(optimizer, gradients, loss, &norm);
    if (tg_error() != TG_OK) gate = tg_error_tensor();
    if (tg_submit_step(gate, (tg_tensor *[]){loss, norm}, 2) != TG_OK) {
        tg_release(norm);
        return;
    }
    tg_release(optimizer->norm);
    optimizer->norm = norm;
    for (size_t i = 0; i < tg_dict_size(optimizer->parameters); i++)
        optimizer->states[i].cohort = optimizer->states[i].next_cohort;
    tg_check_steps();
}

tg_status tg_optimizer_step(tg_optimizer *optimizer, const tg_gradients *gradients) {
    if (!optimizer || !gradients) {
        /* NULL is how an earlier call failed, and the scope then keeps that error. */
        tg_raise(TG_ERROR_ARGUMENT, "tg_optimizer_step: NULL optimizer or gradients");
        tg_submit_step(tg_error_tensor(), NULL, 0);
        return tg_error();
    }
    tg_scope scope = tg_scope_begin();
    tg_no_grad_begin();
    make_step(optimizer, gradients);
    tg_no_grad_end();
    return tg_scope_pass(scope);
}

static void add_state(tg_dict *state, const char *parameter, const char *part, tg_tensor *value) {
    char *name = tg_text("%s.%s", parameter, part);
    if (name) tg_dict_add(state, name, value);
    free(name);
}

tg_dict *tg_optimizer_get_state(const tg_optimizer *optimizer) {
    if (!optimizer) {
        tg_raise(TG_ERROR_ARGUMENT, "tg_optimizer_get_state: NULL optimizer");
        return NULL;
    }
    tg_scope scope = tg_scope_begin();
    tg_dict *state = tg_dict_new();
    for (size_t i = 0; i < tg_dict_size(optimizer->parameters) && tg_error() == TG_OK; i++) {
        const char *name = tg_dict_name(optimizer->parameters, i);
        const parameter_state *own = &optimizer->states[i];
        add_state(state, name, "step", own->steps);
        for (int moment = 0; moment < MAX_MOMENTS && own->moments[moment]; moment++)
            add_state(state, name, moment_name(&optimizer->options, moment), own->moments[moment]);
    }
    if (tg_scope_pass(scope) == TG_OK) return state;
    tg_dict_free(state);
    return NULL;
}

static bool have_one_type(const tg_dict *tensors, size_t a, size_t b) {
    return tg_dtype_of(tg_dict_tensor(tensors, a)) == tg_dtype_of(tg_dict_tensor(tensors, b));
}

/* After loading, the cohorts are found again from the counts. This waits for them. */
static void form_cohorts(tg_optimizer *optimizer) {
    size_t count = tg_dict_size(optimizer->parameters);
    int64_t *steps = tg_zeroed(count, sizeof *steps);
    for (size_t i = 0; i < count; i++) {
        size_t first = i;
        if (tg_error() == TG_OK &&
            tg_read(optimizer->states[i].steps, &steps[i], 1, TG_I64) == TG_OK)
            first = 0;
        while (first < i &&
               (steps[first] != steps[i] || !have_one_type(optimizer->parameters, first, i)))
            first++;
        optimizer->states[i].cohort = first;
    }
    free(steps);
}

tg_status tg_optimizer_set_state(tg_optimizer *optimizer, const tg_dict *state) {
    tg_scope scope = tg_scope_begin();
    tg_dict *own = tg_optimizer_get_state(optimizer);
    if (own && tg_dict_assign(own, state) == TG_OK) {
        if (optimizer->halt)
            tg_assign(optimizer->halt, tg_from_array(&(float){0}, 1, TG_SCALAR, TG_F32));
        form_cohorts(optimizer);
    }
    tg_dict_free(own);
    return tg_scope_pass(scope);
}
