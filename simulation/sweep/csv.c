/* A sweep as CSV: a row for each simulation, with the swept values, the status, and every key of
 * its result. */
#include "scheduler/report/csv.h"
#include "scheduler/report/document.h"
#include "simulation/sweep/figures.h"
#include "simulation/sweep/formats.h"

static void write_value(tg_csv *csv, const json_t *value) {
    if (json_is_integer(value))
        tg_csv_integer(csv, json_integer_value(value));
    else if (json_is_real(value))
        tg_csv_number(csv, json_real_value(value));
    else if (json_is_boolean(value))
        tg_csv_text(csv, json_is_true(value) ? "on" : "off");
    else
        tg_csv_text(csv, json_string_value(value));
}

/* The columns are an object's keys, in their order. The headline figures come first, and then the
 * others by the first name of their path. output_files.c knows this file by "status" and
 * "hardware", so those stay together. */
static json_t *list_columns(const json_t *points, const json_t *rows) {
    json_t *columns = json_copy(json_object_get(json_array_get(points, 0), "values"));
    json_object_update_new(columns, json_pack("{sn sn}", "status", "hardware"));
    json_t *groups = json_pack("{s{}}", ""), *value;
    const char *key;
    for (size_t r = 0; r < json_array_size(rows); r++)
        json_object_foreach(json_array_get(rows, r), key, value) {
            size_t length = strchr(key, '.') ? strcspn(key, ".") : 0;
            if (!json_object_getn(groups, key, length))
                json_object_setn_new(groups, key, length, json_object());
            json_object_set(json_object_getn(groups, key, length), key, value);
        }
    json_object_foreach(groups, key, value) json_object_update(columns, value);
    json_object_set_new(columns, "error", json_null());
    json_decref(groups);
    return columns;
}

void tg_write_sweep_csv(const json_t *sweep, FILE *out) {
    const json_t *points = json_object_get(sweep, "points");
    json_t *rows = tg_flat_results(sweep), *columns = list_columns(points, rows), *value;
    tg_csv csv = {.out = out};
    const char *key;
    json_object_foreach(columns, key, value) tg_csv_text(&csv, key);
    tg_csv_end_row(&csv);
    for (size_t r = 0; r < json_array_size(rows); r++) {
        json_t *row = json_array_get(rows, r), *point = json_array_get(points, r);
        /* Where a result has the key of a swept name, such as "machine", the swept value stays. */
        json_object_update(row, json_object_get(point, "values"));
        json_object_set(row, "hardware", json_object_get(sweep, "hardware"));
        json_object_set(row, "status", json_object_get(point, "status"));
        json_object_set(row, "error", json_object_get(point, "error"));
        json_object_foreach(columns, key, value) write_value(&csv, json_object_get(row, key));
        tg_csv_end_row(&csv);
    }
    json_decref(columns);
    json_decref(rows);
}
