/* The search for a strategy. It makes a whole plan for each of a few, and keeps the one that is
 * predicted to end first among those that fit. It first tries ways to share out the work (mesh
 * shapes), and then, only where memory is short, ways to trade time for memory. Every attempt runs
 * all the passes, so most of this file is about which attempts can be spared. */
#include "scheduler/planner/planner.h"

#include "scheduler/planner/cores_share.h"
#include "scheduler/planner/placed_plan.h"

#include <math.h>

enum { MOST_MESH_SHAPES = 32 };

/* A gain of less than this share of a step is not worth another attempt, nor giving up an earlier
 * and simpler plan. */
#define NEGLIGIBLE 0.01

/* The gain for which a plan may have more tasks. The cost model does not see GPUs compete for links
 * and for the thread that launches, so in simulated steps smaller gains often turn into losses. */
#define WORTH_MORE_TASKS 0.1

/* State that takes more than this share of a GPU leaves too little even for its own gradients. */
#define MOST_FOR_STATE 0.7

/* How much slower an attempt may be, for its variations to be worth trying. */
#define WITHIN_REACH 0.25

/* What is remembered of an attempt after its plan has been freed. */
typedef struct {
    double fullness;
    double duration;
    double unstalled; /* the duration without the waits for released data, and for the cores */
    double work;      /* the kernels' time, over all workers and without their launches */
    int64_t batch;
    bool has_samples;
    int64_t micro_batches;
    int tp_groups;
    int workers;
    tg_homes homes;
    bool has_won; /* it was the best so far */
} verdict;

typedef struct {
    const tg_graph *graph;
    const tg_planner_options *options;
    bool assumes_steady_tiling;
    bool trains;     /* the graph has a backward pass */
    bool has_failed; /* an attempt has raised an error, so no more are made */
    tg_attempt best;
    int mesh_shape_count;
    tg_mesh_shape mesh_shapes[MOST_MESH_SHAPES];
    verdict verdicts[MOST_MESH_SHAPES]; /* of each shape's plain strategy */
    int quickest;                       /* of the mesh shapes, if memory were no limit */
} search;

/* The peak of the fullest memory, as a share of its limit. The plan fits if this is at most 1. */
static double fullness(const tg_plan *plan, const tg_machine *machine) {
    double most = plan->offloaded_bytes > 0
                      ? (double)plan->offloaded_bytes / (double)machine->host_memory
                      : 0;
    for (int d = 0; d < machine->device_count; d++)
        most =
            fmax(most, (double)tg_demand_on(plan, machine, d) / (double)machine->devices[d].memory);
    return most;
}

static double work_of(const tg_plan *plan, const tg_machine *machine) {
    double work = 0;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        int launches = 0;
        for (int c = task->first_call; c < task->first_call + task->call_count; c++)
            launches += plan->calls[c].place_in_launch == 0;
        work += task->duration - launches * machine->devices[task->device].kernel_time;
    }
    return work;
}

static double time_of_busiest_gpu(const tg_plan *plan, const tg_machine *machine) {
    double busy[TG_MAX_DEVICES] = {0}, most = 0;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        const tg_device *device = &machine->devices[task->device];
        if (device->kind != TG_DEVICE_CPU)
            most = fmax(most, busy[task->device] += task->duration + device->task_time);
    }
    return most;
}

static bool best_fits(const search *self) {
    return self->best.plan && fullness(self->best.plan, self->options->machine) <= 1;
}

/* Of two plans that fit the quicker wins, and otherwise the smaller. */
static bool beats_best(const search *self, verdict rival, double least_gain) {
    if (!self->best.plan) return true;
    return rival.fullness <= 1 && best_fits(self)
               ? rival.duration < (1 - least_gain) * self->best.plan->duration
               : rival.fullness < fullness(self->best.plan, self->options->machine);
}

