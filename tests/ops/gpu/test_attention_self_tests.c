/* The start-up self-tests must notice a fused kernel that is wrong in only one of its options. Each
 * fault is planted in one pass of one path, by changing the problem that its kernels are given. */
#include "ops/attention/paths.h"
#include "startup/self_tests.h"
#include "tests/support/checks.h"

#include <stdlib.h>
#include <string.h>

typedef void (*mistake)(tg_attention_problem *p);

static struct {
    mistake make;
    bool is_in_cudnn, is_in_gradient;
} planted;

#define WRAP(function, is_cudnn)                                                                   \
    __typeof__(function) __real_##function, __wrap_##function;                                     \
    tg_attention_outcome __wrap_##function(const tg_call *call, const tg_attention_problem *p) {   \
        tg_attention_problem given = *p;                                                           \
        if (planted.is_in_cudnn == (is_cudnn) && planted.is_in_gradient == p->is_gradient)         \
            planted.make(&given);                                                                  \
        return __real_##function(call, &given);                                                    \
    }
WRAP(tg_flash_forward, false)
WRAP(tg_flash_backward, false)
WRAP(tg_cudnn_attention, true)

static void change_nothing(__attribute__((unused)) tg_attention_problem *p) {}

static void see_one_key_too_many(tg_attention_problem *p) {
    if (p->window) p->window++;
}

static void forget_the_cap(tg_attention_problem *p) {
    p->soft_cap = 0;
}

static void forget_the_examples(tg_attention_problem *p) {
    p->is_packed = false;
}

static void lose_the_end_of_a_padded_head(tg_attention_problem *p) {
    if (p->key_width > 64 && p->key_width < 128) p->key_width -= 8;
}

static void lose_the_end_of_a_head_of_256(tg_attention_problem *p) {
    if (p->key_width == 256) p->key_width -= 8;
}

/* Returns the lines about the paths that failed. */
static const char *start_with(mistake make, bool is_in_cudnn, bool is_in_gradient) {
    stop_library();
    planted.make = make;
    planted.is_in_cudnn = is_in_cudnn;
    planted.is_in_gradient = is_in_gradient;
    setenv("TILEGRAD_EMULATED_CUDNN", "92500", 1);
    setenv("TILEGRAD_NO_FAST_PATHS",
           is_in_cudnn ? "compiled-chains,product-epilogues,tensor-core-attention"
                       : "compiled-chains,product-epilogues,cudnn-attention",
           1);
    tg_forget_self_tests();
    restart_with((configuration){.gpus = 1});
    return tg_info(TG_INFO_FAILED_PATHS);
}

static void expect_line(const char *lines, const char *path) {
    if (!strstr(lines, path)) fail_msg("%s passed its self-test: \"%s\"", path, lines);
    if (!strstr(lines, "on this card it gave")) fail_msg("the failed paths are \"%s\"", lines);
}

static void expect_noticed_in_our_kernels(mistake make) {
    expect_line(start_with(make, false, false), "tensor-core-attention is not used");
    expect_line(start_with(make, false, true), "tensor-core-attention is not used");
}

TEST(right_kernels_pass) {
    assert_string_equal(start_with(change_nothing, false, false), "");
    assert_string_equal(start_with(change_nothing, true, false), "");
}

TEST(a_wrong_window_is_noticed) {
    expect_noticed_in_our_kernels(see_one_key_too_many);
}

TEST(a_missing_soft_cap_is_noticed) {
    expect_noticed_in_our_kernels(forget_the_cap);
}

TEST(attending_across_examples_is_noticed) {
    expect_noticed_in_our_kernels(forget_the_examples);
}

TEST(a_fault_in_wide_heads_is_noticed) {
    expect_noticed_in_our_kernels(lose_the_end_of_a_padded_head);
    expect_noticed_in_our_kernels(lose_the_end_of_a_head_of_256);
    expect_line(start_with(lose_the_end_of_a_padded_head, true, false),
                "cudnn-attention is not used");
    expect_line(start_with(lose_the_end_of_a_padded_head, true, true),
                "cudnn-attention-gradient is not used");
}

int main(void) {
    planted.make = change_nothing;
    const struct CMUnitTest tests[] = {
        LISTED(right_kernels_pass), LISTED(a_wrong_window_is_noticed),
        LISTED(a_missing_soft_cap_is_noticed), LISTED(attending_across_examples_is_noticed),
        LISTED(a_fault_in_wide_heads_is_noticed)};
    return run_group(&(test_group){
        .name = "attention_self_tests", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
