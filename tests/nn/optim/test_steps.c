/* A step happens whole or not at all, and the program is told. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "runtime/base/fingerprint.h"
#include "tests/support/files.h"

enum { WIDTH = 784, HIDDEN = 128, CLASSES = 10, SMALL = 16, TOO_LARGE = 4096 };

typedef enum {
    GOOD,
    BAD_LABEL,
    NOT_FINITE,
    REFUSED,
    WRONG_ASSIGNMENT, /* an error that does not reach the loss */
    WRONG_SHAPE,
    ABANDONED /* after a wrong shape, the program does not call the optimizer */
} step_kind;

/* A model in training, with every kind of state that a failed step could spoil: the optimizer's
 * moments and counts, running statistics, random draws and a tensor that the program assigns. */
typedef struct {
    tg_module *model;
    tg_optimizer *optimizer;
    tg_tape *tape;
    tg_tensor *rows_seen;
    bool reads_loss_first;
    double dropout;
} learner;

static learner learner_new(tg_optimizer_options options) {
    tg_seed(1);
    learner self = {.rows_seen = tg_zeros(TG_SCALAR, TG_I64), .tape = tg_tape_new()};
    self.model =
        TG_SEQUENTIAL(tg_linear_layer(WIDTH, HIDDEN, NULL), tg_batch_norm_layer(HIDDEN, NULL, NULL),
                      tg_function_layer(tg_relu), tg_linear_layer(HIDDEN, CLASSES, NULL));
    self.optimizer = tg_optimizer_new(self.model, &options);
    return self;
}

static void learner_free(learner *self) {
    tg_optimizer_free(self->optimizer);
    tg_module_free(self->model);
    tg_tape_free(self->tape);
}

static tg_tensor *samples(int rows, bool has_nan) {
    size_t count = (size_t)rows * WIDTH;
    float *values = malloc(count * sizeof *values);
    assert_non_null(values);
    for (size_t i = 0; i < count; i++) values[i] = (float)(i * 7 % 23) / 23;
    if (has_nan) values[3] = NAN;
    tg_tensor *x = tg_from_array(values, count, TG_SHAPE(rows, WIDTH), TG_F32);
    free(values);
    return x;
}

static tg_tensor *record_loss(learner *self, step_kind kind) {
    int rows = kind == REFUSED ? TOO_LARGE : SMALL;
    tg_tape_reset(self->tape);
    tg_assign_add(self->rows_seen, tg_scalar(rows, TG_I64));
    if (kind == WRONG_ASSIGNMENT) tg_assign(self->rows_seen, tg_ones(TG_SHAPE(2), TG_I64));
    tg_tensor *x = tg_dropout(NULL, samples(rows, kind == NOT_FINITE), self->dropout);
    tg_tensor *labels =
        tg_full(TG_SHAPE(rows + (kind >= WRONG_SHAPE)), kind == BAD_LABEL ? CLASSES : 1, TG_I32);
    return tg_cross_entropy(tg_forward(self->model, x), labels);
}

static tg_status step(learner *self, step_kind kind) {
    tg_scope scope = tg_scope_begin();
    tg_tensor *loss = record_loss(self, kind);
    if (self->reads_loss_first) tg_item(loss);
    if (kind != ABANDONED) tg_optimizer_step(self->optimizer, tg_backward(self->tape, loss));
    return tg_scope_end(scope);
}

static uint64_t add_tensors(uint64_t print, tg_dict *tensors) {
    static double bytes[WIDTH * HIDDEN];
    for (size_t i = 0; i < tg_dict_size(tensors); i++) {
        tg_tensor *tensor = tg_dict_tensor(tensors, i);
        size_t count = (size_t)tg_numel(tensor);
        assert_int_equal(tg_read(tensor, bytes, count, tg_dtype_of(tensor)), TG_OK);
        print = tg_fingerprint_bytes(print, bytes, count * tg_dtype_size(tg_dtype_of(tensor)));
    }
    tg_dict_free(tensors);
    return print;
}

static uint64_t fingerprint(const learner *self) {
    uint64_t print =
        tg_fingerprint(tg_generator_get_state(NULL).calls, (uint64_t)tg_item(self->rows_seen));
    print = add_tensors(print, tg_module_tensors(self->model, NULL));
    return add_tensors(print, tg_optimizer_get_state(self->optimizer));
}

static tg_optimizer_options adamw(void) {
    return tg_optimizer_defaults(TG_ADAMW, 1e-3);
}

