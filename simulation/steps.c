/* A simulation traces its steady steps, and its figures are those of the report on that trace. */
#include "simulation/steps.h"

#include "io/file.h"
#include "runtime/api/prepared.h"
#include "runtime/exec/replay.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/planner/forecast/forecast.h"
#include "scheduler/report/document.h"
#include "scheduler/report/sizing.h"
#include "scheduler/report/table.h"
#include "simulation/assumed.h"
#include "simulation/effort.h"

#include <sys/mman.h>
#include <unistd.h>

/* The first step also makes the weights, and the second allocates for the steady plan. A report
 * then leaves out the first step of its trace. */
enum { FIRST_TRACED = 3 };

static struct {
    int trace; /* in memory, since the user's may be a pipe that cannot be read back */
    char path[32];
    FILE *users_trace;
    void (*write_replay)(tg_replay *replay);
} tracing;

/* What the plans of the latest step say, summed over its graphs or, for peaks, the largest. */
static struct {
    int64_t step;
    double flops;
    double predicted;
    int64_t micro_batches;
    int64_t recomputed_ops;
    int64_t peak_bytes[TG_MAX_OWN_DEVICES];
    tg_plan *longest; /* with a reference */
} planned;

static struct {
    uint64_t identity; /* of its plan */
    double step;
} latest_forecast;

/* Steady steps replay one plan, whose forecast is made once. */
static double forecast_step_of(const tg_plan *plan) {
    if (latest_forecast.step == 0 || latest_forecast.identity != plan->identity) {
        latest_forecast.identity = plan->identity;
        latest_forecast.step = tg_forecast_of(plan, tg_this_machine()).step;
    }
    return latest_forecast.step;
}

static void forget_plans_locked(void) {
    tg_plan_unref(planned.longest);
    memset(&planned, 0, sizeof planned);
}

void tg_note_plan(const tg_graph *graph, tg_plan *plan) {
    if (planned.step != tg_current_observer.step) forget_plans_locked();
    planned.step = tg_current_observer.step;
    if (!planned.longest || plan->duration > planned.longest->duration) {
        plan->references++;
        tg_plan_unref(planned.longest);
        planned.longest = plan;
    }
    planned.flops += tg_product_flops(graph);
    planned.predicted += forecast_step_of(plan);
    planned.micro_batches = tg_max64(planned.micro_batches, plan->micro_batches);
    planned.recomputed_ops += plan->recomputed_nodes;
    for (int d = 0; d < tg_this_machine()->device_count; d++)
        planned.peak_bytes[d] = tg_max64(planned.peak_bytes[d], plan->peak_bytes[d]);
}

void tg_begin_simulations_trace(void) {
    const char *users = tg_assumed()->options.trace;
    if (users) tracing.users_trace = tg_open_result(users, TG_OUTPUT_TRACE);
    tracing.trace = memfd_create("trace", MFD_CLOEXEC);
    snprintf(tracing.path, sizeof tracing.path, "/proc/self/fd/%d", tracing.trace);
    if (tracing.trace < 0)
        tg_raise_errno("make", "a trace in memory");
    else if (tg_trace_begin(tracing.path) == TG_OK)
        tracing.write_replay = tg_current_observer.finished;
}

bool tg_simulation_has_step(int64_t step) {
    const tg_simulation_options *options = &tg_assumed()->options;
    int64_t last_traced = FIRST_TRACED + options->steps;
    if (step > last_traced + 1) return false;
    if (step == FIRST_TRACED) tg_begin_simulations_trace();
    /* One more step follows untraced, so that the last shares the workers as the others do. */
    if (step > last_traced)
        tg_current_observer.finished = NULL;
    else
        tg_trace_step(step);
    tg_graph_lock();
    forget_plans_locked();
    tg_graph_unlock();
    return tg_error() == TG_OK;
}

static void copy_trace(const char *path) {
    tg_bytes trace;
    if (tg_error() == TG_OK && tg_file_map(tracing.path, &trace) == TG_OK) {
        fwrite(trace.data, 1, trace.size, tracing.users_trace);
        tg_file_unmap(&trace);
    }
    tg_close_result(tracing.users_trace, path);
}

static const json_t *named(const json_t *list, const char *name) {
    size_t index;
    const json_t *item;
    json_array_foreach(list, index, item) {
        if (strcmp(tg_string_at(item, "name"), name) == 0) return item;
    }
    return NULL;
}

static json_t *describe_device(int d, const json_t *report) {
    const tg_device *device = &tg_this_machine()->devices[d];
    const tg_hardware *hardware = &tg_assumed()->hardware;
    bool is_cpu = device->kind == TG_DEVICE_CPU;
    tg_short_text name = tg_device_name(device);
    const json_t *time = named(json_object_get(report, "devices"), name.text);
    const json_t *memory = named(json_object_get(report, "memory"), is_cpu ? "host" : name.text);
    return json_pack(
        "{ss ss si so sf sI sI sI}", "name", name.text, "model",
        is_cpu ? hardware->cpu.name : hardware->gpus[device->index].name, "workers",
        device->workers, "busy_share",
        tg_ratio(tg_number_at(time, "work_ms"), tg_number_at(report, "step_ms") * device->workers),
        "gflops", tg_number_at(time, "gflops"), "peak_bytes",
        (json_int_t)tg_number_at(memory, "peak_bytes"), "planned_bytes",
        (json_int_t)planned.peak_bytes[d], "memory_bytes", (json_int_t)device->memory);
}

