/* The planner is told of the cards as they are: their links, and the memory that is free. */
#include "runtime/platform/this_machine.h"
#include "tests/support/checks.h"
#include "tests/support/classifier.h"
#include "tools/emulator/emulator.h"

#include <stdlib.h>
#include <string.h>

static void set(const char *variable, const char *value) {
    stop_library();
    setenv(variable, value, 1);
    emulated_reset();
}

static int forget_settings(void **state) {
    unsetenv("TILEGRAD_EMULATED_NVLINK_GROUP");
    unsetenv("TILEGRAD_EMULATED_HELD_MIB");
    unsetenv("TILEGRAD_EMULATED_CUDNN_BACKWARD");
    return end_test(state);
}

static bool has_nvlink(int gpus) {
    restart_with((configuration){.gpus = gpus});
    const tg_device *last = &tg_this_machine()->devices[gpus - 1];
    bool is_fast = last->link_rate > 4 * last->host_rate;
    assert_int_equal(is_fast, strstr(tg_info(TG_INFO_GPUS), "NVLink") != NULL);
    return is_fast;
}

TEST(nvlink_counts_where_it_joins_every_pair_in_use) {
    assert_false(has_nvlink(4));
    char planning[2048];
    snprintf(planning, sizeof planning, "%s", tg_info(TG_INFO_PLANNING));
    set("TILEGRAD_EMULATED_NVLINK_GROUP", "2");
    assert_true(has_nvlink(2));
    assert_false(has_nvlink(4));
    assert_true(tg_plan_as_before(planning));
    set("TILEGRAD_EMULATED_NVLINK_GROUP", "4");
    assert_true(has_nvlink(4));
    assert_false(tg_plan_as_before(planning));
}

static int64_t mib_for_plans(const char *held_mib) {
    set("TILEGRAD_EMULATED_HELD_MIB", held_mib);
    restart_with((configuration){.gpus = 1});
    return tg_count(TG_COUNT_GPU_MEMORY) >> 20;
}

TEST(plans_get_the_memory_that_is_free) {
    assert_int_equal(mib_for_plans("0"), 921);
    assert_int_equal(mib_for_plans("20"), 921);
    assert_null(strstr(tg_info(TG_INFO_GPUS), "free"));
    int64_t left = mib_for_plans("900");
    assert_in_range(left, 80, 124);
    assert_int_equal(mib_for_plans("910"), left);
    assert_non_null(strstr(tg_info(TG_INFO_GPUS), "only 0.1 GiB free"));
    classifier model = classifier_new(1);
    assert_ok(classifier_train(&model, 1));
    assert_true(classifier_fingerprint(&model) != 0);
    classifier_free(&model);
}

TEST(a_full_card_is_refused) {
    set("TILEGRAD_EMULATED_HELD_MIB", "1010");
    assert_raises(tg_init(NULL), TG_ERROR_MEMORY, "GPU 0 has only 14 of its 1024 MiB",
                  "CUDA_VISIBLE_DEVICES");
}

/* The sum of the gradients of a convolution's input and of its weights, which are one tensor. */
static tg_tensor *both_gradients(const char *algorithm) {
    set("TILEGRAD_EMULATED_CUDNN_BACKWARD", algorithm);
    restart_with((configuration){.gpus = 1});
    tg_tensor *x = watched(shaped(TG_SHAPE(1, 1, 2, 2), NUMBERS(1, 2, 3, 4)));
    return gradient_of(tg_conv2d(x, x, NULL, NULL), x);
}

/* The numbers are cuDNN's algorithms. 2 is the FFT in both backward passes. 3 is deterministic for
 * the input's gradient, but not for the weights'. */
TEST(backward_convolutions_take_any_deterministic_algorithm) {
#ifndef TG_WITH_CUDNN
    skip();
#endif
    assert_values(both_gradients("2"), 2, 4, 6, 8);
    tg_tensor *gradient = both_gradients("3");
    assert_raises(tg_item(tg_sum(gradient)), TG_ERROR_DEVICE, "no deterministic algorithm");
}

#define WITH_SETTINGS(name) cmocka_unit_test_setup_teardown(name, begin_test, forget_settings)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_SETTINGS(nvlink_counts_where_it_joins_every_pair_in_use),
        WITH_SETTINGS(plans_get_the_memory_that_is_free), WITH_SETTINGS(a_full_card_is_refused),
        WITH_SETTINGS(backward_convolutions_take_any_deterministic_algorithm)};
    return run_group(
        &(test_group){.name = "machine", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
