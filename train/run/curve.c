/* Adding lines to a curve's last point, and joining its points in pairs. */
#include "train/run/curve.h"

#include <math.h>
#include <stdlib.h>

#include "io/support.h"

static void join(tg_metric_sums *sums, const tg_metric_sums *later) {
    bool is_empty = sums->lines == 0;
    sums->least_loss = is_empty ? later->least_loss : fmin(sums->least_loss, later->least_loss);
    sums->most_loss = is_empty ? later->most_loss : fmax(sums->most_loss, later->most_loss);
    sums->lines += later->lines;
    sums->end = later->end;
    for (int metric = 0; metric < TG_METRIC_COUNT; metric++) {
        sums->sums[metric] += later->sums[metric];
        sums->weights[metric] += later->weights[metric];
    }
}

void tg_metric_sums_add(tg_metric_sums *sums, const tg_metrics_line *line, tg_run_position at) {
    double loss = line->values[TG_METRIC_LOSS];
    tg_metric_sums one = {.lines = 1, .end = at, .least_loss = loss, .most_loss = loss};
    for (int metric = 0; metric < TG_METRIC_COUNT; metric++) {
        bool is_speed = metric == TG_METRIC_TOKENS_PER_S || metric == TG_METRIC_MFU;
        double weight = is_speed ? line->values[TG_METRIC_STEP_MS] : 1;
        if (isnan(line->values[metric] * weight)) continue;
        one.sums[metric] = line->values[metric] * weight;
        one.weights[metric] = weight;
    }
    join(sums, &one);
}

double tg_metric_mean(const tg_metric_sums *sums, tg_metric metric) {
    return sums->weights[metric] > 0 ? sums->sums[metric] / sums->weights[metric] : NAN;
}

tg_status tg_curve_init(tg_curve *curve, size_t most_points) {
    *curve = (tg_curve){.capacity = most_points - most_points % 2, .lines_per_point = 1};
    curve->points = tg_zeroed(curve->capacity, sizeof *curve->points);
    return curve->points ? TG_OK : TG_ERROR_MEMORY;
}

static void halve(tg_curve *curve) {
    curve->count /= 2;
    curve->lines_per_point *= 2;
    for (size_t p = 0; p < curve->count; p++) {
        curve->points[p] = curve->points[2 * p];
        join(&curve->points[p], &curve->points[2 * p + 1]);
    }
}

void tg_curve_add(tg_curve *curve, const tg_metrics_line *line, tg_run_position at) {
    if (curve->count == 0 || curve->points[curve->count - 1].lines == curve->lines_per_point) {
        if (curve->count == curve->capacity) halve(curve);
        curve->points[curve->count++] = (tg_metric_sums){0};
    }
    tg_metric_sums_add(&curve->points[curve->count - 1], line, at);
}

void tg_curve_free(tg_curve *curve) {
    free(curve->points);
    curve->points = NULL;
}

json_t *tg_json_of_metric(double value) {
    if (!isfinite(value)) return json_null();
    return value == rint(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value)
                                                        : json_real(value);
}

/* More digits would only make a page larger. */
static double rounded(double value) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.6g", value);
    return strtod(digits, NULL);
}

/* A list starts with its first number, after a null for each point before that. */
static void append(json_t *lists, const char *key, size_t point, double value) {
    if (!json_object_get(lists, key)) {
        if (!isfinite(value)) return;
        json_object_set_new(lists, key, json_array());
    }
    json_t *list = json_object_get(lists, key);
    for (size_t p = json_array_size(list); p < point; p++) json_array_append_new(list, json_null());
    json_array_append_new(list, tg_json_of_metric(value));
}

json_t *tg_describe_curve(const tg_curve *curve) {
    json_t *lists = json_pack("{sI}", "lines_per_point", (json_int_t)curve->lines_per_point);
    for (size_t p = 0; p < curve->count; p++) {
        const tg_metric_sums *point = &curve->points[p];
        append(lists, "step", p, point->end.step);
        append(lists, "tokens", p, point->end.tokens);
        append(lists, "seconds", p, rounded(point->end.seconds));
        for (int metric = 0; metric < TG_METRIC_COUNT; metric++)
            if (metric != TG_METRIC_TOKENS_SEEN && metric != TG_METRIC_TIME)
                append(lists, tg_metric_keys[metric], p, rounded(tg_metric_mean(point, metric)));
        if (curve->lines_per_point == 1) continue;
        append(lists, "least_loss", p, rounded(point->least_loss));
        append(lists, "most_loss", p, rounded(point->most_loss));
    }
    return lists;
}
