/* Whole plans for random small steps on made-up machines, each held to all the checks of checker.h.
 * A failure names its seed. `test_planner_properties FIRST END` tries other seeds than the usual.
 */
#include "runtime/ir/spread.h"
#include "scheduler/planner/attempt.h"
#include "tests/scheduler/planner/checker.h"
#include "tests/scheduler/planner/random_cases.h"

#include <stdlib.h>

static int first_seed = 0;
static int end_seed = 2 * KINDS_OF_CASE;

/* How many of the checked plans had each feature. A property says little if none had. */
static struct {
    int micro_batches, recomputation, data_parallelism, tensor_parallelism, shared_launches;
    int updates_on_host, homes_of_both_kinds;
    int spread_calls, spread_sums, shares_of_cores;
    int moves[TG_FETCH + 1];
} seen;

static void check(const random_case *given, const tg_plan *plan) {
    assert_non_null(plan);
    const char *found = check_plan(plan, &given->machine);
    if (found) fail_msg("%s: %s", given->text, found);
    seen.micro_batches += plan->micro_batches > 1;
    seen.recomputation += plan->recomputed_nodes > 0;
    seen.data_parallelism += plan->tp_groups > 1;
    seen.tensor_parallelism += plan->tp_group_size > 1;
    seen.updates_on_host += plan->outline.updated_on_host > 0;
    seen.homes_of_both_kinds +=
        plan->outline.updated_on_host > 0 && plan->outline.updated_on_host < 0.8;
    for (int c = 0; c < plan->call_count; c++)
        seen.shared_launches += plan->calls[c].place_in_launch == 1;
    for (const tg_plan_call *call = plan->calls; call < plan->calls + plan->call_count; call++) {
        if (!call->spread) continue;
        seen.spread_calls++;
        seen.spread_sums += call->spread->axes[0].steps[call->input_count] > 0;
        seen.shares_of_cores +=
            call->phase == TG_PHASE_BACKWARD && tg_has_both_kinds(&given->machine);
    }
    for (int m = 0; m < plan->move_count; m++) seen.moves[plan->moves[m].kind]++;
}

static tg_strategy random_strategy(random_case *given) {
    dice *die = &given->die;
    int workers = tg_workers_on_offer(&given->machine, 0);
    tg_strategy strategy = {
        .mesh_shape = {.workers = workers, .tp_groups = 1 + roll(die, workers)}};
    if (roll(die, 2))
        strategy.micro_batch_size = tg_ceil_div(given->step.samples.dims[0], 2 + roll(die, 3));
    strategy.recompute = (tg_recompute)roll(die, TG_RECOMPUTE_COUNT);
    strategy.shards_gradients = roll(die, 2);
    strategy.updates_on_host = roll(die, 2);
    strategy.room_for_state = roll(die, 2) << (10 + roll(die, 6));
    if (tg_has_both_kinds(&given->machine) && roll(die, 2)) strategy.mesh_shape.cores_speed = 1;
    return strategy;
}

/* The search would seldom choose most of these strategies. The weights have the tiling of another
 * plan, so the plans also have to copy them into their own. */
static void check_random_strategies(random_case *given, const tg_graph *graph, int64_t peak) {
    dice *die = &given->die;
    for (int trial = 0; trial < 4; trial++) {
        limit_memory(&given->machine, trial == 0
                                          ? AMPLE_MEMORY
                                          : (int64_t)((double)peak * roll_between(die, 0.2, 1.2)));
        tg_planner_options options = default_options(&given->machine);
        options.fusion = roll(die, 4) > 0;
        options.split = roll(die, 8) == 0 ? 3 : 0;
        options.releases_all = roll(die, 8) == 0;
        options.spreads_all = roll(die, 2);
        tg_plan *plan = tg_attempt_plan(graph, &options, random_strategy(given)).plan;
        check(given, plan);
        tg_plan_unref(plan);
    }
}

TEST(every_plan_passes_the_checks) {
    for (int seed = first_seed; seed < end_seed; seed++) {
        random_case given;
        make_random_case(seed, &given);
        tg_planner_options options = default_options(&given.machine);
        tg_prepared_plan *ample = plan_step(&given.step, &options);
        check(&given, ample->plan);
        int64_t peak = highest_peak(ample->plan);

        limit_memory(&given.machine, (int64_t)((double)peak * roll_between(&given.die, 0.4, 1)));
        tg_plan *limited = tg_make_plan(&ample->steady.graph, &options);
        check(&given, limited);
        tg_plan_unref(limited);

        check_random_strategies(&given, &ample->steady.graph, peak);
        tg_plan_free(ample);
        tg_model_free(given.step.model);
    }
    if (end_seed - first_seed < KINDS_OF_CASE) return;
    assert_true(seen.micro_batches > 0 && seen.recomputation > 0 && seen.shared_launches > 0);
    assert_true(seen.data_parallelism > 0 && seen.tensor_parallelism > 0);
    assert_true(seen.updates_on_host > seen.homes_of_both_kinds && seen.homes_of_both_kinds > 0);
    assert_true(seen.spread_calls > seen.spread_sums && seen.spread_sums > 0);
    assert_true(seen.shares_of_cores > 0);
    for (int kind = 0; kind < TG_COUNT_OF(seen.moves); kind++) assert_true(seen.moves[kind] > 0);
}

int main(int argc, char **argv) {
    if (argc == 3) {
        first_seed = (int)strtol(argv[1], NULL, 10);
        end_seed = (int)strtol(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_plan_passes_the_checks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
