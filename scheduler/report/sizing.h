/* The figures by which a job is sized: its speed, its length, its strategy and its memory. `plan`
 * and `simulate` both give them, under the same keys and in the same words. */
#ifndef TG_SCHEDULER_REPORT_SIZING_H
#define TG_SCHEDULER_REPORT_SIZING_H

#include "runtime/api/memory_verdict.h"
#include "scheduler/report/report.h"

#include <jansson.h>

/* Adds them to a report that has "step_ms" and, in the machine's order, "devices". The last of the
 * work's plans is the step that repeats. `workload` may be NULL. */
void tg_add_sizing(const tg_planned_work *work, const tg_workload *workload, json_t *report);

/* The lines for the report's head, and the table of memory by kind. */
void tg_print_sizing(const json_t *report, FILE *out);
void tg_print_memory_by_kind(const json_t *report, FILE *out);

#endif
