/* What the planner, the simulator and the counter are told of the work that a window saves. The
 * audit in tests/product/counts/ holds such accounts to the launches that are really made. */
#include "ops/attention/attention.h"
#include "runtime/ir/op.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

extern const tg_op tg_op_attention, tg_op_attention_gradient;

enum { WIDTH = 128, WINDOW = 512, LONG = 16384 };

typedef struct {
    int64_t queries, keys, window;
    tg_dtype dtype;
    bool is_gradient;
} problem;

typedef struct {
    double flops, bytes, instructions;
} work;

static work accounted(problem p) {
    static _Alignas(TG_ALIGNMENT) char memory[TG_ALIGNMENT];
    static const int64_t origin[5], strides[] = {0, 0, 0, WIDTH, 1};
    const int64_t dims[][5] = {
        {1, 1, 1, p.queries, WIDTH}, {1, 1, 1, p.keys, WIDTH}, {1, 1, 1, p.queries, 1}};
    tg_view views[3];
    for (int i = 0; i < 3; i++)
        views[i] = (tg_view){memory,           p.dtype,        5, dims[i], .strides = strides,
                             .origin = origin, .full = dims[i]};
    const tg_view by_query = views[0], by_key = views[1], logsumexp = views[2];
    tg_call call = {.attrs = &(tg_attention_attrs){.is_causal = true, .window = p.window},
                    .input_count = p.is_gradient ? TG_ATTENTION_GRADIENT_INPUTS : 3,
                    .inputs = {by_query, by_key, by_key, by_query, logsumexp, by_query},
                    .output_count = p.is_gradient ? 3 : 2,
                    .outputs = {by_query, p.is_gradient ? by_key : logsumexp, by_key}};
    tg_account account;
    tg_account_clear(&account);
    (p.is_gradient ? &tg_op_attention_gradient : &tg_op_attention)
        ->account(&call, TG_DEVICE_CUDA, &account);
    work total = {0};
    for (const tg_launch_account *l = account.launches; l < account.launches + account.count; l++) {
        total.flops += (double)l->repeats * l->flops;
        total.bytes += (double)l->repeats * l->bytes;
        total.instructions += (double)l->repeats * l->instructions;
    }
    return total;
}

static double scores_one_by_one(problem p) {
    double count = 0;
    for (int64_t position = p.keys - p.queries; position < p.keys; position++)
        for (int64_t key = 0; key <= position; key++) count += position - key < p.window;
    return count;
}

static void fused_kernels_are_charged_for_the_visible_scores(void **state) {
    (void)state;
    const problem problems[] = {{700, 700, 90, TG_BF16, false},
                                {1, 700, 90, TG_BF16, false},
                                {650, 700, 90, TG_BF16, false},
                                {700, 100, 1, TG_BF16, false}};
    for (int i = 0; i < TG_COUNT_OF(problems); i++)
        assert_true(accounted(problems[i]).flops == 4 * WIDTH * scores_one_by_one(problems[i]));
}

static void assert_grows_by(double factor, problem shorter, problem longer) {
    work a = accounted(shorter), b = accounted(longer);
    assert_float_equal(b.flops / a.flops, factor, 0.02 * factor);
    assert_float_equal(b.bytes / a.bytes, factor, 0.02 * factor);
    assert_float_equal(b.instructions / a.instructions, factor, 0.02 * factor);
}

/* bf16 takes our fused kernels, and f32 the strips. */
static void work_is_linear_in_the_sequence(void **state) {
    (void)state;
    const tg_dtype dtypes[] = {TG_BF16, TG_F32};
    const int64_t longer = 4 * (int64_t)LONG;
    for (int d = 0; d < TG_COUNT_OF(dtypes); d++) {
        for (int is_gradient = 0; is_gradient < 2; is_gradient++)
            assert_grows_by(4, (problem){LONG, LONG, WINDOW, dtypes[d], is_gradient},
                            (problem){longer, longer, WINDOW, dtypes[d], is_gradient});
        assert_grows_by(1, (problem){1, LONG, WINDOW, dtypes[d], false},
                        (problem){1, longer, WINDOW, dtypes[d], false});
    }
}

static double planned_flops(int64_t window) {
    const tg_type type = {TG_SHAPE(1, 1, 1, LONG, WIDTH), TG_F32};
    const tg_signature node = {.attrs = &(tg_attention_attrs){.is_causal = true, .window = window},
                               .input_count = 3,
                               .inputs = {&type, &type, &type},
                               .output_count = 1,
                               .outputs = {type}};
    tg_rule rule = {0};
    tg_op_attention.axes(&node, &rule);
    return rule.flops;
}

/* The work of a core is taken from the axis rule. */
static void the_axis_rule_counts_the_window(void **state) {
    (void)state;
    double share = scores_one_by_one((problem){LONG, LONG, .window = WINDOW}) / (0.5 * LONG * LONG);
    assert_float_equal(planned_flops(WINDOW) / planned_flops(0), share, 0.01 * share);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fused_kernels_are_charged_for_the_visible_scores),
        cmocka_unit_test(work_is_linear_in_the_sequence),
        cmocka_unit_test(the_axis_rule_counts_the_window)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
