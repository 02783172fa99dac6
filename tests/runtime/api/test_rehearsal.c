/* Rehearsals. Sizes are powers of two, which buffers do not round up, so the expected ones can be
 * worked out by hand. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/files.h"

enum { MIB = 1 << 20, LIMIT_MIB = 8 };

static int start(void **state) {
    tg_init_options options = tg_init_defaults();
    options.cpus = 1;
    options.gpus = 0;
    options.memory = LIMIT_MIB * MIB;
    return enter_scratch_folder(state) || tg_init(&options);
}

static tg_status never_called(void *context, tg_piece piece, void *data) {
    (void)context, (void)piece, (void)data;
    fail_msg("a rehearsal has called a filler");
    return TG_OK;
}

static tg_tensor *loaded(int64_t mib) {
    return tg_from_pieces(TG_SHAPE(mib * MIB / 4), TG_F32, "1/1", never_called, NULL);
}

/* The size in MiB that the job is refused with, or 0 if it fits. */
static double needed_by(tg_rehearsed_job job, void *context) {
    tg_rehearsal *rehearsal = tg_rehearse(job, context);
    assert_non_null(rehearsal);
    tg_status status = tg_rehearsal_check_memory(rehearsal);
    tg_rehearsal_free(rehearsal);
    if (status == TG_OK) return 0;
    double needed = strtod(strstr(tg_error_message(), "needs ") + strlen("needs "), NULL);
    assert_raised(TG_ERROR_MEMORY, "on the host, where the limit is 8.0 MiB");
    return needed;
}

static tg_status negate_beside_another(void *other_mib) {
    loaded(*(int *)other_mib);
    return tg_realize(tg_neg(loaded(2)));
}

static void a_tensor_that_no_plan_uses_counts_too(void **state) {
    (void)state;
    assert_close(needed_by(negate_beside_another, &(int){4}), 0, 0);
    assert_close(needed_by(negate_beside_another, &(int){8}), 8 + 2 + 2, 0);
}

static tg_status load_in_turn(void *keeps) {
    for (int i = 0; i < 4; i++) {
        tg_scope scope = tg_scope_begin();
        tg_tensor *tensor = loaded(4);
        if (*(bool *)keeps)
            tg_scope_return(scope, tensor);
        else
            tg_scope_pass(scope);
    }
    return tg_error();
}

static void a_freed_tensor_does_not(void **state) {
    (void)state;
    assert_close(needed_by(load_in_turn, &(bool){false}), 0, 0);
    assert_close(needed_by(load_in_turn, &(bool){true}), 4 * 4, 0);
}

static tg_status update_in_place(void *context) {
    (void)context;
    tg_tensor *weight = loaded(4), *other = loaded(2);
    for (int step = 0; step < 5; step++) {
        tg_scope scope = tg_scope_begin();
        tg_assign(weight, tg_neg(weight));
        tg_realize(weight);
        tg_scope_pass(scope);
    }
    return tg_check(other);
}

static void an_update_in_place_takes_no_more(void **state) {
    (void)state;
    assert_close(needed_by(update_in_place, NULL), 0, 0);
}

static tg_status read_whole(void *context) {
    (void)context;
    return tg_read(loaded(8), NULL, 8 * MIB / 4, TG_F32);
}

static void the_array_of_a_read_counts(void **state) {
    (void)state;
    assert_close(needed_by(read_whole, NULL), 8 + 8, 0);
}

static tg_status sum_of_a_terabyte(void *sum) {
    *(double *)sum = tg_item(tg_sum(loaded(MIB)));
    return tg_error();
}

static void nothing_is_allocated_or_run(void **state) {
    (void)state;
    int64_t bytes = tg_count(TG_COUNT_LIVE_BYTES), tasks = tg_count(TG_COUNT_TASKS_SUBMITTED);
    double sum = 1;
    assert_close(needed_by(sum_of_a_terabyte, &sum), MIB, 1);
    assert_close(sum, 0, 0);
    assert_int_equal(tg_count(TG_COUNT_LIVE_BYTES), bytes);
    assert_int_equal(tg_count(TG_COUNT_TASKS_SUBMITTED), tasks);
    assert_false(tg_is_rehearsing());
}

