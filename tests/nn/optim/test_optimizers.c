/* The optimizers and the schedules, against their formulas, and the saving of their state. */
#include <math.h>

#include "tests/support/files.h"
#include "tools/hooks/kernel_hooks.h"

/* A matrix and a vector, each of one element that starts as 1. */
typedef struct {
    tg_module *module;
    tg_tensor *matrix, *vector;
    tg_optimizer *optimizer;
    tg_tape *tape;
} problem;

static problem problem_new(tg_optimizer_options options) {
    problem p = {.module = tg_module_begin(NULL, 0), .tape = tg_tape_new()};
    p.matrix = tg_module_add_parameter(p.module, "matrix", tg_ones(TG_SHAPE(1, 1), TG_F32));
    p.vector = tg_module_add_parameter(p.module, "vector", tg_ones(TG_SHAPE(1), TG_F32));
    p.optimizer = tg_optimizer_new(tg_module_end(p.module), &options);
    return p;
}

static void problem_free(problem *p) {
    tg_optimizer_free(p->optimizer);
    tg_module_free(p->module);
    tg_tape_free(p->tape);
}

static tg_tensor *with_slope(tg_tensor *parameter, double slope) {
    return tg_sum(tg_mul_scalar(parameter, slope));
}

static void step(problem *p, double matrix_gradient, double vector_gradient) {
    tg_scope scope = tg_scope_begin();
    tg_tape_reset(p->tape);
    tg_tensor *loss =
        tg_add(with_slope(p->matrix, matrix_gradient), with_slope(p->vector, vector_gradient));
    tg_optimizer_step(p->optimizer, tg_backward(p->tape, loss));
    assert_int_equal(tg_scope_pass(scope), TG_OK);
}

static const double gradients[] = {2, -0.5, 0.25, 3};

static double reference(tg_optimizer_options o, double decay) {
    double p = 1, first = 0, second = 0;
    for (int t = 1; t <= (int)TG_LENGTH(gradients); t++) {
        double g = gradients[t - 1] + (o.kind == TG_ADAMW ? 0 : decay * p);
        if (o.kind == TG_SGD) {
            first = o.momentum * first + g;
            p -= o.lr * (o.nesterov ? g + o.momentum * first : first);
            continue;
        }
        if (o.kind == TG_ADAMW) p *= 1 - o.lr * decay;
        first = o.beta1 * first + (1 - o.beta1) * g;
        second = o.beta2 * second + (1 - o.beta2) * g * g;
        p -= o.lr * first / (1 - pow(o.beta1, t)) / (sqrt(second / (1 - pow(o.beta2, t))) + o.eps);
    }
    return p;
}

static void each_optimizer_follows_its_formula(void **state) {
    (void)state;
    const struct {
        tg_optimizer_kind kind;
        bool nesterov, spares;
        double momentum;
    } rows[] = {{TG_SGD, false, false, 0}, {TG_SGD, false, true, 0.9},  {TG_SGD, true, false, 0.9},
                {TG_ADAM, false, true, 0}, {TG_ADAMW, false, false, 0}, {TG_ADAMW, false, true, 0}};
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        tg_optimizer_options options = tg_optimizer_defaults(rows[i].kind, 0.1);
        options.momentum = rows[i].momentum;
        options.nesterov = rows[i].nesterov;
        options.decay_spares_vectors = rows[i].spares;
        options.weight_decay = 0.3;
        options.beta1 = 0.8;
        options.beta2 = 0.95;
        problem p = problem_new(options);
        for (size_t t = 0; t < TG_LENGTH(gradients); t++) step(&p, gradients[t], gradients[t]);
        assert_close(tg_item(p.matrix), reference(options, 0.3), 1e-6);
        assert_close(tg_item(p.vector), reference(options, rows[i].spares ? 0 : 0.3), 1e-6);
        problem_free(&p);
    }
}

static void an_unused_or_frozen_parameter_stays(void **state) {
    (void)state;
    tg_optimizer_options options = tg_optimizer_defaults(TG_SGD, 0.1);
    options.momentum = 0.9;
    problem p = problem_new(options);
    step(&p, 2, 2);
    tg_tape_reset(p.tape);
    tg_optimizer_step(p.optimizer, tg_backward(p.tape, with_slope(p.vector, 2)));
    assert_close(tg_item(p.matrix), 0.8, 1e-7);
    assert_close(tg_item(p.vector), 0.42, 1e-6);
    tg_set_trainable(p.matrix, false);
    step(&p, 2, 2);
    assert_close(tg_item(p.matrix), 0.8, 1e-7);
    problem_free(&p);
}

