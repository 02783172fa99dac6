/* The metrics are read once, line by line, so the memory does not grow with the run. */
#include "train/run/history.h"

#include <math.h>

#include "io/json.h"
#include "train/run/curve.h"
#include "train/run/folder.h"

typedef struct {
    double tokens_per_step; /* of a full batch; NAN for a classifier */
    int64_t best_from;
    tg_run_position position;
    tg_metrics_line last_step, last_evaluation;
    tg_best_evaluation best;
    tg_metric_sums steady; /* all steps but the first, whose time includes the planning */
    tg_curve steps, evaluations;
} history;

/* Release 1.0.0 did not count the tokens, so its batches are taken to be full. */
static void take_step(history *self, const tg_metrics_line *line) {
    double tokens = line->values[TG_METRIC_TOKENS_SEEN], ms = line->values[TG_METRIC_STEP_MS];
    self->position.tokens = isnan(tokens) ? (double)line->step * self->tokens_per_step : tokens;
    if (ms > 0) self->position.seconds += ms / 1e3;
    if (self->last_step.step == 1) self->steady = (tg_metric_sums){0};
    self->last_step = *line;
    tg_metric_sums_add(&self->steady, line, self->position);
    tg_curve_add(&self->steps, line, self->position);
}

static void take_line(void *context, const tg_metrics_line *line) {
    history *self = context;
    self->position.step = (double)line->step;
    if (!isnan(line->values[TG_METRIC_LOSS])) take_step(self, line);
    double loss = line->values[TG_METRIC_VAL_LOSS];
    if (isnan(loss)) return;
    self->last_evaluation = *line;
    if (line->step >= self->best_from) tg_metrics_improve(&self->best, line->step, loss);
    tg_curve_add(&self->evaluations, line, self->position);
}

static const char *state_of(const char *folder, const json_t *run) {
    if (json_is_true(json_object_get(run, "finished"))) return "finished";
    if (json_object_get(run, "diverged_at")) return "diverged";
    return tg_folder_seems_locked(folder) ? "running" : "stopped";
}

static double value_in(const tg_metrics_line *line, tg_metric metric) {
    return line->step > 0 ? line->values[metric] : NAN;
}

static void add_figures(const history *self, json_t *result) {
    const struct {
        const char *key;
        double value;
    } figures[] = {
        {"step", (double)self->last_step.step},
        {"loss", value_in(&self->last_step, TG_METRIC_LOSS)},
        {"lr", value_in(&self->last_step, TG_METRIC_LR)},
        {"val_loss", value_in(&self->last_evaluation, TG_METRIC_VAL_LOSS)},
        {"val_accuracy", value_in(&self->last_evaluation, TG_METRIC_VAL_ACCURACY)},
        {"best_val_loss", self->best.step > 0 ? self->best.loss : NAN},
        {"best_step", self->best.step > 0 ? (double)self->best.step : NAN},
        {"step_ms", tg_metric_mean(&self->steady, TG_METRIC_STEP_MS)},
        {"tokens_per_s", tg_metric_mean(&self->steady, TG_METRIC_TOKENS_PER_S)},
        {"mfu", tg_metric_mean(&self->steady, TG_METRIC_MFU)},
        {"tokens_seen", self->position.tokens},
        {"seconds", self->position.seconds},
    };
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        json_object_set_new(result, figures[i].key, tg_json_of_metric(figures[i].value));
}

static json_t *describe(const history *self, const char *folder, json_t *run) {
    json_t *options = json_object_get(run, "options");
    json_t *result = json_pack("{ss sO?}", "state", state_of(folder, run), "steps",
                               json_object_get(options, "steps"));
    add_figures(self, result);
    json_object_set(result, "options", options);
    json_object_set_new(result, "training", tg_describe_curve(&self->steps));
    json_object_set_new(result, "validation", tg_describe_curve(&self->evaluations));
    return result;
}

static void refuse_folder(const char *folder) {
    if (tg_is_folder(folder))
        tg_raise(TG_ERROR_IO,
                 "%s is not a run's folder: it has no run.json. For the runs within it, give %s/*",
                 folder, folder);
    else
        tg_raise(TG_ERROR_IO, "there is no folder %s", folder);
}

json_t *tg_read_history(const char *folder, size_t most_points) {
    tg_scope scope = tg_scope_begin();
    json_t *run, *result = NULL;
    if (tg_run_folder_read(folder, &run) == TG_OK && !run) refuse_folder(folder);
    const json_t *options = json_object_get(run, "options");
    double tokens = json_number_value(json_object_get(options, "batch")) *
                    json_number_value(json_object_get(options, "seq"));
    history self = {.tokens_per_step = tokens > 0 ? tokens : NAN,
                    .best_from = json_integer_value(json_object_get(run, "best_from")),
                    .position.tokens = NAN};
    tg_curve_init(&self.steps, most_points);
    tg_curve_init(&self.evaluations, most_points);
    if (tg_error() == TG_OK && tg_has_metrics(folder)) tg_read_metrics(folder, take_line, &self);
    if (tg_error() == TG_OK) result = describe(&self, folder, run);
    tg_curve_free(&self.steps);
    tg_curve_free(&self.evaluations);
    json_decref(run);
    tg_scope_pass(scope);
    return result;
}
