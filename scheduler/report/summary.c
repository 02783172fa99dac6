/* The report on one trace. Its times and counts are per step. */
#include "scheduler/report/document.h"

enum { MOST_PATH_TASKS = 10000 };

static void add_steps(const tg_analysis *analysis, json_t *report) {
    double shortest = INFINITY;
    double longest = 0;
    for (int s = analysis->first_step; s < analysis->steps.count; s++) {
        tg_span span = analysis->steps.items[s].span;
        shortest = fmin(shortest, span.end - span.start);
        longest = fmax(longest, span.end - span.start);
    }
    tg_step typical = analysis->typical_step;
    json_object_set_new(
        report, "steps",
        json_pack("{si sI sI si sI sf sf sf}", "count", tg_steps_analysed(analysis), "first",
                  (json_int_t)analysis->steps.items[analysis->first_step].number, "last",
                  (json_int_t)analysis->steps.items[analysis->steps.count - 1].number, "warm_up",
                  analysis->first_step, "median", (json_int_t)typical.number, "median_ms",
                  (typical.span.end - typical.span.start) / 1e3, "shortest_ms", shortest / 1e3,
                  "longest_ms", longest / 1e3));
}

static json_t *bound_ms(const tg_analysis *analysis, tg_bound bound) {
    return json_real(tg_ms_per_step(analysis, fmax(bound.chain, bound.work)));
}

static void add_headline(const tg_analysis *analysis, json_t *report) {
    const tg_trace *trace = analysis->trace;
    double length = analysis->window.end - analysis->window.start;
    double all_work = 0;
    for (int d = 0; d < trace->devices.count; d++) all_work += analysis->devices[d].work;
    double tasks = 0;
    double parts = 0;
    for (int t = 0; t < trace->tasks.count; t++)
        *(trace->tasks.items[t].is_part ? &parts : &tasks) +=
            tg_share_in_window(analysis, trace->tasks.items[t].span);
    json_object_update_new(
        report, json_pack("{sf so sf sf so sf}", "step_ms", tg_ms_per_step(analysis, length),
                          "lower_bound_ms", bound_ms(analysis, analysis->bound), "chain_ms",
                          tg_ms_per_step(analysis, analysis->bound.chain), "work_ms",
                          tg_ms_per_step(analysis, analysis->bound.work), "free_lower_bound_ms",
                          analysis->has_class_times ? bound_ms(analysis, analysis->free_bound)
                                                    : json_null(),
                          "critical_path_ms", tg_ms_per_step(analysis, analysis->critical_time)));
    json_object_update_new(report,
                           json_pack("{sf so si so}", "tasks", tasks / tg_steps_analysed(analysis),
                                     "mean_task_ms", tg_ratio(all_work / 1e3, tasks + parts),
                                     "used_workers", analysis->used_workers, "busy_share",
                                     tg_ratio(analysis->mean_busy, length)));
}

static void add_workers(const tg_analysis *analysis, json_t *report) {
    const tg_trace *trace = analysis->trace;
    json_t *workers = tg_add_list(report, "workers");
    for (int w = 0; w < trace->workers.count; w++) {
        const tg_traced_worker *traced = &trace->workers.items[w];
        json_t *worker = json_pack("{ss sb sf}", "name", tg_text_at(trace, traced->name), "used",
                                   analysis->devices[traced->device].is_used, "weight",
                                   tg_share_of_worker(analysis, w));
        for (int kind = 0; kind < TG_TIME_KINDS; kind++)
            json_object_set_new(worker, tg_time_keys[kind],
                                json_real(tg_ms_per_step(analysis, analysis->workers[w][kind])));
        json_array_append_new(workers, worker);
    }
}

static void add_devices(const tg_analysis *analysis, double peak_gflops, json_t *report) {
    const tg_trace *trace = analysis->trace;
    double length = analysis->window.end - analysis->window.start;
    json_t *devices = tg_add_list(report, "devices");
    for (int d = 0; d < trace->devices.count; d++) {
        const tg_traced_device *device = &trace->devices.items[d];
        const tg_device_time *time = &analysis->devices[d];
        int64_t weight = analysis->classes[time->class_index].weight * device->worker_count;
        json_array_append_new(
            devices,
            json_pack("{ss si sf sf sf so so}", "name", tg_text_at(trace, device->name), "workers",
                      device->worker_count, "weight", (double)weight / (double)analysis->weight,
                      "busy_ms", tg_ms_per_step(analysis, time->busy), "work_ms",
                      tg_ms_per_step(analysis, time->work), "gflops",
                      tg_ratio(time->flops / 1e3, length), "utilization",
                      tg_ratio(time->flops / 1e3, length * peak_gflops * device->worker_count)));
    }
}

static void add_program(const tg_analysis *analysis, json_t *report) {
    const tg_trace *trace = analysis->trace;
    double times[TG_ACTIVITY_COUNT] = {0};
    for (int s = 0; s < trace->host_spans.count; s++)
        times[trace->host_spans.items[s].activity] +=
            tg_overlap(trace->host_spans.items[s].span, analysis->window);
    json_t *program = tg_add_list(report, "program");
    for (tg_activity activity = 0; (int)activity < TG_ACTIVITY_COUNT; activity++)
        if (times[activity] > 0)
            json_array_append_new(program,
                                  json_pack("{ss sf}", "name", tg_activity_name(activity), "ms",
                                            tg_ms_per_step(analysis, times[activity])));
}

