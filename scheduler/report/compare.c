/* Comparing two reports. A step's time is the sum of the mean worker's time in each op and in
 * each kind of wait, so the changes in those parts add up to the change of the step. */
#include "scheduler/report/differences.h"
#include "scheduler/report/document.h"

/* Adds `ms` to one side of the row with this name, and makes that row if `rows` lacks it. */
static void note(json_t *rows, const char *kind, const char *name, const char *side, double ms) {
    if (!json_object_get(rows, name))
        json_object_set_new(rows, name,
                            json_pack("{ss ss sf sf}", "name", name, "kind", kind, "before_ms", 0.0,
                                      "after_ms", 0.0));
    tg_add_to(json_object_get(rows, name), side, ms);
}

static void note_report(const json_t *report, const char *side, json_t *ops, json_t *waits) {
    size_t index;
    const json_t *item;
    json_array_foreach(json_object_get(report, "ops"), index, item) {
        note(ops, "op", tg_string_at(item, "name"), side, tg_number_at(item, "mean_worker_ms"));
    }
    json_array_foreach(json_object_get(report, "workers"), index, item) {
        for (int kind = TG_TIME_BUSY + 1; kind < TG_TIME_KINDS; kind++)
            note(waits, "wait", tg_time_names[kind], side,
                 tg_number_at(item, tg_time_keys[kind]) * tg_number_at(item, "weight"));
    }
}

/* Frees the rows, and returns the sum of their changes. */
static double list_changes(json_t *rows, json_t *changes) {
    double sum = 0;
    const char *name;
    json_t *row;
    json_object_foreach(rows, name, row) {
        double change = tg_number_at(row, "after_ms") - tg_number_at(row, "before_ms");
        json_object_set_new(row, "change_ms", json_real(change));
        if (change != 0) json_array_append(changes, row);
        sum += change;
    }
    json_decref(rows);
    return sum;
}

json_t *tg_compare_reports(json_t *before, json_t *after) {
    json_t *ops = json_object();
    json_t *waits = json_object();
    note_report(before, "before_ms", ops, waits);
    note_report(after, "after_ms", ops, waits);
    json_t *changes = json_array();
    double in_ops = list_changes(ops, changes);
    double in_waits = list_changes(waits, changes);
    tg_sort_by(changes, "change_ms");
    return json_pack("{ss si sf sf sf so so sO sO}", "format", "tilegrad-comparison", "version",
                     TG_REPORT_VERSION, "change_ms",
                     tg_number_at(after, "step_ms") - tg_number_at(before, "step_ms"),
                     "ops_change_ms", in_ops, "waits_change_ms", in_waits, "settings",
                     tg_changed_settings(before, after), "changes", changes, "before", before,
                     "after", after);
}
