/* The page: page/page.html, with the other files of that folder and the data in place of its marks.
 */
#include "scheduler/report/document.h"
#include "scheduler/report/template.h"

#include <inttypes.h>

/* The build makes these from the files. */
extern const char tg_file_page_html[], tg_file_page_css[], tg_file_text_js[], tg_file_trace_js[],
    tg_file_colors_js[], tg_file_painters_js[], tg_file_rows_js[], tg_file_tracks_js[],
    tg_file_frame_js[], tg_file_chart_js[], tg_file_details_js[], tg_file_legend_js[],
    tg_file_picture_js[], tg_file_summary_js[], tg_file_page_js[];

/* They become one script, in which each follows those that it needs as it starts. */
static const char *const scripts[] = {tg_file_text_js,     tg_file_trace_js,   tg_file_colors_js,
                                      tg_file_painters_js, tg_file_rows_js,    tg_file_tracks_js,
                                      tg_file_frame_js,    tg_file_chart_js,   tg_file_details_js,
                                      tg_file_legend_js,   tg_file_picture_js, tg_file_summary_js,
                                      tg_file_page_js};

/* More would make a page that a browser takes too long to open. */
enum { MOST_TASKS_DRAWN = 250000, MOST_DEPENDENCIES_SHOWN = 4 };

static const char *separator(int index) {
    return index > 0 ? ",\n" : "";
}

