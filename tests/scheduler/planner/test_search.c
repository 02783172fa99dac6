/* The search among strategies, and above all how its choice follows the limit on memory.
 *
 * With a larger limit, a step must never stop fitting. Ideally it would never be predicted slower
 * either, beyond the 1% by which the search prefers an earlier plan. The search does not guarantee
 * that: the micro-batches and the shorter tasks that a small limit forces can happen to keep the
 * workers busier, and with ample memory it tries few of them, so that planning stays quick.
 *
 * So times are compared only on machines with one memory (the cores of one rank, or one GPU), where
 * exceptions are rare: seed 173 is one. With several GPUs or ranks they are common: see seeds 8 and
 * 31. `test_planner_search FIRST END` tries those seeds, and compares times on every machine. */
#include "scheduler/planner/attempt.h"
#include "tests/scheduler/planner/checker.h"
#include "tests/scheduler/planner/drafts.h"
#include "tests/scheduler/planner/random_cases.h"

#include <math.h>
#include <stdlib.h>

#define TIE 0.01

static int first_seed = 0;
static int end_seed = KINDS_OF_CASE;
static bool times_every_machine;

/* While this is set, tg_make_plan takes the weights to have the tiling that each plan wants, as
 * they have from the second step on. So one graph serves to compare the steady steps of many
 * limits. */
static bool ignores_stored_tiling;

tg_attempt __real_tg_attempt_plan(const tg_graph *, const tg_planner_options *, tg_strategy);
tg_attempt __wrap_tg_attempt_plan(const tg_graph *, const tg_planner_options *, tg_strategy);

tg_attempt __wrap_tg_attempt_plan(const tg_graph *graph, const tg_planner_options *options,
                                  tg_strategy strategy) {
    tg_attempt attempt = __real_tg_attempt_plan(graph, options, strategy);
    attempt.needs_retiling &= !ignores_stored_tiling;
    return attempt;
}

/* The predicted duration within this limit, or INFINITY if the plan does not fit. */
static double duration_within(const tg_graph *graph, tg_machine machine, int64_t limit) {
    limit_memory(&machine, limit);
    tg_planner_options options = default_options(&machine);
    tg_plan *plan = tg_make_plan(graph, &options);
    assert_non_null(plan);
    const char *found = check_memories(plan, &machine);
    if (found) fail_msg("%s", found);
    double duration = fits(plan, &machine) ? plan->duration : INFINITY;
    tg_plan_unref(plan);
    return duration;
}

/* Plans one case within ever larger shares of the peak that it has with ample memory. `slack` is
 * the share by which a smaller limit may be quicker. Returns how many of the plans did not fit. */
static int raise_limit(random_case *tried, const double *shares, int count, double slack) {
    tg_planner_options options = default_options(&tried->machine);
    tg_prepared_plan *ample = plan_step(&tried->step, &options);
    double quickest = INFINITY;
    int refusals = 0;
    for (const double *share = shares; share < shares + count; share++) {
        int64_t limit = (int64_t)(*share * (double)highest_peak(ample->plan));
        double duration = duration_within(&ample->steady.graph, tried->machine, limit);
        if (isinf(duration) && (isfinite(quickest) || *share >= 1))
            fail_msg("%s: it does not fit in %g of its peak", tried->text, *share);
        if (isfinite(duration) && (1 - slack) * duration > quickest)
            fail_msg("%s: %g ms in %g of its peak, but %g ms in less", tried->text, duration * 1e3,
                     *share, quickest * 1e3);
        refusals += isinf(duration) != 0;
        quickest = fmin(quickest, duration);
    }
    tg_plan_free(ample);
    return refusals;
}

/* The weights keep the tiling of the ample plan, so this includes the copies of a resumed run. */
TEST(a_step_never_stops_fitting_in_more_memory) {
    static const double shares[] = {0.08, 0.15, 0.3, 0.5, 0.7, 0.9, 1.1};
    ignores_stored_tiling = false;
    int refusals = 0;
    for (int seed = first_seed; seed < end_seed; seed++) {
        random_case tried;
        make_random_case(seed, &tried);
        refusals += raise_limit(&tried, shares, TG_COUNT_OF(shares), 1);
        tg_model_free(tried.step.model);
    }
    assert_true(refusals > 0);
}