static void a_loop_that_checks_only_its_scope_is_told(void **state) {
    (void)state;
    learner self = learner_new(adamw());
    assert_int_equal(step(&self, BAD_LABEL), TG_OK);
    assert_int_equal(step(&self, GOOD), TG_OK);
    assert_int_equal(step(&self, GOOD), TG_OK);
    assert_int_equal(step(&self, GOOD), TG_ERROR_DATA);
    assert_contains(tg_error_message(), "an earlier step failed");
    assert_contains(tg_error_message(), "label 10");
    for (int s = 0; s < 4; s++) assert_int_equal(step(&self, GOOD), TG_OK);
    assert_close(tg_item(self.rows_seen), 7 * SMALL, 0);
    learner_free(&self);
}

static void a_loop_with_its_own_updates_is_told(void **state) {
    (void)state;
    tg_tape *tape = tg_tape_new();
    tg_tensor *logits = tg_tape_watch(tape, FLOATS(TG_SHAPE(1, 2), 0, 0));
    for (int s = 1; s <= 4; s++) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(tape);
        tg_tensor *loss = tg_cross_entropy(logits, tg_full(TG_SHAPE(1), 2, TG_I32));
        tg_sgd_update(logits, tg_gradient(tg_backward(tape, loss), logits), NULL, NULL, NULL);
        tg_realize(logits);
        assert_int_equal(tg_scope_end(scope), s == 4 ? TG_ERROR_DATA : TG_OK);
    }
    tg_wait_all();
    assert_raised(TG_ERROR_DATA, "label 2");
    tg_tape_free(tape);
}

static void saving_and_waiting_report_a_failure_once(void **state) {
    (void)state;
    learner self = learner_new(adamw());
    step(&self, BAD_LABEL);
    tg_module_save(self.model, "weights");
    assert_raised(TG_ERROR_DATA, "label 10");
    assert_false(tg_file_exists("weights"));
    assert_int_equal(tg_module_save(self.model, "weights"), TG_OK);

    tg_checkpoint_options options = tg_checkpoint_defaults(self.model, self.optimizer);
    tg_checkpoints *checkpoints = tg_checkpoints_open("checkpoints", &options);
    step(&self, BAD_LABEL);
    tg_checkpoints_save(checkpoints, 1, NULL);
    assert_raised(TG_ERROR_DATA, "label 10");
    tg_checkpoints_save(checkpoints, 1, NULL);
    tg_checkpoints_close(checkpoints);
    assert_int_equal(tg_error(), TG_OK);

    step(&self, BAD_LABEL);
    tg_wait_all();
    assert_raised(TG_ERROR_DATA, "label 10");
    tg_wait_all();
    learner_free(&self);
}

static void an_error_that_was_read_is_not_reported_again(void **state) {
    (void)state;
    learner self = learner_new(adamw());
    for (int way = 0; way < 3; way++) {
        tg_tensor *loss = record_loss(&self, BAD_LABEL);
        if (way == 0) {
            tg_item(loss);
            assert_raised(TG_ERROR_DATA, "label 10");
        }
        assert_int_equal(tg_optimizer_step(self.optimizer, tg_backward(self.tape, loss)), TG_OK);
        if (way > 0) {
            tg_item(way == 1 ? loss : tg_exp(loss));
            assert_raised(TG_ERROR_DATA, "label 10");
        }
        for (int s = 0; s < 4; s++) assert_int_equal(step(&self, GOOD), TG_OK);
    }
    tg_wait_all();
    learner_free(&self);
}

static void adam_does_not_count_a_skipped_step(void **state) {
    (void)state;
    tg_tape *tape = tg_tape_new();
    tg_dict *leaves = tg_dict_new();
    tg_tensor *p = tg_tape_watch(tape, tg_ones(TG_SCALAR, TG_F32));
    tg_tensor *late = tg_tape_watch(tape, tg_ones(TG_SCALAR, TG_F32));
    tg_tensor *wide = tg_tape_watch(tape, tg_ones(TG_SCALAR, TG_F64));
    tg_dict_add(leaves, "p", p);
    tg_dict_add(leaves, "late", late);
    tg_dict_add(leaves, "wide", wide);
    tg_optimizer_options options = tg_optimizer_defaults(TG_ADAM, 0.1);
    tg_optimizer *optimizer = tg_optimizer_from_dict(leaves, &options);
    /* With a constant gradient, each of Adam's steps is as long as its rate. */
    for (int s = 0; s < 3; s++) {
        tg_tape_reset(tape);
        tg_tensor *sum = tg_add(s == 2 ? tg_add(p, late) : p, tg_cast(wide, TG_F32));
        tg_optimizer_step(optimizer, tg_backward(tape, tg_mul_scalar(sum, s == 0 ? NAN : 1)));
        assert_close(tg_item(p), 1 - 0.1 * s, 1e-6);
        assert_close(tg_item(wide), 1 - 0.1 * s, 1e-8);
    }
    assert_close(tg_item(late), 0.9, 1e-6);
    tg_dict *saved = tg_optimizer_get_state(optimizer);
    ASSERT_VALUES(tg_dict_find(saved, "p.step"), 0, 2);
    ASSERT_VALUES(tg_dict_find(saved, "late.step"), 0, 1);
    tg_dict_free(saved);
    tg_dict_free(leaves);
    tg_optimizer_free(optimizer);
    tg_tape_free(tape);
}

