/* Tells imbalance from serial work. In both, workers wait for the tasks of others. The wait is
 * serial work if the tasks themselves force it, and imbalance if sharing them out better would end
 * it.
 *
 * To learn which, each step is scheduled again, by a list scheduler with the measured times and
 * free transfers. What that schedule still leaves idle is serial. The rest is imbalance, but no
 * more than the busiest worker's excess over the mean, which is the field's usual measure. That
 * measure alone would call a chain imbalanced, since one worker runs all of it. */
#include "scheduler/report/analysis/analysis.h"

#include <string.h>

/* The workers of one class in the new schedule. */
typedef struct {
    double *free_at; /* of those that have had a task in this step, in rising order */
    int count;
    double work;
} class_schedule;

typedef struct {
    tg_analysis *analysis;
    class_schedule *classes;
    double *ends;         /* per task, in the new schedule */
    double *loads;        /* per worker, in this step as it ran */
    double *device_loads; /* the same, as a mean over each device's workers */
} replay;

typedef struct {
    double length;         /* of the new schedule */
    double busiest_class;  /* its work per worker */
    double busiest_device; /* the same, as the step ran */
    double excess;         /* of the busiest worker over the mean one */
} step_figures;

static double duration_of(const tg_traced_task *task) {
    return task->span.end - task->span.start;
}

