/* Copying options from a saved run.json, or a checkpoint's note, into those of this command. */
#include "cli/inherited_flags.h"

#include <float.h>
#include <string.h>

#include "train/run/folder.h"
#include "train/run/saved_model.h"

/* The saved identity of the run. It is never freed, since the options point to its strings. */
static json_t *settings;

/* The run's value for a flag, or NULL if the command line gives its own. run.json spells a flag's
 * name with underscores. */
static const json_t *inherited(tg_given_flags given, const char *flag) {
    char key[32];
    snprintf(key, sizeof key, "%s", flag);
    for (char *dash; (dash = strchr(key, '-'));) *dash = '_';
    return given.has(given.context, flag)
               ? NULL
               : json_object_get(json_object_get(settings, "options"), key);
}

/* These skip a saved value that no flag could have given. The option then keeps its default, and
 * the check of the run's identity reports the difference. */
static void inherit_count(tg_given_flags given, const char *flag, int64_t *field) {
    const json_t *value = inherited(given, flag);
    if (json_is_integer(value) && json_integer_value(value) >= 0)
        *field = json_integer_value(value);
}

static void inherit_number(tg_given_flags given, const char *flag, double *field) {
    const json_t *value = inherited(given, flag);
    double number = json_number_value(value);
    if (json_is_number(value) && number >= 0 && number < FLT_MAX) *field = number;
}

static int inherit_choice(tg_given_flags given, const char *flag, const char *const *names,
                          int otherwise) {
    const char *name = json_string_value(inherited(given, flag));
    for (int i = 0; name && names[i]; i++)
        if (strcmp(names[i], name) == 0) return i;
    return otherwise;
}

static void inherit_path(tg_given_flags given, const char *flag, const char **field) {
    if (json_is_string(inherited(given, flag))) *field = tg_saved_path(settings, flag);
}

static void inherit_sources(tg_data_options *data, const char *key) {
    for (size_t i = 0; i < TG_MOST_SOURCES; i++)
        data->sources[i] = tg_saved_path_at(settings, key, i);
}

static void inherit_rendering(tg_data_options *data, tg_given_flags given, bool with_field) {
    data->rendering.train_on =
        inherit_choice(given, "train-on", tg_trained_part_names, (int)data->rendering.train_on);
    data->too_long = inherit_choice(given, "too-long", tg_long_example_names, (int)data->too_long);
    const char *field = json_string_value(inherited(given, "field"));
    if (field && with_field) data->rendering.field = field;
}

static void inherit_held_out_share(tg_data_options *data, tg_given_flags given) {
    double share = json_number_value(inherited(given, "hold-out"));
    if (share > 0 && share < 1) data->held_out = share;
}

static void inherit_data(tg_data_options *data, tg_given_flags given) {
    if (inherited(given, "data")) inherit_sources(data, "data");
    inherit_rendering(data, given, true);
    inherit_held_out_share(data, given);
    const json_t *weights = inherited(given, "mix");
    for (size_t i = 0; i < json_array_size(weights) && i < TG_MOST_SOURCES; i++) {
        double weight = json_number_value(json_array_get(weights, i));
        if (weight > 0 && weight < FLT_MAX) data->mix.weights[data->mix.count++] = weight;
    }
}

static void inherit_batches(tg_training_options *options, tg_given_flags given) {
    inherit_count(given, "batch", &options->batch);
    inherit_count(given, "seq", &options->seq);
    inherit_count(given, "seed", &options->seed);
    const char *dtype = json_string_value(inherited(given, "dtype"));
    if (dtype && strcmp(dtype, tg_dtype_name(TG_BF16)) == 0) options->changes.dtype = TG_BF16;
}

/* A share is turned into steps once, by the run's first job. Otherwise extending the run would
 * lengthen a warm-up that is over, and the rate would drop back into it. */
static void inherit_warmup(tg_training_options *options, tg_given_flags given) {
    const json_t *own = json_object_get(settings, "options");
    double share = json_number_value(json_object_get(own, "warmup_share"));
    int64_t steps = json_integer_value(json_object_get(own, "warmup"));
    bool is_same_share = share > 0 && share == options->warmup_share;
    if ((given.has(given.context, "warmup") && !is_same_share) || steps < 0) return;
    options->schedule.warmup = steps;
    options->warmup_share = share > 0 && share <= 1 ? share : 0;
}

