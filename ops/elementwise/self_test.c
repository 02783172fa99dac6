/* The self-test of compiled chains, which must give the interpreter's bits. Each program here costs
 * every process a compilation as it starts, so there are only two, which between them have what
 * training uses. */
#include "ops/elementwise/self_test.h"

#include "ops/elementwise/chain.h"

static bool compute_whatever_the_size(const tg_call *call) {
#ifdef TG_WITH_CUDA
    return tg_may_take(call, TG_COMPILED_CHAINS) ? tg_compiled_chain_cuda(call)
                                                 : tg_interpret_cuda(call);
#else
    return tg_absent_cuda_kernel(call);
#endif
}

void tg_compare_chain(tg_self_test *test, tg_call call) {
    static const tg_op op = {.name = "elementwise", .cuda = compute_whatever_the_size};
    tg_self_test_compare(test, &op, call, 0);
}

/* silu(x + bias) * mask * 1.1, and the tanh GELU's slope as a second result. */
static void compare_halves(tg_self_test *test) {
    static const tg_program program = {.length = 11,
                                       .instructions = {{TG_CODE_LOAD, TG_BF16, {0}},
                                                        {TG_CODE_LOAD, TG_BF16, {1}},
                                                        {TG_CODE_ADD, TG_BF16, {0, 1}},
                                                        {TG_CODE_GELU_TANH_SLOPE, TG_BF16, {2}},
                                                        {TG_CODE_SILU, TG_BF16, {2}},
                                                        {TG_CODE_LOAD, TG_BF16, {2}},
                                                        {TG_CODE_MUL, TG_BF16, {4, 5}},
                                                        {TG_CODE_CAST, TG_F32, {6}},
                                                        {TG_CODE_CONSTANT, TG_F32, {0}},
                                                        {TG_CODE_MUL, TG_F32, {7, 8}},
                                                        {TG_CODE_CAST, TG_BF16, {9}}},
                                       .further_results = {3}};
    tg_shape shape = TG_SHAPE(43, 104);
    tg_compare_chain(test, (tg_call){.attrs = &program,
                                     .args = &(tg_arg){.number = 1.1},
                                     .input_count = 3,
                                     .output_count = 2,
                                     .inputs = {tg_self_test_view(test, TG_BF16, shape),
                                                tg_self_test_view(test, TG_F32, TG_SHAPE(104)),
                                                tg_self_test_view(test, TG_BOOL, shape)},
                                     .outputs = {tg_self_test_view(test, TG_BF16, shape),
                                                 tg_self_test_view(test, TG_BF16, shape)}});
}

/* gelu(x) * y + x in f32, where a fused multiply-add would show, and with a last pack cut short. */
static void compare_floats(tg_self_test *test) {
    static const tg_program program = {.length = 5,
                                       .instructions = {{TG_CODE_LOAD, TG_F32, {0}},
                                                        {TG_CODE_GELU, TG_F32, {0}},
                                                        {TG_CODE_LOAD, TG_F32, {1}},
                                                        {TG_CODE_MUL, TG_F32, {1, 2}},
                                                        {TG_CODE_ADD, TG_F32, {3, 0}}}};
    tg_shape shape = TG_SHAPE(1001);
    tg_compare_chain(test, (tg_call){.attrs = &program,
                                     .input_count = 2,
                                     .output_count = 1,
                                     .inputs = {tg_self_test_view(test, TG_F32, shape),
                                                tg_self_test_view(test, TG_F16, shape)},
                                     .outputs = {tg_self_test_view(test, TG_F32, shape)}});
}

void tg_self_test_compiled_chains(tg_self_test *test) {
    compare_halves(test);
    compare_floats(test);
}
