/* Wherever in a training run a GPU fails, the run ends with an error, and the library can be
 * started again. */
#include "runtime/platform/this_machine.h"
#include "tests/support/checks.h"
#include "tests/support/classifier.h"
#include "tools/emulator/emulator.h"

#include <starpu.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 2 };

static atomic_int stale_shortages;

/* Looks at CUDA's last error, as a user's kernel would to learn whether its own launch failed. It
 * must not find a shortage of memory that the library has already dealt with. */
static void look_at_last_error(const char *op_name) {
    (void)op_name;
    stale_shortages += cudaPeekAtLastError() == cudaErrorMemoryAllocation;
}

static const configuration two_gpus_and_a_cpu = {
    .gpus = 2, .cpus = 1, .split = 3, .before_kernel = look_at_last_error};

/* Returns a fingerprint of the trained weights or, if training fails, 0 and the message in
 * `error`. */
static uint64_t train_with_failure(emulated_failure kind, long nth, char *error, size_t size) {
    emulated_reset();
    emulated_fail(kind, nth);
    uint64_t fingerprint = 0;
    *error = '\0';
    if (configuration_start(&two_gpus_and_a_cpu) == TG_OK) {
        tg_scope scope = tg_scope_begin();
        classifier model = classifier_new(1);
        if (classifier_train(&model, STEPS) == TG_OK) fingerprint = classifier_fingerprint(&model);
        classifier_free(&model);
        tg_scope_end(scope);
    }
    if (fingerprint == 0) strncat(error, tg_error_message(), size - 1);
    tg_shutdown();
    return fingerprint;
}

/* StarPU tries an allocation again, so one that fails need not end the run. */
static void fail_at_many_points(emulated_failure kind, long last, const char *cause) {
    char error[256];
    stop_library();
    uint64_t healthy = train_with_failure(kind, 0, error, sizeof error);
    assert_true(healthy != 0);
    bool may_recover = kind == EMULATED_ALLOCATION || kind == EMULATED_HOST_ALLOCATION;
    for (long nth = 1; nth <= last; nth += 1 + nth / 4) {
        uint64_t fingerprint = train_with_failure(kind, nth, error, sizeof error);
        if (!(may_recover && fingerprint == healthy) && !strstr(error, cause))
            fail_msg("failure %ld gave the message \"%s\"", nth, error);
    }
    assert_true(train_with_failure(kind, 0, error, sizeof error) == healthy);
    assert_int_equal(stale_shortages, 0);
}

TEST(a_launch_is_refused) {
    fail_at_many_points(EMULATED_LAUNCH, 90, "failed: ");
}

TEST(a_kernel_crashes) {
    fail_at_many_points(EMULATED_KERNEL, 90, "failed: ");
}

TEST(device_memory_is_refused) {
    fail_at_many_points(EMULATED_ALLOCATION, 40, "memory");
}

TEST(pinned_memory_is_refused) {
    fail_at_many_points(EMULATED_HOST_ALLOCATION, 12, "memory");
}

TEST(a_stuck_job_passes_the_hosts_limit_by_a_tenth_at_most) {
    enum { LIMIT = 1 << 20, SIXTEENTH = LIMIT / 16 };
    static const uint8_t zeros[LIMIT];
    stop_library();
    emulated_reset();
    tg_init_options options = tg_init_defaults();
    options.gpus = 1;
    options.cpus = 0;
    options.memory = LIMIT;
    assert_int_equal(tg_init(&options), TG_OK);
    tg_scope scope = tg_scope_begin();
    tg_from_array(zeros, LIMIT, TG_SHAPE(LIMIT), TG_U8);
    tg_from_array(zeros, SIXTEENTH, TG_SHAPE(SIXTEENTH), TG_U8);
    assert_int_equal(tg_error(), TG_OK);
    tg_from_array(zeros, SIXTEENTH, TG_SHAPE(SIXTEENTH), TG_U8);
    assert_int_equal(tg_scope_end(scope), TG_ERROR_MEMORY);
    tg_shutdown();
}

