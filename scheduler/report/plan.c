/* The report on a plan, which has predictions where a trace has measurements. */
#include "runtime/api/inspect/text.h"
#include "runtime/api/prepared.h"
#include "runtime/api/rehearsal.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/planner/forecast/forecast.h"
#include "scheduler/report/document.h"
#include "scheduler/report/plan_edges.h"
#include "scheduler/report/report.h"
#include "scheduler/report/sizing.h"
#include "scheduler/report/table.h"
#include "scheduler/trace/dependencies.h"

#include <stdlib.h>

enum { ROWS_SHOWN = 24 };

static json_t *describe_task(const tg_plan *plan, int t, const tg_access_history *history) {
    const tg_plan_task *task = &plan->tasks[t];
    tg_planned_kernel longest = tg_main_kernel(plan, task);
    tg_kernel_tile tile = tg_result_tile(&longest);
    json_t *described =
        json_pack("{si so so ss ss ss so sf sf}", "id", t, "name", tg_json_of_bytes(task->name),
                  "module", tg_json_of_bytes(longest.first->label), "phase",
                  tg_phase_name(task->phase), "tile", tg_tile_name(&tile).text, "device",
                  tg_device_name(&tg_this_machine()->devices[task->device]).text, "worker",
                  task->worker < 0 ? json_string(task->worker == TG_ALL_CORES ? "all" : "any")
                                   : json_integer(task->worker),
                  "start_ms", task->start * 1e3, "ms", task->duration * 1e3);
    json_t *after[] = {tg_add_list(described, "after"), tg_add_list(described, "after_reuse")};
    for (size_t d = 0; d < history->found.count; d++)
        json_array_append_new(after[history->found.items[d].is_reuse],
                              json_integer(history->found.items[d].task));
    return described;
}

static void add_tasks(const tg_plan *plan, json_t *report) {
    json_t *tasks = tg_add_list(report, "task_list");
    tg_access_history history = {0};
    TG_ARRAY(const void *) buffers = {0};
    bool has_memory = TG_RESERVE(buffers, (size_t)plan->slot_count);
    for (int s = 0; s < plan->slot_count && has_memory; s++) buffers.items[s] = &plan->slots[s];
    for (int t = 0; t < plan->task_count && has_memory; t++) {
        has_memory = tg_access_history_add(&history, t, &plan->tasks[t], buffers.items);
        json_array_append_new(tasks, describe_task(plan, t, &history));
    }
    tg_access_history_free(&history);
    free(buffers.items);
}

static void add_devices(const tg_plan *plan, const tg_forecast *forecast, json_t *report) {
    const tg_machine *machine = tg_this_machine();
    json_t *devices = tg_add_list(report, "devices");
    for (int d = 0; d < machine->device_count; d++) {
        const tg_device *device = &machine->devices[d];
        int tasks = 0;
        for (int t = 0; t < plan->task_count; t++) tasks += plan->tasks[t].device == d;
        json_array_append_new(devices,
                              json_pack("{ss si si so sI sI}", "name", tg_device_name(device).text,
                                        "workers", device->workers, "tasks", tasks, "busy_share",
                                        tg_ratio(tg_work_in_forecast(forecast, plan, machine, d),
                                                 forecast->step * device->workers),
                                        "peak_bytes", (json_int_t)plan->peak_bytes[d],
                                        "memory_bytes", (json_int_t)device->memory));
    }
}

static void add_verdict(const tg_memory_verdict *verdict, json_t *report) {
    json_object_set_new(report, "fits", json_boolean(tg_fits(verdict)));
    if (verdict->gpu.needed > 0)
        json_object_set_new(report, "needed_gpu_bytes", json_integer(verdict->gpu.needed));
    if (verdict->host.needed > 0)
        json_object_set_new(report, "needed_host_bytes", json_integer(verdict->host.needed));
}

/* Adds the kernel to the tiling table. Kernels of one op share a row if their tiles and results
 * have the same shapes, and all of an op's shared launches have one row. */
static void add_kernel(const tg_planned_kernel *kernel, json_t *by_key, json_t *rows) {
    tg_kernel_tile tile = tg_result_tile(kernel);
    json_t *row =
        json_pack("{so ss ss}", "op", tg_json_of_bytes(tg_kernel_name(kernel).text), "result",
                  tg_format_shape(tile.whole).text, "tile", tg_format_shape(tile.shape).text);
    if (kernel->first->calls_in_launch > 0) {
        json_object_set_new(row, "result", json_string("several"));
        json_object_set_new(row, "tile", json_string("one launch"));
    }
    char *key = json_dumps(row, 0);
    if (!key) tg_raise_out_of_memory();
    if (!json_object_get(by_key, key)) {
        json_object_set(by_key, key, row);
        json_array_append(rows, row);
    }
    tg_add_to(json_object_get(by_key, key), "kernels", 1);
    tg_add_to(json_object_get(by_key, key), "ms", kernel->time * 1e3);
    json_decref(row);
    free(key);
}

static void add_tiling(const tg_plan *plan, json_t *report) {
    json_t *rows = tg_add_list(report, "tiling");
    json_t *by_key = json_object();
    int count = 0;
    for (int t = 0; t < plan->task_count; t++)
        for (tg_planned_kernel kernel = {0}; tg_next_kernel(plan, &plan->tasks[t], &kernel);
             count++)
            add_kernel(&kernel, by_key, rows);
    json_decref(by_key);
    tg_sort_by(rows, "ms");
    json_object_set_new(report, "kernels", json_integer(count));
}

