/* What only an emulator can show of attention's fast paths: that the next one takes over when a
 * card gives wrong results, or when cuDNN is old, has no fit engine or fails. */
#include "ops/fast_paths.h"
#include "startup/self_tests.h"
#include "tests/support/checks.h"
#include "tools/emulator/emulator.h"

#include <stdlib.h>
#include <string.h>

static const configuration two_gpus = {.gpus = 2, .split = 2};

/* Every query takes the mean of the values, so each gets an equal part of the gradient. */
static tg_status step_of(int64_t length) {
    tg_scope scope = tg_scope_begin();
    tg_tape_reset(test_tape);
    tg_tensor *x = tensor_from(array_zeros(TG_SHAPE(2, 1, length, 8)), TG_BF16);
    tg_tensor *v = watched(tensor_from(array_full(TG_SHAPE(2, 1, length, 8), 3), TG_BF16));
    tg_tensor *y = tg_attention(x, x, v, NULL);
    array slopes = array_from(tg_gradient(tg_backward_seeded(test_tape, y, y), v));
    for (int64_t i = 0; i < slopes.count && tg_error() == TG_OK; i++)
        assert_true(slopes.data[i] == 3);
    return tg_scope_end(scope);
}

static tg_status step(void) {
    return step_of(128);
}

/* Takes a step, and expects each GPU to make these many calls of our own kernels, of cuDNN's
 * forward graph and of its backward graph. */
static void expect_calls(int64_t length, int own, int forward, int backward) {
    const tg_fast_path paths[] = {TG_TENSOR_CORE_ATTENTION, TG_CUDNN_ATTENTION,
                                  TG_CUDNN_ATTENTION_GRADIENT};
    int64_t wanted[] = {own, forward, backward};
    for (size_t p = 0; p < COUNT(paths); p++)
        wanted[p] = wanted[p] * two_gpus.gpus + tg_times_taken(paths[p]);
    assert_ok(step_of(length));
    for (size_t p = 0; p < COUNT(paths); p++) assert_int_equal(tg_times_taken(paths[p]), wanted[p]);
}

/* The variable stays set until the next restart, and cuDNN is 9.25 unless it says otherwise. */
static void restart_under(const char *variable, const char *value) {
    static const char *last;
    stop_library();
    if (last) unsetenv(last);
    setenv("TILEGRAD_EMULATED_CUDNN", "92500", 1);
    if (variable) setenv(variable, value, 1);
    last = variable;
    tg_forget_self_tests();
    restart_with(two_gpus);
}

static void expect_failed_paths(const char *line) {
    const char *lines = tg_info(TG_INFO_FAILED_PATHS);
    if (!strstr(lines, line) || strchr(lines, '\n')) fail_msg("the failed paths are \"%s\"", lines);
}

/* Once cuDNN has planned a graph, a launch makes only one new descriptor, which holds its
 * addresses. */
TEST(graphs_are_planned_once) {
    restart_under(NULL, NULL);
    assert_string_equal(tg_info(TG_INFO_FAILED_PATHS), "");
    assert_ok(step());
    long made = emulated_graph_descriptors_made();
    expect_calls(128, 0, 1, 1);
    assert_int_equal(emulated_graph_descriptors_made() - made, 2 * two_gpus.gpus);
}

TEST(a_wrong_cudnn_gives_way_to_our_kernels) {
    restart_under(NULL, NULL);
    char *planning = strdup(tg_info(TG_INFO_PLANNING));
    restart_under("TILEGRAD_EMULATED_WRONG", "cudnn-graphs");
    expect_failed_paths("cudnn-attention is not used: on this card it gave");
    expect_calls(128, 2, 0, 0);
    /* The change of path must show here, so that a resumed run can tell that its bits will
     * differ. */
    assert_false(tg_plan_as_before(planning));
    free(planning);
}

TEST(a_wrong_backward_engine_alone_gives_way) {
    restart_under("TILEGRAD_EMULATED_WRONG", "cudnn-backward-graphs");
    expect_failed_paths("cudnn-attention-gradient is not used: on this card it gave");
    expect_calls(128, 1, 1, 0);
}

