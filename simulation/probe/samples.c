/* Times the exercises by observing their replays, as a trace does. */
#include "simulation/probe/samples.h"

#include "io/support.h"
#include "runtime/api/realize.h"
#include "runtime/exec/replay.h"
#include "runtime/graph/tensor.h"
#include "runtime/platform/wait.h"
#include "scheduler/planner/cache.h"
#include "simulation/caches.h"

#include <math.h>
#include <stdlib.h>
#include <tilegrad/ops.h>
#include <tilegrad/optim.h>
#include <tilegrad/runtime.h>

/* Neither is timed: the first step also makes the weights, and the second allocates the memory of
 * the plan that later steps share. */
enum { WARM_UP_STEPS = 2 };

static struct {
    tg_samples *samples;
    const tg_processor *cpu;
    tg_caches *caches;
    int step; /* counts the timed steps from 0, and is negative while warming up */
    double step_began;
    size_t next_kernel;
    char scratch[STARPU_NMAXWORKERS]; /* addresses that stand for the workers' scratch memory */
} probe;

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double tg_median(double *values, size_t count) {
    if (count == 0) return 0;
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

/* The step's graph is planned when its recording is over, so this is the place to time that. */
static tg_plan *plan_and_time(const tg_graph *graph) {
    tg_plan *plan = tg_cached_plan(graph);
    (void)TG_PUSH(probe.samples->recording, (tg_now() - probe.step_began) / graph->node_count);
    return plan;
}

static tg_effort effort_of(const tg_replay *replay, const tg_submitted *ran,
                           const tg_plan_call *call) {
    const void *buffers[TG_MAX_INPUTS + TG_MAX_OUTPUTS];
    for (int k = 0; k < call->input_count + call->output_count; k++) {
        int access = call->operands[k].access;
        buffers[k] = access < 0 ? &probe.scratch[ran->worker]
                                : replay->buffers[ran->task->accesses[access].slot];
    }
    tg_effort effort = tg_effort_of(call);
    effort.cold_bytes = tg_cold_bytes(probe.caches, ran->worker / (int)probe.cpu->cores_per_cache,
                                      call, effort.skipped_bytes, buffers);
    return effort;
}

/* Every step has the same kernels, so only the first timed one lists them. The warm-up steps pass
 * through the model of the caches too, so that it starts as full as the real ones are. A kernel
 * ends with the call for which an end was noted. */
static void time_kernels(const tg_replay *replay, const tg_submitted *ran) {
    tg_samples *samples = probe.samples;
    double start = ran->started.time;
    size_t first_call = samples->calls.count;
    for (int c = ran->task->first_call; c < ran->task->first_call + ran->task->call_count; c++) {
        if (probe.step <= 0) {
            tg_effort effort = effort_of(replay, ran, &replay->plan->calls[c]);
            if (probe.step < 0 || !TG_PUSH(samples->calls, effort)) continue;
        }
        double end = replay->call_ends[c].time;
        if (end == 0) continue;
        tg_sample kernel = {.first_call = first_call, .end_call = samples->calls.count};
        if (probe.step == 0) (void)TG_PUSH(samples->kernels, kernel);
        if (probe.next_kernel < samples->kernels.count)
            samples->kernels.items[probe.next_kernel++].times[probe.step] = end - start;
        start = end;
        first_call = samples->calls.count;
    }
}

static void time_runtime(const tg_replay *replay) {
    const tg_submitted *previous[STARPU_NMAXWORKERS] = {0};
    for (int t = 0; t < replay->plan->task_count; t++) {
        const tg_submitted *ran = &replay->tasks[t];
        const tg_submitted *before = previous[ran->worker];
        double factor = tg_buffers_factor(ran->task->access_count);
        if (t + 1 < replay->plan->task_count)
            (void)TG_PUSH(probe.samples->submitting, (ran[1].submitted - ran->submitted) / factor);
        if (before && ran->ready <= before->ended && before->ended <= ran->launched) {
            double end =
                replay->call_ends[before->task->first_call + before->task->call_count - 1].time;
            (void)TG_PUSH(probe.samples->switching, (ran->started.time - end) / factor);
        }
        previous[ran->worker] = ran;
    }
}

static void observe(tg_replay *replay) {
    for (int t = 0; t < replay->plan->task_count; t++) time_kernels(replay, &replay->tasks[t]);
    if (probe.step >= 0) time_runtime(replay);
}

static void run_steps(const tg_exercise *exercise, tg_module *model, tg_optimizer *optimizer) {
    tg_tape *tape = tg_tape_new();
    size_t first_kernel = probe.samples->kernels.count;
    int64_t batch = exercise->batch * tg_count(TG_COUNT_CPU_WORKERS);
    for (probe.step = -WARM_UP_STEPS; probe.step < TG_TIMED_STEPS && tg_error() == TG_OK;
         probe.step++) {
        tg_scope scope = tg_scope_begin();
        probe.next_kernel = first_kernel;
        probe.step_began = tg_now();
        tg_tape_reset(tape);
        tg_tensor *loss = exercise->loss(exercise, model, batch);
        tg_optimizer_step(optimizer, tg_backward(tape, loss));
        tg_wait_all();
        tg_item(loss);
        tg_scope_pass(scope);
    }
    tg_tape_free(tape);
    for (size_t k = first_kernel; k < probe.samples->kernels.count; k++) {
        tg_sample *kernel = &probe.samples->kernels.items[k];
        kernel->time = tg_median(kernel->times, TG_TIMED_STEPS);
    }
}

void tg_samples_begin(tg_samples *samples) {
    *samples = (tg_samples){0};
    tg_scope scope = tg_scope_begin();
    tg_tensor *results[TG_REFERENCE_OPS];
    tg_record_reference_ops(results);
    for (int r = 0; r < TG_REFERENCE_OPS; r++)
        samples->reference_ops[r] = results[r]->value ? results[r]->value->node->op->name : "";
    tg_scope_pass(scope);
}

void tg_sample_exercise(const tg_exercise *exercise, const tg_processor *cpu, tg_samples *samples) {
    tg_scope scope = tg_scope_begin();
    probe.samples = samples;
    probe.cpu = cpu;
    probe.caches = tg_caches_new(tg_cache_count(cpu), cpu->cache_bytes);
    tg_module *model = exercise->make_model(exercise);
    tg_optimizer *optimizer = tg_adamw(model, 1e-4);
    tg_set_plan_source(plan_and_time);
    tg_current_observer.finished = observe;
    if (tg_error() == TG_OK) run_steps(exercise, model, optimizer);
    tg_current_observer.finished = NULL;
    tg_set_plan_source(tg_cached_plan);
    tg_optimizer_free(optimizer);
    tg_module_free(model);
    free(probe.caches);
    tg_scope_pass(scope);
}

void tg_samples_free(tg_samples *samples) {
    free(samples->calls.items);
    free(samples->kernels.items);
    free(samples->recording.items);
    free(samples->submitting.items);
    free(samples->switching.items);
}

double tg_measure_streaming(int64_t bytes) {
    tg_scope scope = tg_scope_begin();
    tg_tensor *array = tg_zeros(TG_SHAPE(bytes / (int64_t)sizeof(float)), TG_F32);
    double times[WARM_UP_STEPS + TG_TIMED_STEPS];
    for (size_t step = 0; step < TG_LENGTH(times); step++) {
        tg_scope one_step = tg_scope_begin();
        double began = tg_now();
        tg_assign(array, tg_add_scalar(array, 1));
        tg_realize(array);
        tg_wait_all();
        times[step] = tg_now() - began;
        tg_scope_pass(one_step);
    }
    tg_scope_pass(scope);
    return 2 * (double)bytes / (double)tg_count(TG_COUNT_CPU_WORKERS) /
           tg_median(times + WARM_UP_STEPS, TG_TIMED_STEPS);
}
