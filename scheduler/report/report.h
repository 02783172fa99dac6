/* What the command line needs to explain traces and plans. Results go to the stream `out`. */
#ifndef TG_SCHEDULER_REPORT_REPORT_H
#define TG_SCHEDULER_REPORT_REPORT_H

#include <stdio.h>
#include <tilegrad/plan.h>
#include <tilegrad/rehearsal.h>

typedef struct {
    const char *trace;
    const char *other_trace; /* NULL, or the one to compare with the first */
    bool json;
    const char *html;   /* NULL, or the path of a page to write as well */
    double peak_gflops; /* of one worker; 0 if it is not known */
    const char *csv;    /* NULL, or a folder to write the trace's tables into */
    const char *paje;   /* NULL, or the path of a Paje file to write */
} tg_report_options;

/* Does not need tg_init. */
tg_status tg_report(const tg_report_options *options, FILE *out);

/* What a step achieves, which its plan cannot tell. Each is 0 if it is not known. */
typedef struct {
    double samples, tokens;
    double model_flops; /* those that MFU counts */
    double peak_flops;  /* a second, by the devices' data sheets */
    int64_t steps;      /* of the whole run */
    /* Of the whole job. If NULL, the step is judged as by tg_plan_check_memory. */
    const tg_rehearsal *rehearsal;
} tg_workload;

/* `workload` may be NULL. `dot` is NULL, or the path of a drawing to write as well. If the job does
 * not fit in memory, this prints its smallest plan, and then fails as tg_plan_check_memory does. */
tg_status tg_report_plan(const tg_prepared_plan *prepared, const tg_workload *workload, bool json,
                         const char *dot, FILE *out);

#endif
