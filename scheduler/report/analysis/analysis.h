/* What is worked out from a trace. The window is the span of the steps after the warm-up, and
 * all times here are microseconds summed over it. */
#ifndef TG_SCHEDULER_REPORT_ANALYSIS_ANALYSIS_H
#define TG_SCHEDULER_REPORT_ANALYSIS_ANALYSIS_H

#include "scheduler/report/reader/trace.h"

#include <math.h>

typedef struct {
    int64_t number;
    tg_range tasks;
    double first_submit;
    /* From the end of the step before to the end of its last task, other than a carried one. Those
     * run beside the next step, whose tasks may not be in the trace. */
    tg_span span;
} tg_step;

typedef enum {
    TG_TIME_BUSY,
    TG_TIME_NO_READY_TASK,
    TG_TIME_DATA,
    TG_TIME_SUBMISSION,
    TG_TIME_OVERHEAD,
    TG_TIME_KINDS
} tg_time_kind;

/* The root causes of all idle time. */
typedef enum {
    TG_LOSS_SERIAL,
    TG_LOSS_IMBALANCE,
    TG_LOSS_TRANSFERS,
    TG_LOSS_ALLOCATION,
    TG_LOSS_SUBMISSION,
    TG_LOSS_OVERHEAD,
    TG_LOSS_SCHEDULING,
    TG_LOSS_REUSE,
    TG_LOSS_KINDS
} tg_loss_kind;

typedef struct {
    bool is_used; /* it ran a task in the window */
    double busy;  /* while any of its workers was */
    double work;  /* the sum of its workers' busy times */
    double flops;
    int class_index;
} tg_device_time;

/* Devices that are alike. */
typedef struct {
    int workers;
    int used_workers; /* those of its devices that are used */
    double work;
    double speed;   /* of one worker, in no particular unit */
    int64_t weight; /* of one worker: the part of its speed that this run could use */
} tg_device_class;

/* The lower bound is the larger of the two. */
typedef struct {
    double chain;
    double work;
} tg_bound;

typedef struct {
    int64_t number;
    int busiest, idlest; /* workers */
    double most, least;  /* the time of their tasks */
} tg_uneven_step;

typedef struct {
    tg_trace *trace;

    TG_LIST(tg_step) steps;
    int first_step; /* those before it are warm-up */
    tg_span window;
    tg_step typical_step;

    double critical_time; /* the sum of the steps' own paths, with all of each task's time */
    bool *is_critical;    /* per task */

    tg_device_time *devices;
    tg_device_class *classes;
    int class_count;
    bool has_class_times; /* every task has a predicted time on every class */
    int used_workers;
    int64_t weight, used_weight; /* of all the workers, and of those of used devices */

    /* The mean worker is a mean by weight. Its busy time and its losses add up to the window. */
    double (*workers)[TG_TIME_KINDS];
    double mean_busy;
    double losses[TG_LOSS_KINDS];
    double lost_to_idle_devices;           /* a part of TG_LOSS_IMBALANCE */
    double lost_during[TG_ACTIVITY_COUNT]; /* each activity's part of TG_LOSS_SUBMISSION */
    double *idled_by;                      /* per task: how long the mean worker waited for it */
    double *hidden;                        /* per transfer */
    tg_uneven_step most_uneven;

    tg_bound bound;      /* for what this run's policy was allowed */
    tg_bound free_bound; /* under free placement; only with has_class_times */
} tg_analysis;

/* Call these in this order, on an analysis that is zeroed but for its trace. They allocate in
 * the trace's arena. */
void tg_find_steps(tg_analysis *analysis);
void tg_find_critical_path(tg_analysis *analysis);
void tg_weigh_devices(tg_analysis *analysis);
void tg_account_for_time(tg_analysis *analysis);
void tg_find_imbalance(tg_analysis *analysis);
void tg_find_bound(tg_analysis *analysis);

static inline bool tg_has_free_placement(const tg_trace *trace) {
    const json_t *options = json_object_get(json_object_get(trace->header, "setup"), "options");
    return json_is_true(json_object_get(options, "free_placement"));
}

static inline int tg_class_of_worker(const tg_analysis *analysis, int worker) {
    return analysis->devices[analysis->trace->workers.items[worker].device].class_index;
}

static inline int64_t tg_weight_of_worker(const tg_analysis *analysis, int worker) {
    return analysis->classes[tg_class_of_worker(analysis, worker)].weight;
}

/* The worker's part in the mean worker, from 0 to 1. */
static inline double tg_share_of_worker(const tg_analysis *analysis, int worker) {
    return (double)tg_weight_of_worker(analysis, worker) / (double)analysis->weight;
}

static inline double tg_class_time(const tg_trace *trace, const tg_traced_task *task, int c) {
    return trace->class_times.items[task->class_times.first + c];
}

static inline double tg_overlap(tg_span a, tg_span b) {
    return fmax(fmin(a.end, b.end) - fmax(a.start, b.start), 0);
}

/* How much of the span lies in the window, from 0 to 1. */
static inline double tg_share_in_window(const tg_analysis *analysis, tg_span span) {
    if (span.end > span.start) return tg_overlap(span, analysis->window) / (span.end - span.start);
    return span.start >= analysis->window.start && span.start <= analysis->window.end;
}

static inline bool tg_step_has_task(const tg_step *step, int64_t task) {
    return task >= step->tasks.first && task < step->tasks.first + step->tasks.count;
}

static inline int tg_steps_analysed(const tg_analysis *analysis) {
    return analysis->steps.count - analysis->first_step;
}

static inline double tg_ms_per_step(const tg_analysis *analysis, double microseconds) {
    return microseconds / tg_steps_analysed(analysis) / 1e3;
}

#endif