/* How many of the workers are free by `time`. */
static int count_free(const class_schedule *self, double time) {
    int low = 0;
    for (int high = self->count; low < high;) {
        int middle = low + (high - low) / 2;
        if (self->free_at[middle] <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Gives a task to the free worker that has waited least, which keeps the longer gaps for later
 * tasks. If none is free, it takes a fresh one, or else waits for the first. Returns its end. */
static double place(class_schedule *self, int workers, double ready, double duration) {
    int taken = count_free(self, ready) - 1;
    if (taken < 0 && self->count == workers) {
        taken = 0;
        ready = self->free_at[0];
    }
    if (taken >= 0) {
        self->count--;
        memmove(self->free_at + taken, self->free_at + taken + 1,
                (size_t)(self->count - taken) * sizeof(double));
    }
    int at = count_free(self, ready + duration);
    memmove(self->free_at + at + 1, self->free_at + at,
            (size_t)(self->count - at) * sizeof(double));
    self->count++;
    self->work += duration;
    return self->free_at[at] = ready + duration;
}

static void schedule_again(replay *self, const tg_step *step, step_figures *figures) {
    const tg_analysis *analysis = self->analysis;
    const tg_trace *trace = analysis->trace;
    double start = fmax(step->span.start, step->first_submit);
    for (int t = step->tasks.first; tg_step_has_task(step, t); t++) {
        const tg_traced_task *task = &trace->tasks.items[t];
        int c = tg_class_of_worker(analysis, task->worker);
        int workers = analysis->classes[c].used_workers;
        double ready = fmax(task->submit - start, 0);
        for (int d = 0; d < task->dependencies.count; d++) {
            tg_traced_dependency earlier = trace->dependencies.items[task->dependencies.first + d];
            if (!earlier.is_reuse && tg_step_has_task(step, earlier.task))
                ready = fmax(ready, self->ends[earlier.task]);
        }
        if (workers == 0) continue; /* its class ran only before the window */
        self->ends[t] = place(&self->classes[c], workers, ready, duration_of(task));
        figures->length = fmax(figures->length, self->ends[t]);
        figures->busiest_class = fmax(figures->busiest_class, self->classes[c].work / workers);
    }
}

/* Adds the step's tasks to the loads, and sets the figures that come from those. */
static void add_loads(replay *self, const tg_step *step, step_figures *figures) {
    const tg_analysis *analysis = self->analysis;
    const tg_trace *trace = analysis->trace;
    double most = 0;
    double mean = 0;
    for (int t = step->tasks.first; tg_step_has_task(step, t); t++) {
        const tg_traced_task *task = &trace->tasks.items[t];
        int d = trace->workers.items[task->worker].device;
        self->loads[task->worker] += duration_of(task);
        self->device_loads[d] += duration_of(task) / trace->devices.items[d].worker_count;
        most = fmax(most, self->loads[task->worker]);
        figures->busiest_device = fmax(figures->busiest_device, self->device_loads[d]);
        mean += duration_of(task) * (double)tg_weight_of_worker(analysis, task->worker) /
                (double)analysis->used_weight;
    }
    figures->excess = fmax(most - mean, 0);
}

/* Clears only what the step used, so that a short step costs little however many workers there are.
 */
static void forget_step(replay *self, const tg_step *step) {
    const tg_trace *trace = self->analysis->trace;
    for (int t = step->tasks.first; tg_step_has_task(step, t); t++) {
        int w = trace->tasks.items[t].worker;
        class_schedule *own = &self->classes[tg_class_of_worker(self->analysis, w)];
        *own = (class_schedule){.free_at = own->free_at};
        self->loads[w] = self->device_loads[trace->workers.items[w].device] = 0;
    }
}

static void note_extremes(replay *self, const tg_step *step) {
    const tg_trace *trace = self->analysis->trace;
    tg_uneven_step *worst = &self->analysis->most_uneven;
    *worst = (tg_uneven_step){.number = step->number, .most = -1, .least = INFINITY};
    add_loads(self, step, &(step_figures){0});
    for (int w = 0; w < trace->workers.count; w++) {
        if (!self->analysis->devices[trace->workers.items[w].device].is_used) continue;
        if (self->loads[w] > worst->most) {
            worst->busiest = w;
            worst->most = self->loads[w];
        }
        if (self->loads[w] < worst->least) {
            worst->idlest = w;
            worst->least = self->loads[w];
        }
    }
}

/* Returns the part of `waiting`, the mean worker's wait for running tasks, that is imbalance. Sets
 * `overload` to the time by which the busiest devices' own tasks outlast the new schedule. */
static double imbalance_in(tg_analysis *analysis, double waiting, double *overload) {
    tg_trace *trace = analysis->trace;
    replay self = {analysis, TG_NEW(&trace->arena, class_schedule, analysis->class_count),
                   TG_NEW(&trace->arena, double, trace->tasks.count),
                   TG_NEW(&trace->arena, double, trace->workers.count),
                   TG_NEW(&trace->arena, double, trace->devices.count)};
    for (int c = 0; c < analysis->class_count; c++)
        self.classes[c].free_at = TG_NEW(&trace->arena, double, analysis->classes[c].used_workers);
    double forced = 0;
    double excess = 0;
    double worst_excess = 0;
    int worst = analysis->first_step;
    for (int s = analysis->first_step; s < analysis->steps.count; s++) {
        const tg_step *step = &analysis->steps.items[s];
        step_figures figures = {0};
        schedule_again(&self, step, &figures);
        add_loads(&self, step, &figures);
        forget_step(&self, step);
        forced += fmax(figures.length - figures.busiest_class, 0);
        excess += figures.excess;
        *overload += fmax(
            fmin(figures.busiest_device, step->span.end - step->span.start) - figures.length, 0);
        if (figures.excess > worst_excess) worst = s;
        worst_excess = fmax(worst_excess, figures.excess);
    }
    note_extremes(&self, &analysis->steps.items[worst]);
    double imbalance = fmin(waiting - forced, excess);
    return imbalance < TG_TRACE_RESOLUTION ? 0 : imbalance;
}

/* While one device is overloaded, the others wait for data and buffers too, but ending those waits
 * would gain nothing. So the imbalance is at least the overload, and the other losses shrink. */
static void raise_imbalance(double *losses, double overload) {
    double others = 0;
    for (tg_loss_kind kind = 0; kind < TG_LOSS_KINDS; kind++)
        if (kind != TG_LOSS_IMBALANCE) others += losses[kind];
    double taken = fmin(overload - losses[TG_LOSS_IMBALANCE], others);
    if (taken < TG_TRACE_RESOLUTION) return;
    for (tg_loss_kind kind = 0; kind < TG_LOSS_KINDS; kind++)
        losses[kind] += kind == TG_LOSS_IMBALANCE ? taken : -losses[kind] * taken / others;
}

void tg_find_imbalance(tg_analysis *analysis) {
    double *losses = analysis->losses;
    double overload = 0;
    losses[TG_LOSS_IMBALANCE] = imbalance_in(analysis, losses[TG_LOSS_SERIAL], &overload);
    losses[TG_LOSS_SERIAL] -= losses[TG_LOSS_IMBALANCE];
    raise_imbalance(losses, overload);
    /* A device that ran nothing is imbalance whatever the reason. Its loss is the time that the
     * others would save if it took its share of their work. */
    analysis->lost_to_idle_devices = analysis->mean_busy *
                                     (double)(analysis->weight - analysis->used_weight) /
                                     (double)analysis->used_weight;
    losses[TG_LOSS_IMBALANCE] += analysis->lost_to_idle_devices;
}