/* Three good steps, with one of this kind before each of them unless it is GOOD. */
static uint64_t train_through(learner self, step_kind kind, tg_status expected) {
    /* Reading the loss computes the initial weights by themselves, and a plan that finds them
     * stored may round differently. One good step first gives every variant the same start. */
    if (self.reads_loss_first) assert_int_equal(step(&self, GOOD), TG_OK);
    for (int s = 0; s < 3; s++) {
        if (kind != GOOD) {
            tg_scope scope = tg_scope_begin();
            tg_raise(step(&self, kind), "the step failed");
            tg_wait_all();
            assert_int_equal(tg_scope_end(scope), expected);
        }
        if (s == 1) assert_int_equal(tg_module_save(self.model, "between"), TG_OK);
        assert_int_equal(step(&self, GOOD), TG_OK);
    }
    uint64_t print = fingerprint(&self);
    learner_free(&self);
    return print;
}

static void a_bad_step_leaves_no_trace(void **state) {
    (void)state;
    static const tg_status errors[] = {[BAD_LABEL] = TG_ERROR_DATA,
                                       [REFUSED] = TG_ERROR_MEMORY,
                                       [WRONG_ASSIGNMENT] = TG_ERROR_SHAPE,
                                       [WRONG_SHAPE] = TG_ERROR_SHAPE,
                                       [ABANDONED] = TG_ERROR_SHAPE};
    for (int variant = 0; variant < 8; variant++) {
        tg_optimizer_options options = tg_optimizer_defaults(variant & 1 ? TG_SGD : TG_ADAMW, 0.01);
        options.momentum = 0.9;
        options.clip = variant & 1;
        uint64_t unbroken = 0;
        for (step_kind kind = GOOD; kind <= ABANDONED; kind++) {
            /* A step that runs has used its draws, whatever comes of it. */
            if (variant & 4 && (kind == BAD_LABEL || kind == NOT_FINITE)) continue;
            tg_scope scope = tg_scope_begin();
            learner self = learner_new(options);
            self.reads_loss_first = variant & 2;
            self.dropout = variant & 4 ? 0.1 : 0;
            uint64_t print = train_through(self, kind, errors[kind]);
            if (kind == GOOD) unbroken = print;
            if (print != unbroken) fail_msg("a step of kind %d shows in variant %d", kind, variant);
            assert_int_equal(tg_scope_end(scope), TG_OK);
        }
    }
}

/* The bad token's NaN reaches no term of the loss, but it does reach the gradient of the head. */
static void a_bad_token_with_an_ignored_label_spares_the_weights(void **state) {
    (void)state;
    tg_module *model = TG_SEQUENTIAL(tg_embedding_layer(4, 8, NULL), tg_linear_layer(8, 4, NULL));
    tg_optimizer *optimizer = tg_adamw(model, 0.1);
    tg_tape *tape = tg_tape_new();
    uint64_t before = add_tensors(0, tg_module_tensors(model, NULL));
    tg_tensor *tokens = tg_from_array((int32_t[]){1, 4}, 2, TG_SHAPE(2), TG_I32);
    tg_tensor *labels = tg_from_array((int32_t[]){2, TG_IGNORED_LABEL}, 2, TG_SHAPE(2), TG_I32);
    tg_tape_reset(tape);
    tg_tensor *loss = tg_cross_entropy(tg_forward(model, tokens), labels);
    assert_int_equal(tg_optimizer_step(optimizer, tg_backward(tape, loss)), TG_OK);
    tg_wait_all();
    assert_raised(TG_ERROR_DATA, "4");
    assert_int_equal(add_tensors(0, tg_module_tensors(model, NULL)), before);
    tg_tape_free(tape);
    tg_optimizer_free(optimizer);
    tg_module_free(model);
}

