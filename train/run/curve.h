/* The lines of a run's metrics, thinned as they arrive to a number of points that can be plotted.
 * Each point stands for the same count of lines, which doubles whenever the curve is full. */
#ifndef TG_TRAIN_RUN_CURVE_H
#define TG_TRAIN_RUN_CURVE_H

#include <jansson.h>

#include "train/run/metrics_reader.h"

/* Where a line lies on each horizontal axis. `seconds` is the sum of the steps' durations, and so
 * leaves out evaluations and the waits between jobs. */
typedef struct {
    double step, tokens, seconds;
} tg_run_position;

/* Sums over consecutive lines. A zeroed one has none. */
typedef struct {
    int64_t lines;
    tg_run_position end;
    double sums[TG_METRIC_COUNT], weights[TG_METRIC_COUNT];
    double least_loss, most_loss;
} tg_metric_sums;

void tg_metric_sums_add(tg_metric_sums *sums, const tg_metrics_line *line, tg_run_position at);

/* NAN if no line has the metric. Speeds are weighted by the steps' durations, so the mean is all
 * the work over all the time. */
double tg_metric_mean(const tg_metric_sums *sums, tg_metric metric);

typedef struct {
    tg_metric_sums *points;
    size_t count, capacity;
    int64_t lines_per_point;
} tg_curve;

/* Free the curve after an error too. */
tg_status tg_curve_init(tg_curve *curve, size_t most_points);
void tg_curve_add(tg_curve *curve, const tg_metrics_line *line, tg_run_position at);
void tg_curve_free(tg_curve *curve);

/* An object of lists with a number for each point: "step", "tokens" and "seconds" at its end, the
 * mean of each metric, and, if a point has several steps, "least_loss" and "most_loss". Lists
 * without a number are left out. The caller frees it. */
json_t *tg_describe_curve(const tg_curve *curve);

/* JSON's null for NAN. */
json_t *tg_json_of_metric(double value);

#endif
