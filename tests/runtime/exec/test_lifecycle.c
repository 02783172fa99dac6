/* Starting and stopping the workers, and graphs far deeper than a stack. */
#include "tests/support/core_groups.h"

#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void restart(void) {
    restart_with(current_configuration());
}

typedef struct {
    int64_t threads, descriptors, heap_bytes;
} resources;

static int64_t entries_in(const char *folder) {
    DIR *listing = opendir(folder);
    assert_non_null(listing);
    int64_t count = 0;
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}

static resources resources_now(void) {
    struct mallinfo2 heap = mallinfo2();
    return (resources){entries_in("/proc/self/task"), entries_in("/proc/self/fd"),
                       (int64_t)(heap.uordblks + heap.hblkhd)};
}

TEST(the_library_can_start_and_stop_many_times) {
    enum { SETTLING = 10, ROUNDS = 30 };
    /* hwloc's PCI plug-in leaks a little for each device that it finds. */
    setenv("HWLOC_PLUGINS_BLACKLIST", "hwloc_pci", false);
    resources early = {0}, late = {0};
    for (int round = 0; round <= SETTLING + ROUNDS; round++) {
        restart();
        *(round <= SETTLING ? &early : &late) = resources_now();
        assert_int_equal(tg_count(TG_COUNT_CPU_WORKERS), current_configuration().cpus);
        assert_int_equal(tg_count(TG_COUNT_GPU_WORKERS), current_configuration().gpus);
        assert_int_equal(tg_count(TG_COUNT_PLANS_BUILT), 0);
        assert_int_equal(tg_count(TG_COUNT_LIVE_HANDLES), 0);
        tg_tensor *x = MATRIX(2, 2, round, 0, 0, 1);
        assert_values(tg_matmul(x, x), round * round, 0, 0, 1);
        assert_ok(tg_realize(tg_exp(x)));
        assert_ok(tg_assign_add(x, x));
    }
    assert_int_equal(late.descriptors, early.descriptors);
    /* The bounds are loose, because Linux lists a thread for a moment after it is joined, and
     * malloc counts the memory that it caches as used. */
    assert_true(late.threads - early.threads < ROUNDS / 2);
    assert_true(late.heap_bytes - early.heap_bytes < ROUNDS * 2048);
}

TEST(starting_twice_is_an_error) {
    assert_raises(tg_init(NULL), TG_ERROR_STATE, "already");
    assert_values(tg_neg(VECTOR(1)), -1);
}

TEST(graphs_can_be_recorded_but_not_run_without_workers) {
    stop_library();
    tg_shutdown();
    assert_string_equal(tg_info(TG_INFO_INSTRUCTION_SET), "");
    assert_non_null(strstr(tg_info(TG_INFO_SCHEDULERS), "tilegrad"));
    tg_tensor *x = tg_exp(tg_zeros(TG_SHAPE(2, 3), TG_F32));
    assert_shape(x, 2, 3);
    assert_raises(tg_realize(x), TG_ERROR_STATE, "tg_init");
    assert_raises(VECTOR(1), TG_ERROR_STATE, "tg_init");
    assert_ok(tg_init(NULL));
    assert_all(x, 1, 0);
}

TEST(wrong_options_start_nothing) {
    stop_library();
    tg_init_options wrong[] = {tg_init_defaults(), tg_init_defaults(), tg_init_defaults(),
                               tg_init_defaults(), tg_init_defaults()};
    wrong[0].scheduler = "no-such-policy";
    wrong[1].cpus = 100000;
    wrong[2].cpus = wrong[2].gpus = 0;
    wrong[3].gpus = 1000;
    wrong[4].size = 0;
    assert_raises(tg_init(&wrong[0]), TG_ERROR_ARGUMENT, "no-such-policy");
    for (size_t i = 1; i < COUNT(wrong); i++)
        assert_raises(tg_init(&wrong[i]), TG_ERROR_ARGUMENT, "");
    restart();
    assert_values(tg_neg(VECTOR(1)), -1);
}

TEST(a_tensor_retained_past_shutdown_has_no_value) {
    tg_tensor *x = tg_retain(tg_neg(VECTOR(1)));
    assert_values(x, -1);
    restart();
    tg_scope scope = tg_scope_begin();
    tg_item(tg_neg(x));
    assert_int_not_equal(tg_scope_end(scope), TG_OK);
    tg_release(x);
}

enum { CHAIN_LENGTH = 100000, SMALL_STACK = 512 * 1024 };

typedef struct {
    double value;
    double slope;
    tg_status status;
} chain_result;

static tg_tensor *long_chain(tg_tensor *x) {
    for (int i = 0; i < CHAIN_LENGTH / 2; i++) x = tg_neg(tg_add_scalar(x, i % 2 ? -1 : 1));
    return x;
}

static void *differentiate_chain(void *argument) {
    chain_result *result = argument;
    tg_tape *tape = tg_tape_new();
    tg_tensor *x = tg_tape_watch(tape, tg_scalar(3, TG_F32));
    tg_tensor *y = long_chain(x);
    result->slope = tg_item(tg_gradient(tg_backward(tape, tg_square(y)), x));
    result->value = tg_item(y);
    long_chain(x); /* never computed, only freed */
    result->status = tg_error();
    tg_tape_free(tape);
    return NULL;
}

/* Recursing over the chain would overflow the thread's stack. */
TEST(a_chain_of_100000_ops) {
#ifdef __SANITIZE_THREAD__
    skip(); /* It would take minutes, nearly all on one thread. */
#endif
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstacksize(&attributes, SMALL_STACK), 0);
    pthread_t thread;
    chain_result result;
    assert_int_equal(pthread_create(&thread, &attributes, differentiate_chain, &result), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_ok(result.status);
    assert_true(result.value == 3 + CHAIN_LENGTH / 2.0);
    assert_true(result.slope == 2 * result.value);
}

static const struct CMUnitTest tests[] = {
    LISTED(the_library_can_start_and_stop_many_times),          LISTED(starting_twice_is_an_error),
    LISTED(graphs_can_be_recorded_but_not_run_without_workers), LISTED(wrong_options_start_nothing),
    LISTED(a_tensor_retained_past_shutdown_has_no_value),       LISTED(a_chain_of_100000_ops),
};
GROUP_RUN_ONCE(lifecycle, tests);