static verdict try_for_gain(search *self, tg_strategy strategy, double least_gain) {
    tg_attempt attempt = {0};
    if (!self->has_failed) attempt = tg_attempt_plan(self->graph, self->options, strategy);
    self->has_failed = !attempt.plan;
    if (self->has_failed) return (verdict){.micro_batches = 1, .tp_groups = 1, .workers = 1};
    const tg_plan *plan = attempt.plan;
    verdict found = {fullness(plan, self->options->machine),
                     plan->duration,
                     attempt.homes.uses_host ? time_of_busiest_gpu(plan, self->options->machine)
                                             : plan->duration - plan->stall,
                     work_of(plan, self->options->machine),
                     plan->batch,
                     plan->has_samples,
                     plan->micro_batches,
                     plan->tp_groups,
                     plan->tp_groups * plan->tp_group_size,
                     attempt.homes,
                     false};
    found.has_won = beats_best(self, found, least_gain);
    tg_plan_unref(found.has_won ? self->best.plan : attempt.plan);
    if (found.has_won) self->best = attempt;
    return found;
}

static verdict try_strategy(search *self, tg_strategy strategy) {
    return try_for_gain(self, strategy, NEGLIGIBLE);
}

/* One that gives up no time for memory, beyond the micro-batches that the user has asked for. */
static tg_strategy plain_strategy(const search *self, tg_mesh_shape mesh_shape) {
    return (tg_strategy){.mesh_shape = mesh_shape,
                         .most_samples = self->trains ? self->options->micro_batch_size : 0,
                         .updates_on_host = self->options->updates_on_host,
                         .assumes_steady_tiling = self->assumes_steady_tiling};
}

/* Returns whether the shape would be the quickest so far, if memory were no limit. */
static bool try_mesh_shape(search *self, tg_mesh_shape mesh_shape) {
    if (self->mesh_shape_count == MOST_MESH_SHAPES) return false;
    int shape = self->mesh_shape_count++;
    self->mesh_shapes[shape] = mesh_shape;
    self->verdicts[shape] = try_strategy(self, plain_strategy(self, mesh_shape));
    if (self->verdicts[shape].unstalled <
        (1 - NEGLIGIBLE) * self->verdicts[self->quickest].unstalled)
        self->quickest = shape;
    return self->quickest == shape;
}

/* Tries pure tensor parallelism, and then as much data parallelism as the batch allows: the most
 * groups of equal size that each get a sample of every micro-batch. Returns whether either is the
 * quickest so far. */
static bool try_tp_groups(search *self, int workers, double least_rate) {
    const tg_planner_options *options = self->options;
    bool improves = try_mesh_shape(self, (tg_mesh_shape){workers, 1, least_rate, false, 0});
    bool has_one_memory = options->machine->device_count == 1;
    if (options->split > 0 || tg_cuts_for_tests(options) || (has_one_memory && !self->trains))
        return false;
    const verdict *lone = &self->verdicts[self->mesh_shape_count - 1];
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
static void try_mesh_shapes(search *self) {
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
        const verdict *quickest = &self->verdicts[self->quickest];
        /* Even if half as many GPUs shared the work perfectly, they would be slower. */
        if (!drops_slowest && quickest->work / workers > quickest->unstalled) return;
        improves = try_tp_groups(self, workers, least_rate);
    }
}

/* A program that has cut its work into tiles itself means each to be a task, so this plan need not
 * be quicker than the others to win, as long as it is no slower. */
static void try_task_parallelism(search *self) {
    const tg_planner_options *options = self->options;
    const tg_machine *machine = options->machine;
    const tg_device *last = &machine->devices[machine->device_count - 1];
    bool has_one_worker = machine->device_count == 1 && last->workers == 1;
    if (!self->best.suits_task_parallelism || self->trains || has_one_worker || last->rank > 0 ||
        options->split > 0 || options->tp_groups > 0 || tg_cuts_for_tests(options))
        return;
    try_for_gain(self, plain_strategy(self, (tg_mesh_shape){.is_task_parallel = true}),
                 -NEGLIGIBLE);
}

/* Whether saving memory has nothing to offer: the plan fits, and hardly waits for released data. */
static bool has_enough_memory(verdict found) {
    return found.fullness <= 1 && found.duration - found.unstalled <= NEGLIGIBLE * found.duration;
}

