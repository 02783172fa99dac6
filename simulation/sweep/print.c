/* A sweep for a terminal: its progress, and its table. */
#include "scheduler/report/document.h"
#include "scheduler/report/table.h"
#include "simulation/sweep/figures.h"
#include "simulation/sweep/formats.h"
#include "simulation/sweep/sweep.h"

enum { MOST_FAILURES_LISTED = 20 };

tg_point_name tg_name_of_point(const json_t *point) {
    tg_point_name name = {""};
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(point, "values"), key, value) {
        char number[32];
        snprintf(number, sizeof number, "%.15g", json_number_value(value));
        size_t used = strlen(name.text);
        snprintf(name.text + used, sizeof name.text - used, "%s%s=%s", used ? " " : "", key,
                 json_is_string(value) ? json_string_value(value) : number);
    }
    return name;
}

void tg_print_sweep_progress(const json_t *sweep, int point, int ended, FILE *out) {
    const json_t *points = json_object_get(sweep, "points");
    const json_t *which = json_array_get(points, (size_t)point);
    const json_t *result = json_object_get(which, "result");
    tg_short_text step = tg_format_ms(tg_number_at(result, "step_ms"));
    /* No line is broken before it is longer than the indent, so this stays one line. */
    tg_print_paragraph(out, (int)sizeof(tg_point_name) * 2, "[%d/%zu] %s: %s", ended,
                       json_array_size(points), tg_name_of_point(which).text,
                       result ? step.text : tg_string_at(which, "status"));
}

static tg_short_text largest_loss(json_t *figures) {
    tg_short_text words = {""};
    double largest = 0;
    const char *key;
    json_t *value;
    json_object_foreach(figures, key, value) {
        char kind[64];
        int end = 0;
        if (sscanf(key, "losses.%63[^.].ms%n", kind, &end) != 1 || end == 0 || key[end] ||
            json_number_value(value) <= largest)
            continue;
        largest = json_number_value(value);
        snprintf(words.text, sizeof words.text, "%s, %.1f%%", kind,
                 100 * largest / tg_number_at(figures, "step_ms"));
    }
    return words;
}

static json_t *remark_on(const json_t *row) {
    const char *status = tg_string_at(row, "status");
    if (strcmp(status, "ok") == 0)
        return json_string(largest_loss(json_object_get(row, "figures")).text);
    double runs = tg_number_at(row, "runs");
    return runs > 0 ? json_sprintf("only %.0f of the seeds", runs) : json_string(status);
}

/* An axis's cell is under a key that no figure has. */
static const char *const axis_keys[TG_MOST_SWEEPS] = {"#0", "#1", "#2", "#3", "#4", "#5"};

static json_t *cells_of(const json_t *row, const json_t *axes) {
    json_t *cells = json_copy(json_object_get(row, "figures"));
    for (size_t a = 0; a < json_array_size(axes); a++) {
        json_int_t place = json_integer_value(json_array_get(json_object_get(row, "places"), a));
        json_object_set(
            cells, axis_keys[a],
            json_array_get(json_object_get(json_array_get(axes, a), "values"), (size_t)place));
    }
    json_object_set(cells, "deviation",
                    json_object_get(json_object_get(row, "deviations"), "step_ms"));
    json_object_set_new(cells, "remark", remark_on(row));
    return cells;
}

/* Whether any row has the figure. If so, the others get an empty cell. */
static bool fill_column(json_t *table, const char *key) {
    bool is_present = false;
    size_t index;
    json_t *cells;
    json_array_foreach(table, index, cells) {
        if (json_object_get(cells, key))
            is_present = true;
        else
            json_object_set_new(cells, key, json_string(""));
    }
    return is_present;
}

static void print_table(const json_t *sweep, const json_t *rows, FILE *out) {
    static const tg_column figures[] = {{"step_ms", "step", TG_CELL_TIME},
                                        {"deviation", "+/-", TG_CELL_TIME},
                                        {"lower_bound_ms", "lower bound", TG_CELL_TIME},
                                        {"tokens_per_s", "tokens/s", TG_CELL_COUNT},
                                        {"mfu", "MFU", TG_CELL_SHARE}};
    const json_t *axes = json_object_get(sweep, "sweeps");
    json_t *table = json_array();
    for (size_t r = 0; r < json_array_size(rows); r++)
        json_array_append_new(table, cells_of(json_array_get(rows, r), axes));

    /* With the seed there is one column fewer for the axes, and one more for the deviation. */
    tg_column columns[TG_MOST_SWEEPS + TG_COUNT_OF(figures) + 2] = {0}, *next = columns;
    int seeds = tg_seed_axis(sweep);
    for (int a = 0; a < (int)json_array_size(axes); a++)
        if (a != seeds)
            *next++ = (tg_column){axis_keys[a], tg_string_at(json_array_get(axes, a), "name"),
                                  TG_CELL_TEXT};
    for (int f = 0; f < TG_COUNT_OF(figures); f++)
        if (fill_column(table, figures[f].key)) *next++ = figures[f];
    if (fill_column(table, "gpu_peak_bytes"))
        *next++ = (tg_column){"gpu_peak_bytes", "GPU peak", TG_CELL_BYTES};
    else if (fill_column(table, "host_peak_bytes"))
        *next++ = (tg_column){"host_peak_bytes", "host peak", TG_CELL_BYTES};
    *next = (tg_column){"remark", "largest loss", TG_CELL_TEXT};

    char title[96] = "Simulated steps";
    if (seeds >= 0)
        snprintf(title, sizeof title,
                 "Simulated steps: means of %zu seeds, and the standard deviation",
                 json_array_size(json_object_get(json_array_get(axes, seeds), "values")));
    tg_print_table(out, title, columns, table, json_array_size(table));
    json_decref(table);
}

/* Each message is printed once, at the first row that has it. */
static void print_failures(const json_t *rows, FILE *out) {
    json_t *counts = json_object();
    size_t index;
    const json_t *row;
    json_array_foreach(rows, index, row) tg_add_to(counts, tg_string_at(row, "error"), 1);
    json_object_del(counts, "");
    int listed = 0;
    json_array_foreach(rows, index, row) {
        const char *error = tg_string_at(row, "error");
        double count = tg_number_at(counts, error);
        if (count == 0 || listed == MOST_FAILURES_LISTED) continue;
        if (listed++ == 0) fputc('\n', out);
        char others[32] = "";
        if (count > 1) snprintf(others, sizeof others, " and %.0f more", count - 1);
        tg_point_name name = tg_name_of_point(row);
        tg_print_paragraph(out, 2, "At %s%s: %s", *name.text ? name.text : "a seed", others, error);
        json_object_del(counts, error);
    }
    if (json_object_size(counts) > 0)
        fprintf(out, "--json and --csv list %zu more causes\n", json_object_size(counts));
    json_decref(counts);
}

void tg_print_sweep(const json_t *sweep, FILE *out) {
    json_t *rows = tg_sweep_rows(sweep, tg_seed_axis(sweep));
    print_table(sweep, rows, out);
    print_failures(rows, out);
    json_decref(rows);
}
