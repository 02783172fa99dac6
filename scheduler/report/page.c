/* The page: page/page.html, with the other files of that folder and the data in place of its marks.
 */
#include "scheduler/report/document.h"
#include "scheduler/report/template.h"

#include <inttypes.h>

/* The build makes these from the files. */
extern const char tg_file_page_html[], tg_file_page_css[], tg_file_chart_js[], tg_file_page_js[];

/* More would make a page that a browser takes too long to open. */
enum { MOST_TASKS_DRAWN = 250000 };

static const char *separator(int index) {
    return index > 0 ? ",\n" : "";
}

/* A long trace is drawn from the end of its warm-up. */
static tg_range tasks_drawn(const tg_analysis *analysis) {
    const tg_trace *trace = analysis->trace;
    tg_range drawn = {0, trace->tasks.count};
    while (drawn.count > MOST_TASKS_DRAWN &&
           trace->tasks.items[drawn.first].span.end <= analysis->window.start)
        drawn = (tg_range){drawn.first + 1, drawn.count - 1};
    if (drawn.count > MOST_TASKS_DRAWN) drawn.count = MOST_TASKS_DRAWN;
    return drawn;
}

static void write_task(const tg_analysis *analysis, int t, FILE *out) {
    const tg_trace *trace = analysis->trace;
    const tg_traced_task *task = &trace->tasks.items[t];
    fprintf(out, "[%.3f,%.3f,%" PRId64 ",%" PRId64 ",%d,%d,%d,%d,%d,%.3f,%.3f,%.0f,%.0f,%.3f,%d,%d",
            task->span.start, task->span.end, task->id, task->step, task->worker, task->whole.op,
            task->whole.module, task->whole.phase, task->tile, task->submit, task->ready,
            task->whole.flops, task->whole.bytes, task->whole.predicted, analysis->is_critical[t],
            task->kernel_list);
    int kernels = task->kernel_list < 0 ? 0 : trace->kernel_lists.items[task->kernel_list].count;
    for (int k = 0; k < kernels; k++)
        fprintf(out, ",%.3f", trace->kernel_times.items[task->first_kernel_time + k]);
    fputc(']', out);
}

static void write_tasks(const tg_analysis *analysis, tg_span *covered, FILE *out) {
    const tg_trace *trace = analysis->trace;
    tg_range drawn = tasks_drawn(analysis);
    *covered = (tg_span){INFINITY, 0};
    fprintf(out, ",\n\"taskCount\":%d,\"tasks\":[", trace->tasks.count);
    for (int t = 0; t < drawn.count; t++) {
        const tg_traced_task *task = &trace->tasks.items[drawn.first + t];
        *covered = (tg_span){fmin(covered->start, fmin(task->submit, task->span.start)),
                             fmax(covered->end, task->span.end)};
        fputs(separator(t), out);
        write_task(analysis, drawn.first + t, out);
    }
    fputs("],\n\"kernelLists\":[", out);
    for (int l = 0; l < trace->kernel_lists.count; l++) {
        tg_range list = trace->kernel_lists.items[l];
        fprintf(out, "%s[", separator(l));
        for (int k = 0; k < list.count; k++)
            fprintf(out, "%s[%d,%d]", k > 0 ? "," : "", trace->kernels.items[list.first + k].op,
                    trace->kernels.items[list.first + k].module);
        fputc(']', out);
    }
    fputc(']', out);
}

static void write_other_tracks(const tg_analysis *analysis, tg_span covered, FILE *out) {
    const tg_trace *trace = analysis->trace;
    fputs(",\n\"steps\":[", out);
    for (int s = 0, written = 0; s < analysis->steps.count; s++) {
        const tg_step *step = &analysis->steps.items[s];
        if (tg_overlap(step->span, covered) > 0)
            fprintf(out, "%s[%.3f,%.3f,%" PRId64 "]", separator(written++), step->span.start,
                    step->span.end, step->number);
    }
    fputs("],\n\"program\":[", out);
    for (int s = 0, written = 0; s < trace->host_spans.count; s++) {
        const tg_host_span *host = &trace->host_spans.items[s];
        if (tg_overlap(host->span, covered) > 0)
            fprintf(out, "%s[%.3f,%.3f,%d,\"%s\"]", separator(written++), host->span.start,
                    host->span.end, host->thread, tg_activity_name(host->activity));
    }
    fputs("],\n\"transfers\":[", out);
    for (int t = 0, written = 0; t < trace->transfers.count; t++) {
        const tg_transfer *transfer = &trace->transfers.items[t];
        if (tg_overlap(transfer->span, covered) > 0)
            fprintf(out, "%s[%.3f,%.3f,%d,%d,%.0f]", separator(written++), transfer->span.start,
                    transfer->span.end, transfer->from, transfer->to, transfer->bytes);
    }
    fputs("],\n\"memory\":[", out);
    for (int s = 0, written = 0; s < trace->memory_samples.count; s++) {
        const tg_memory_sample *sample = &trace->memory_samples.items[s];
        if (sample->time <= covered.end)
            fprintf(out, "%s[%.3f,%d,%.0f]", separator(written++), sample->time, sample->memory,
                    sample->bytes);
    }
    fputc(']', out);
}

static void write_data(const tg_analysis *analysis, const json_t *report, FILE *out) {
    const tg_trace *trace = analysis->trace;
    fputs("{\"report\":", out);
    tg_write_script_json(report, out);
    fputs(",\n\"texts\":[", out);
    for (int place = 0; place < trace->texts.count; place++) {
        json_t *text = json_string(tg_text_at(trace, place));
        fputs(separator(place), out);
        tg_write_script_json(text, out);
        json_decref(text);
    }
    fputc(']', out);
    tg_span covered;
    write_tasks(analysis, &covered, out);
    write_other_tracks(analysis, covered, out);
    fprintf(out, ",\n\"span\":[%.3f,%.3f]}", covered.start, covered.end);
}

void tg_write_page(const tg_analysis *analysis, const json_t *report, FILE *out) {
    const char *rest = tg_write_up_to(tg_file_page_html, "/* page.css */", out);
    fputs(tg_file_page_css, out);
    rest = tg_write_up_to(rest, "/* data */", out);
    write_data(analysis, report, out);
    rest = tg_write_up_to(rest, "/* chart.js, page.js */", out);
    fprintf(out, "%s\n%s%s", tg_file_chart_js, tg_file_page_js, rest);
}