/* Whether to stop halving the micro-batch. Each halving saves about half as much as the one before,
 * so a plan that is too large will never fit if even twice the last saving is too little. Once
 * plans fit, halving stops when it makes them slower. */
static bool is_hopeless(verdict before, verdict now) {
    return now.fullness > 1 ? now.fullness - 2 * (before.fullness - now.fullness) > 1
                            : before.fullness <= 1 && now.duration > before.duration;
}

/* Saving memory can take away an attempt's stalls, but is assumed never to speed up the rest. */
static bool could_win(const search *self, verdict found) {
    return !best_fits(self) || found.unstalled < (1 - NEGLIGIBLE) * self->best.plan->duration;
}

static bool may_pay(const search *self, verdict found) {
    return !has_enough_memory(found) && could_win(self, found);
}

/* Only a finished plan shows how much room the GPUs have for state. So a strategy that updates on
 * the host first puts all state there, and then gives the GPUs as much of it as they had room left.
 * That spares PCIe and the host's memory, so it need not be quicker to win, if it is no slower. */
static verdict try_with_homes(search *self, tg_strategy strategy) {
    verdict found = try_strategy(self, strategy);
    if (!found.homes.uses_host || self->options->updates_on_host ||
        (double)found.homes.room_left <= NEGLIGIBLE * (double)found.homes.movable ||
        !(found.has_won || could_win(self, found)))
        return found;
    strategy.room_for_state = found.homes.room_left;
    verdict filled = try_for_gain(self, strategy, found.has_won ? -NEGLIGIBLE : NEGLIGIBLE);
    return found.fullness > 1 || (filled.fullness <= 1 && filled.duration < found.duration) ? filled
                                                                                            : found;
}

/* Three samples on two workers take as long as four, so smaller micro-batches may be quicker. */
static bool is_shared_unevenly(verdict found) {
    int64_t shares = found.micro_batches * found.workers;
    return found.micro_batches > 1 && found.batch > shares && found.batch % shares != 0;
}

/* `whole` is the verdict on the strategy with the batch in one piece. */
static void halve_micro_batches(search *self, tg_strategy strategy, verdict whole) {
    verdict found = whole;
    while ((may_pay(self, found) || (is_shared_unevenly(found) && could_win(self, whole))) &&
           found.micro_batches < TG_MOST_MICRO_BATCHES) {
        int64_t samples = tg_ceil_div(found.batch, found.micro_batches);
        if (samples / 2 < found.tp_groups) return;
        /* Further halving would only make room for state, which is not worth recomputing for. */
        if (found.homes.uses_host && found.homes.room_left >= 0 && found.fullness <= 1 &&
            strategy.recompute != TG_RECOMPUTE_NOTHING)
            return;
        strategy.micro_batch_size = tg_ceil_div(samples, 2);
        verdict before = found;
        found = try_with_homes(self, strategy);
        /* The first halving also starts to hold all gradients at once, so it says little. */
        if (found.micro_batches > 2 && is_hopeless(before, found)) return;
    }
}

/* For each degree of activation checkpointing, tries ever smaller micro-batches. If the best plan
 * is then still too large or stalls, it tries them again with sharded gradients. */
static void try_saving_memory(search *self, int shape, bool updates_on_host) {
    tg_strategy strategy = plain_strategy(self, self->mesh_shapes[shape]);
    strategy.updates_on_host |= updates_on_host;
    bool is_fixed = strategy.most_samples > 0 && self->verdicts[shape].has_samples;
    for (; strategy.recompute < (self->trains ? TG_RECOMPUTE_COUNT : 1); strategy.recompute++) {
        strategy.shards_gradients = false;
        verdict whole = strategy.recompute == TG_RECOMPUTE_NOTHING && !updates_on_host
                            ? self->verdicts[shape]
                            : try_with_homes(self, strategy);
        /* More recomputation would only take longer still. */
        if (!could_win(self, whole)) return;
        if (!is_fixed) halve_micro_batches(self, strategy, whole);
        bool is_short =
            !best_fits(self) || self->best.plan->stall > NEGLIGIBLE * self->best.plan->duration;
        if (whole.tp_groups == 1 || !is_short || !may_pay(self, whole)) continue;
        strategy.shards_gradients = true;
        if (!is_fixed)
            halve_micro_batches(self, strategy, whole);
        else if (whole.micro_batches > 1)
            try_with_homes(self, strategy);
    }
}

