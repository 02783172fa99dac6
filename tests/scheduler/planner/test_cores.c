/* A rank's cores as one wide worker beside GPUs: how calls are spread over them, and what share of
 * a batch they get. On the made-up machines a GPU is as fast as ten cores. */
#include "runtime/ir/spread.h"
#include "tests/scheduler/planner/checker.h"
#include "tests/scheduler/planner/drafts.h"

#include <string.h>

static void never_called(const tg_tile *tile) {
    (void)tile;
}

static tg_plan *checked_plan(const tg_graph *graph) {
    tg_plan *plan = tg_make_plan(graph, &given.options);
    assert_non_null(plan);
    const char *found = check_plan(plan, &given.machine);
    if (found) fail_msg("%s", found);
    return plan;
}

/* The plan of one op that has no CUDA kernel, and takes a lone core that long. */
static tg_plan *plan_of_custom_op(const char *axes, int64_t rows, double seconds) {
    use_machine(1, 8);
    tg_tensor *x = matrix(rows, 4);
    tg_plan_begin();
    tg_custom_op op = tg_custom_op_defaults("slow", axes, never_called);
    op.cpu_seconds = seconds;
    return checked_plan(end_graph(tg_apply(&op, &x, 1)));
}

TEST(an_op_without_a_cuda_kernel_is_spread_over_the_cores) {
    tg_plan *plan = plan_of_custom_op("mN->mN", 80, 8);
    assert_int_equal(plan->call_count, 1);
    assert_int_equal(plan->tasks->worker, TG_ALL_CORES);
    assert_int_equal(tg_part_count(plan->calls), 8);
    assert_float_equal(plan->duration, 1, 0.01);
    tg_plan_unref(plan);
}

/* Nine rows take as long on five cores as on eight. */
TEST(no_more_cores_are_woken_than_shorten_the_call) {
    tg_plan *plan = plan_of_custom_op("mN->mN", 9, 9);
    assert_int_equal(tg_part_count(plan->calls), 5);
    assert_float_equal(plan->duration, 2, 0.01);
    tg_plan_unref(plan);
}

TEST(a_short_call_is_not_spread) {
    tg_plan *plan = plan_of_custom_op("mN->mN", 80, 20e-6);
    assert_null(plan->calls->spread);
    tg_plan_unref(plan);
}

TEST(partial_results_are_combined_after_the_parts) {
    tg_plan *plan = plan_of_custom_op("mN->N", 80, 8);
    assert_int_equal(plan->call_count, 2);
    assert_int_equal(tg_part_count(&plan->calls[0]), 8);
    assert_int_equal(plan->calls[1].input_count, 8);
    assert_float_equal(plan->duration, 1, 0.01);
    tg_plan_unref(plan);
}

/* Each core then reads half of each factor. Cut along one axis, it would read all of one factor. */
TEST(a_square_product_is_cut_along_two_axes) {
    use_machine(0, 4);
    given.options.spreads_all = true;
    given.strategy.mesh_shape.workers = 1;
    record_products(1, 16);
    const tg_spread *spread = draft_after(TG_PASS_LOWER)->calls->spread;
    assert_int_equal(spread->axes[0].count, 2);
    assert_int_equal(spread->axes[1].count, 2);
}

/* The plan of a product's forward and backward pass. */
static tg_plan *plan_of_step(int gpus, int cores, int64_t samples, int split) {
    use_machine(gpus, cores);
    given.options.split = split;
    for (int d = 0; d < gpus; d++) given.machine.devices[d].host_rate = 1e10;
    tg_tensor *x = matrix(samples, 128), *w = weight(128, 128);
    tg_set_batch_axis(x, 0);
    tg_plan_begin();
    differentiate(tg_tanh(tg_linear(x, w, NULL)));
    return checked_plan(end_graph(NULL));
}

static double share_of_cores(tg_plan *plan) {
    double share = plan->outline.passes_on_cores;
    tg_plan_unref(plan);
    return share;
}

/* Thirteen cores count as ten, by caution, and so as much as the GPU. */
TEST(the_cores_share_the_batch_by_their_cautious_speed) {
    tg_plan *plan = plan_of_step(1, 13, 1024, 0);
    assert_int_equal(plan->tp_groups, 2);
    assert_float_equal(share_of_cores(plan), 0.45, 0.06);
}

TEST(a_gain_of_a_few_percent_is_not_taken) {
    assert_true(share_of_cores(plan_of_step(2, 1, 1024, 0)) == 0);
}

TEST(nor_is_a_share_of_one_sample_that_takes_too_long) {
    assert_true(share_of_cores(plan_of_step(1, 3, 2, 0)) == 0);
}

TEST(under_split_few_cores_get_no_part) {
    assert_true(share_of_cores(plan_of_step(1, 4, 1024, 2)) == 0);
}

TEST(under_split_many_cores_get_one_part_together) {
    assert_float_equal(share_of_cores(plan_of_step(1, 16, 1024, 2)), 0.5, 0.01);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PASS_TEST(an_op_without_a_cuda_kernel_is_spread_over_the_cores),
        PASS_TEST(no_more_cores_are_woken_than_shorten_the_call),
        PASS_TEST(a_short_call_is_not_spread),
        PASS_TEST(partial_results_are_combined_after_the_parts),
        PASS_TEST(a_square_product_is_cut_along_two_axes),
        PASS_TEST(the_cores_share_the_batch_by_their_cautious_speed),
        PASS_TEST(a_gain_of_a_few_percent_is_not_taken),
        PASS_TEST(nor_is_a_share_of_one_sample_that_takes_too_long),
        PASS_TEST(under_split_few_cores_get_no_part),
        PASS_TEST(under_split_many_cores_get_one_part_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
