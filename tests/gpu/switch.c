/* What only an emulated cuDNN can show of TILEGRAD_CUDNN_ATTENTION: what a step makes, and what
 * happens when the library is old, has no engine or fails. */
#include "ops/attention/fused.h"
#include "tests/emulator/emulator.h"
#include "tests/support/checks.h"

#include <stdlib.h>
#include <string.h>

static const configuration two_gpus = {.gpus = 2, .split = 2};

/* Every query takes the mean of the values, so each gets an equal part of the gradient. */
static tg_status step(void) {
    tg_scope scope = tg_scope_begin();
    tg_tape_reset(test_tape);
    tg_tensor *x = tensor_from(array_zeros(TG_SHAPE(2, 2, 4, 8)), TG_BF16);
    tg_tensor *v = watched(tensor_from(array_full(TG_SHAPE(2, 2, 4, 8), 3), TG_BF16));
    tg_tensor *y = tg_attention(x, x, v, NULL);
    array slopes = array_from(tg_gradient(tg_backward_seeded(test_tape, y, y), v));
    for (int64_t i = 0; i < slopes.count && tg_error() == TG_OK; i++)
        assert_true(slopes.data[i] == 3);
    return tg_scope_end(scope);
}

static void restart_under(const char *variable, const char *value) {
    stop_library();
    setenv(variable, value, 1);
    restart_with(two_gpus);
    unsetenv(variable);
}

/* After that, a launch makes only the descriptor of its addresses. */
TEST(graphs_are_planned_once) {
    enum { STEPS = 3, CALLS = 2, LAUNCHES = 3 };
    restart_with(two_gpus);
    assert_ok(step());
    long made = emulated_graph_descriptors_made();
    int64_t served = tg_fused_attention_calls();
    for (int s = 0; s < STEPS; s++) assert_ok(step());
    assert_int_equal(emulated_graph_descriptors_made() - made, STEPS * LAUNCHES * two_gpus.gpus);
    assert_int_equal(tg_fused_attention_calls() - served, STEPS * CALLS * two_gpus.gpus);
}

TEST(without_a_steady_engine_our_kernels_serve) {
    const char *const engines[] = {"0", "1"};
    for (size_t e = 0; e < COUNT(engines); e++) {
        restart_under("TILEGRAD_EMULATED_CUDNN_ENGINES", engines[e]);
        int64_t served = tg_fused_attention_calls();
        assert_ok(step());
        long made = emulated_graph_descriptors_made();
        assert_ok(step());
        assert_int_equal(emulated_graph_descriptors_made(), made);
        assert_int_equal(tg_fused_attention_calls(), served);
    }
}

static void expect_error(const char *cause) {
    tg_scope scope = tg_scope_begin();
    assert_status(step(), TG_ERROR_DEVICE);
    if (!strstr(tg_error_message(), cause)) fail_msg("the message is \"%s\"", tg_error_message());
    tg_scope_end(scope);
}

TEST(an_old_library_is_named) {
    restart_under("TILEGRAD_EMULATED_CUDNN", "91500");
    expect_error("needs cuDNN 9.15.1 or later, and this is 9.15.0");
}

TEST(a_refused_launch_is_an_error_of_that_step_alone) {
    restart_with((configuration){.gpus = 1});
    emulated_fail(EMULATED_LAUNCH, 1);
    expect_error("attention: cuDNN failed");
    assert_ok(step());
}

TEST(the_switch_takes_0_or_1) {
    stop_library();
    setenv("TILEGRAD_CUDNN_ATTENTION", "yes", 1);
    assert_raises(tg_init(NULL), TG_ERROR_ARGUMENT, "TILEGRAD_CUDNN_ATTENTION", "\"yes\"",
                  "0 or 1");
    setenv("TILEGRAD_CUDNN_ATTENTION", "1", 1);
}

int main(void) {
    setenv("TILEGRAD_CUDNN_ATTENTION", "1", 1);
    const struct CMUnitTest tests[] = {
        LISTED(graphs_are_planned_once), LISTED(without_a_steady_engine_our_kernels_serve),
        LISTED(an_old_library_is_named), LISTED(a_refused_launch_is_an_error_of_that_step_alone),
        LISTED(the_switch_takes_0_or_1)};
    return run_group(
        &(test_group){.name = "switch", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
