/* The search for a strategy. It makes a whole plan for each of a few, and keeps the one that is
 * predicted to end first among those that fit. It first tries ways to share out the work (mesh
 * shapes), and then, only where memory is short, ways to trade time for memory (memory_search.c).
 * Every attempt runs all the passes, so most of the code is about which attempts can be spared. */
#include "scheduler/planner/planner.h"

#include "scheduler/planner/cores_share.h"
#include "scheduler/planner/memory_search.h"
#include "scheduler/planner/placed_plan.h"

#include <math.h>

/* The gain for which a plan may have more tasks. The cost model does not see GPUs compete for links
 * and for the thread that launches, so in simulated steps smaller gains often turn into losses. */
#define WORTH_MORE_TASKS 0.1

/* Returns whether the shape would be the quickest so far, if memory were no limit. */
static bool try_mesh_shape(tg_search *self, tg_mesh_shape mesh_shape) {
    if (self->mesh_shape_count == TG_MOST_MESH_SHAPES) return false;
    int shape = self->mesh_shape_count++;
    self->mesh_shapes[shape] = mesh_shape;
    self->verdicts[shape] = tg_try_strategy(self, tg_plain_strategy(self, mesh_shape));
    if (self->verdicts[shape].unstalled <
        (1 - TG_NEGLIGIBLE) * self->verdicts[self->quickest].unstalled)
        self->quickest = shape;
    return self->quickest == shape;
}

/* Tries pure tensor parallelism, and then as much data parallelism as the batch allows: the most
 * groups of equal size that each get a sample of every micro-batch. Returns whether either is the
 * quickest so far. */
static bool try_tp_groups(tg_search *self, int workers, double least_rate) {
    const tg_planner_options *options = self->options;
    bool improves = try_mesh_shape(self, (tg_mesh_shape){workers, 1, least_rate, false, 0});
    bool has_one_memory = options->machine->device_count == 1;
    if (options->split > 0 || tg_cuts_for_tests(options) || (has_one_memory && !self->trains))
        return false;
    const tg_verdict *lone = &self->verdicts[self->mesh_shape_count - 1];
    int tp_groups = (int)tg_min64(workers, lone->batch / lone->micro_batches / lone->tp_groups);
    while (tp_groups > 1 && workers % tp_groups != 0) tp_groups--;
    if (tp_groups > 1)
        improves |= try_mesh_shape(self, (tg_mesh_shape){workers, tp_groups, least_rate, false, 0});
    return improves;
}

/* The rate of the slowest device that is faster than `rate`, or 0. */
static double next_rate(const tg_machine *machine, double rate) {
    double next = INFINITY;
    for (int d = 0; d < machine->device_count; d++)
        if (machine->devices[d].kind == machine->devices[0].kind &&
            machine->devices[d].product_rate > rate)
            next = fmin(next, machine->devices[d].product_rate);
    return isfinite(next) ? next : 0;
}

/* Tries all the devices first. Then, for as long as that helps, it leaves out the slowest GPUs or,
 * once they are alike, half of them. With several ranks nothing is left out, since the user has
 * asked for each. */
static void try_mesh_shapes(tg_search *self) {
    const tg_machine *machine = self->options->machine;
    double least_rate = next_rate(machine, 0);
    int workers = tg_workers_on_offer(machine, least_rate);
    if (self->options->tp_groups > 0) {
        try_mesh_shape(self,
                       (tg_mesh_shape){workers, self->options->tp_groups, least_rate, false, 0});
        return;
    }
    bool improves = try_tp_groups(self, workers, least_rate);
    bool may_shrink = machine->devices[0].kind != TG_DEVICE_CPU &&
                      machine->devices[machine->device_count - 1].rank == 0;
    while (may_shrink && improves && workers > 1) {
        bool drops_slowest = next_rate(machine, least_rate) > 0;
        if (drops_slowest) least_rate = next_rate(machine, least_rate);
        workers = drops_slowest ? tg_workers_on_offer(machine, least_rate) : workers / 2;
        const tg_verdict *quickest = &self->verdicts[self->quickest];
        /* Even if half as many GPUs shared the work perfectly, they would be slower. */
        if (!drops_slowest && quickest->work / workers > quickest->unstalled) return;
        improves = try_tp_groups(self, workers, least_rate);
    }
}

/* A program that has cut its work into tiles itself means each to be a task, so this plan need not
 * be quicker than the others to win, as long as it is no slower. */