static void any_leaves_can_be_optimized(void **state) {
    (void)state;
    tg_tape *tape = tg_tape_new();
    tg_tensor *x = tg_tape_watch(tape, FLOATS(TG_SHAPE(2), 3, -4));
    tg_dict *leaves = tg_dict_new();
    tg_dict_add(leaves, "x", x);
    tg_optimizer_options options = tg_optimizer_defaults(TG_SGD, 0.25);
    tg_optimizer *optimizer = tg_optimizer_from_dict(leaves, &options);
    tg_dict_free(leaves);
    tg_optimizer_step(optimizer, tg_backward(tape, tg_sum(tg_square(x))));
    ASSERT_VALUES(x, 0, 1.5, -2);
    tg_optimizer_free(optimizer);
    tg_tape_free(tape);
}

static void clipping_scales_all_gradients_together(void **state) {
    (void)state;
    tg_optimizer_options options = tg_optimizer_defaults(TG_SGD, 1);
    options.clip = 1;
    problem p = problem_new(options);
    step(&p, 3, 4);
    assert_close(tg_item(tg_optimizer_gradient_norm(p.optimizer)), 5, 1e-6);
    assert_close(tg_item(p.matrix), 1 - 0.6, 1e-6);
    assert_close(tg_item(p.vector), 1 - 0.8, 1e-6);
    step(&p, 0.3, 0);
    step(&p, 0, 0);
    assert_close(tg_item(p.matrix), 0.1, 1e-6);
    problem_free(&p);
}

static void a_bad_step_spares_the_weights(void **state) {
    (void)state;
    for (int clip = 0; clip <= 1; clip++) {
        tg_optimizer_options options = tg_optimizer_defaults(TG_ADAMW, 0.1);
        options.clip = clip;
        problem p = problem_new(options);
        step(&p, NAN, 1);
        step(&p, INFINITY, 1);
        step(&p, 1e30, 1); /* the loss is finite, and the square in the norm is not */

        /* The square root of 0 is finite, and its slope is not. */
        tg_tape_reset(p.tape);
        tg_tensor *finite =
            tg_add(tg_sum(tg_sqrt(tg_add_scalar(p.matrix, -1))), with_slope(p.vector, 1));
        tg_optimizer_step(p.optimizer, tg_backward(p.tape, finite));
        assert_close(tg_item(finite), 1, 0);

        tg_tape_reset(p.tape);
        tg_tensor *loss = tg_cross_entropy(p.matrix, tg_full(TG_SHAPE(1), 5, TG_I32));
        tg_optimizer_step(p.optimizer, tg_backward(p.tape, loss));
        tg_item(loss);
        assert_raised(TG_ERROR_DATA, "label");

        tg_tape_reset(p.tape);
        loss = tg_sum(tg_matmul(p.matrix, tg_ones(TG_SHAPE(2, 2), TG_F32)));
        assert_int_equal(tg_optimizer_step(p.optimizer, tg_backward(p.tape, loss)), TG_ERROR_SHAPE);
        tg_error_clear();

        tg_tape_reset(p.tape);
        tg_gradients *stale = tg_backward(p.tape, with_slope(p.matrix, 1));
        tg_tape_reset(p.tape);
        assert_int_equal(tg_optimizer_step(p.optimizer, stale), TG_ERROR_TAPE_MISMATCH);
        tg_error_clear();

        assert_close(tg_item(p.matrix), 1, 0);
        assert_close(tg_item(p.vector), 1, 0);
        step(&p, 1, 1);
        assert_true(tg_item(p.matrix) < 1);
        problem_free(&p);
    }
}

static void a_changing_rate_builds_no_plan(void **state) {
    (void)state;
    tg_optimizer_options options = tg_optimizer_defaults(TG_ADAMW, 0.1);
    options.clip = 1;
    problem p = problem_new(options);
    int64_t plans = 0;
    for (int t = 1; t <= 10; t++) {
        if (t == 4) plans = tg_count(TG_COUNT_PLANS_BUILT);
        tg_optimizer_set_lr(p.optimizer, 0.1 / t);
        step(&p, t, -t);
    }
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
    problem_free(&p);
}

