/* Wherever in a training run a GPU fails, the run ends with an error, and the library can be
 * started again. */
#include "runtime/workers.h"
#include "tests/emulator/emulator.h"
#include "tests/support/checks.h"
#include "tests/support/classifier.h"

#include <starpu.h>
#include <string.h>

enum { STEPS = 2 };

static const configuration two_gpus_and_a_cpu = {.gpus = 2, .cpus = 1, .split = 3};

/* 0, with the message in `error`, if the run fails. */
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

/* Had StarPU measured the buses, it would not have our very figure, which buses.c doubles. */
TEST(starting_measures_no_bus) {
    restart_with(two_gpus_and_a_cpu);
    for (unsigned from = 0; from < 3; from++)
        assert_true(starpu_transfer_bandwidth(from, (from + 1) % 3) * 1e6 ==
                    2 * tg_this_machine()->devices[0].link_rate);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        LISTED(a_launch_is_refused), LISTED(a_kernel_crashes), LISTED(device_memory_is_refused),
        LISTED(pinned_memory_is_refused), LISTED(starting_measures_no_bus)};
    return run_group(&(test_group){
        .name = "failures", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
