/* A report is first built as a JSON document. --json prints that document, and the text and the
 * page are made from it, so all three show the same figures. */
#ifndef TG_SCHEDULER_REPORT_DOCUMENT_H
#define TG_SCHEDULER_REPORT_DOCUMENT_H

#include "scheduler/report/analysis/analysis.h"
#include "scheduler/trace/descriptions.h"
#include "scheduler/trace/output_files.h"

#include <stdio.h>

#define TG_REPORT_VERSION 1

/* By tg_time_kind: the key in a worker's object, and the words for it. */
extern const char *const tg_time_keys[TG_TIME_KINDS], *const tg_time_names[TG_TIME_KINDS];

/* These add their keys to `report`. The caller owns it, and so can still free everything if they
 * run out of memory and jump. */
void tg_summarize(const tg_analysis *analysis, double peak_gflops, json_t *report);
void tg_add_totals(const tg_analysis *analysis, double peak_gflops, json_t *report);
void tg_add_losses(const tg_analysis *analysis, json_t *report);

/* What to try against this loss, or "" if nothing is known to help. */
json_t *tg_advise(const tg_analysis *analysis, const json_t *report, tg_loss_kind kind);

/* The report on a trace's file, or NULL after raising an error. */
json_t *tg_report_on(const char *path);

json_t *tg_compare_reports(json_t *before, json_t *after);

/* Adds this process's set-up (scheduler/trace/setup.h) under "setup". */
void tg_add_setup(json_t *report);

/* The lines on the lower bound and the critical path, with their figures in column `indent`. */
void tg_print_bound(const json_t *report, int indent, FILE *out);

void tg_print_report(const json_t *report, FILE *out);
void tg_print_comparison(const json_t *comparison, FILE *out);
void tg_write_page(const tg_analysis *analysis, const json_t *report, FILE *out);

static inline double tg_number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

/* "" where there is none. */
static inline const char *tg_string_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* The new, empty list under `key`. */
json_t *tg_add_list(json_t *object, const char *key);

/* A number that is not there yet counts as 0. */
void tg_add_to(json_t *object, const char *key, double amount);

/* Sorts objects by the size of their number at `key`, the largest first. */
void tg_sort_by(json_t *list, const char *key);

/* A JSON string of text that need not be valid UTF-8, such as a path. */
json_t *tg_json_of_bytes(const char *text);

/* JSON's null unless `divisor` is above 0. */
json_t *tg_ratio(double dividend, double divisor);

/* In a unit that suits, as in "41.2 us" and "1.50 GiB". */
tg_short_text tg_format_ms(double milliseconds);
tg_short_text tg_format_bytes(double bytes);

void tg_print_json(const json_t *value, FILE *out);

/* Opens a result's file, or raises an error; and closes it, raising any error of its writes. */
FILE *tg_open_result(const char *path, tg_output_kind kind);
tg_status tg_close_result(FILE *file, const char *path);

#endif