static void try_saving_on_each_mesh(search *self, bool updates_on_host) {
    if (may_pay(self, self->verdicts[self->quickest]))
        try_saving_memory(self, self->quickest, updates_on_host);
    for (int shape = 0; shape < self->mesh_shape_count; shape++)
        if (shape != self->quickest && may_pay(self, self->verdicts[shape]))
            try_saving_memory(self, shape, updates_on_host);
}

/* Whether the best plan so far, which updates on the host, leaves a chance to plans that do not.
 * They have one where the cores are few, or where the host has too little memory. */
static bool gpus_might_update_better(search *self) {
    if (!best_fits(self) || !self->best.homes.uses_host) return true;
    tg_strategy strategy = self->best.strategy;
    strategy.updates_on_host = false;
    strategy.room_for_state = 0;
    double to_beat = self->best.plan->duration;
    return try_strategy(self, strategy).duration < (1 + WITHIN_REACH) * to_beat;
}

/* The state's homes are a choice beside all the others, so trying every combination would double
 * the search. It therefore starts with the likelier choice, and turns to the other only if that
 * could still gain. The host is likelier if the state alone would all but fill a GPU. */
static void try_trading_time_for_memory(search *self) {
    const verdict *plain = &self->verdicts[self->quickest];
    bool has_choice = plain->homes.movable > 0 && !self->options->updates_on_host;
    double memory = (double)self->options->machine->devices[0].memory;
    if (has_choice && (double)plain->homes.movable > MOST_FOR_STATE * memory) {
        try_saving_on_each_mesh(self, true);
        if (gpus_might_update_better(self)) try_saving_on_each_mesh(self, false);
        return;
    }
    try_saving_on_each_mesh(self, false);
    const tg_plan *best = self->best.plan;
    if (has_choice && best &&
        (!best_fits(self) || best->stall > NEGLIGIBLE * best->duration ||
         best->recomputed_nodes > 0))
        try_saving_on_each_mesh(self, true);
}

/* Data leaves a GPU only when the task that wrote it ends, so where each GPU has few tasks, shorter
 * ones let the transfers overlap more of the work. A small limit on memory shortens the tasks
 * anyway, and without these attempts would give a quicker plan than a large one. With n tasks on
 * each GPU, the gain is about an n-th of the step. The tiles stay the same, and so do the bits. */
static void try_shorter_tasks(search *self) {
    const tg_machine *machine = self->options->machine;
    while (best_fits(self)) {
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
        try_for_gain(self, strategy, WORTH_MORE_TASKS);
        if (self->best.plan->duration == duration) return;
    }
}

static search run_search(const tg_graph *graph, const tg_planner_options *options,
                         bool assumes_steady_tiling) {
    search self = {
        .graph = graph, .options = options, .assumes_steady_tiling = assumes_steady_tiling};
    for (int n = 0; n < graph->node_count; n++)
        self.trains |= graph->nodes[n].phase == TG_PHASE_BACKWARD;
    try_mesh_shapes(&self);
    try_task_parallelism(&self);
    try_trading_time_for_memory(&self);
    if (!self.has_failed && best_fits(&self)) {
        self.best = tg_try_sharing_with_cores(graph, options, self.best, fullness);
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
    search steady = run_search(graph, options, true);
    if (!steady.best.needs_retiling) return steady.best;
    bool could_fit = best_fits(&steady);
    tg_plan_unref(steady.best.plan);
    steady.best.strategy.assumes_steady_tiling = false;
    tg_attempt attempt = tg_attempt_plan(graph, options, steady.best.strategy);
    if (!attempt.plan || !could_fit || fullness(attempt.plan, options->machine) <= 1)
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