static void a_refusal_does_not_undo_a_load(void **state) {
    (void)state;
    learner self = learner_new(adamw());
    step(&self, GOOD);
    tg_module_save(self.model, "earlier");
    uint64_t saved = add_tensors(0, tg_module_tensors(self.model, NULL));
    for (int resets = 0; resets <= 1; resets++) {
        step(&self, GOOD);
        if (resets) tg_tape_reset(self.tape);
        tg_module_load(self.model, "earlier");
        tg_tensor *loss = tg_sum(tg_forward(self.model, samples(TOO_LARGE, false)));
        tg_optimizer_step(self.optimizer, tg_backward(self.tape, loss));
        assert_raised(TG_ERROR_MEMORY, "not enough memory");
        assert_int_equal(add_tensors(0, tg_module_tensors(self.model, NULL)), saved);
    }
    learner_free(&self);
}

static void an_optimizer_that_halts_stays_at_the_last_good_step(void **state) {
    (void)state;
    tg_optimizer_options options = adamw();
    options.halts = true;
    for (step_kind kind = BAD_LABEL; kind <= NOT_FINITE; kind++) {
        learner self = learner_new(options);
        step(&self, GOOD);
        uint64_t good = fingerprint(&self);
        step(&self, kind);
        step(&self, GOOD);
        tg_wait_all();
        tg_error_clear();
        assert_int_equal(fingerprint(&self), good);

        tg_dict *own = tg_optimizer_get_state(self.optimizer);
        tg_optimizer_set_state(self.optimizer, own);
        tg_dict_free(own);
        step(&self, GOOD);
        assert_close(tg_item(self.rows_seen), 2 * SMALL, 0);
        tg_wait_all();
        learner_free(&self);
    }
}

static tg_prepared_plan *prepare_step(learner *self, tg_tensor *x, tg_tensor *labels) {
    tg_plan_begin();
    tg_tape_reset(self->tape);
    tg_tensor *loss = tg_cross_entropy(tg_forward(self->model, x), labels);
    tg_optimizer_step(self->optimizer, tg_backward(self->tape, loss));
    tg_tape_reset(self->tape);
    return tg_plan_end(NULL, 0);
}

static void a_prepared_step_is_whole_too(void **state) {
    (void)state;
    learner self = learner_new(adamw());
    tg_tensor *labels = tg_ones(TG_SHAPE(SMALL), TG_I32);
    tg_prepared_plan *plan = prepare_step(&self, samples(SMALL, false), labels);
    tg_prepared_plan *large =
        prepare_step(&self, samples(TOO_LARGE, false), tg_ones(TG_SHAPE(TOO_LARGE), TG_I32));
    assert_int_equal(tg_plan_execute(plan), TG_OK);
    uint64_t good = fingerprint(&self);
    tg_plan_execute(large);
    assert_raised(TG_ERROR_MEMORY, "not enough memory");
    tg_fill(labels, CLASSES);
    assert_int_equal(tg_plan_execute(plan), TG_OK);
    tg_wait_all();
    assert_raised(TG_ERROR_DATA, "label 10");
    assert_int_equal(fingerprint(&self), good);

    tg_fill(labels, 1);
    assert_int_equal(tg_plan_execute(plan), TG_OK);
    tg_dict *saved = tg_optimizer_get_state(self.optimizer);
    ASSERT_VALUES(tg_dict_find(saved, "0.weight.step"), 0, 2);
    tg_dict_free(saved);
    tg_plan_free(plan);
    tg_plan_free(large);
    learner_free(&self);
}

static int start_workers(void) {
    tg_init_options options = tg_init_defaults();
    options.gpus = 0;
    options.memory = 8 << 20;
    return tg_init(&options) == TG_OK ? 0 : -1;
}

static void shutting_down_reports_a_failure(void **state) {
    (void)state;
    learner self = learner_new(adamw());
    step(&self, BAD_LABEL);
    learner_free(&self);
    tg_shutdown();
    assert_raised(TG_ERROR_DATA, "label 10");
    assert_int_equal(start_workers(), 0);
}

static int start(void **state) {
    return enter_scratch_folder(state) == 0 ? start_workers() : -1;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(a_loop_that_checks_only_its_scope_is_told),
        SCOPED_TEST(a_loop_with_its_own_updates_is_told),
        SCOPED_TEST(saving_and_waiting_report_a_failure_once),
        SCOPED_TEST(an_error_that_was_read_is_not_reported_again),
        SCOPED_TEST(adam_does_not_count_a_skipped_step),
        SCOPED_TEST(a_bad_step_leaves_no_trace),
        SCOPED_TEST(a_bad_token_with_an_ignored_label_spares_the_weights),
        SCOPED_TEST(a_refusal_does_not_undo_a_load),
        SCOPED_TEST(an_optimizer_that_halts_stays_at_the_last_good_step),
        SCOPED_TEST(a_prepared_step_is_whole_too),
        cmocka_unit_test(shutting_down_reports_a_failure),
    };
    return cmocka_run_group_tests(tests, start, stop_in_scratch_folder);
}
