/* Several threads record and realize at once. Only the main thread may use cmocka's assertions, so
 * each of the others leaves its findings in its context. */
#include "tests/support/classifier.h"
#include "tests/support/core_groups.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 25 };

typedef struct {
    int number;
    tg_tensor *shared;
    tg_tensor *made;
    tg_tape *tape;
    tg_module *model;
    pthread_rwlock_t *guard;
    uint64_t fingerprint;
    int wrong_answers;
    double draws[ROUNDS];
} thread_context;

static void run_threads(void *(*work)(void *), thread_context *contexts) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        contexts[i].number = i;
        assert_int_equal(pthread_create(&threads[i], NULL, work, &contexts[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (int i = 0; i < THREADS; i++) assert_int_equal(contexts[i].wrong_answers, 0);
}

static void *train(void *argument) {
    thread_context *mine = argument;
    classifier model = classifier_new((uint64_t)mine->number % 2);
    mine->wrong_answers += classifier_train(&model, 5) != TG_OK;
    mine->fingerprint = classifier_fingerprint(&model);
    classifier_free(&model);
    return NULL;
}

TEST(threads_train_as_they_would_alone) {
    thread_context contexts[THREADS] = {0}, alone[2] = {{.number = 0}, {.number = 1}};
    run_threads(train, contexts);
    train(&alone[0]);
    train(&alone[1]);
    assert_int_not_equal(alone[0].fingerprint, alone[1].fingerprint);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(contexts[i].fingerprint, alone[i % 2].fingerprint);
}

static void *fail_if_odd(void *argument) {
    thread_context *mine = argument;
    for (int round = 0; round < ROUNDS; round++) {
        tg_scope scope = tg_scope_begin();
        tg_tensor *x = tg_full(TG_SHAPE(5), round, TG_F32);
        double total = tg_item(tg_sum(tg_add(x, tg_ones(TG_SHAPE(5 + mine->number % 2), TG_F32))));
        tg_status status = tg_scope_end(scope);
        if (mine->number % 2)
            mine->wrong_answers += status != TG_ERROR_SHAPE;
        else
            mine->wrong_answers += status != TG_OK || total != 5 * (round + 1);
    }
    return NULL;
}

TEST(an_error_stays_in_its_thread) {
    thread_context contexts[THREADS] = {0};
    run_threads(fail_if_odd, contexts);
}

static void *differentiate_shared(void *argument) {
    thread_context *mine = argument;
    tg_tape *tape = tg_tape_new();
    for (int round = 0; round < ROUNDS; round++) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(tape);
        tg_tensor *x = tg_full(TG_SHAPE(5), mine->number + round, TG_F32);
        tg_gradients *gradients = tg_backward(tape, tg_square(tg_matmul(x, mine->shared)));
        double total = tg_item(tg_sum(tg_gradient(gradients, mine->shared)));
        mine->wrong_answers += total != 100 * (mine->number + round) * (mine->number + round);
        mine->wrong_answers += tg_scope_end(scope) != TG_OK;
    }
    tg_tape_free(tape);
    return NULL;
}

TEST(threads_may_share_a_tensor_that_is_still_lazy) {
    tg_tensor *shared = tg_retain(tg_add_scalar(tg_zeros(TG_SHAPE(5), TG_F32), 2));
    assert_ok(tg_set_trainable(shared, true));
    thread_context contexts[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) contexts[i].shared = shared;
    run_threads(differentiate_shared, contexts);
    tg_release(shared);
}

static void *make_and_leave(void *argument) {
    thread_context *mine = argument;
    tg_scope_begin();
    mine->made = tg_retain(tg_neg(tg_full(TG_SHAPE(5), mine->number, TG_F32)));
    if (mine->number % 2) tg_assign_add(mine->made, tg_scalar(0, TG_F32));
    return NULL;
}

TEST(a_retained_tensor_outlives_its_thread) {
    thread_context contexts[THREADS] = {0};
    run_threads(make_and_leave, contexts);
    for (int i = 0; i < THREADS; i++) {
        assert_all(contexts[i].made, -i, 0);
        tg_release(contexts[i].made);
    }
}

static void *draw(void *argument) {
    thread_context *mine = argument;
    for (int round = 0; round < ROUNDS; round++)
        mine->draws[round] = tg_item(tg_uniform(NULL, TG_SCALAR, 0, 1, TG_F64));
    mine->wrong_answers += tg_error() != TG_OK;
    return NULL;
}

TEST(the_shared_generator_gives_each_call_its_own_values) {
    tg_seed(1);
    thread_context contexts[THREADS] = {0};
    run_threads(draw, contexts);
    assert_int_equal(tg_generator_get_state(NULL).calls, THREADS * ROUNDS);
    for (int i = 0; i < THREADS * ROUNDS; i++)
        for (int j = 0; j < i; j++)
            assert_true(contexts[i / ROUNDS].draws[i % ROUNDS] !=
                        contexts[j / ROUNDS].draws[j % ROUNDS]);
}

static void *update_if_first(void *argument) {
    thread_context *mine = argument;
    if (mine->number > 0) return NULL;
    tg_assign_add(mine->shared, mine->shared);
    int64_t tasks = tg_count(TG_COUNT_TASKS_SUBMITTED);
    mine->wrong_answers += tg_realize_all(NULL, 0) != TG_OK;
    mine->wrong_answers += tg_count(TG_COUNT_TASKS_SUBMITTED) == tasks;
    return NULL;
}

TEST(a_tensor_with_a_pending_update_can_change_hands) {
    thread_context contexts[THREADS] = {{.shared = VECTOR(1, 2)}};
    tg_assign_add(contexts[0].shared, VECTOR(1));
    run_threads(update_if_first, contexts);
    assert_values(contexts[0].shared, 4, 6);
}

static void *borrow_tape(void *argument) {
    thread_context *mine = argument;
    if (mine->number > 0) return NULL;
    tg_tape_reset(mine->tape);
    mine->wrong_answers += tg_error() != TG_ERROR_STATE;
    mine->wrong_answers += tg_backward(mine->tape, mine->shared) != NULL;
    tg_tape_free(mine->tape);
    return NULL;
}

TEST(another_thread_may_free_a_tape_but_not_use_it) {
    thread_context contexts[THREADS] = {{.tape = tg_tape_new(), .shared = VECTOR(3)}};
    tg_set_trainable(contexts[0].shared, true);
    tg_neg(contexts[0].shared);
    run_threads(borrow_tape, contexts);
    assert_values(tg_square(contexts[0].shared), 9);
}

/* Thread 0 adds 1 to every weight, and the others use the model. They hold the guard only while
 * they record, so their work overlaps the updates, but it must see a single version. */
static void *update_or_use(void *argument) {
    thread_context *mine = argument;
    tg_tensor *weight = tg_module_tensor(mine->model, "weight");
    tg_tape *tape = tg_tape_new();
    for (int round = 0; round < 4 * ROUNDS; round++) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(tape);
        tg_tensor *x = tg_tape_watch(tape, tg_ones(TG_SHAPE(2, 5), TG_F32));
        (mine->number == 0 ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(mine->guard);
        if (mine->number == 0) tg_assign_add(weight, tg_scalar(1, TG_F32));
        tg_tensor *loss = tg_sum(tg_forward(mine->model, x));
        pthread_rwlock_unlock(mine->guard);
        double total = tg_item(loss);
        tg_tensor *slopes = tg_gradient(tg_backward(tape, loss), x);
        mine->wrong_answers += 10 * tg_item(tg_max(slopes)) != total;
        mine->wrong_answers += 10 * tg_item(tg_min(slopes)) != total;
        mine->wrong_answers += tg_scope_end(scope) != TG_OK;
    }
    tg_tape_free(tape);
    return NULL;
}

TEST(work_recorded_on_a_model_may_overlap_another_threads_updates) {
    tg_layer_options options = tg_layer_defaults();
    options.weight_initializer = TG_INIT_ONES;
    options.bias = false;
    tg_module *model = tg_linear_layer(5, 4, &options);
    pthread_rwlock_t guard = PTHREAD_RWLOCK_INITIALIZER;
    thread_context contexts[THREADS] = {0};
    for (int i = 0; i < THREADS; i++)
        contexts[i] = (thread_context){.model = model, .guard = &guard};
    run_threads(update_or_use, contexts);
    assert_all(tg_module_tensor(model, "weight"), 1 + 4 * ROUNDS, 0);
    tg_module_free(model);
}

static void *prepare_and_execute(void *argument) {
    thread_context *mine = argument;
    tg_tensor *total = tg_zeros(TG_SHAPE(5), TG_F32);
    tg_plan_begin();
    tg_assign_add(total, tg_mul_scalar(mine->shared, mine->number));
    tg_prepared_plan *plan = tg_plan_end(NULL, 0);
    for (int round = 0; round < ROUNDS; round++) {
        tg_plan_execute(plan);
        tg_format_tree(tg_neg(mine->shared));
        tg_format(mine->shared, NULL);
    }
    mine->wrong_answers += tg_item(tg_sum(total)) != 5 * ROUNDS * mine->number;
    mine->wrong_answers += tg_error() != TG_OK;
    tg_plan_free(plan);
    return NULL;
}

TEST(plans_of_several_threads_may_share_an_input) {
    tg_tensor *shared = tg_ones(TG_SHAPE(5), TG_F32);
    thread_context contexts[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) contexts[i].shared = shared;
    run_threads(prepare_and_execute, contexts);
}

static const struct CMUnitTest tests[] = {
    LISTED(threads_train_as_they_would_alone),
    LISTED(an_error_stays_in_its_thread),
    LISTED(threads_may_share_a_tensor_that_is_still_lazy),
    LISTED(a_retained_tensor_outlives_its_thread),
    LISTED(the_shared_generator_gives_each_call_its_own_values),
    LISTED(a_tensor_with_a_pending_update_can_change_hands),
    LISTED(another_thread_may_free_a_tape_but_not_use_it),
    LISTED(work_recorded_on_a_model_may_overlap_another_threads_updates),
    LISTED(plans_of_several_threads_may_share_an_input),
};
GROUP(threads, tests);