/* Where several ranks see all the cards of their node, device 0 belongs only to the first rank. */
TEST(device_0_is_left_alone_if_it_is_not_ours) {
    stop_library();
    setenv("TILEGRAD_EMULATED_PROHIBITED_GPUS", "1", 1);
    emulated_reset();
    restart_with((configuration){.gpus = 1, .cpus = 1, .split = 2});
    assert_ok(tg_trace_begin("/dev/null"));
    classifier model = classifier_new(1);
    assert_ok(classifier_train(&model, STEPS));
    classifier_free(&model);
    assert_ok(tg_trace_end());
    stop_library();
    unsetenv("TILEGRAD_EMULATED_PROHIBITED_GPUS");
    assert_string_equal(emulated_last_complaint(), "");
}

/* StarPU is told twice the planner's rate of a link. It would not have exactly that figure if it
 * had measured the buses itself. */
TEST(starting_measures_no_bus_and_takes_the_chosen_gpus) {
    const char *const variables[][2] = {{"STARPU_BUS_CALIBRATE", "1"},
                                        {"STARPU_HOSTNAME", "elsewhere"},
                                        {"STARPU_WORKERS_CUDAID", "1"},
                                        {"STARPU_NWORKER_PER_CUDA", "2"}};
    for (size_t v = 0; v < COUNT(variables); v++) setenv(variables[v][0], variables[v][1], 1);
    restart_with(two_gpus_and_a_cpu);
    for (size_t v = 0; v < COUNT(variables); v++) unsetenv(variables[v][0]);
    assert_int_equal(starpu_cuda_worker_get_count(), 2);
    assert_int_equal(starpu_worker_get_devid(0), 0);
    for (unsigned from = 0; from < 3; from++)
        assert_true(starpu_transfer_bandwidth(from, (from + 1) % 3) * 1e6 ==
                    2 * tg_this_machine()->devices[0].link_rate);
}

static tg_tensor *product_when_refused(const char *which, tg_dtype dtype) {
    setenv("TILEGRAD_EMULATED_REFUSED_PRODUCTS", which, 1);
    restart_with((configuration){.gpus = 1});
    unsetenv("TILEGRAD_EMULATED_REFUSED_PRODUCTS");
    tg_tensor *x = tg_cast(MATRIX(2, 3, 1, 2, 3, -4, 5, -6), dtype);
    tg_tensor *weight = tg_cast(MATRIX(3, 3, 1, 0, 0, 1, 1, 0, 0, 1, 2), dtype);
    tg_tensor *product = tg_linear(x, weight, VECTOR_OF(dtype, 10, 20, 30));
    return tg_add(product, x);
}

TEST(a_product_that_cublaslt_refuses_is_repacked_or_named) {
    const tg_dtype types[] = {TG_BF16, TG_F32, TG_F64};
    for (size_t t = 0; t < COUNT(types); t++)
        assert_values(product_when_refused("1", types[t]), 12, 25, 41, 2, 26, 17);
    tg_tensor *impossible = product_when_refused("2", TG_BF16);
    assert_raises(tg_item(tg_sum(impossible)), TG_ERROR_DEVICE, "no algorithm", "bf16",
                  "[2, 3] and [3, 3]");
    stop_library();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        LISTED(a_launch_is_refused),
        LISTED(a_kernel_crashes),
        LISTED(a_product_that_cublaslt_refuses_is_repacked_or_named),
        LISTED(device_memory_is_refused),
        LISTED(pinned_memory_is_refused),
        LISTED(a_stuck_job_passes_the_hosts_limit_by_a_tenth_at_most),
        LISTED(device_0_is_left_alone_if_it_is_not_ours),
        LISTED(starting_measures_no_bus_and_takes_the_chosen_gpus)};
    return run_group(&(test_group){
        .name = "failures", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