static void try_task_parallelism(tg_search *self) {
    const tg_planner_options *options = self->options;
    const tg_machine *machine = options->machine;
    const tg_device *last = &machine->devices[machine->device_count - 1];
    bool has_one_worker = machine->device_count == 1 && last->workers == 1;
    if (!self->best.suits_task_parallelism || self->trains || has_one_worker || last->rank > 0 ||
        options->split > 0 || options->tp_groups > 0 || tg_cuts_for_tests(options))
        return;
    tg_try_for_gain(self, tg_plain_strategy(self, (tg_mesh_shape){.is_task_parallel = true}),
                    -TG_NEGLIGIBLE);
}

/* Data leaves a GPU only when the task that wrote it ends, so where each GPU has few tasks, shorter
 * ones let the transfers overlap more of the work. A small limit on memory shortens the tasks
 * anyway, and without these attempts would give a quicker plan than a large one. With n tasks on
 * each GPU, the gain is about an n-th of the step. The tiles stay the same, and so do the bits. */
static void try_shorter_tasks(tg_search *self) {
    const tg_machine *machine = self->options->machine;
    while (tg_best_fits(self)) {
        const tg_plan *plan = self->best.plan;
        int gpus = 0;
        for (int d = 0; d < machine->device_count; d++)
            gpus += machine->devices[d].kind != TG_DEVICE_CPU && plan->peak_bytes[d] > 0;
        if (gpus < 2 || plan->task_count * WORTH_MORE_TASKS >= gpus) return;
        double bytes = 0;
        for (int c = 0; c < plan->call_count; c++) bytes += plan->calls[c].bytes;
        tg_strategy strategy = self->best.strategy;
        strategy.most_task_bytes = bytes / plan->task_count / 2;
        double duration = plan->duration;
        tg_try_for_gain(self, strategy, WORTH_MORE_TASKS);
        if (self->best.plan->duration == duration) return;
    }
}

static tg_search run_search(const tg_graph *graph, const tg_planner_options *options,
                            bool assumes_steady_tiling) {
    tg_search self = {
        .graph = graph, .options = options, .assumes_steady_tiling = assumes_steady_tiling};
    for (int n = 0; n < graph->node_count; n++)
        self.trains |= graph->nodes[n].phase == TG_PHASE_BACKWARD;
    try_mesh_shapes(&self);
    try_task_parallelism(&self);
    tg_try_trading_time_for_memory(&self);
    if (!self.has_failed && tg_best_fits(&self)) {
        self.best = tg_try_sharing_with_cores(graph, options, self.best, tg_fullness);
        self.has_failed = !self.best.plan;
    }
    try_shorter_tasks(&self);
    if (!self.has_failed) return self;
    tg_plan_unref(self.best.plan);
    self.best = (tg_attempt){0};
    return self;
}

static bool can_place_all(const tg_graph *graph, const tg_planner_options *options) {
    for (int n = 0; n < graph->node_count; n++) {
        if (tg_can_place(options->machine, graph->nodes[n].op)) continue;
        tg_raise(TG_ERROR_DEVICE, "%s: this op runs only on the CPU, and no CPU worker was started",
                 graph->nodes[n].op->name);
        return false;
    }
    return true;
}

/* Weights that were just loaded may have another tiling than their updates give them, and the first
 * step then has to copy them. The strategy is chosen as if there were no such copies, so that a
 * resumed run adds its numbers in the same order as an unbroken one. Only if the copies keep that
 * plan from fitting is the search made again, with them. */
static tg_attempt best_attempt(const tg_graph *graph, const tg_planner_options *options) {
    tg_search steady = run_search(graph, options, true);
    if (!steady.best.needs_retiling) return steady.best;
    bool could_fit = tg_best_fits(&steady);
    tg_plan_unref(steady.best.plan);
    steady.best.strategy.assumes_steady_tiling = false;
    tg_attempt attempt = tg_attempt_plan(graph, options, steady.best.strategy);
    if (!attempt.plan || !could_fit || tg_fullness(attempt.plan, options->machine) <= 1)
        return attempt;
    tg_plan_unref(attempt.plan);
    return run_search(graph, options, false).best;
}

tg_plan *tg_make_plan(const tg_graph *graph, const tg_planner_options *options) {
    if (!can_place_all(graph, options)) return NULL;
    tg_attempt best = best_attempt(graph, options);
    if (!best.plan) return NULL;
    tg_identify_plan(best.plan);
    return tg_placed_plan(graph, options, best);
}
