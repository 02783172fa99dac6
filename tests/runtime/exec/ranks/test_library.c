/* The C API as several ranks see it. Every rank runs each test, and checks its own results. */
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "io/file.h"
#include "runtime/exec/ranks/group.h"
#include "runtime/platform/outcome.h"
#include "tests/support/files.h"

enum { ROWS = 1021, WIDTH = 128, CLASSES = 10, MOST_RANKS = 64 };

static bool is_last_rank(void) {
    return tg_this_rank() == tg_rank_count() - 1;
}

static int start(void **state) {
    tg_init_options options = tg_init_defaults();
    options.gpus = 0;
    return tg_init(&options) == TG_OK && tg_rank_count() > 1 ? open_scope(state) : -1;
}

static int stop(void **state) {
    int result = close_scope(state);
    tg_shutdown();
    return result;
}

#define RANKS_TEST(function) cmocka_unit_test_setup_teardown(function, start, stop)

static int64_t sum_over_ranks(int64_t own) {
    int64_t all[MOST_RANKS], sum = 0;
    assert_int_equal(tg_gather_from_ranks(&own, all, sizeof own), TG_OK);
    for (int r = 0; r < tg_rank_count(); r++) sum += all[r];
    return sum;
}

static void ranks_exchange_values(void **state) {
    (void)state;
    int64_t count = tg_rank_count(), values[] = {tg_this_rank(), -tg_this_rank()};
    assert_int_equal(sum_over_ranks(tg_this_rank()), count * (count - 1) / 2);
    assert_int_equal(tg_agree_on_max(values, 2), TG_OK);
    assert_int_equal(values[0], count - 1);
    assert_int_equal(values[1], 0);
    values[0] = 7 + tg_this_rank();
    assert_int_equal(tg_broadcast_to_ranks(values, sizeof *values), TG_OK);
    assert_int_equal(values[0], 7);

    tg_share_status(tg_this_rank() == 1 ? tg_raise(TG_ERROR_IO, "no disk") : TG_OK);
    assert_raised(TG_ERROR_IO, tg_this_rank() == 1 ? "no disk" : "rank 1 on ");
    assert_int_equal(tg_share_status(TG_OK), TG_OK);
}

static cpu_set_t given_cores;

