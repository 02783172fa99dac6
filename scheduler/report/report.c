/* `tilegrad report`: reads and analyses one trace or two, and prints the result. */
#include "scheduler/report/report.h"

#include "scheduler/report/document.h"
#include "scheduler/report/export/files.h"

#include <stdlib.h>

/* A trace with all that is made from it. It lives on the heap, since a longjmp leaves local
 * variables that have changed undefined. */
typedef struct {
    tg_trace trace;
    tg_analysis analysis;
    json_t *report;
} study;

static void analyse(study *self, const char *path, double peak_gflops) {
    jmp_buf on_failure;
    switch (setjmp(on_failure)) {
    case 0: break;
    case TG_ALREADY_RAISED: return;
    default: tg_raise_out_of_memory(); return;
    }
    tg_read_trace(&self->trace, path, &on_failure);
    self->analysis.trace = &self->trace;
    tg_find_steps(&self->analysis);
    tg_find_critical_path(&self->analysis);
    tg_weigh_devices(&self->analysis);
    tg_account_for_time(&self->analysis);
    tg_find_imbalance(&self->analysis);
    tg_find_bound(&self->analysis);
    self->report = json_object();
    tg_summarize(&self->analysis, peak_gflops, self->report);
}

json_t *tg_report_on(const char *path) {
    study *only = calloc(1, sizeof *only);
    if (!only) {
        tg_raise_out_of_memory();
        return NULL;
    }
    analyse(only, path, 0);
    json_t *report = tg_error() == TG_OK ? json_incref(only->report) : NULL;
    json_decref(only->report);
    tg_free_trace(&only->trace);
    free(only);
    return report;
}

static void explain(study *only, const tg_report_options *options, FILE *out) {
    if (options->csv) tg_export_csv(&only->trace, options->csv);
    if (options->paje && tg_error() == TG_OK) tg_export_paje(&only->trace, options->paje);
    if (tg_error() != TG_OK) return;
    if (options->html) {
        FILE *page = tg_open_result(options->html, TG_OUTPUT_PAGE);
        if (!page) return;
        tg_write_page(&only->analysis, only->report, page);
        if (tg_close_result(page, options->html) != TG_OK) return;
    }
    (options->json ? tg_print_json : tg_print_report)(only->report, out);
}

static void compare(study *both, const tg_report_options *options, FILE *out) {
    json_t *comparison = tg_compare_reports(both[0].report, both[1].report);
    if (comparison)
        (options->json ? tg_print_json : tg_print_comparison)(comparison, out);
    else
        tg_raise_out_of_memory();
    json_decref(comparison);
}

tg_status tg_report(const tg_report_options *options, FILE *out) {
    if (options->html && options->other_trace)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "--html shows one trace; make a page for each of the two");
    if ((options->csv || options->paje) && options->other_trace)
        return tg_raise(TG_ERROR_ARGUMENT, "--%s takes one trace; export each of the two",
                        options->csv ? "csv" : "paje");
    study *studies = calloc(2, sizeof *studies);
    if (!studies) return tg_raise_out_of_memory();

    tg_scope scope = tg_scope_begin();
    analyse(&studies[0], options->trace, options->peak_gflops);
    if (tg_error() == TG_OK && options->other_trace)
        analyse(&studies[1], options->other_trace, options->peak_gflops);
    if (tg_error() == TG_OK) (options->other_trace ? compare : explain)(studies, options, out);
    for (int s = 0; s < 2; s++) {
        json_decref(studies[s].report);
        tg_free_trace(&studies[s].trace);
    }
    free(studies);
    return tg_scope_pass(scope);
}