static void inherit_optimizer(tg_training_options *options, tg_given_flags given) {
    tg_optimizer_options *optimizer = &options->optimizer;
    optimizer->kind = inherit_choice(given, "optimizer", tg_optimizer_names, (int)optimizer->kind);
    inherit_number(given, "lr", &optimizer->lr);
    inherit_number(given, "clip", &optimizer->clip);
    inherit_number(given, "weight-decay", &optimizer->weight_decay);
    if (optimizer->kind == TG_SGD) {
        inherit_number(given, "momentum", &optimizer->momentum);
        optimizer->nesterov |=
            json_is_true(inherited(given, "nesterov")) && optimizer->momentum > 0;
    } else {
        inherit_number(given, "beta1", &optimizer->beta1);
        inherit_number(given, "beta2", &optimizer->beta2);
    }
    tg_schedule *schedule = &options->schedule;
    schedule->kind = inherit_choice(given, "schedule", tg_schedule_names, (int)schedule->kind);
    inherit_warmup(options, given);
    inherit_number(given, "min-lr", &schedule->min_lr);
}

/* Whether `model` is the --model that this run started from, and that gave a checkpoint of another
 * run. The other run has probably moved on since and removed it, so it must not be loaded again. */
static bool names_first_checkpoint(const char *model) {
    const char *first =
        json_string_value(json_object_get(json_object_get(settings, "options"), "model"));
    const json_t *step =
        json_object_get(json_object_get(settings, "fingerprints"), "model_checkpoint");
    return json_is_integer(step) && first && strcmp(first, model) == 0;
}

/* A run that has saved weights has its config and tokenizer beside them, so it needs none of what
 * it started from. */
static void inherit_model(tg_training_options *options, tg_given_flags given) {
    if ((!given.has(given.context, "model") || names_first_checkpoint(options->model)) &&
        tg_run_has_weights(options->out, settings)) {
        options->model = options->out;
        return;
    }
    inherit_path(given, "model", &options->model);
    inherit_path(given, "tokenizer", &options->changes.tokenizer);
    inherit_number(given, "dropout", &options->changes.dropout);
    inherit_path(given, "base", &options->changes.base);
    options->changes.grows_embedding |= json_is_true(inherited(given, "grow-embedding"));
}

static void inherit_trained_part(tg_model_changes *changes, tg_given_flags given) {
    inherit_count(given, "lora", &changes->lora.rank);
    inherit_number(given, "lora-alpha", &changes->lora.alpha);
    inherit_number(given, "lora-dropout", &changes->lora.dropout);
    const char *targets = json_string_value(inherited(given, "lora-targets"));
    if (targets) changes->lora.targets = targets;
    const json_t *patterns = inherited(given, "freeze");
    for (size_t i = 0; i < json_array_size(patterns) && i < TG_MOST_FROZEN_PATTERNS; i++)
        changes->frozen[i] = json_string_value(json_array_get(patterns, i));
}

void tg_inherit_training_flags(tg_training_options *options, tg_given_flags given) {
    if (!options->out || !tg_run_has_results(options->out)) return;
    settings = tg_saved_settings(options->out);
    if (!settings) return;
    const json_t *own = json_object_get(settings, "options");
    /* If run.json has the same "val" as "data", no --val was given: the data's folder has a
     * held-out part, which is found again. */
    if (!json_equal(json_object_get(own, "val"), json_object_get(own, "data")))
        inherit_path(given, "val", &options->validation);
    inherit_data(&options->data, given);
    inherit_model(options, given);
    inherit_trained_part(&options->changes, given);
    inherit_batches(options, given);
    inherit_optimizer(options, given);
    options->shuffle &= !json_is_false(json_object_get(own, "shuffle"));
    if (!given.has(given.context, "steps") && !given.has(given.context, "epochs")) {
        inherit_count(given, "epochs", &options->epochs);
        if (options->epochs == 0) inherit_count(given, "steps", &options->schedule.steps);
    }
    inherit_count(given, "eval-every", &options->evaluate_every);
    inherit_count(given, "checkpoint-every", &options->checkpoint_every);
    inherit_count(given, "keep", &options->keep);
}

void tg_inherit_evaluation_flags(tg_training_options *options, tg_given_flags given) {
    settings = tg_saved_settings(options->model);
    if (!settings) return;
    inherit_batches(options, given);
    tg_data_options *data = &options->data;
    inherit_rendering(data, given, !data->sources[0]);
    if (data->sources[0]) return;
    const json_t *val = json_object_get(json_object_get(settings, "options"), "val");
    inherit_sources(data, tg_saved_path(settings, "val") ? "val" : "data");
    inherit_held_out_share(data, given);
    data->takes_only_splits = json_is_array(val);
}