static void ranks_share_out_a_hosts_cores_and_memory(void **state) {
    (void)state;
    cpu_set_t own, all[MOST_RANKS], used;
    assert_int_equal(sched_getaffinity(0, sizeof own, &own), 0);
    assert_int_equal(tg_gather_from_ranks(&own, all, sizeof own), TG_OK);
    CPU_ZERO(&used);
    for (int r = 0; r < tg_rank_count(); r++) CPU_OR(&used, &used, &all[r]);
    assert_true(CPU_EQUAL(&used, &given_cores));
    int64_t workers = sum_over_ranks(tg_count(TG_COUNT_CPU_WORKERS));
    assert_true(workers <= CPU_COUNT(&used) || workers == tg_rank_count());
    assert_true(sum_over_ranks(tg_count(TG_COUNT_HOST_MEMORY)) <
                sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

static int fills[ROWS];
static int64_t missing_row = -1, mislabelled_row = -1;

static float element(int64_t row, int64_t column) {
    return (float)((row * 7 + column * 3) % 11) / 11;
}

static tg_status fill_samples(const void *context, int64_t first, int64_t count, void *data) {
    (void)context;
    for (int64_t row = first; row < first + count; row++) {
        if (row == missing_row) return tg_raise(TG_ERROR_IO, "the row is missing");
        fills[row]++;
        for (int c = 0; c < WIDTH; c++)
            ((float *)data)[(row - first) * WIDTH + c] = element(row, c);
    }
    return TG_OK;
}

static tg_status fill_labels(const void *context, int64_t first, int64_t count, void *data) {
    (void)context;
    for (int64_t row = first; row < first + count; row++)
        ((int32_t *)data)[row - first] = row == mislabelled_row ? CLASSES : (int)(row % CLASSES);
    return TG_OK;
}

static tg_tensor *samples(void) {
    return tg_from_rows(TG_SHAPE(ROWS, WIDTH), TG_F32, fill_samples, NULL, 0);
}

typedef struct {
    tg_module *model;
    tg_optimizer *optimizer;
    tg_tape *tape;
} learner;

static learner new_learner(void) {
    tg_seed(1);
    learner self = {TG_SEQUENTIAL(tg_linear_layer(WIDTH, WIDTH, NULL), tg_function_layer(tg_relu),
                                  tg_linear_layer(WIDTH, CLASSES, NULL)),
                    NULL, tg_tape_new()};
    tg_optimizer_options options = tg_optimizer_defaults(TG_ADAMW, 1e-2);
    self.optimizer = tg_optimizer_new(self.model, &options);
    return self;
}

static void free_learner(learner self) {
    tg_optimizer_free(self.optimizer);
    tg_tape_free(self.tape);
    tg_module_free(self.model);
}

static tg_tensor *submit_step(learner self) {
    tg_tape_reset(self.tape);
    tg_tensor *loss = tg_cross_entropy(tg_forward(self.model, samples()),
                                       tg_from_rows(TG_SHAPE(ROWS), TG_I32, fill_labels, NULL, 0));
    tg_optimizer_step(self.optimizer, tg_backward(self.tape, loss));
    return loss;
}

static double train_step(learner self) {
    tg_scope scope = tg_scope_begin();
    double value = tg_item(submit_step(self));
    tg_scope_pass(scope);
    return value;
}

static void each_rank_reads_only_its_share_of_a_batch(void **state) {
    (void)state;
    learner self = new_learner();
    memset(fills, 0, sizeof fills);
    train_step(self);
    static int all[MOST_RANKS][ROWS];
    assert_int_equal(tg_gather_from_ranks(fills, all, sizeof fills), TG_OK);
    int own_rows = 0;
    for (int row = 0; row < ROWS; row++) {
        int readers = 0;
        for (int r = 0; r < tg_rank_count(); r++) readers += all[r][row];
        assert_int_equal(readers, 1);
        own_rows += fills[row];
    }
    assert_in_range(own_rows, 1, ROWS - 1);
    free_learner(self);
}

static void rows_serve_any_reader(void **state) {
    (void)state;
    memset(fills, 0, sizeof fills);
    tg_tensor *x = samples();
    assert_true(tg_at(x, TG_AXES(5, 2)) == element(5, 2));
    assert_int_equal(fills[4] + fills[6], 0);
    tg_tensor *columns = tg_add_scalar(tg_transpose(x, 0, 1), 1);
    assert_true(tg_at(columns, TG_AXES(3, ROWS - 1)) == element(ROWS - 1, 3) + 1);
    tg_assign_add(x, tg_scalar(2, TG_F32));
    assert_true(tg_at(x, TG_AXES(ROWS / 2, 1)) == element(ROWS / 2, 1) + 2);
    for (int row = 0; row < ROWS; row++) assert_in_range(fills[row], 0, 1);
}

/* In a ring, each of n ranks sends 2 (n - 1) / n of the gradients' bytes. */
static void a_step_sends_no_more_than_a_ring_would(void **state) {
    (void)state;
    learner self = new_learner();
    train_step(self);
    train_step(self);
    int64_t before = tg_count(TG_COUNT_BYTES_SENT);
    train_step(self);
    double sent = (double)sum_over_ranks(tg_count(TG_COUNT_BYTES_SENT) - before);
    double ring = 2.0 * (tg_rank_count() - 1) * sizeof(float) * (WIDTH + 1) * (WIDTH + CLASSES);
    if (tg_this_rank() == 0) print_message("%.4f times a ring's bytes\n", sent / ring);
    assert_true(sent > 0 && sent <= 1.1 * ring);
    free_learner(self);
}

static const tg_transport *real_transport;
static _Atomic int64_t highest_tag;

static void note_tag(const tg_message_chunk *chunk) {
    for (int64_t seen = highest_tag; seen < chunk->tag;)
        if (atomic_compare_exchange_weak(&highest_tag, &seen, chunk->tag)) break;
    real_transport->post(chunk);
}

/* StarPU-MPI's memory grows with each tag that it has seen. */
static void a_steady_loop_needs_no_new_tags(void **state) {
    (void)state;
    static tg_transport watched;
    watched = *(real_transport = tg_peers);
    watched.post = note_tag;
    tg_peers = &watched;
    learner self = new_learner();
    int64_t highest[2];
    for (int round = 0; round < 2; round++) {
        for (int step = 0; step <= TG_MAX_REPLAYS_IN_FLIGHT; step++) train_step(self);
        tg_wait_all();
        highest[round] = highest_tag;
    }
    assert_true(highest[0] > 0);
    assert_int_equal(highest[1], highest[0]);
    free_learner(self);
}

static void all_hear_of_one_ranks_bad_data_and_go_on(void **state) {
    (void)state;
    learner self = new_learner();
    mislabelled_row = ROWS - 1;
    assert_true(isnan(train_step(self)));
    assert_raised(TG_ERROR_DATA, "row 1020");
    mislabelled_row = -1;
    assert_true(isfinite(train_step(self)));
    free_learner(self);

    missing_row = ROWS - 1;
    tg_tensor *sum = tg_sum(samples());
    assert_true(isnan(tg_item(sum)));
    assert_raised(TG_ERROR_IO, "the row is missing");
    missing_row = -1;
    double expected = 0;
    for (int i = 0; i < ROWS * WIDTH; i++) expected += element(i / WIDTH, i % WIDTH);
    assert_close(tg_item(sum) / expected, 1, 1e-5);
}

static void all_hear_in_one_step_of_a_failure_that_none_reads(void **state) {
    (void)state;
    learner self = new_learner();
    for (int step = 1; step <= 6; step++) {
        mislabelled_row = step == 1 || step == 6 ? ROWS - 1 : -1;
        tg_scope scope = tg_scope_begin();
        submit_step(self);
        assert_int_equal(tg_scope_end(scope), step == 4 ? TG_ERROR_DATA : TG_OK);
    }
    mislabelled_row = -1;
    tg_wait_all();
    assert_raised(TG_ERROR_DATA, "row 1020");
    tg_dict *counts = tg_optimizer_get_state(self.optimizer);
    ASSERT_VALUES(tg_dict_find(counts, "0.weight.step"), 0, 4);
    tg_dict_free(counts);
    free_learner(self);
}

static void a_tile_may_be_larger_than_a_message(void **state) {
    (void)state;
    int64_t count = tg_rank_count() * (TG_MOST_CHUNK_BYTES / (int64_t)sizeof(int32_t) + 3);
    int32_t *numbers = malloc((size_t)count * sizeof *numbers);
    assert_non_null(numbers);
    assert_int_equal(
        tg_read(tg_arange(0, (double)count, 1, TG_I32), numbers, (size_t)count, TG_I32), TG_OK);
    int64_t wrong = 0;
    for (int64_t i = 0; i < count; i++) wrong += numbers[i] != i;
    free(numbers);
    assert_int_equal(wrong, 0);
    assert_true(sum_over_ranks(tg_count(TG_COUNT_BYTES_SENT)) >= count * (int64_t)sizeof(int32_t));
}

static void all_hear_of_one_ranks_breakdown(void **state) {
    (void)state;
    learner self = new_learner();
    train_step(self);
    tg_wait_all();
    if (is_last_rank()) tg_fail_for_good(TG_ERROR_DEVICE, "the card is on fire");
    assert_true(isnan(train_step(self)));
    assert_raised(TG_ERROR_DEVICE, "the card is on fire");
    free_learner(self);
}

static void a_checkpoint_needs_every_ranks_part(void **state) {
    (void)state;
    char folder[64];
    snprintf(folder, sizeof folder, "checkpoints-of-%d", getpid());
    assert_int_equal(tg_broadcast_to_ranks(folder, sizeof folder), TG_OK);
    learner self = new_learner();
    tg_checkpoint_options options = tg_checkpoint_defaults(self.model, self.optimizer);
    tg_checkpoints *checkpoints = tg_checkpoints_open(folder, &options);
    train_step(self);
    tg_checkpoints_save(checkpoints, 1, NULL);
    assert_int_equal(tg_checkpoints_wait(checkpoints), TG_OK);
    double losses[2];
    for (int step = 0; step < 2; step++) losses[step] = train_step(self);

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    if (is_last_rank()) setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
    tg_checkpoints_save(checkpoints, 3, NULL);
    tg_checkpoints_wait(checkpoints);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_raised(TG_ERROR_IO, "File too large");

    assert_int_equal(tg_checkpoints_load(checkpoints), TG_OK);
    assert_int_equal(tg_checkpoints_step(checkpoints), 1);
    assert_string_equal(tg_checkpoints_damage(checkpoints), "");
    for (int step = 0; step < 2; step++) assert_true(train_step(self) == losses[step]);
    tg_checkpoints_close(checkpoints);
    free_learner(self);
    if (tg_this_rank() == 0) tg_remove_tree(folder);
}

static void expect_lasting_error(const char *cause) {
    assert_raised(TG_ERROR_STATE, cause);
    tg_item(tg_ones(TG_SCALAR, TG_F32));
    assert_raised(TG_ERROR_STATE, cause);
}

static void another_shape_is_an_error(void **state) {
    (void)state;
    tg_realize(tg_ones(TG_SHAPE(is_last_rank() ? 9 : 8), TG_F32));
    expect_lasting_error("differs from that of rank 0");
}

static void another_seed_is_an_error(void **state) {
    (void)state;
    learner self = new_learner();
    train_step(self);
    tg_seed(is_last_rank());
    tg_realize(tg_dropout(NULL, samples(), 0.5));
    expect_lasting_error("differs from that of rank 0");
    free_learner(self);
}

static void another_array_is_an_error(void **state) {
    (void)state;
    tg_realize(tg_sum(FLOATS(TG_SHAPE(3), 1, 2, is_last_rank())));
    expect_lasting_error("differs from that of rank 0");
}

static void another_batch_axis_is_an_error(void **state) {
    (void)state;
    tg_realize(tg_sum(tg_set_batch_axis(tg_ones(TG_SHAPE(8, 8), TG_F32), is_last_rank())));
    expect_lasting_error("differs from that of rank 0");
}

static void another_call_is_an_error(void **state) {
    (void)state;
    if (is_last_rank())
        tg_broadcast_to_ranks(&(int){0}, sizeof(int));
    else
        tg_realize(tg_ones(TG_SCALAR, TG_F32));
    expect_lasting_error("is broadcasting, while rank 0 is realizing");
}

static void a_rank_that_gives_up_tells_the_others_why(void **state) {
    (void)state;
    tg_init(NULL);
    if (is_last_rank()) {
        tg_raise(TG_ERROR_IO, "no data here");
    } else {
        tg_realize(tg_ones(TG_SCALAR, TG_F32));
        assert_raised(TG_ERROR_IO, "no data here");
    }
    tg_shutdown();
}

static void a_rank_that_cannot_start_tells_the_others_why(void **state) {
    (void)state;
    tg_init_options options = tg_init_defaults();
    if (is_last_rank()) options.scheduler = "absent";
    assert_int_equal(tg_init(&options), TG_ERROR_ARGUMENT);
    assert_raised(TG_ERROR_ARGUMENT, "absent");
}

static void one_file_is_saved_and_a_wrong_path_does_no_harm(void **state) {
    (void)state;
    char path[64];
    snprintf(path, sizeof path, "saved-by-%d.npy", getpid());
    assert_int_equal(tg_broadcast_to_ranks(path, sizeof path), TG_OK);
    tg_tensor *doubled = tg_mul_scalar(samples(), 2);
    tg_save_npy("absent/x.npy", doubled);
    assert_raised(TG_ERROR_IO, "cannot write absent/x.npy");
    assert_int_equal(tg_save_npy(path, doubled), TG_OK);
    assert_true(tg_at(tg_load_npy(path), TG_AXES(ROWS - 1, 4)) == 2 * element(ROWS - 1, 4));
    if (tg_this_rank() == 0) assert_int_equal(unlink(path), 0);
}

int main(void) {
    sched_getaffinity(0, sizeof given_cores, &given_cores);
    const struct CMUnitTest tests[] = {
        RANKS_TEST(ranks_exchange_values),
        RANKS_TEST(ranks_share_out_a_hosts_cores_and_memory),
        RANKS_TEST(each_rank_reads_only_its_share_of_a_batch),
        RANKS_TEST(rows_serve_any_reader),
        RANKS_TEST(a_step_sends_no_more_than_a_ring_would),
        RANKS_TEST(a_steady_loop_needs_no_new_tags),
        RANKS_TEST(all_hear_of_one_ranks_bad_data_and_go_on),
        RANKS_TEST(all_hear_in_one_step_of_a_failure_that_none_reads),
        RANKS_TEST(a_tile_may_be_larger_than_a_message),
        RANKS_TEST(all_hear_of_one_ranks_breakdown),
        RANKS_TEST(a_checkpoint_needs_every_ranks_part),
        RANKS_TEST(another_shape_is_an_error),
        RANKS_TEST(another_seed_is_an_error),
        RANKS_TEST(another_array_is_an_error),
        RANKS_TEST(another_batch_axis_is_an_error),
        RANKS_TEST(another_call_is_an_error),
        cmocka_unit_test(a_rank_that_gives_up_tells_the_others_why),
        cmocka_unit_test(a_rank_that_cannot_start_tells_the_others_why),
        RANKS_TEST(one_file_is_saved_and_a_wrong_path_does_no_harm)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
