/* Compiled chains give the interpreter's values, which the op harness holds to its references. */
#include "ops/elementwise/self_test.h"
#include "startup/self_tests.h"
#include "tests/ops/gpu/chain_programs.h"
#include "tests/support/checks.h"

#include <stdlib.h>

static void assert_self_test_passes(tg_self_test_body body) {
    tg_self_test_result result = tg_self_test_on_gpu(0, TG_COMPILED_CHAINS, body);
    assert_string_equal(result.reason, "");
    assert_int_equal(result.outcome, TG_SELF_TEST_PASSED);
}

static void compare_formulas(tg_self_test *test) {
    const tg_dtype types[] = {TG_BF16, TG_F32, TG_F64, TG_I32};
    for (size_t t = 0; t < COUNT(types); t++)
        for (int first = TG_CODE_ADD; first < end_of_formulas(types[t]);
             first += FORMULAS_AT_ONCE) {
            tg_program program = sum_of_formulas(first, types[t]);
            tg_call call = {.attrs = &program};
            while (call.input_count < FORMULA_INPUTS)
                call.inputs[call.input_count++] = tg_self_test_view(test, types[t], TG_SHAPE(520));
            while (call.output_count < TG_MAX_OUTPUTS)
                call.outputs[call.output_count++] =
                    tg_self_test_view(test, types[t], TG_SHAPE(520));
            tg_compare_chain(test, call);
        }
}

TEST(every_formula) {
    assert_self_test_passes(compare_formulas);
}

static void compare_casts(tg_self_test *test) {
    for (tg_dtype dtype = TG_F32; dtype <= TG_BOOL; dtype++) {
        tg_program program = sum_of_casts(dtype);
        tg_call call = {.attrs = &program,
                        .args = &(tg_arg){.number = 1.7},
                        .input_count = TYPE_COUNT,
                        .output_count = 1,
                        .outputs = {tg_self_test_view(test, dtype, TG_SHAPE(200))}};
        for (int i = 0; i < TYPE_COUNT; i++)
            call.inputs[i] = tg_self_test_view(test, i, TG_SHAPE(200));
        tg_compare_chain(test, call);
    }
}

TEST(every_cast) {
    assert_self_test_passes(compare_casts);
}

/* The second operand is cut from a larger buffer, at an offset and with these strides. */
static void compare_layouts(tg_self_test *test) {
    static const tg_program difference = {.length = 3,
                                          .instructions = {{TG_CODE_LOAD, TG_BF16, {0}},
                                                           {TG_CODE_LOAD, TG_BF16, {1}},
                                                           {TG_CODE_SUB, TG_BF16, {0, 1}}}};
    static const struct {
        int64_t dims[3], strides[3], offset;
    } layouts[] = {{{3, 70, 24}, {0, 0, 1}, 0},      {{3, 70, 24}, {70, 1, 0}, 0},
                   {{3, 70, 24}, {5040, 72, 1}, 24}, {{3, 70, 24}, {24, 72, 1}, 0},
                   {{3, 70, 24}, {5040, 72, 1}, 3},  {{3, 70, 24}, {1750, 25, 1}, 0},
                   {{3, 70, 24}, {1680, 1, 70}, 0},  {{3, 70, 21}, {1680, 24, 1}, 0},
                   {{1, 1, 4099}, {0, 0, 1}, 0},     {{1, 1, 1}, {1, 1, 1}, 0}};
    for (size_t i = 0; i < COUNT(layouts); i++) {
        tg_shape shape = TG_SHAPE(layouts[i].dims[0], layouts[i].dims[1], layouts[i].dims[2]);
        tg_view a = tg_self_test_view(test, TG_BF16, shape), b = a;
        b.data =
            (uint16_t *)tg_self_test_view(test, TG_BF16, TG_SHAPE(16000)).data + layouts[i].offset;
        b.strides = layouts[i].strides;
        /* The result takes the first operand's memory. */
        tg_compare_chain(test, (tg_call){.attrs = &difference,
                                         .input_count = 2,
                                         .output_count = 1,
                                         .inputs = {a, b},
                                         .outputs = {a}});
    }
}

TEST(every_layout) {
    assert_self_test_passes(compare_layouts);
}

/* Returns whether the chain was compiled. */
static bool compute_chain(int64_t count) {
    int64_t taken = tg_times_taken(TG_COMPILED_CHAINS);
    array x = array_zeros(TG_SHAPE(count)), expected = array_zeros(x.shape);
    for (int64_t i = 0; i < count; i++) {
        x.data[i] = (double)(i % 1000);
        expected.data[i] = x.data[i] * x.data[i] + 3;
    }
    assert_array(tg_add_scalar(tg_square(tensor_from(x, TG_F32)), 3), expected, 0);
    return tg_times_taken(TG_COMPILED_CHAINS) > taken;
}

TEST(only_large_calls_are_compiled) {
    assert_false(compute_chain(1000));
    assert_true(compute_chain(70000));
}

TEST(the_interpreter_takes_over_from_a_wrong_kernel) {
    if (!getenv("TILEGRAD_EMULATED_GPUS")) skip();
    setenv("TILEGRAD_EMULATED_WRONG", "nvrtc", 1);
    tg_forget_self_tests();
    restart_with((configuration){.gpus = 1});
    assert_non_null(strstr(tg_failed_paths_text(), "compiled-chains is not used: on this card"));
    assert_false(compute_chain(70000));
    unsetenv("TILEGRAD_EMULATED_WRONG");
    tg_forget_self_tests();
}

int main(void) {
    const struct CMUnitTest tests[] = {LISTED(every_formula), LISTED(every_cast),
                                       LISTED(every_layout), LISTED(only_large_calls_are_compiled),
                                       LISTED(the_interpreter_takes_over_from_a_wrong_kernel)};
    return run_group(
        &(test_group){.name = "chains", .tests = tests, .count = COUNT(tests), .runs_once = true});
}
