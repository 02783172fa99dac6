#include "runtime/exec/estimate.h"

#include "runtime/platform/this_machine.h"
#include "runtime/platform/wait.h"

#include <math.h>
#include <stdlib.h>

/* The estimate is the median of this many samples, which start out equal to the analytic cost. So
 * one slow replay that loads a library, or two that were interrupted, change nothing, while three
 * that agree do. */
enum { SAMPLES = 5 };

/* The samples of one task on one kind of device. Each is a measured time divided by the analytic
 * one, less 1, so that zeroed memory means no correction. Two replays of a plan may overlap, but a
 * sample lost to that race does no harm. */
struct tg_timings {
    _Atomic float samples[SAMPLES];
    _Atomic float median;
    atomic_uint taken;
};

static struct {
    tg_cost_model cost_model;
    /* When each worker's last task ended, each on a cache line of its own. */
    struct {
        _Alignas(64) double time;
    } last_ends[STARPU_NMAXWORKERS];
} estimates;

void tg_estimates_start(tg_cost_model model) {
    estimates.cost_model = model;
    for (int w = 0; w < STARPU_NMAXWORKERS; w++) estimates.last_ends[w].time = 0;
}

bool tg_estimates_prepare(tg_plan *plan) {
    if (!plan->timings)
        plan->timings = calloc((size_t)plan->task_count + 1, sizeof *plan->timings * 2);
    if (!plan->timings) tg_raise_out_of_memory();
    return plan->timings != NULL;
}

/* GPUs of different models share their samples: what the analytic cost misses in a task, it misses
 * on each of them. */
static struct tg_timings *timings_of(const tg_submitted *submitted, int device) {
    const tg_plan *plan = submitted->replay->plan;
    bool is_gpu = tg_this_machine()->devices[device].kind == TG_DEVICE_CUDA;
    return &plan->timings[2 * (submitted->task - plan->tasks) + is_gpu];
}

/* Never 0, which StarPU takes for no estimate at all. */
double tg_analytic_time(const tg_plan *plan, const tg_plan_task *task, int device) {
    const tg_device *devices = tg_this_machine()->devices;
    return fmax(tg_are_alike(&devices[device], &devices[task->device])
                    ? task->duration
                    : estimates.cost_model(plan, task, &devices[device]),
                1e-9);
}

static double analytic_cost(const tg_submitted *submitted, int device) {
    return tg_analytic_time(submitted->replay->plan, submitted->task, device);
}

#define LOAD(from) atomic_load_explicit(&(from), memory_order_relaxed)
#define STORE(to, value) atomic_store_explicit(&(to), value, memory_order_relaxed)

double tg_estimate(const tg_submitted *submitted, int device) {
    double ratio = 1.0 + LOAD(timings_of(submitted, device)->median);
    return analytic_cost(submitted, device) * fmax(ratio, 1e-6);
}

static float median_of(struct tg_timings *timings) {
    float sorted[SAMPLES];
    for (int s = 0; s < SAMPLES; s++) {
        float sample = LOAD(timings->samples[s]);
        int at = s;
        for (; at > 0 && sorted[at - 1] > sample; at--) sorted[at] = sorted[at - 1];
        sorted[at] = sample;
    }
    return sorted[SAMPLES / 2];
}

void tg_measure(const tg_submitted *submitted) {
    /* A GPU is handed a task while it still runs the one before. */
    double start = fmax(submitted->launched, estimates.last_ends[submitted->worker].time);
    double end = estimates.last_ends[submitted->worker].time = tg_now();
    int device = tg_device_of_worker(submitted->worker);
    struct tg_timings *timings = timings_of(submitted, device);
    unsigned taken = LOAD(timings->taken);
    STORE(timings->taken, (taken + 1) % SAMPLES);
    STORE(timings->samples[taken], (float)((end - start) / analytic_cost(submitted, device) - 1));
    STORE(timings->median, median_of(timings));
}
