#include "simulation/sweep/figures.h"

#include "scheduler/report/document.h"

enum { LONGEST_KEY = 256 };

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static json_t *joined(const json_t *words) {
    tg_text_buffer text = {0};
    for (size_t w = 0; w < json_array_size(words); w++) {
        const char *word = json_string_value(json_array_get(words, w));
        tg_put(&text, w > 0 ? " " : "");
        tg_put(&text, word ? word : "");
    }
    json_t *line = json_stringn(text.bytes ? text.bytes : "", text.length);
    free(text.bytes);
    return line;
}

/* The items of a list, such as devices and losses, give only their numbers, under their names. */
static void flatten(json_t *flat, const char *path, json_t *value, bool keeps_text) {
    char inner[LONGEST_KEY];
    if (json_is_object(value)) {
        const char *key;
        json_t *part;
        json_object_foreach(value, key, part) {
            snprintf(inner, sizeof inner, "%s%s%s", path, *path ? "." : "", key);
            for (char *space; (space = strchr(inner, ' '));) *space = '_';
            flatten(flat, inner, part, keeps_text);
        }
    } else if (json_is_string(json_array_get(value, 0))) {
        if (keeps_text) json_object_set_new(flat, path, joined(value));
    } else if (json_is_array(value)) {
        size_t index;
        json_t *item;
        json_array_foreach(value, index, item) {
            const char *name = tg_string_at(item, json_object_get(item, "name") ? "name" : "kind");
            snprintf(inner, sizeof inner, "%s.%s", path, name);
            if (*name) flatten(flat, inner, item, false);
        }
    } else if (json_is_number(value) || (keeps_text && !json_is_null(value))) {
        json_object_set(flat, path, value);
    }
}

static json_t *flat_result(json_t *result) {
    json_t *flat = json_object();
    if (!result) return flat;
    flatten(flat, "", result, true);
    json_object_del(flat, "format");
    json_object_del(flat, "version");
    size_t index;
    const json_t *device;
    json_array_foreach(json_object_get(result, "devices"), index, device) {
        if (strstr(tg_string_at(device, "name"), "cuda") &&
            tg_number_at(device, "peak_bytes") >= tg_number_at(flat, "gpu_peak_bytes"))
            json_object_set(flat, "gpu_peak_bytes", json_object_get(device, "peak_bytes"));
    }
    return flat;
}

json_t *tg_flat_results(const json_t *sweep) {
    json_t *all = json_array(), *no_losses = json_object(), *item;
    size_t index;
    json_array_foreach(json_object_get(sweep, "points"), index, item) {
        json_t *flat = flat_result(json_object_get(item, "result")), *value;
        const char *key;
        json_object_foreach(flat, key, value) {
            if (starts_with(key, "losses.")) json_object_set_new(no_losses, key, json_real(0));
        }
        json_array_append_new(all, flat);
    }
    json_array_foreach(all, index, item) {
        if (json_object_size(item) > 0) json_object_update_missing(item, no_losses);
    }
    json_decref(no_losses);
    return all;
}

int tg_seed_axis(const json_t *sweep) {
    size_t index;
    const json_t *axis;
    json_array_foreach(json_object_get(sweep, "sweeps"), index, axis) {
        if (strcmp(tg_string_at(axis, "name"), "seed") == 0) return (int)index;
    }
    return -1;
}

static size_t value_count(const json_t *sweep, int axis) {
    const json_t *axes = json_object_get(sweep, "sweeps");
    return axis < 0 ? 1 : json_array_size(json_object_get(json_array_get(axes, axis), "values"));
}

/* How far apart two points are that differ only by one place on this axis. */
static size_t stride_of(const json_t *sweep, int axis) {
    size_t stride = 1;
    for (int inner = axis + 1; inner < (int)json_array_size(json_object_get(sweep, "sweeps"));
         inner++)
        stride *= value_count(sweep, inner);
    return stride;
}

/* Welford's method, which gives exactly 0 for the deviation of equal numbers. */
static void add_mean(json_t *row, const char *key, const json_t *runs) {
    double mean = 0, squares = 0;
    int count = 0;
    for (size_t r = 0; r < json_array_size(runs); r++) {
        const json_t *value = json_object_get(json_array_get(runs, r), key);
        if (!json_is_number(value)) continue;
        double distance = json_number_value(value) - mean;
        mean += distance / ++count;
        squares += distance * (json_number_value(value) - mean);
    }
    if (count > 0) json_object_set_new(json_object_get(row, "figures"), key, json_real(mean));
    if (count > 1)
        json_object_set_new(json_object_get(row, "deviations"), key,
                            json_real(sqrt(squares / (count - 1))));
}

static json_t *make_row(const json_t *sweep, const json_t *flat, size_t first, int averaged) {
    const json_t *points = json_object_get(sweep, "points");
    json_t *values = json_copy(json_object_get(json_array_get(points, first), "values"));
    if (averaged >= 0) json_object_del(values, "seed");
    json_t *row =
        json_pack("{so ss s{} s{}}", "values", values, "status", "ok", "figures", "deviations");
    json_t *places = tg_add_list(row, "places"), *runs = json_array();
    for (int a = 0; a < (int)json_array_size(json_object_get(sweep, "sweeps")); a++)
        json_array_append_new(places, json_integer((json_int_t)(first / stride_of(sweep, a) %
                                                                value_count(sweep, a))));
    for (size_t s = 0; s < value_count(sweep, averaged); s++) {
        size_t index = first + s * stride_of(sweep, averaged);
        const json_t *point = json_array_get(points, index);
        if (json_object_get(point, "result")) {
            json_array_append(runs, json_array_get(flat, index));
        } else if (json_array_size(runs) == s) {
            json_object_set(row, "status", json_object_get(point, "status"));
            json_object_set(row, "error", json_object_get(point, "error"));
        }
    }
    json_object_set_new(row, "runs", json_integer((json_int_t)json_array_size(runs)));
    const char *key;
    json_t *value;
    json_object_foreach(json_array_get(runs, 0), key, value) {
        if (!starts_with(key, "setup.")) add_mean(row, key, runs);
    }
    json_decref(runs);
    return row;
}

json_t *tg_sweep_rows(const json_t *sweep, int averaged) {
    json_t *flat = tg_flat_results(sweep), *rows = json_array();
    for (size_t point = 0; point < json_array_size(flat); point++)
        if (point / stride_of(sweep, averaged) % value_count(sweep, averaged) == 0)
            json_array_append_new(rows, make_row(sweep, flat, point, averaged));
    json_decref(flat);
    return rows;
}
