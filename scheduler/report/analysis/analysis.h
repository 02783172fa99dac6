/* What is worked out from a trace. The window is the span of the steps after the warm-up, and
 * all times here are microseconds summed over it. */
#ifndef TG_SCHEDULER_REPORT_ANALYSIS_ANALYSIS_H
#define TG_SCHEDULER_REPORT_ANALYSIS_ANALYSIS_H

#include "scheduler/report/reader/trace.h"

#include <math.h>

typedef struct {
    int64_t number;
    tg_span span; /* from the end of the step before to the end of its last task */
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
    TG_LOSS_TRANSFERS,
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
} tg_device_time;

typedef struct {
    tg_trace *trace;

    TG_LIST(tg_step) steps;
    int first_step; /* those before it are warm-up */
    tg_span window;
    tg_step typical_step;

    double critical_time;
    bool *is_critical; /* per task */

    int used_workers;
    tg_device_time *devices;
    double (*workers)[TG_TIME_KINDS];
    double losses[TG_LOSS_KINDS];          /* in workers times microseconds, as is... */
    double *idled_by;                      /* ...each task's share of TG_LOSS_SERIAL */
    double lost_during[TG_ACTIVITY_COUNT]; /* ...and each activity's of TG_LOSS_SUBMISSION */
    double *hidden;                        /* per transfer */
} tg_analysis;

/* Call these in this order, on an analysis that is zeroed but for its trace. They allocate in
 * the trace's arena. */
void tg_find_steps(tg_analysis *analysis);
void tg_find_critical_path(tg_analysis *analysis);
void tg_account_for_time(tg_analysis *analysis);

static inline double tg_overlap(tg_span a, tg_span b) {
    return fmax(fmin(a.end, b.end) - fmax(a.start, b.start), 0);
}

/* How much of the span lies in the window, from 0 to 1. */
static inline double tg_share_in_window(const tg_analysis *analysis, tg_span span) {
    if (span.end > span.start) return tg_overlap(span, analysis->window) / (span.end - span.start);
    return span.start >= analysis->window.start && span.start <= analysis->window.end;
}

static inline int tg_steps_analysed(const tg_analysis *analysis) {
    return analysis->steps.count - analysis->first_step;
}

static inline double tg_ms_per_step(const tg_analysis *analysis, double microseconds) {
    return microseconds / tg_steps_analysed(analysis) / 1e3;
}

#endif
