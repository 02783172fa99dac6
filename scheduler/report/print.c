/* Reports and comparisons as text. */
#include "scheduler/report/document.h"
#include "scheduler/report/table.h"

enum { LOSSES_SHOWN = 3, ROWS_SHOWN = 12, WORKERS_SHOWN = 256, VERDICT_INDENT = 15 };

/* The bound under free placement is shown only if it is under this part of the run's own. */
#define NOTABLY_LOWER 0.95

static tg_short_text time_at(const json_t *object, const char *key) {
    return tg_format_ms(tg_number_at(object, key));
}

static void print_source(const json_t *report, FILE *out) {
    const json_t *steps = json_object_get(report, "steps");
    tg_short_text covered = {"one step"};
    if (tg_number_at(steps, "warm_up") > 0)
        snprintf(covered.text, sizeof covered.text,
                 "steps %.0f to %.0f, after %.0f left out as warm-up", tg_number_at(steps, "first"),
                 tg_number_at(steps, "last"), tg_number_at(steps, "warm_up"));
    tg_print_paragraph(out, 2, "%s: %s hardware, scheduler %s, %s.", tg_string_at(report, "trace"),
                       tg_string_at(report, "hardware"), tg_string_at(report, "scheduler"),
                       covered.text);
    if (strcmp(tg_string_at(report, "hardware"), "emulated") == 0)
        fputs("The GPUs were emulated, so these times say nothing about real ones.\n", out);
    if (tg_number_at(report, "dropped_events") > 0)
        fprintf(out,
                "The trace had no room for %.0f events other than tasks, so causes may be off.\n",
                tg_number_at(report, "dropped_events"));
}

void tg_print_bound(const json_t *report, int indent, FILE *out) {
    tg_print_paragraph(out, indent, "%-*s%s (dependencies %s, work shared among the workers %s)",
                       indent, "Lower bound", time_at(report, "lower_bound_ms").text,
                       time_at(report, "chain_ms").text, time_at(report, "work_ms").text);
    double free_bound = tg_number_at(report, "free_lower_bound_ms");
    if (free_bound > 0 && free_bound < NOTABLY_LOWER * tg_number_at(report, "lower_bound_ms"))
        tg_print_paragraph(out, indent, "%*s%s if tasks could also move to unlike devices", indent,
                           "", tg_format_ms(free_bound).text);
    tg_print_paragraph(out, indent, "%-*s%s, the mean of each step's own", indent, "Critical path",
                       time_at(report, "critical_path_ms").text);
}

static void print_verdict(const json_t *report, FILE *out) {
    const json_t *steps = json_object_get(report, "steps");
    const json_t *op = json_array_get(json_object_get(report, "ops"), 0);
    fprintf(out, "Step time      %s", time_at(report, "step_ms").text);
    if (tg_number_at(steps, "count") > 1)
        fprintf(out, " (median %s, from %s to %s)", time_at(steps, "median_ms").text,
                time_at(steps, "shortest_ms").text, time_at(steps, "longest_ms").text);
    fputc('\n', out);
    tg_print_bound(report, VERDICT_INDENT, out);
    tg_print_paragraph(
        out, VERDICT_INDENT,
        "Busy           %.1f%% of the workers' time, of which \"%s\" takes the most, %.0f%%",
        100 * tg_number_at(report, "busy_share"), tg_string_at(op, "name"),
        100 * tg_number_at(op, "share"));
    size_t index;
    const json_t *device;
    json_array_foreach(json_object_get(report, "devices"), index, device) {
        if (tg_number_at(device, "weight") == 0 && tg_number_at(device, "workers") > 0)
            tg_print_paragraph(
                out, VERDICT_INDENT,
                "Spare cores    %s, which may take none of the GPUs' tasks and so has no weight",
                tg_string_at(device, "name"));
    }

    const json_t *losses = json_object_get(report, "losses");
    fputs(json_array_size(losses) ? "\nLargest losses\n" : "\nNo time was lost.\n", out);
    for (size_t l = 0; l < json_array_size(losses) && l < LOSSES_SHOWN; l++) {
        const json_t *loss = json_array_get(losses, l);
        tg_print_paragraph(out, 5, "  %zu. %s, %.1f%% of the step. %s", l + 1,
                           time_at(loss, "ms").text, 100 * tg_number_at(loss, "share"),
                           tg_string_at(loss, "what"));
        if (*tg_string_at(loss, "advice"))
            tg_print_paragraph(out, 5, "     Try %s", tg_string_at(loss, "advice"));
    }
}

static void print_workers(const json_t *report, FILE *out) {
    tg_column columns[TG_TIME_KINDS + 2] = {{"name", "worker", TG_CELL_TEXT}};
    for (int kind = 0; kind < TG_TIME_KINDS; kind++)
        columns[1 + kind] = (tg_column){tg_time_keys[kind], tg_time_names[kind], TG_CELL_TIME};
    tg_print_table(out, "Each worker's time in a step", columns, json_object_get(report, "workers"),
                   WORKERS_SHOWN);
}

static void print_critical_path(const json_t *report, FILE *out) {
    static const tg_column columns[] = {
        {"start_ms", "start", TG_CELL_TIME}, {"ms", "time", TG_CELL_TIME},
        {"worker", "worker", TG_CELL_TEXT},  {"module", "module", TG_CELL_TEXT},
        {"name", "task", TG_CELL_TEXT},      {0}};
    json_t *path = json_copy(json_object_get(report, "critical_path"));
    bool is_long = json_array_size(path) > ROWS_SHOWN;
    if (is_long) tg_sort_by(path, "ms");
    char title[128];
    snprintf(title, sizeof title, "Critical path: its %.0f tasks in step %.0f, %s",
             tg_number_at(report, "critical_path_tasks"),
             tg_number_at(json_object_get(report, "steps"), "median"),
             is_long ? "the longest first" : "in order");
    tg_print_table(out, title, columns, path, ROWS_SHOWN);
    json_decref(path);
}

