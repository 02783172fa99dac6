/* Puts the root causes of idle time into words. A loss is the mean worker's idle time, which is
 * what the step would gain without it. So the losses and the mean busy time add up to the step. */
#include "scheduler/report/document.h"

#include <inttypes.h>

/* Below this, the few microseconds that StarPU needs for a task begin to show. */
#define SMALL_TASK_MS 0.3

/* Of the two causes of imbalance, one under this part of the other goes unmentioned. */
#define MINOR_CAUSE 0.1

/* The idle devices are named up to this many. */
enum { MOST_NAMED = 4 };

static json_t *loss(const char *kind, json_t *what) {
    return json_pack("{ss so}", "kind", kind, "what", what);
}

/* Finds the name of task that kept others waiting longest, and returns the task of that name
 * which did so most. Sets `share` to the name's part of all such waiting. */
static const tg_traced_task *worst_task(const tg_analysis *analysis, double *share) {
    tg_trace *trace = analysis->trace;
    const tg_traced_task *tasks = trace->tasks.items;
    double *by_name = TG_NEW(&trace->arena, double, trace->texts.count);
    double waiting = 0;
    for (int t = 0; t < trace->tasks.count; t++) {
        by_name[tasks[t].whole.op] += analysis->idled_by[t];
        waiting += analysis->idled_by[t];
    }
    int worst = 0;
    for (int t = 1; t < trace->tasks.count; t++) {
        bool is_namesake = tasks[t].whole.op == tasks[worst].whole.op;
        if (is_namesake ? analysis->idled_by[t] > analysis->idled_by[worst]
                        : by_name[tasks[t].whole.op] > by_name[tasks[worst].whole.op])
            worst = t;
    }
    *share = by_name[tasks[worst].whole.op] / waiting;
    return &tasks[worst];
}

static json_t *serial_loss(const tg_analysis *analysis) {
    double share;
    const tg_traced_task *task = worst_task(analysis, &share);
    const char *name = tg_text_at(analysis->trace, task->whole.op);
    const char *module = tg_text_at(analysis->trace, task->whole.module);
    json_t *described =
        loss("serial",
             json_sprintf("Serial work: workers had nothing to do until others finished. %.0f%% of "
                          "that was spent waiting for \"%s\"%s%s.",
                          100 * share, name, *module ? " in " : "", module));
    json_object_set_new(described, "task", json_string(name));
    return described;
}

/* Takes `text`, and returns it with `more` after it. */
static json_t *extend(json_t *text, json_t *more) {
    json_t *both = text && more
                       ? json_sprintf("%s%s", json_string_value(text), json_string_value(more))
                       : NULL;
    json_decref(text);
    json_decref(more);
    return both;
}

static json_t *name_idle_devices(const tg_analysis *analysis) {
    const tg_trace *trace = analysis->trace;
    json_t *text = json_string(" No task ran on ");
    int count = 0;
    for (int d = 0; d < trace->devices.count; d++) {
        const tg_device_time *device = &analysis->devices[d];
        if (device->is_used || analysis->classes[device->class_index].weight == 0) continue;
        if (++count <= MOST_NAMED)
            text = extend(text, json_sprintf("%s%s", count > 1 ? ", " : "",
                                             tg_text_at(trace, trace->devices.items[d].name)));
    }
    if (count > MOST_NAMED) text = extend(text, json_sprintf(" and %d more", count - MOST_NAMED));
    return extend(
        text, json_sprintf(", which %s %.1f%% of the machine's speed.", count > 1 ? "have" : "has",
                           100 - 100 * (double)analysis->used_weight / (double)analysis->weight));
}

static json_t *name_extremes(const tg_analysis *analysis) {
    const tg_trace *trace = analysis->trace;
    const tg_uneven_step *step = &analysis->most_uneven;
    return json_sprintf(" In step %" PRId64 ", %s had tasks for %s, and %s for %s.", step->number,
                        tg_text_at(trace, trace->workers.items[step->busiest].name),
                        tg_format_ms(step->most / 1e3).text,
                        tg_text_at(trace, trace->workers.items[step->idlest].name),
                        tg_format_ms(step->least / 1e3).text);
}

static json_t *imbalance_loss(const tg_analysis *analysis) {
    double idle = analysis->lost_to_idle_devices;
    double uneven = analysis->losses[TG_LOSS_IMBALANCE] - idle;
    json_t *what = json_string("Imbalance: the work was shared unevenly.");
    if (uneven > MINOR_CAUSE * idle) what = extend(what, name_extremes(analysis));
    if (idle > MINOR_CAUSE * uneven) what = extend(what, name_idle_devices(analysis));
    json_t *described = loss("imbalance", what);
    json_object_set_new(described, "idle_devices_ms", json_real(tg_ms_per_step(analysis, idle)));
    return described;
}