static void print_plan(const json_t *report, FILE *out) {
    static const tg_column devices[] = {{"name", "device", TG_CELL_TEXT},
                                        {"workers", "workers", TG_CELL_COUNT},
                                        {"tasks", "tasks", TG_CELL_COUNT},
                                        {"busy_share", "busy", TG_CELL_SHARE},
                                        {0}};
    static const tg_column tiling[] = {
        {"op", "op", TG_CELL_TEXT},        {"result", "result", TG_CELL_TEXT},
        {"tile", "tile", TG_CELL_TEXT},    {"kernels", "kernels", TG_CELL_COUNT},
        {"ms", "predicted", TG_CELL_TIME}, {0}};
    static const tg_column tasks[] = {{"start_ms", "start", TG_CELL_TIME},
                                      {"ms", "predicted", TG_CELL_TIME},
                                      {"device", "device", TG_CELL_TEXT},
                                      {"worker", "worker", TG_CELL_COUNT},
                                      {"module", "module", TG_CELL_TEXT},
                                      {"name", "task", TG_CELL_TEXT},
                                      {0}};
    fprintf(out, "Predicted step  %s, by the cost model of this %s hardware\n",
            tg_format_ms(tg_number_at(report, "step_ms")).text, tg_string_at(report, "hardware"));
    tg_print_sizing(report, out);
    fprintf(out, "Tasks           %.0f, with %.0f kernels and %.0f ops recomputed\n",
            tg_number_at(report, "tasks"), tg_number_at(report, "kernels"),
            tg_number_at(report, "recomputed_ops"));
    if (tg_number_at(report, "offloaded_bytes") > 0)
        fprintf(out, "Offloaded       %s to the host, with %s of waiting\n",
                tg_format_bytes(tg_number_at(report, "offloaded_bytes")).text,
                tg_format_ms(tg_number_at(report, "offload_wait_ms")).text);
    if (!json_is_true(json_object_get(report, "fits")))
        fputs(
            "Even this, the smallest plan found, does not fit in memory: train would refuse it.\n",
            out);
    tg_print_table(out, "Placement", devices, json_object_get(report, "devices"), SIZE_MAX);
    tg_print_memory_by_kind(report, out);
    tg_print_table(out, "Tiling", tiling, json_object_get(report, "tiling"), ROWS_SHOWN);
    tg_print_table(out, "Tasks in order", tasks, json_object_get(report, "task_list"), ROWS_SHOWN);
}

static void draw_task(const json_t *task, FILE *out) {
    static const char *const lines[] = {"name", "module", "tile", "device"};
    static const char *const colors[] = {[TG_PHASE_FORWARD] = "#8fbdf0",
                                         [TG_PHASE_BACKWARD] = "#f5bd78",
                                         [TG_PHASE_OPTIMIZER] = "#92d3a9"};
    tg_phase phase = TG_PHASE_OPTIMIZER;
    while (phase > 0 && strcmp(tg_phase_name(phase), tg_string_at(task, "phase")) != 0) phase--;
    fprintf(out, "    t%.0f [fillcolor=\"%s\", label=\"", tg_number_at(task, "id"), colors[phase]);
    for (size_t l = 0; l < sizeof lines / sizeof *lines; l++) {
        fputs(l > 0 && *tg_string_at(task, lines[l]) ? "\\n" : "", out);
        tg_write_dot_text(out, tg_string_at(task, lines[l]));
    }
    fprintf(out, ", %s\"];\n", tg_format_ms(tg_number_at(task, "ms")).text);
}

static void draw_plan(const json_t *report, const char *path) {
    FILE *out = tg_open_result(path, TG_OUTPUT_GRAPH);
    if (!out) return;
    fputs("digraph tilegrad {\n    node [shape=box, style=filled];\n", out);
    size_t index;
    const json_t *task;
    json_array_foreach(json_object_get(report, "task_list"), index, task) {
        draw_task(task, out);
        tg_draw_edges(report, task, out);
    }
    fputs("}\n", out);
    tg_close_result(out, path);
}

tg_status tg_report_plan(const tg_prepared_plan *prepared, const tg_workload *workload, bool json,
                         const char *dot, FILE *out) {
    const tg_plan *plan = prepared->plan;
    tg_forecast forecast = tg_forecast_of(plan, tg_this_machine());
    json_t *report = json_pack(
        "{ss si ss sf si sI si si si sI sf}", "format", "tilegrad-plan", "version",
        TG_REPORT_VERSION, "hardware", tg_hardware_kind(), "step_ms", forecast.step * 1e3, "tasks",
        plan->task_count, "micro_batches", (json_int_t)tg_max64(plan->micro_batches, 1),
        "recomputed_ops", plan->recomputed_nodes, "teams", plan->tp_groups, "team_size",
        plan->tp_group_size, "offloaded_bytes", (json_int_t)plan->offloaded_bytes,
        "offload_wait_ms", forecast.stall * 1e3);
    if (!report) return tg_raise_out_of_memory();
    tg_scope scope = tg_scope_begin();
    tg_add_setup(report);
    json_object_set_new(report, "task_parallel", json_boolean(plan->is_task_parallel));
    tg_memory_verdict verdict =
        workload && workload->rehearsal ? workload->rehearsal->verdict : tg_judge_loop(prepared);
    tg_planned_work work = tg_work_of_loop(prepared);
    add_verdict(&verdict, report);
    add_devices(plan, &forecast, report);
    tg_add_sizing(&work, workload, report);
    add_tiling(plan, report);
    add_tasks(plan, report);
    if (json || dot) tg_add_edge_tiles(plan, &prepared->steady.graph, report);
    if (dot && tg_error() == TG_OK) draw_plan(report, dot);
    if (tg_error() == TG_OK) (json ? tg_print_json : print_plan)(report, out);
    json_decref(report);
    /* The refusal goes to another stream, and should be the last thing on a terminal. */
    fflush(out);
    tg_raise_unless_fits(&verdict);
    return tg_scope_pass(scope);
}