TEST(the_seeded_steps_in_one_memory_are_no_slower_in_more_of_it) {
    static const double shares[] = {0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.1, 4, 20, 100};
    ignores_stored_tiling = true;
    for (int seed = first_seed; seed < end_seed; seed++) {
        random_case tried;
        make_random_case(seed, &tried);
        if (tried.machine.device_count == 1 || times_every_machine)
            raise_limit(&tried, shares, TG_COUNT_OF(shares), TIE);
        tg_model_free(tried.step.model);
    }
}

/* The gradients of six square layers. */
static const tg_graph *record_layers(int64_t samples, int64_t width) {
    ignores_stored_tiling = false;
    tg_tensor *h = matrix(samples, width);
    tg_tensor *weights[6];
    for (int l = 0; l < 6; l++) weights[l] = weight(width, width);
    tg_plan_begin();
    for (int l = 0; l < 6; l++) h = tg_tanh(tg_matmul(h, weights[l]));
    differentiate(h);
    return end_graph(NULL);
}

typedef struct {
    int devices; /* that have tasks */
    int64_t micro_batches, peak;
    bool fits;
} choice;

static choice choice_within(const tg_graph *graph, int64_t limit) {
    limit_memory(&given.machine, limit);
    tg_plan *plan = tg_make_plan(graph, &given.options);
    assert_non_null(plan);
    choice made = {0, plan->micro_batches, highest_peak(plan), fits(plan, &given.machine)};
    for (int d = 0; d < given.machine.device_count; d++) made.devices += plan->peak_bytes[d] > 0;
    tg_plan_unref(plan);
    return made;
}

TEST(a_large_batch_uses_every_gpu) {
    use_machine(4, 0);
    assert_int_equal(choice_within(record_layers(4096, 16), AMPLE_MEMORY).devices, 4);
}

/* All its time is in launches, of which each GPU would have as many as one alone. */
TEST(a_tiny_batch_uses_one_gpu) {
    use_machine(4, 0);
    assert_int_equal(choice_within(record_layers(8, 4), AMPLE_MEMORY).devices, 1);
}

TEST(one_byte_too_few_halves_the_batch) {
    use_machine(0, 1);
    const tg_graph *graph = record_layers(1024, 16);
    int64_t peak = choice_within(graph, AMPLE_MEMORY).peak;
    assert_int_equal(choice_within(graph, peak).micro_batches, 1);
    choice made = choice_within(graph, peak - 1);
    assert_true(made.fits);
    assert_int_equal(made.micro_batches, 2);
}

/* A refused step's error tells the user that peak. */
TEST(the_peak_of_a_plan_that_does_not_fit_is_a_limit_that_works) {
    use_machine(0, 2);
    const tg_graph *graph = record_layers(1024, 16);
    choice refused = choice_within(graph, 1000);
    assert_false(refused.fits);
    assert_true(refused.peak < choice_within(graph, AMPLE_MEMORY).peak);
    assert_true(choice_within(graph, refused.peak).fits);
}

int main(int argc, char **argv) {
    times_every_machine = argc == 3;
    if (times_every_machine) {
        first_seed = (int)strtol(argv[1], NULL, 10);
        end_seed = (int)strtol(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_never_stops_fitting_in_more_memory),
        cmocka_unit_test(the_seeded_steps_in_one_memory_are_no_slower_in_more_of_it),
        PASS_TEST(a_large_batch_uses_every_gpu),
        PASS_TEST(a_tiny_batch_uses_one_gpu),
        PASS_TEST(one_byte_too_few_halves_the_batch),
        PASS_TEST(the_peak_of_a_plan_that_does_not_fit_is_a_limit_that_works)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