TEST(wrong_tensor_cores_give_way_to_the_strips) {
    restart_under("TILEGRAD_EMULATED_WRONG", "tensor-cores");
    expect_failed_paths("tensor-core-attention is not used: on this card it gave");
    expect_calls(64, 0, 0, 0);
}

TEST(a_wrong_soft_cap_gives_way_to_the_strips) {
    restart_under("TILEGRAD_EMULATED_WRONG", "tanh");
    expect_failed_paths("tensor-core-attention is not used: on this card it gave");
    expect_calls(64, 0, 0, 0);
}

TEST(without_a_steady_engine_our_kernels_serve) {
    const char *const engines[] = {"0", "1"};
    for (size_t e = 0; e < COUNT(engines); e++) {
        restart_under("TILEGRAD_EMULATED_CUDNN_ENGINES", engines[e]);
        assert_string_equal(tg_info(TG_INFO_FAILED_PATHS), "");
        expect_calls(128, 2, 0, 0);
    }
}

TEST(an_older_cudnn_serves_less) {
    restart_under("TILEGRAD_EMULATED_CUDNN", "91900");
    expect_calls(128, 1, 1, 0);
    restart_under("TILEGRAD_EMULATED_CUDNN", "91500");
    expect_calls(128, 2, 0, 0);
}

TEST(an_engine_that_holds_all_the_scores_is_passed_over) {
    restart_under("TILEGRAD_EMULATED_CUDNN_WRITES_SCORES", "1");
    expect_calls(512, 1, 1, 0);
}

TEST(a_refused_launch_is_an_error_of_that_step_alone) {
    restart_under(NULL, NULL);
    restart_with((configuration){.gpus = 1});
    emulated_fail(EMULATED_LAUNCH, 1);
    tg_scope scope = tg_scope_begin();
    assert_status(step(), TG_ERROR_DEVICE);
    if (!strstr(tg_error_message(), "attention: cuDNN failed"))
        fail_msg("the message is \"%s\"", tg_error_message());
    tg_scope_end(scope);
    assert_ok(step());
}

TEST(paths_can_be_left_out_by_name) {
    restart_under("TILEGRAD_NO_FAST_PATHS", "tensor-core-attention, cudnn-attention-gradient");
    expect_calls(128, 0, 1, 0);
    restart_under("TILEGRAD_NO_FAST_PATHS", "all");
    assert_string_equal(tg_info(TG_INFO_FAST_PATHS), "");
    stop_library();
    setenv("TILEGRAD_NO_FAST_PATHS", "cudnn", 1);
    assert_raises(tg_init(NULL), TG_ERROR_ARGUMENT, "TILEGRAD_NO_FAST_PATHS", "\"cudnn\"",
                  "cudnn-attention");
    restart_under(NULL, NULL);
}

TEST(a_crash_in_a_self_test_names_the_way_around_it) {
    restart_under("TILEGRAD_NO_FAST_PATHS", "compiled-chains,product-epilogues");
    stop_library();
    tg_forget_self_tests();
    emulated_fail(EMULATED_KERNEL, 1);
    assert_raises(tg_init(NULL), TG_ERROR_DEVICE, "TILEGRAD_NO_FAST_PATHS=tensor-core-attention");
    emulated_reset();
    restart_under(NULL, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {LISTED(graphs_are_planned_once),
                                       LISTED(a_wrong_cudnn_gives_way_to_our_kernels),
                                       LISTED(a_wrong_backward_engine_alone_gives_way),
                                       LISTED(wrong_tensor_cores_give_way_to_the_strips),
                                       LISTED(a_wrong_soft_cap_gives_way_to_the_strips),
                                       LISTED(without_a_steady_engine_our_kernels_serve),
                                       LISTED(an_older_cudnn_serves_less),
                                       LISTED(an_engine_that_holds_all_the_scores_is_passed_over),
                                       LISTED(a_refused_launch_is_an_error_of_that_step_alone),
                                       LISTED(paths_can_be_left_out_by_name),
                                       LISTED(a_crash_in_a_self_test_names_the_way_around_it)};
    return run_group(&(test_group){
        .name = "attention_paths", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
