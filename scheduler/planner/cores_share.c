/* The cores' rates are known less well than a GPU's: they depend on the clock under load, on the
 * host's memory and on whatever else runs there. And a share that is too large keeps the GPUs
 * waiting, whereas one that is too small only gains less. So the share is sized, and judged, as if
 * the cores were slower than the cost model says. */
#include "scheduler/planner/cores_share.h"

#include <math.h>

/* By how much the cores may be slower than predicted without holding the GPUs up. */
#define CAUTION 1.3

/* A sure gain is at least this share of the step, and this many seconds. The seconds stand for
 * what the cost model does not see of waking cores and starting copies. */
#define LEAST_GAIN 0.05
#define LEAST_SECONDS 2e-3

enum { MOST_ATTEMPTS = 3 };

/* The seconds for which the busiest device of each kind works. */
typedef struct {
    double cores;
    double gpu;
} loads;

static loads loads_of(const tg_plan *plan) {
    return (loads){plan->busiest[TG_DEVICE_CPU], plan->busiest[TG_DEVICE_CUDA]};
}

/* The plan's duration if the cores are as slow as caution allows for. */
static double cautious_duration(const tg_plan *plan) {
    loads busy = loads_of(plan);
    return plan->duration + fmax(CAUTION * busy.cores - fmax(busy.gpu, busy.cores), 0);
}

/* The least time in which all the ranks' cores could do the plan's passes by themselves. */
static double time_on_cores(const tg_plan *plan, const tg_machine *machine) {
    tg_device cores = machine->devices[machine->device_count - 1];
    for (int d = 0; d < machine->device_count - 1; d++)
        if (machine->devices[d].kind == TG_DEVICE_CPU) cores.workers += machine->devices[d].workers;
    cores = tg_as_one_worker(&cores);
    double time = 0;
    for (const tg_plan_call *call = plan->calls; call < plan->calls + plan->call_count; call++)
        if (call->phase != TG_PHASE_OPTIMIZER)
            time += tg_kernel_time(&cores, call->work, call->flops, call->bytes);
    return time;
}

/* The share of the batch with which the cores would end together with the GPUs. It is 0 if even
 * that could be no sure gain, or if one sample would take the cores too long. */
static double hoped_share(const tg_plan *alone, const tg_machine *machine) {
    double gpu = loads_of(alone).gpu;
    double cores = CAUTION * time_on_cores(alone, machine);
    double share = gpu / (gpu + cores);
    bool may_gain = share * gpu >= fmax(LEAST_GAIN * alone->duration, LEAST_SECONDS);
    return may_gain && alone->has_samples && cores < gpu * (double)(alone->batch - 1) ? share : 0;
}

static int count_gpus(const tg_machine *machine) {
    int count = 0;
    while (machine->devices[count].kind != TG_DEVICE_CPU) count++;
    return count;
}

tg_attempt tg_try_sharing_with_cores(const tg_graph *graph, const tg_planner_options *options,
                                     tg_attempt alone,
                                     double (*fullness)(const tg_plan *, const tg_machine *)) {
    const tg_machine *machine = options->machine;
    tg_strategy strategy = alone.strategy;
    if (!tg_has_both_kinds(machine) || strategy.mesh_shape.is_task_parallel ||
        tg_cuts_for_tests(options))
        return alone;
    if (options->spreads_all && alone.plan->has_samples) {
        tg_plan_unref(alone.plan);
        strategy.mesh_shape.cores_speed = 1;
        return tg_attempt_plan(graph, options, strategy);
    }
    /* Under --split the parts are equal, and the user has asked for more of them than there are
     * GPUs. So the cores need only do no harm. */
    bool is_split = options->split > 0;
    double share = is_split ? 0 : hoped_share(alone.plan, machine);
    if (is_split ? options->split <= count_gpus(machine) : share == 0) return alone;
    double to_beat = cautious_duration(alone.plan);
    if (!is_split) to_beat -= fmax(LEAST_GAIN * to_beat, LEAST_SECONDS);

    /* The GPUs hold only their own share of a micro-batch, which may therefore be larger. */
    strategy.micro_batch_size = (int64_t)round((double)strategy.micro_batch_size / (1 - share));
    strategy.mesh_shape.cores_speed = is_split ? 1 : share / (1 - share);
    tg_attempt best = alone;
    int64_t own_size = alone.strategy.micro_batch_size;
    for (int tried = 0; tried < (is_split ? 1 : MOST_ATTEMPTS); tried++) {
        tg_attempt attempt = tg_attempt_plan(graph, options, strategy);
        if (!attempt.plan) {
            tg_plan_unref(best.plan);
            return attempt;
        }
        loads busy = loads_of(attempt.plan);
        double duration = cautious_duration(attempt.plan);
        bool fits = fullness(attempt.plan, machine) <= 1;
        bool is_short = !fits || attempt.plan->stall > LEAST_GAIN * attempt.plan->duration;
        double taken = attempt.plan->outline.passes_on_cores;
        double samples = (double)attempt.plan->batch / (double)attempt.plan->micro_batches;
        bool wins = fits && duration <= to_beat;
        tg_plan_unref(wins ? best.plan : attempt.plan);
        if (wins) {
            best = attempt;
            to_beat = duration;
        }
        if (!(taken > 0 && taken < 1)) break;
        /* The first speed comes from the cores' joint rates. The loads know better. */
        double speed = taken / (CAUTION * busy.cores) / ((1 - taken) / busy.gpu);
        double samples_to_spare = (speed / (1 + speed) - taken) * samples;
        bool is_settled = fabs(speed / strategy.mesh_shape.cores_speed - 1) < LEAST_GAIN ||
                          (samples_to_spare >= 0 && samples_to_spare < 0.75);
        if (is_short && strategy.micro_batch_size > own_size)
            strategy.micro_batch_size = own_size;
        else if (is_settled)
            break;
        strategy.mesh_shape.cores_speed = speed;
    }
    return best;
}
