/* A comparison of runs as text: two tables with a row for each run, and then their flags. */
#include <stdlib.h>
#include <string.h>

#include "cli/runs/formats.h"
#include "io/support.h"
#include "scheduler/report/document.h"
#include "scheduler/report/table.h"

/* Losses and rates need more digits than a table gives its numbers. */
static void show_with_digits(json_t *row, const char *key, int digits, bool keeps_zeros) {
    if (json_is_number(json_object_get(row, key)))
        json_object_set_new(
            row, key, json_sprintf(keeps_zeros ? "%#.*g" : "%.*g", digits, tg_number_at(row, key)));
}

static json_t *row_of(json_t *run) {
    json_t *row = json_copy(run);
    show_with_digits(row, "loss", 5, true);
    show_with_digits(row, "val_loss", 5, true);
    show_with_digits(row, "best_val_loss", 5, true);
    show_with_digits(row, "lr", 3, false);
    json_object_set_new(
        row, "step",
        json_sprintf("%.0f/%.0f", tg_number_at(run, "step"), tg_number_at(run, "steps")));
    double seconds = tg_number_at(run, "seconds");
    json_object_set_new(row, "seconds",
                        seconds >= 3600 ? json_sprintf("%.1f h", seconds / 3600)
                        : seconds >= 60 ? json_sprintf("%.1f min", seconds / 60)
                                        : json_string(tg_format_ms(seconds * 1e3).text));
    return row;
}

static bool any_has(const json_t *rows, const char *key) {
    for (size_t r = 0; r < json_array_size(rows); r++)
        if (!json_is_null(json_object_get(json_array_get(rows, r), key))) return true;
    return false;
}

/* Leaves out the columns that no run has a value for, such as a classifier's tokens. */
static void print_table(const char *title, tg_column *columns, const json_t *rows, FILE *out) {
    tg_column *kept = columns;
    for (const tg_column *column = columns; column->key; column++)
        if (any_has(rows, column->key)) *kept++ = *column;
    *kept = (tg_column){0};
    tg_print_table(out, title, columns, rows, SIZE_MAX);
}

static void write_option(const char *key, const json_t *value, FILE *out) {
    for (; *key; key++) fputc(*key == '_' ? '-' : *key, out);
    fputc('=', out);
    if (json_is_string(value))
        fputs(json_string_value(value), out);
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "on" : "off", out);
    else if (json_is_number(value))
        fprintf(out, "%.15g", json_number_value(value));
    else if (!value || json_is_null(value))
        fputs("none", out);
    else
        json_dumpf(value, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
}

static void print_flags(const json_t *run, const json_t *keys, FILE *out) {
    char *text = NULL;
    size_t size;
    FILE *line = open_memstream(&text, &size);
    for (size_t k = 0; line && k < json_array_size(keys); k++) {
        const char *key = json_string_value(json_array_get(keys, k));
        fputs("  ", line);
        write_option(key, json_object_get(json_object_get(run, "options"), key), line);
    }
    if (line && fclose(line) == 0)
        tg_print_paragraph(out, 6, "  %s:%s", tg_string_at(run, "name"), text);
    else
        tg_raise(TG_ERROR_MEMORY, "no memory to list the flags");
    free(text);
}

void tg_print_runs(const json_t *comparison, FILE *out) {
    tg_column losses[] = {{"name", "run", TG_CELL_TEXT},
                          {"state", "state", TG_CELL_TEXT},
                          {"step", "step", TG_CELL_COUNT},
                          {"loss", "loss", TG_CELL_NUMBER},
                          {"lr", "rate", TG_CELL_NUMBER},
                          {"val_loss", "val loss", TG_CELL_NUMBER},
                          {"val_accuracy", "accuracy", TG_CELL_SHARE},
                          {"best_val_loss", "best val loss", TG_CELL_NUMBER},
                          {"best_step", "at step", TG_CELL_COUNT},
                          {0}};
    tg_column speeds[] = {{"name", "run", TG_CELL_TEXT},
                          {"step_ms", "a step", TG_CELL_TIME},
                          {"tokens_per_s", "tokens/s", TG_CELL_COUNT},
                          {"mfu", "MFU", TG_CELL_SHARE},
                          {"tokens_seen", "tokens", TG_CELL_COUNT},
                          {"seconds", "in all", TG_CELL_TIME},
                          {0}};
    const json_t *runs = json_object_get(comparison, "runs");
    size_t count = json_array_size(runs);
    json_t *rows = json_array();
    for (size_t r = 0; r < count; r++) json_array_append_new(rows, row_of(json_array_get(runs, r)));
    fprintf(out, "%zu run%s\n", count, count == 1 ? "" : "s");
    print_table("Loss", losses, rows, out);
    print_table("Speed", speeds, rows, out);
    json_decref(rows);

    const json_t *keys = json_object_get(comparison, "differing_options");
    if (json_array_size(keys) == 0) {
        if (count > 1) fputs("\nThe runs have the same flags.\n", out);
        return;
    }
    fputs("\nFlags that differ\n", out);
    for (size_t r = 0; r < count; r++) print_flags(json_array_get(runs, r), keys, out);
}