static void saved_state_continues_to_the_same_bits(void **state) {
    (void)state;
    problem first = problem_new(tg_optimizer_defaults(TG_ADAMW, 0.1));
    step(&first, 2, 1);
    step(&first, -1, 3);
    tg_dict *saved = tg_optimizer_get_state(first.optimizer);
    ASSERT_VALUES(tg_dict_find(saved, "matrix.step"), 0, 2);
    ASSERT_VALUES(tg_dict_find(saved, "vector.exp_avg"), 1e-6, 0.39);
    tg_save_safetensors("state", saved);
    tg_module_save(first.module, "weights");
    step(&first, 0.5, 0.5);

    problem second = problem_new(tg_optimizer_defaults(TG_ADAMW, 0.1));
    tg_dict *loaded = tg_load_safetensors("state");
    tg_optimizer_set_state(second.optimizer, loaded);
    tg_module_load(second.module, "weights");
    step(&second, 0.5, 0.5);
    assert_close(tg_item(second.matrix), tg_item(first.matrix), 0);
    tg_dict_free(saved);
    tg_dict_free(loaded);
    problem_free(&first);
    problem_free(&second);
}

static void wrong_settings_are_refused(void **state) {
    (void)state;
    tg_module *model = tg_linear_layer(1, 1, NULL);
    assert_null(tg_sgd(model, -1));
    assert_raised(TG_ERROR_ARGUMENT, "lr");
    assert_null(tg_adam(model, NAN));
    assert_raised(TG_ERROR_ARGUMENT, "lr");
    tg_optimizer_options options = tg_optimizer_defaults(TG_ADAMW, 1);
    options.beta2 = 1;
    assert_null(tg_optimizer_new(model, &options));
    assert_raised(TG_ERROR_ARGUMENT, "beta2");
    assert_null(tg_adamw(NULL, 1));
    assert_raised(TG_ERROR_ARGUMENT, "NULL");
    tg_module_free(model);
}

static void schedules_give_their_rates(void **state) {
    (void)state;
    const double expected[][7] = {
        [TG_SCHEDULE_CONSTANT] = {2.5, 5, 5, 5, 5, 5, 5},
        [TG_SCHEDULE_LINEAR] = {2.5, 5, 5, 4, 3, 2, 1},
        [TG_SCHEDULE_COSINE] = {2.5, 5, 5, 3 + M_SQRT2, 3, 3 - M_SQRT2, 1},
        [TG_SCHEDULE_WSD] = {2.5, 5, 5, 5, 5, 3, 1},
    };
    for (tg_schedule_kind kind = TG_SCHEDULE_CONSTANT; kind <= TG_SCHEDULE_WSD; kind++) {
        tg_schedule schedule = tg_schedule_defaults(kind, 5, 6);
        schedule.warmup = 2;
        schedule.min_lr = 1;
        schedule.decay_share = 0.5;
        for (int t = 1; t <= 7; t++)
            assert_close(tg_schedule_lr(&schedule, t), expected[kind][t - 1], 1e-12);

        for (schedule.warmup = 0; schedule.warmup <= 12; schedule.warmup += 6)
            for (int t = 1; t <= 7; t++) assert_in_range(10 * tg_schedule_lr(&schedule, t), 1, 50);
        assert_true(isnan(tg_schedule_lr(&schedule, 0)));
        assert_raised(TG_ERROR_ARGUMENT, "no step 0");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(each_optimizer_follows_its_formula),
        SCOPED_TEST(an_unused_or_frozen_parameter_stays),
        SCOPED_TEST(any_leaves_can_be_optimized),
        SCOPED_TEST(clipping_scales_all_gradients_together),
        SCOPED_TEST(a_bad_step_spares_the_weights),
        SCOPED_TEST(a_changing_rate_builds_no_plan),
        SCOPED_TEST(saved_state_continues_to_the_same_bits),
        SCOPED_TEST(wrong_settings_are_refused),
        SCOPED_TEST(schedules_give_their_rates),
    };
    kernel_hooks.poison = true;
    return cmocka_run_group_tests(tests, start_in_scratch_folder, stop_in_scratch_folder);
}