static json_t *transfer_loss(const json_t *report) {
    const json_t *link = json_array_get(json_object_get(report, "transfers"), 0);
    return loss("transfers",
                json_sprintf("Slow transfers: tasks waited for their data. From %s to %s, %s took "
                             "%s, of which %s was not hidden by computing.",
                             tg_string_at(link, "from"), tg_string_at(link, "to"),
                             tg_format_bytes(tg_number_at(link, "bytes")).text,
                             tg_format_ms(tg_number_at(link, "ms")).text,
                             tg_format_ms(tg_number_at(link, "exposed_ms")).text));
}

static json_t *allocation_loss(const tg_analysis *analysis) {
    tg_trace *trace = analysis->trace;
    double *times = TG_NEW(&trace->arena, double, trace->texts.count);
    double calls = 0;
    int worst = trace->allocations.items[0].memory;
    for (int a = 0; a < trace->allocations.count; a++) {
        const tg_allocation *call = &trace->allocations.items[a];
        calls += tg_share_in_window(analysis, call->span);
        times[call->memory] += tg_overlap(call->span, analysis->window);
        if (times[call->memory] > times[worst]) worst = call->memory;
    }
    return loss("allocation",
                json_sprintf("Allocation: tasks waited while memory was allocated, freed or "
                             "compacted, most of all that of %s. A step makes %.0f such calls.",
                             tg_text_at(trace, worst), calls / tg_steps_analysed(analysis)));
}

static json_t *submission_loss(const tg_analysis *analysis) {
    static const char *const causes[TG_ACTIVITY_COUNT] = {
        [TG_RECORDING] = "recording ops or doing work of its own, such as loading data",
        [TG_CAPTURING] = "matching the graph with its plan",
        [TG_PLANNING] = "planning, which it does for each new graph or shape",
        [TG_WAITING] = "waking up from waiting for a result",
        [TG_TRACING] = "writing this trace"};
    tg_activity worst = TG_RECORDING;
    for (tg_activity activity = 0; (int)activity < TG_ACTIVITY_COUNT; activity++)
        if (analysis->lost_during[activity] > analysis->lost_during[worst]) worst = activity;
    return loss(
        "submission",
        json_sprintf(
            "Late submission: the workers ran out of tasks, mostly while the program was %s.",
            causes[worst]));
}

static json_t *overhead_loss(const tg_analysis *analysis, const json_t *report) {
    const tg_trace *trace = analysis->trace;
    double tasks_per_worker = 0;
    for (int t = 0; t < trace->tasks.count; t++)
        tasks_per_worker += tg_share_in_window(analysis, trace->tasks.items[t].span) *
                            (double)tg_weight_of_worker(analysis, trace->tasks.items[t].worker) /
                            (double)analysis->used_weight;
    double mean = tg_number_at(report, "mean_task_ms");
    tg_short_text cost = tg_format_ms(analysis->losses[TG_LOSS_OVERHEAD] / tasks_per_worker / 1e3);
    if (mean < SMALL_TASK_MS)
        return loss("small_tasks",
                    json_sprintf("Tasks are too small: they run for %s on average, and submitting "
                                 "and starting each costs another %s.",
                                 tg_format_ms(mean).text, cost.text));
    return loss("overhead",
                json_sprintf("Runtime overhead: tasks that could have run did not start at once, "
                             "which costs %s for each.",
                             cost.text));
}

static json_t *describe(const tg_analysis *analysis, const json_t *report, tg_loss_kind kind) {
    switch (kind) {
    case TG_LOSS_SERIAL: return serial_loss(analysis);
    case TG_LOSS_IMBALANCE: return imbalance_loss(analysis);
    case TG_LOSS_TRANSFERS: return transfer_loss(report);
    case TG_LOSS_ALLOCATION: return allocation_loss(analysis);
    case TG_LOSS_SUBMISSION: return submission_loss(analysis);
    case TG_LOSS_OVERHEAD: return overhead_loss(analysis, report);
    case TG_LOSS_SCHEDULING:
        return loss(
            "scheduling",
            json_string("Scheduling: workers were idle while ready tasks waited for a busy one."));
    default:
        return loss(
            "reuse",
            json_string("Buffer reuse: tasks had their inputs, but waited for others to finish "
                        "with the memory of their results."));
    }
}

void tg_add_losses(const tg_analysis *analysis, json_t *report) {
    json_t *losses = tg_add_list(report, "losses");
    for (tg_loss_kind kind = 0; kind < TG_LOSS_KINDS; kind++) {
        if (analysis->losses[kind] <= 0) continue;
        double milliseconds = tg_ms_per_step(analysis, analysis->losses[kind]);
        if (json_array_append_new(losses, describe(analysis, report, kind)) != 0) continue;
        json_t *described = json_array_get(losses, json_array_size(losses) - 1);
        json_object_set_new(described, "advice", tg_advise(analysis, report, kind));
        json_object_set_new(described, "ms", json_real(milliseconds));
        json_object_set_new(described, "share",
                            tg_ratio(milliseconds, tg_number_at(report, "step_ms")));
    }
    tg_sort_by(losses, "ms");
}