static void print_totals(const json_t *report, const char *key, const char *heading, FILE *out) {
    const tg_column columns[] = {{"name", heading, TG_CELL_TEXT},
                                 {"kernels", "kernels", TG_CELL_COUNT},
                                 {"ms", "time", TG_CELL_TIME},
                                 {"share", "share", TG_CELL_SHARE},
                                 {"critical_ms", "critical", TG_CELL_TIME},
                                 {"gflops", "GFLOP/s", TG_CELL_NUMBER},
                                 {"gb_per_s", "GB/s", TG_CELL_NUMBER},
                                 {"utilization", "of peak", TG_CELL_SHARE},
                                 {"predicted_ms", "predicted", TG_CELL_TIME},
                                 {"measured_over_predicted", "ratio", TG_CELL_NUMBER},
                                 {0}};
    char title[96];
    snprintf(title, sizeof title, "Time by %s, summed over the workers; rates are one worker's",
             heading);
    tg_print_table(out, title, columns, json_object_get(report, key), ROWS_SHOWN);
}

void tg_print_report(const json_t *report, FILE *out) {
    static const tg_column devices[] = {{"name", "device", TG_CELL_TEXT},
                                        {"workers", "workers", TG_CELL_COUNT},
                                        {"weight", "weight", TG_CELL_SHARE},
                                        {"busy_ms", "busy", TG_CELL_TIME},
                                        {"gflops", "GFLOP/s", TG_CELL_NUMBER},
                                        {"utilization", "of peak", TG_CELL_SHARE},
                                        {0}};
    static const tg_column program[] = {
        {"name", "activity", TG_CELL_TEXT}, {"ms", "time", TG_CELL_TIME}, {0}};
    static const tg_column transfers[] = {{"from", "from", TG_CELL_TEXT},
                                          {"to", "to", TG_CELL_TEXT},
                                          {"count", "count", TG_CELL_COUNT},
                                          {"bytes", "size", TG_CELL_BYTES},
                                          {"ms", "time", TG_CELL_TIME},
                                          {"hidden_ms", "hidden", TG_CELL_TIME},
                                          {0}};
    static const tg_column memory[] = {{"name", "memory", TG_CELL_TEXT},
                                       {"peak_bytes", "peak", TG_CELL_BYTES},
                                       {"share", "of its size", TG_CELL_SHARE},
                                       {0}};
    print_source(report, out);
    fputc('\n', out);
    print_verdict(report, out);
    print_workers(report, out);
    tg_print_table(out, "Devices", devices, json_object_get(report, "devices"), WORKERS_SHOWN);
    tg_print_table(out, "The submitting thread", program, json_object_get(report, "program"),
                   ROWS_SHOWN);
    print_critical_path(report, out);
    print_totals(report, "ops", "op", out);
    print_totals(report, "modules", "module", out);
    print_totals(report, "phases", "phase", out);
    tg_print_table(out, "Transfers", transfers, json_object_get(report, "transfers"), ROWS_SHOWN);
    tg_print_table(out, "Memory in tiles and workspaces", memory, json_object_get(report, "memory"),
                   WORKERS_SHOWN);
}

static tg_short_text as_change(const json_t *comparison, const char *key) {
    double change = tg_number_at(comparison, key);
    tg_short_text words;
    snprintf(words.text, sizeof words.text, "%.64s %s", tg_format_ms(fabs(change)).text,
             change < 0 ? "less" : "more");
    return words;
}

void tg_print_comparison(const json_t *comparison, FILE *out) {
    static const tg_column settings[] = {{"name", "setting", TG_CELL_TEXT},
                                         {"before", "first", TG_CELL_TEXT},
                                         {"after", "second", TG_CELL_TEXT},
                                         {0}};
    static const tg_column overview[] = {{"trace", "trace", TG_CELL_TEXT},
                                         {"step_ms", "step", TG_CELL_TIME},
                                         {"lower_bound_ms", "lower bound", TG_CELL_TIME},
                                         {"busy_share", "busy", TG_CELL_SHARE},
                                         {"tasks", "tasks", TG_CELL_COUNT},
                                         {"transferred_bytes", "transferred", TG_CELL_BYTES},
                                         {0}};
    static const tg_column changes[] = {
        {"kind", "kind", TG_CELL_TEXT},        {"name", "name", TG_CELL_TEXT},
        {"before_ms", "first", TG_CELL_TIME},  {"after_ms", "second", TG_CELL_TIME},
        {"change_ms", "change", TG_CELL_TIME}, {0}};
    json_t *before = json_object_get(comparison, "before");
    json_t *after = json_object_get(comparison, "after");
    print_source(before, out);
    print_source(after, out);
    fputc('\n', out);
    tg_print_paragraph(
        out, 0, "A step of the second takes %s (%+.1f%%): %s in ops, and %s in waits.",
        as_change(comparison, "change_ms").text,
        100 * tg_number_at(comparison, "change_ms") / tg_number_at(before, "step_ms"),
        as_change(comparison, "ops_change_ms").text, as_change(comparison, "waits_change_ms").text);
    json_t *both = json_pack("[OO]", before, after);
    tg_print_table(out, "Per step", overview, both, 2);
    json_decref(both);
    tg_print_table(out, "What differs in the set-up", settings,
                   json_object_get(comparison, "settings"), ROWS_SHOWN);
    tg_print_table(out, "What accounts for the change, in the mean worker's time", changes,
                   json_object_get(comparison, "changes"), ROWS_SHOWN);
}
