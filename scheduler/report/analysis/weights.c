/* Sorts the devices into classes of like ones, and weighs each class by what one of its workers
 * could do. Without weights, a hundred idle cores would swamp the figures of the GPU beside them.
 */
#include "scheduler/report/analysis/analysis.h"

#include <ctype.h>
#include <float.h>

/* The weight of the fastest workers. Whole numbers keep sums exact as they rise and fall. */
enum { FULL_WEIGHT = 1 << 20 };

static bool differ_only_in_digits(const char *a, const char *b) {
    for (;; a++, b++) {
        while (isdigit((unsigned char)*a)) a++;
        while (isdigit((unsigned char)*b)) b++;
        if (*a != *b || !*a) return *a == *b;
    }
}

static bool names_classes(const tg_trace *trace) {
    for (int d = 0; d < trace->devices.count; d++)
        if (trace->devices.items[d].class_index < 0) return false;
    return true;
}

/* Where a trace names no classes, all its GPUs form one, and all its cores another. That may pool
 * GPUs of different models, which can only lower the bound. */
static int guess_class(const tg_analysis *analysis, int d) {
    const tg_trace *trace = analysis->trace;
    for (int earlier = 0; earlier < d; earlier++)
        if (differ_only_in_digits(tg_text_at(trace, trace->devices.items[earlier].name),
                                  tg_text_at(trace, trace->devices.items[d].name)))
            return analysis->devices[earlier].class_index;
    return analysis->class_count;
}

static void sort_into_classes(tg_analysis *analysis) {
    const tg_trace *trace = analysis->trace;
    bool are_named = names_classes(trace);
    for (int d = 0; d < trace->devices.count; d++) {
        int c = are_named ? trace->devices.items[d].class_index : guess_class(analysis, d);
        analysis->devices[d].class_index = c;
        analysis->classes[c].workers += trace->devices.items[d].worker_count;
        if (c >= analysis->class_count) analysis->class_count = c + 1;
    }
    analysis->has_class_times = are_named;
    for (int t = 0; t < trace->tasks.count; t++)
        analysis->has_class_times &=
            trace->tasks.items[t].class_times.count == analysis->class_count;
    for (int i = 0; i < trace->class_times.count; i++)
        analysis->has_class_times &= trace->class_times.items[i] >= TG_TRACE_RESOLUTION;
}

static void add_up_work(tg_analysis *analysis) {
    const tg_trace *trace = analysis->trace;
    for (int t = 0; t < trace->tasks.count; t++) {
        const tg_traced_task *task = &trace->tasks.items[t];
        int d = trace->workers.items[task->worker].device;
        tg_device_time *device = &analysis->devices[d];
        tg_device_class *own = &analysis->classes[device->class_index];
        double share = tg_share_in_window(analysis, task->span);
        if (share > 0 && !device->is_used)
            own->used_workers += trace->devices.items[d].worker_count;
        device->is_used |= share > 0;
        device->flops += share * task->whole.flops;
        own->work += tg_overlap(task->span, analysis->window);
    }
}

/* How fast, by the cost model, one worker of each class would get through all the tasks. */
static void predict_speeds(tg_analysis *analysis) {
    const tg_trace *trace = analysis->trace;
    for (int c = 0; c < analysis->class_count; c++) {
        double time = 0;
        for (int t = 0; t < trace->tasks.count; t++)
            time += tg_share_in_window(analysis, trace->tasks.items[t].span) *
                    tg_class_time(trace, &trace->tasks.items[t], c);
        analysis->classes[c].speed = 1 / fmax(time, TG_TRACE_RESOLUTION);
    }
}

/* Without predictions, a class's speed is the rate that it reached. One that reached none is taken
 * to be as fast as the slowest that did. */
static void measure_speeds(tg_analysis *analysis) {
    tg_device_class *classes = analysis->classes;
    for (int d = 0; d < analysis->trace->devices.count; d++)
        classes[analysis->devices[d].class_index].speed += analysis->devices[d].flops;
    double slowest = INFINITY;
    for (int c = 0; c < analysis->class_count; c++) {
        classes[c].speed = floor(classes[c].speed) / fmax(classes[c].work, TG_TRACE_RESOLUTION);
        if (classes[c].speed > 0) slowest = fmin(slowest, classes[c].speed);
    }
    for (int c = 0; c < analysis->class_count; c++)
        if (classes[c].speed == 0) classes[c].speed = isinf(slowest) ? 1 : slowest;
}

static bool is_cpu(const tg_trace *trace, int d) {
    return strstr(tg_text_at(trace, trace->devices.items[d].name), "cpu") != NULL;
}

/* Beside a GPU, the planner gives the cores only what it is sure that they gain by, and a policy
 * may not give them more unless placement is free. So they count only for the part of the window
 * that their own tasks could fill. Returns the speed of each class that counts. */
static double *usable_speeds(const tg_analysis *analysis) {
    tg_trace *trace = analysis->trace;
    bool uses_gpus = false;
    for (int d = 0; d < trace->devices.count; d++)
        uses_gpus |= analysis->devices[d].is_used && !is_cpu(trace, d);
    double *speeds = TG_NEW(&trace->arena, double, analysis->class_count);
    double length = analysis->window.end - analysis->window.start;
    for (int d = 0; d < trace->devices.count; d++) {
        int c = analysis->devices[d].class_index;
        const tg_device_class *own = &analysis->classes[c];
        speeds[c] = own->speed;
        if (uses_gpus && is_cpu(trace, d) && !tg_has_free_placement(trace))
            speeds[c] *= own->work / length / fmax(own->workers, 1);
    }
    return speeds;
}

void tg_weigh_devices(tg_analysis *analysis) {
    tg_trace *trace = analysis->trace;
    if (analysis->window.end <= analysis->window.start)
        tg_scan_fail(&trace->scanner, "no time passes in the trace's steps");
    analysis->devices = TG_NEW(&trace->arena, tg_device_time, trace->devices.count);
    analysis->classes = TG_NEW(&trace->arena, tg_device_class, trace->devices.count);
    sort_into_classes(analysis);
    add_up_work(analysis);
    (analysis->has_class_times ? predict_speeds : measure_speeds)(analysis);

    double *speeds = usable_speeds(analysis);
    double fastest = DBL_MIN;
    for (int c = 0; c < analysis->class_count; c++) fastest = fmax(fastest, speeds[c]);
    for (int c = 0; c < analysis->class_count; c++) {
        tg_device_class *own = &analysis->classes[c];
        own->weight =
            (int64_t)fmax(round(speeds[c] / fastest * FULL_WEIGHT), own->used_workers > 0);
        analysis->weight += own->weight * own->workers;
        analysis->used_weight += own->weight * own->used_workers;
        analysis->used_workers += own->used_workers;
    }
}