static void write_text(const char *text, FILE *out) {
    json_t *string = json_string(text);
    tg_write_script_json(string, out);
    json_decref(string);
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

static double end_of(const tg_trace *trace, const tg_traced_dependency *dependency) {
    return trace->tasks.items[dependency->task].span.end;
}

/* Writes the place of the tile's name among the keys of `names`, or -1. Every step passes tiles of
 * the same names, so the page holds each once. */
static void write_tile(const tg_traced_tile *tile, json_t *names, FILE *out) {
    json_t *name = tile ? json_sprintf("%s, %s", tile->value, tile->box) : NULL;
    const char *key = json_string_value(name);
    if (key && !json_object_get(names, key))
        json_object_set_new(names, key, json_integer((json_int_t)json_object_size(names)));
    const json_t *place = json_object_get(names, key);
    fprintf(out, "%d", place ? (int)json_integer_value(place) : -1);
    json_decref(name);
}

/* Of the tiles that pass along it, only the largest is named. */
static void write_dependency(const tg_trace *trace, const tg_traced_dependency *dependency,
                             tg_range drawn, json_t *tile_names, FILE *out) {
    const tg_traced_tile *largest = NULL;
    double bytes = 0;
    for (int t = 0; t < dependency->tiles.count; t++) {
        const tg_traced_tile *tile =
            tg_find_tile(trace, trace->passed_tiles.items[dependency->tiles.first + t]);
        if (!tile) continue;
        bytes += tile->bytes;
        if (!largest || tile->bytes > largest->bytes) largest = tile;
    }
    fprintf(out, ",[%" PRId64 ",%d", dependency->task - drawn.first, dependency->is_reuse);
    if (largest) {
        fprintf(out, ",%d,%.0f,", dependency->tiles.count, bytes);
        write_tile(largest, tile_names, out);
    }
    fputc(']', out);
}

/* A task may wait for hundreds of others. Those that ended last are what held it back. */
static void write_dependencies(const tg_trace *trace, const tg_traced_task *task, tg_range drawn,
                               json_t *tile_names, FILE *out) {
    const tg_traced_dependency *latest[MOST_DEPENDENCIES_SHOWN + 1];
    int count = 0;
    for (int d = 0; d < task->dependencies.count; d++) {
        const tg_traced_dependency *next = &trace->dependencies.items[task->dependencies.first + d];
        if (next->task < drawn.first || next->task >= drawn.first + drawn.count) continue;
        int place = count;
        for (; place > 0 && end_of(trace, latest[place - 1]) < end_of(trace, next); place--)
            latest[place] = latest[place - 1];
        latest[place] = next;
        if (count < MOST_DEPENDENCIES_SHOWN) count++;
    }
    for (int d = 0; d < count; d++) write_dependency(trace, latest[d], drawn, tile_names, out);
}

/* The class Task of page/trace.js reads this. */
static void write_task(const tg_analysis *analysis, int t, tg_range drawn, json_t *tile_names,
                       FILE *out) {
    const tg_trace *trace = analysis->trace;
    const tg_traced_task *task = &trace->tasks.items[t];
    fprintf(out, "[%.3f,%.3f,%d,%.3f,%d,%d,%d,%d,%d,[", task->span.start, task->span.end,
            task->worker, task->ready, analysis->is_critical[t], task->whole.op, task->whole.module,
            task->whole.phase, task->kernel_list);
    int kernels = task->kernel_list < 0 ? 0 : trace->kernel_lists.items[task->kernel_list].count;
    for (int k = 0; k < kernels; k++)
        fprintf(out, "%s%.3f", k > 0 ? "," : "",
                trace->kernel_times.items[task->first_kernel_time + k]);
    fprintf(out, "],%" PRId64 ",%" PRId64 ",%d,%.3f,%.0f,%.0f,%.3f,%d", task->id, task->step,
            task->tile, task->submit, task->whole.flops, task->whole.bytes, task->whole.predicted,
            task->dependencies.count);
    write_dependencies(trace, task, drawn, tile_names, out);
    fputc(']', out);
}

static void write_tasks(const tg_analysis *analysis, tg_span *covered, json_t *tile_names,
                        FILE *out) {
    const tg_trace *trace = analysis->trace;
    tg_range drawn = tasks_drawn(analysis);
    *covered = (tg_span){INFINITY, 0};
    fprintf(out, ",\n\"taskCount\":%d,\"tasks\":[", trace->tasks.count);
    for (int t = 0; t < drawn.count; t++) {
        const tg_traced_task *task = &trace->tasks.items[drawn.first + t];
        *covered = (tg_span){fmin(covered->start, fmin(task->submit, task->span.start)),
                             fmax(covered->end, task->span.end)};
        fputs(separator(t), out);
        write_task(analysis, drawn.first + t, drawn, tile_names, out);
    }
    fputc(']', out);
}

static void write_kernel_lists(const tg_trace *trace, FILE *out) {
    fputs(",\n\"kernelLists\":[", out);
    for (int l = 0; l < trace->kernel_lists.count; l++) {
        tg_range list = trace->kernel_lists.items[l];
        fprintf(out, "%s[", separator(l));
        for (int k = 0; k < list.count; k++) {
            const tg_traced_kernel *kernel = &trace->kernels.items[list.first + k];
            fprintf(out, "%s[%d,%d,%d]", k > 0 ? "," : "", kernel->op, kernel->module,
                    kernel->phase);
        }
        fputc(']', out);
    }
    fputc(']', out);
}

static void write_transfers(const tg_trace *trace, tg_span covered, json_t *tile_names, FILE *out) {
    fputs(",\n\"transfers\":[", out);
    for (int t = 0, written = 0; t < trace->transfers.count; t++) {
        const tg_transfer *transfer = &trace->transfers.items[t];
        if (tg_overlap(transfer->span, covered) == 0) continue;
        fprintf(out, "%s[%.3f,%.3f,%d,%d,%.0f,", separator(written++), transfer->span.start,
                transfer->span.end, transfer->from, transfer->to, transfer->bytes);
        write_tile(tg_find_tile(trace, transfer->tile), tile_names, out);
        fputc(']', out);
    }
    fputc(']', out);
}

static void write_tile_names(json_t *names, FILE *out) {
    const char *name;
    const json_t *place;
    fputs(",\n\"tileNames\":[", out);
    json_object_foreach(names, name, place) {
        fputs(separator((int)json_integer_value(place)), out);
        write_text(name, out);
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
    fputs("],\n\"allocations\":[", out);
    for (int a = 0, written = 0; a < trace->allocations.count; a++) {
        const tg_allocation *call = &trace->allocations.items[a];
        if (tg_overlap(call->span, covered) > 0)
            fprintf(out, "%s[%.3f,%.3f,%d,%d]", separator(written++), call->span.start,
                    call->span.end, call->memory, call->worker);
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

static void write_machine(const tg_trace *trace, FILE *out) {
    const json_t *described = json_object_get(trace->header, "devices");
    fputs(",\n\"devices\":[", out);
    for (int d = 0; d < trace->devices.count; d++) {
        const tg_traced_device *device = &trace->devices.items[d];
        fprintf(out, "%s[%d,%d,%.0f,", separator(d), device->name, device->memory,
                device->memory_bytes);
        write_text(tg_string_at(json_array_get(described, (size_t)d), "model"), out);
        fputc(']', out);
    }
    fputs("],\n\"workerDevices\":[", out);
    for (int w = 0; w < trace->workers.count; w++)
        fprintf(out, "%s%d", separator(w), trace->workers.items[w].device);
    fputc(']', out);
}

static void write_data(const tg_analysis *analysis, const json_t *report, FILE *out) {
    const tg_trace *trace = analysis->trace;
    fputs("{\"report\":", out);
    tg_write_script_json(report, out);
    fputs(",\n\"texts\":[", out);
    for (int place = 0; place < trace->texts.count; place++) {
        fputs(separator(place), out);
        write_text(tg_text_at(trace, place), out);
    }
    fputc(']', out);
    write_machine(trace, out);
    tg_span covered;
    json_t *tile_names = json_object();
    write_tasks(analysis, &covered, tile_names, out);
    write_transfers(trace, covered, tile_names, out);
    write_tile_names(tile_names, out);
    json_decref(tile_names);
    write_kernel_lists(trace, out);
    write_other_tracks(analysis, covered, out);
    fprintf(out, ",\n\"span\":[%.3f,%.3f]}", covered.start, covered.end);
}

void tg_write_page(const tg_analysis *analysis, const json_t *report, FILE *out) {
    const char *rest = tg_write_up_to(tg_file_page_html, "/* page.css */", out);
    fputs(tg_file_page_css, out);
    rest = tg_write_up_to(rest, "/* data */", out);
    write_data(analysis, report, out);
    rest = tg_write_up_to(rest, "/* scripts */", out);
    for (int s = 0; s < TG_COUNT_OF(scripts); s++) fprintf(out, "%s\n", scripts[s]);
    fputs(rest, out);
}