static void add_critical_path(const tg_analysis *analysis, json_t *report) {
    const tg_trace *trace = analysis->trace;
    const tg_step *step = &analysis->typical_step;
    json_t *path = tg_add_list(report, "critical_path");
    int count = 0;
    for (int i = 0; i < trace->tasks.count; i++) {
        const tg_traced_task *task = &trace->tasks.items[trace->in_order[i]];
        if (!analysis->is_critical[trace->in_order[i]] ||
            !tg_step_has_task(step, trace->in_order[i]) || ++count > MOST_PATH_TASKS)
            continue;
        json_array_append_new(path,
                              json_pack("{sI ss ss ss sf sf}", "id", (json_int_t)task->id, "name",
                                        tg_text_at(trace, task->whole.op), "module",
                                        tg_text_at(trace, task->whole.module), "worker",
                                        tg_text_at(trace, trace->workers.items[task->worker].name),
                                        "start_ms", (task->span.start - step->span.start) / 1e3,
                                        "ms", (task->span.end - task->span.start) / 1e3));
    }
    json_object_set_new(report, "critical_path_tasks", json_integer(count));
}

static void add_transfers(const tg_analysis *analysis, json_t *report) {
    const tg_trace *trace = analysis->trace;
    json_t *links = tg_add_list(report, "transfers");
    json_t *by_ends = json_object();
    tg_add_to(report, "transferred_bytes", 0);
    for (int t = 0; t < trace->transfers.count; t++) {
        const tg_transfer *transfer = &trace->transfers.items[t];
        double count = tg_share_in_window(analysis, transfer->span) / tg_steps_analysed(analysis);
        if (count == 0) continue;
        char ends[32];
        snprintf(ends, sizeof ends, "%d %d", transfer->from, transfer->to);
        if (!json_object_get(by_ends, ends)) {
            json_object_set_new(by_ends, ends,
                                json_pack("{ss ss}", "from", tg_text_at(trace, transfer->from),
                                          "to", tg_text_at(trace, transfer->to)));
            json_array_append(links, json_object_get(by_ends, ends));
        }
        json_t *link = json_object_get(by_ends, ends);
        tg_add_to(link, "count", count);
        tg_add_to(link, "bytes", count * transfer->bytes);
        tg_add_to(link, "ms",
                  tg_ms_per_step(analysis, tg_overlap(transfer->span, analysis->window)));
        tg_add_to(link, "hidden_ms", tg_ms_per_step(analysis, analysis->hidden[t]));
        tg_add_to(link, "exposed_ms",
                  tg_ms_per_step(analysis, tg_overlap(transfer->span, analysis->window) -
                                               analysis->hidden[t]));
        tg_add_to(report, "transferred_bytes", count * transfer->bytes);
    }
    json_decref(by_ends);
    tg_sort_by(links, "exposed_ms");
}

static void add_memory(const tg_analysis *analysis, json_t *report) {
    tg_trace *trace = analysis->trace;
    double *peaks = TG_NEW(&trace->arena, double, trace->texts.count);
    double *sizes = TG_NEW(&trace->arena, double, trace->texts.count);
    for (int d = 0; d < trace->devices.count; d++)
        sizes[trace->devices.items[d].memory] = trace->devices.items[d].memory_bytes;
    for (int s = 0; s < trace->memory_samples.count; s++) {
        const tg_memory_sample *sample = &trace->memory_samples.items[s];
        peaks[sample->memory] = fmax(peaks[sample->memory], sample->bytes);
    }
    json_t *memories = tg_add_list(report, "memory");
    for (int name = 0; name < trace->texts.count; name++)
        if (peaks[name] > 0)
            json_array_append_new(memories, json_pack("{ss sf so}", "name", tg_text_at(trace, name),
                                                      "peak_bytes", peaks[name], "share",
                                                      tg_ratio(peaks[name], sizes[name])));
}

void tg_summarize(const tg_analysis *analysis, double peak_gflops, json_t *report) {
    const tg_trace *trace = analysis->trace;
    json_object_update_new(report, json_pack("{ss si so ss ss ss ss sf}", "format",
                                             "tilegrad-report", "version", TG_REPORT_VERSION,
                                             "trace", tg_json_of_bytes(trace->scanner.path),
                                             "hardware", tg_string_at(trace->header, "hardware"),
                                             "scheduler", tg_string_at(trace->header, "scheduler"),
                                             "cpu", tg_string_at(trace->header, "cpu"), "gpus",
                                             tg_string_at(trace->header, "gpus"), "dropped_events",
                                             trace->dropped_events));
    json_t *setup = json_object_get(trace->header, "setup");
    if (json_is_object(setup)) json_object_set(report, "setup", setup);
    add_headline(analysis, report);
    add_steps(analysis, report);
    add_workers(analysis, report);
    add_devices(analysis, peak_gflops, report);
    add_program(analysis, report);
    tg_add_totals(analysis, peak_gflops, report);
    add_transfers(analysis, report);
    add_memory(analysis, report);
    tg_add_losses(analysis, report);
    add_critical_path(analysis, report);
}