static tg_status train_and_save(void *loss) {
    tg_module *layer = tg_linear_layer(4, 3, NULL);
    tg_optimizer *optimizer = tg_adam(layer, 0.1);
    tg_checkpoint_options options = tg_checkpoint_defaults(layer, optimizer);
    tg_checkpoints *checkpoints = tg_checkpoints_open("checkpoints", &options);
    tg_tape *tape = tg_tape_new();
    for (int step = 0; step < 3; step++) {
        tg_scope scope = tg_scope_begin();
        tg_tape_reset(tape);
        tg_tensor *sum = tg_sum(tg_square(tg_forward(layer, FLOATS(TG_SHAPE(1, 4), 1, 2, 3, 4))));
        tg_optimizer_step(optimizer, tg_backward(tape, sum));
        *(double *)loss = tg_item(sum);
        tg_scope_pass(scope);
    }
    tg_checkpoints_save(checkpoints, 3, NULL);
    tg_save_npy("weight.npy", tg_module_tensor(layer, "weight"));
    tg_checkpoints_close(checkpoints);
    tg_tape_free(tape);
    tg_optimizer_free(optimizer);
    tg_module_free(layer);
    return tg_error();
}

static void the_real_job_finds_its_plans_and_no_files(void **state) {
    (void)state;
    double loss = 0;
    assert_close(needed_by(train_and_save, &loss), 0, 0);
    assert_int_equal(tg_count(TG_COUNT_MICRO_BATCHES), 1);
    assert_int_not_equal(access("weight.npy", F_OK), 0);
    assert_int_not_equal(access("checkpoints/step-00000003", F_OK), 0);
    int64_t plans = tg_count(TG_COUNT_PLANS_BUILT);
    assert_int_equal(train_and_save(&loss), TG_OK);
    assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), plans);
    assert_true(loss > 0);
    assert_int_equal(access("weight.npy", F_OK), 0);
    assert_int_equal(access("checkpoints/step-00000003", F_OK), 0);
}

static void a_pending_update_stays_real(void **state) {
    (void)state;
    tg_tensor *x = FLOATS(TG_SHAPE(2), 1, 2);
    tg_assign(x, tg_neg(x));
    assert_close(needed_by(update_in_place, NULL), 0, 0);
    ASSERT_VALUES(x, 0, -1, -2);
}

static tg_status compute_from(void *outer) {
    return tg_realize(tg_neg(outer));
}

static tg_status read_from(void *outer) {
    tg_at(outer, TG_SHAPE(0));
    return tg_error();
}

static tg_status assign_to(void *outer) {
    return tg_fill(outer, 7);
}

static tg_status keep_one(void *kept) {
    *(tg_tensor **)kept = tg_retain(FLOATS(TG_SHAPE(1), 1));
    return tg_error();
}

static tg_status rehearse_again(void *context) {
    return tg_rehearse(update_in_place, context) ? TG_OK : tg_error();
}

static void real_and_rehearsed_tensors_never_meet(void **state) {
    (void)state;
    const tg_rehearsed_job jobs[] = {compute_from, read_from, assign_to};
    for (size_t j = 0; j < TG_LENGTH(jobs); j++) {
        tg_tensor *stored = FLOATS(TG_SHAPE(2), 1, 2), *lazy = tg_retain(tg_neg(stored));
        assert_null(tg_rehearse(jobs[j], stored));
        assert_raised(TG_ERROR_STATE, "has not made itself");
        assert_null(tg_rehearse(jobs[j], lazy));
        assert_raised(TG_ERROR_STATE, "has not made itself");
        ASSERT_VALUES(stored, 0, 1, 2);
        ASSERT_VALUES(lazy, 0, -1, -2);
        tg_release(lazy);
    }
    tg_tensor *kept = NULL;
    assert_close(needed_by(keep_one, (void *)&kept), 0, 0);
    tg_item(kept);
    assert_raised(TG_ERROR_STATE, "made in a rehearsal");
    tg_release(kept);
}

static void misuse_is_an_error(void **state) {
    (void)state;
    assert_null(tg_rehearse(NULL, NULL));
    assert_raised(TG_ERROR_ARGUMENT, "NULL");
    assert_null(tg_rehearse(rehearse_again, NULL));
    assert_raised(TG_ERROR_STATE, "already rehearsing");
    tg_rehearsal_check_memory(NULL);
    assert_raised(TG_ERROR_ARGUMENT, "NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(a_tensor_that_no_plan_uses_counts_too),
        SCOPED_TEST(a_freed_tensor_does_not),
        SCOPED_TEST(an_update_in_place_takes_no_more),
        SCOPED_TEST(the_array_of_a_read_counts),
        SCOPED_TEST(nothing_is_allocated_or_run),
        SCOPED_TEST(the_real_job_finds_its_plans_and_no_files),
        SCOPED_TEST(a_pending_update_stays_real),
        SCOPED_TEST(real_and_rehearsed_tensors_never_meet),
        SCOPED_TEST(misuse_is_an_error),
    };
    return cmocka_run_group_tests(tests, start, stop_in_scratch_folder);
}
