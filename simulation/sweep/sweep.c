#include "simulation/sweep/sweep.h"

#include "runtime/platform/topology.h"
#include "scheduler/report/document.h"
#include "simulation/sweep/figures.h"
#include "simulation/sweep/formats.h"

enum { VERSION = 1 };

json_t *tg_new_sweep(void) {
    return json_pack("{ss si ss s[] s[]}", "format", "tilegrad-sweep", "version", VERSION,
                     "hardware", "simulated", "sweeps", "points");
}

/* Tied names, and their values, are joined as they are typed. Equal parts are written once. */
static json_t *tied(const json_t *parts) {
    bool are_equal = true;
    for (size_t p = 1; p < json_array_size(parts); p++)
        are_equal &= json_equal(json_array_get(parts, p), json_array_get(parts, 0));
    tg_text_buffer text = {0};
    for (size_t p = 0; p < (are_equal ? 1 : json_array_size(parts)); p++) {
        tg_put(&text, p > 0 ? ":" : "");
        tg_put(&text, json_string_value(json_array_get(parts, p)));
    }
    tg_put_bytes(&text, "", 1);
    if (text.failed) tg_raise_out_of_memory();
    json_t *whole = text.failed ? NULL : tg_json_of_bytes(text.bytes);
    free(text.bytes);
    return whole;
}

void tg_add_sweep_axis(json_t *sweep, const json_t *names, const json_t *values) {
    json_t *axis = json_pack("{so}", "name", tied(names)), *list = tg_add_list(axis, "values");
    for (size_t v = 0; v < json_array_size(values); v++)
        json_array_append_new(list, tied(json_array_get(values, v)));
    json_array_append_new(json_object_get(sweep, "sweeps"), axis);
}

static json_t *number_or_text(const char *text) {
    json_t *number = json_loads(text, JSON_DECODE_ANY, NULL);
    if (json_is_number(number)) return number;
    json_decref(number);
    return tg_json_of_bytes(text);
}

void tg_add_sweep_point(json_t *sweep, json_t *values) {
    json_t *written = json_object(), *value;
    const char *name;
    json_object_foreach(values, name, value) {
        json_object_set_new(written, name, number_or_text(json_string_value(value)));
    }
    json_array_append_new(json_object_get(sweep, "points"),
                          json_pack("{so ss}", "values", written, "status", "not run"));
}

static json_t *point_at(const json_t *sweep, int point) {
    return json_array_get(json_object_get(sweep, "points"), (size_t)point);
}

void tg_set_sweep_failure(json_t *sweep, int point, tg_status status, const char *message) {
    json_object_update_new(point_at(sweep, point),
                           json_pack("{ss so}", "status",
                                     status == TG_ERROR_MEMORY ? "does not fit" : "failed", "error",
                                     tg_json_of_bytes(message)));
}

bool tg_set_sweep_result(json_t *sweep, int point, const char *output) {
    /* A policy of the user's may print too, before the result or after it. */
    const char *start = strstr(output, "{\n \"format\": \"tilegrad-simulation\"");
    json_t *result = start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    if (!result) {
        tg_set_sweep_failure(sweep, point, TG_ERROR_FORMAT, "the simulation ended with no result");
        return false;
    }
    json_object_del(point_at(sweep, point), "error");
    json_object_update_new(point_at(sweep, point),
                           json_pack("{ss so}", "status", "ok", "result", result));
    return true;
}

void tg_raise_sweep_failure(const json_t *sweep, int point, tg_status status) {
    const json_t *failed = point_at(sweep, point);
    tg_raise(status, "at %s: %s", tg_name_of_point(failed).text, tg_string_at(failed, "error"));
}

static void save(const json_t *sweep, const char *path, tg_output_kind kind,
                 void (*write)(const json_t *sweep, FILE *out)) {
    FILE *file = path ? tg_open_result(path, kind) : NULL;
    if (!file) return;
    write(sweep, file);
    tg_close_result(file, path);
}

/* Each output is tried even if another fails, since the results may have taken hours. */
tg_status tg_report_sweep(json_t *sweep, const tg_sweep_outputs *outputs, FILE *out) {
    int seeds = tg_seed_axis(sweep);
    if (seeds >= 0) json_object_set_new(sweep, "means", tg_sweep_rows(sweep, seeds));
    save(sweep, outputs->csv, TG_OUTPUT_SWEEP_TABLE, tg_write_sweep_csv);
    save(sweep, outputs->html, TG_OUTPUT_SWEEP_PAGE, tg_write_sweep_page);
    (outputs->json ? tg_print_json : tg_print_sweep)(sweep, out);
    return tg_error();
}

int tg_cores_for_sweep(void) {
    tg_topology topology;
    return tg_topology_read(&topology) == TG_OK ? topology.core_count : 1;
}
