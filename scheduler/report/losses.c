/* Puts the root causes of idle time into words. A loss is idle time divided by the number of
 * workers, which is what the step would gain without it. So the losses and the mean busy time
 * add up to the step. */
#include "scheduler/report/document.h"

/* Below this, the few microseconds that StarPU needs for a task begin to show. */
#define SMALL_TASK_MS 0.3

static json_t *loss(const char *kind, json_t *what, const char *advice) {
    return json_pack("{ss so ss}", "kind", kind, "what", what, "advice", advice);
}

/* Finds the name of task that kept others waiting longest, and returns the task of that name
 * which did so most. Sets `share` to the name's part of the whole serial loss. */
static const tg_traced_task *worst_task(const tg_analysis *analysis, double *share) {
    tg_trace *trace = analysis->trace;
    const tg_traced_task *tasks = trace->tasks.items;
    double *by_name = TG_NEW(&trace->arena, double, trace->texts.count);
    for (int t = 0; t < trace->tasks.count; t++)
        by_name[tasks[t].whole.op] += analysis->idled_by[t];
    int worst = 0;
    for (int t = 1; t < trace->tasks.count; t++) {
        bool is_namesake = tasks[t].whole.op == tasks[worst].whole.op;
        if (is_namesake ? analysis->idled_by[t] > analysis->idled_by[worst]
                        : by_name[tasks[t].whole.op] > by_name[tasks[worst].whole.op])
            worst = t;
    }
    *share = by_name[tasks[worst].whole.op] / analysis->losses[TG_LOSS_SERIAL];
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
                          100 * share, name, *module ? " in " : "", module),
             "a larger --batch, --split to cut the work into more parts, or fewer workers.");
    json_object_set_new(described, "task", json_string(name));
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
                             tg_format_ms(tg_number_at(link, "exposed_ms")).text),
                "a larger --batch, so that there is more to compute per byte, or fewer devices.");
}

static json_t *submission_loss(const tg_analysis *analysis) {
    static const struct {
        const char *doing, *advice;
    } causes[TG_ACTIVITY_COUNT] = {
        [TG_RECORDING] =
            {"recording ops or doing work of its own, such as loading data",
             "a larger --batch; in your own loop, read each step's results one step later."},
        [TG_CAPTURING] = {"matching the graph with its plan",
                          "a larger --batch, or a model with fewer and larger ops."},
        [TG_PLANNING] =
            {"planning",
             "keeping every shape the same from step to step, so that one plan serves."},
        [TG_WAITING] = {"waking up from waiting for a result",
                        "reading each step's results one step later, or one worker fewer, which "
                        "leaves the program a core."},
        [TG_TRACING] = {"writing this trace",
                        "a file on a faster disk; the run does not lose this without --trace."}};
    tg_activity worst = TG_RECORDING;
    for (tg_activity activity = 0; (int)activity < TG_ACTIVITY_COUNT; activity++)
        if (analysis->lost_during[activity] > analysis->lost_during[worst]) worst = activity;
    return loss(
        "submission",
        json_sprintf(
            "Late submission: the workers ran out of tasks, mostly while the program was %s.",
            causes[worst].doing),
        causes[worst].advice);
}

static json_t *overhead_loss(const json_t *report, double milliseconds) {
    double mean = tg_number_at(report, "mean_task_ms");
    tg_short_text cost = tg_format_ms(milliseconds * tg_number_at(report, "used_workers") /
                                      tg_number_at(report, "tasks"));
    if (mean < SMALL_TASK_MS)
        return loss("small_tasks",
                    json_sprintf("Tasks are too small: they run for %s on average, and submitting "
                                 "and starting each costs another %s.",
                                 tg_format_ms(mean).text, cost.text),
                    "a larger --batch or fewer workers, and neither --no-fusion nor --split.");
    return loss("overhead",
                json_sprintf("Runtime overhead: tasks that could have run did not start at once, "
                             "which costs %s for each.",
                             cost.text),
                "cores that nothing else uses, one worker fewer, or another --sched.");
}

static json_t *describe(const tg_analysis *analysis, const json_t *report, tg_loss_kind kind,
                        double milliseconds) {
    bool is_our_policy = strcmp(tg_string_at(report, "scheduler"), "tilegrad") == 0;
    switch (kind) {
    case TG_LOSS_SERIAL: return serial_loss(analysis);
    case TG_LOSS_TRANSFERS: return transfer_loss(report);
    case TG_LOSS_SUBMISSION: return submission_loss(analysis);
    case TG_LOSS_OVERHEAD: return overhead_loss(report, milliseconds);
    case TG_LOSS_SCHEDULING:
        return loss(
            "scheduling",
            json_string("Scheduling: workers were idle while ready tasks waited for a busy one."),
            is_our_policy ? "cores that nothing else uses, or --sched eager, which has one queue."
                          : "--sched tilegrad, whose idle workers take the tasks of busy ones.");
    default:
        return loss(
            "reuse",
            json_string("Buffer reuse: tasks had their inputs, but waited for others to finish "
                        "with the memory of their results."),
            is_our_policy
                ? "fewer parts, so that fewer buffers pass between workers."
                : "--sched tilegrad, which keeps to the order that the buffers were planned for.");
    }
}

void tg_add_losses(const tg_analysis *analysis, json_t *report) {
    json_t *losses = tg_add_list(report, "losses");
    for (tg_loss_kind kind = 0; kind < TG_LOSS_KINDS; kind++) {
        if (analysis->losses[kind] <= 0) continue;
        double milliseconds =
            tg_ms_per_step(analysis, analysis->losses[kind]) / analysis->used_workers;
        json_t *described = describe(analysis, report, kind, milliseconds);
        json_object_set_new(described, "ms", json_real(milliseconds));
        json_object_set_new(described, "share",
                            tg_ratio(milliseconds, tg_number_at(report, "step_ms")));
        json_array_append_new(losses, described);
    }
    tg_sort_by(losses, "ms");
}