static json_t *summarize(json_t *report, const tg_prepared_plan *prepared,
                         const tg_workload *workload) {
    static const char *const taken[] = {"scheduler",      "step_ms",
                                        "lower_bound_ms", "critical_path_ms",
                                        "work_ms",        "transferred_bytes",
                                        "tasks",          "steps",
                                        "losses",         "setup",
                                        "chain_ms",       "free_lower_bound_ms"};
    json_t *summary =
        json_pack("{ss si ss ss}", "format", "tilegrad-simulation", "version", TG_REPORT_VERSION,
                  "hardware", tg_hardware_kind(), "machine", tg_assumed()->hardware.name);
    for (int k = 0; k < TG_COUNT_OF(taken); k++)
        json_object_set(summary, taken[k], json_object_get(report, taken[k]));
    const json_t *host = named(json_object_get(report, "memory"), "host");
    json_object_update_new(
        summary, json_pack("{sf sf so sI sI sI}", "predicted_ms", planned.predicted * 1e3, "flops",
                           planned.flops, "gflops",
                           tg_ratio(planned.flops / 1e6, tg_number_at(report, "step_ms")),
                           "micro_batches", (json_int_t)tg_max64(planned.micro_batches, 1),
                           "recomputed_ops", (json_int_t)planned.recomputed_ops,
                           "host_allocated_bytes", (json_int_t)tg_number_at(host, "peak_bytes")));
    json_t *devices = tg_add_list(summary, "devices");
    for (int d = 0; d < tg_this_machine()->device_count; d++)
        json_array_append_new(devices, describe_device(d, report));
    tg_planned_work work = prepared ? tg_work_of_loop(prepared)
                                    : (tg_planned_work){.count = 1, .plans = {planned.longest}};
    if (work.plans[0]) tg_add_sizing(&work, workload, summary);
    return summary;
}

static tg_short_text time_at(const json_t *summary, const char *key) {
    return tg_format_ms(tg_number_at(summary, key));
}

static void print_summary(const json_t *summary, FILE *out) {
    static const tg_column devices[] = {{"name", "device", TG_CELL_TEXT},
                                        {"model", "model", TG_CELL_TEXT},
                                        {"workers", "workers", TG_CELL_COUNT},
                                        {"busy_share", "busy", TG_CELL_SHARE},
                                        {"peak_bytes", "peak memory", TG_CELL_BYTES},
                                        {"memory_bytes", "limit", TG_CELL_BYTES},
                                        {0}};
    tg_print_paragraph(out, 16, "Machine         %s, simulated, under the policy %s",
                       tg_string_at(summary, "machine"), tg_string_at(summary, "scheduler"));
    fprintf(out, "Step            %s, the mean of %.0f; the planner predicted %s\n",
            time_at(summary, "step_ms").text,
            tg_number_at(json_object_get(summary, "steps"), "count"),
            time_at(summary, "predicted_ms").text);
    tg_print_sizing(summary, out);
    tg_print_bound(summary, 16, out);
    fprintf(out, "Products        %.4g TFLOP a step, at %.4g TFLOP/s\n",
            tg_number_at(summary, "flops") / 1e12, tg_number_at(summary, "gflops") / 1e3);
    double micro_batches = tg_number_at(summary, "micro_batches");
    fprintf(out, "Tasks           %.0f, in %.0f micro-batch%s, with %.0f ops recomputed\n",
            tg_number_at(summary, "tasks"), micro_batches, micro_batches == 1 ? "" : "es",
            tg_number_at(summary, "recomputed_ops"));
    fprintf(out, "Transferred     %s a step\n",
            tg_format_bytes(tg_number_at(summary, "transferred_bytes")).text);
    tg_print_table(out, "Devices", devices, json_object_get(summary, "devices"), SIZE_MAX);
    tg_print_memory_by_kind(summary, out);
}

tg_status tg_report_simulation(const tg_prepared_plan *prepared, const tg_workload *workload,
                               bool json, FILE *out) {
    tg_current_observer.finished = tracing.write_replay;
    tg_trace_end();
    if (tracing.users_trace) copy_trace(tg_assumed()->options.trace);
    json_t *report = tg_error() == TG_OK ? tg_report_on(tracing.path) : NULL;
    json_t *summary = report ? summarize(report, prepared, workload) : NULL;
    if (report && !summary) tg_raise_out_of_memory();
    if (tg_error() == TG_OK) (json ? tg_print_json : print_summary)(summary, out);
    tg_graph_lock();
    forget_plans_locked();
    tg_graph_unlock();
    json_decref(summary);
    json_decref(report);
    if (tracing.write_replay) close(tracing.trace);
    return tg_error();
}
