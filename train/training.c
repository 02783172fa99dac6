/* Opening a training: turning the options into a model and data that fit each other. */
#include "train/training.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/checkpoint.h>
#include <tilegrad/pieces.h>
#include <tilegrad/tape.h>

#include "train/data/checksum.h"
#include "train/open_data.h"
#include "train/rehearsal.h"
#include "train/run/checkpoint_model.h"
#include "train/run/folder.h"
#include "train/run/saved_model.h"
#include "train/run/token_cache.h"

const char *const tg_optimizer_names[] = {
    [TG_SGD] = "sgd", [TG_ADAM] = "adam", [TG_ADAMW] = "adamw", NULL};
const char *const tg_trained_part_names[] = {
    [TG_TRAIN_ON_ASSISTANT] = "assistant", [TG_TRAIN_ON_ALL] = "all", NULL};
const char *const tg_long_example_names[] = {
    [TG_LONG_REFUSED] = "refuse", [TG_LONG_SKIPPED] = "skip", [TG_LONG_CUT] = "cut", NULL};
const char *const tg_schedule_names[] = {[TG_SCHEDULE_CONSTANT] = "constant",
                                         [TG_SCHEDULE_LINEAR] = "linear",
                                         [TG_SCHEDULE_COSINE] = "cosine",
                                         [TG_SCHEDULE_WSD] = "wsd",
                                         NULL};

tg_training_options tg_training_defaults(void) {
    tg_training_options options = {
        .model = "mlp",
        .changes = {.dtype = TG_F32, .dropout = -1, .lora = tg_lora_defaults(0)},
        .data.rendering = tg_renderer_defaults(),
        .shuffle = true,
        .checkpoint_every = -1,
        .keep = tg_checkpoint_defaults(NULL, NULL).keep,
        .optimizer = tg_optimizer_defaults(TG_ADAMW, -1),
        .schedule = tg_schedule_defaults(TG_SCHEDULE_CONSTANT, 0, 0),
        .traced_steps = {1, INT64_MAX},
        .runtime = tg_init_defaults(),
    };
    options.optimizer.decay_spares_vectors = true;
    options.optimizer.clip = -1;
    options.changes.lora.dropout = -1;
    return options;
}

/* A classifier's preset takes its input shape and its count of classes from the data, so it is
 * built later, when that is open. Saved weights are left unread until the job is known to fit. */
static tg_status open_model(tg_training *training, bool is_preset) {
    const tg_training_options *options = &training->options;
    tg_seed((uint64_t)options->seed);
    if (is_preset && tg_preset_needs_sizes(options->model)) return TG_OK;
    if (is_preset)
        return tg_open_preset(options->model, (tg_classifier_sizes){0}, &options->changes,
                              &training->model);
    tg_model_changes changes = options->changes;
    changes.skips_weights = true;
    if (tg_file_exists(options->model))
        return tg_saved_model_load(options->model, options->model_step, &changes, &training->model);
    char presets[256] = "";
    for (size_t i = 0; tg_preset_name(i); i++) {
        size_t used = strlen(presets);
        snprintf(presets + used, sizeof presets - used, "%s%s", i ? ", " : "", tg_preset_name(i));
    }
    return tg_raise(TG_ERROR_ARGUMENT, "--model %s is neither a preset (%s) nor a file or folder",
                    options->model, presets);
}

bool tg_training_reads_weights(const tg_training *training) {
    const tg_training_options *options = &training->options;
    return training->model.has_saved_weights &&
           !(options->out && tg_is_same_folder(options->model, options->out));
}

tg_status tg_read_base_of_own_run(const tg_training *training, tg_model *model) {
    const tg_training_options *options = &training->options;
    if (!training->model.has_saved_weights || tg_training_reads_weights(training)) return TG_OK;
    json_t *run = tg_saved_settings(options->out);
    tg_status status = tg_read_base_of_run(run, options->changes.base, NULL, model);
    json_decref(run);
    return status;
}

/* The model is opened anew, since a run may have saved another checkpoint meanwhile, or its newest
 * may prove to be damaged. The data points to the first model's tokenizer, so that model stays. */
tg_status tg_training_read_weights(tg_training *training) {
    tg_opened_model *model = &training->model;
    if (!tg_training_reads_weights(training))
        return tg_read_base_of_own_run(training, model->handle);
    const tg_training_options *options = &training->options;
    tg_model_changes changes = options->changes;
    changes.skips_tokenizer = true;
    tg_opened_model loaded;
    tg_seed((uint64_t)options->seed);
    tg_status status = tg_saved_model_load(options->model, options->model_step, &changes, &loaded);
    if (status != TG_OK) return status;
    status = tg_model_take_weights(model->handle, loaded.handle);
    json_decref(loaded.config);
    free(model->passed_over);
    loaded.handle = model->handle;
    loaded.config = model->config;
    *model = loaded;
    return status;
}

/* For the commands that use a trained model, a folder wins over a preset of the same name: after
 * `train --out cnn`, `eval --model cnn` must not evaluate fresh weights. */
static tg_status open_model_to_use(tg_training *training) {
    const char *name = training->options.model;
    return open_model(training, tg_is_preset(name) && !tg_is_folder(name));
}

/* An adapter starts from nothing, and so takes a higher rate than the weights beneath it would. */
static double usual_rate(const tg_opened_model *model) {
    if (!model->is_language) return 1e-3;
    return tg_model_lora(model->handle) ? 2e-4 : model->has_saved_weights ? 5e-5 : 3e-4;
}

static tg_status choose_defaults(tg_training *training) {
    tg_training_options *options = &training->options;
    bool is_language = training->model.is_language;
    if (options->batch == 0) options->batch = is_language ? 8 : 128;
    if (options->epochs == 0) options->epochs = is_language ? 1 : 5;
    if (options->optimizer.clip < 0) options->optimizer.clip = is_language ? 1 : 0;
    if (options->optimizer.lr < 0) options->optimizer.lr = usual_rate(&training->model);
    if (options->schedule.min_lr > options->optimizer.lr)
        return tg_raise(TG_ERROR_ARGUMENT, "--min-lr %g is above --lr %g", options->schedule.min_lr,
                        options->optimizer.lr);
    return TG_OK;
}

static void rehearse_evaluation(const void *context, tg_model *model) {
    const tg_training *training = context;
    tg_batches batches = {.dataset = &training->data, .size = training->options.batch};
    tg_rehearse_evaluation(model, &batches, batches.size);
}

tg_status tg_training_open_for_evaluation(const tg_training_options *options,
                                          tg_training *training) {
    *training = (tg_training){.options = *options};
    tg_status status = open_model_to_use(training);
    if (status == TG_OK) status = choose_defaults(training);
    if (status == TG_OK) status = tg_open_data_for_evaluation(training);
    if (status == TG_OK) status = tg_check_use_of_model(training, rehearse_evaluation, training);
    return status == TG_OK ? tg_training_read_weights(training) : status;
}

tg_status tg_training_open_for_generation(const tg_training_options *options,
                                          tg_training *training) {
    *training = (tg_training){.options = *options};
    tg_status status = open_model_to_use(training);
    if (status != TG_OK || training->model.is_language) return status;
    return tg_raise(TG_ERROR_ARGUMENT, "--model %s is a classifier, not a language model",
                    options->model);
}

tg_status tg_training_open_for_preview(const tg_training_options *options, tg_training *training) {
    *training = (tg_training){.options = *options};
    tg_status status = open_model(training, tg_is_preset(options->model));
    if (status != TG_OK || training->model.is_language) return status;
    return tg_raise(TG_ERROR_ARGUMENT,
                    "--model %s is a classifier, and preview is for language models",
                    options->model);
}

tg_status tg_training_open_for_tokenizing(const tg_training_options *options,
                                          tg_training *training) {
    *training = (tg_training){.options = *options};
    if (!tg_has_extension(options->out, ".npy"))
        return tg_raise(TG_ERROR_ARGUMENT, "--out %s must end in .npy", options->out);
    if (tg_file_exists(options->out))
        return tg_raise(TG_ERROR_IO, "--out %s exists; name a new file", options->out);
    tg_status status = tg_training_open_for_generation(options, training);
    return status == TG_OK ? tg_open_data_for_tokenizing(training) : status;
}

/* The product may be a rounding error above a whole number, as 0.07 * 100 is. */
int64_t tg_share_of_steps(double share, int64_t steps) {
    double count = ceil(share * (double)steps * (1 - 4 * DBL_EPSILON));
    return count < (double)steps ? (int64_t)count : steps;
}

static tg_status count_steps(tg_training *training) {
    tg_training_options *options = &training->options;
    int64_t *steps = &options->schedule.steps;
    if (*steps > 0)
        options->epochs = 0;
    else if (__builtin_mul_overflow(options->epochs, tg_batches_per_epoch(&training->batches),
                                    steps))
        return tg_raise(TG_ERROR_ARGUMENT, "--epochs %" PRId64 " is too many", options->epochs);
    if (options->schedule.warmup == 0)
        options->schedule.warmup = tg_share_of_steps(options->warmup_share, *steps);
    if (options->traced_steps.first > *steps)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "--trace-steps starts at step %" PRId64 ", but the run has %" PRId64,
                        options->traced_steps.first, *steps);
    if (options->traced_steps.last > *steps) options->traced_steps.last = *steps;
    return TG_OK;
}

static tg_status prepare_steps(tg_training *training, bool shuffle) {
    tg_training_options *options = &training->options;
    if (tg_model_size(training->model.handle, TG_MODEL_TRAINED_PARAMETERS) == 0)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "there is nothing to train: --freeze matches every parameter");
    options->schedule.lr = options->optimizer.lr;
    tg_batch_order order = shuffle ? TG_ORDER_SHUFFLED : TG_ORDER_AS_STORED;
    training->batches =
        (tg_batches){.dataset = &training->data,
                     .size = options->batch,
                     .order = training->data.synthetic ? TG_ORDER_ENDLESS : order,
                     .seed = (uint64_t)options->seed,
                     .mix = options->data.mix.count > 1 ? &options->data.mix : NULL};
    return count_steps(training);
}

/* Planning and simulating allocate no weights, but do make a real batch on this host, however large
 * the machine that they describe. */
static tg_status check_batch_size(const tg_training *training) {
    const tg_dataset *data = &training->data;
    double row =
        data->seq > 0 ? (double)data->seq * sizeof(int32_t) : (double)tg_dataset_row_size(data);
    if (row * (double)training->options.batch <= 0x1p30) return TG_OK;
    return tg_raise(TG_ERROR_ARGUMENT,
                    "--batch %" PRId64 " is over 1 GiB of data, the most to plan or simulate",
                    training->options.batch);
}

static tg_status leave_unfilled(const void *context, int64_t first, int64_t count, void *data) {
    (void)context, (void)first, (void)count, (void)data;
    return TG_OK;
}

/* Weights that are loaded lie on the host before the first step, which may have to copy them into
 * other tiles, whereas fresh ones are made in place. So those that were left unread get stand-ins
 * that also come from the host. These take no memory until a step runs. */
tg_status tg_stand_in_for_saved_weights(const tg_opened_model *model) {
    tg_scope scope = tg_scope_begin();
    tg_dict *weights = tg_module_parameters(tg_model_module(model->handle), NULL);
    tg_no_grad_begin();
    for (size_t i = 0; i < tg_dict_size(weights); i++) {
        tg_tensor *weight = tg_dict_tensor(weights, i);
        tg_assign(weight,
                  tg_from_rows(tg_shape_of(weight), tg_dtype_of(weight), leave_unfilled, NULL, 0));
    }
    tg_no_grad_end();
    tg_dict_free(weights);
    return tg_scope_pass(scope);
}

tg_status tg_training_open_for_planning(const tg_training_options *options, tg_training *training) {
    *training = (tg_training){.options = *options, .needs_only_shapes = true};
    tg_status status = open_model(training, tg_is_preset(options->model));
    if (status == TG_OK && training->model.has_saved_weights)
        status = tg_stand_in_for_saved_weights(&training->model);
    if (status == TG_OK) status = choose_defaults(training);
    if (status == TG_OK) status = tg_open_data_for_planning(training);
    if (status == TG_OK) status = check_batch_size(training);
    return status == TG_OK ? prepare_steps(training, false) : status;
}

/* Only the data's sizes matter here. */
tg_status tg_training_open_for_simulation(const tg_training_options *options,
                                          tg_training *training) {
    tg_training_options simulated = *options;
    if (!simulated.data.sources[0]) simulated.data.sources[0] = "synthetic";
    return tg_training_open_for_planning(&simulated, training);
}

tg_status tg_training_open(const tg_training_options *options, tg_training *training) {
    *training = (tg_training){.options = *options};
    tg_status status = options->out ? tg_run_folder_claim(options->out, &training->lock) : TG_OK;
    if (status == TG_OK) status = open_model(training, tg_is_preset(options->model));
    if (status == TG_OK) status = choose_defaults(training);
    if (status == TG_OK) status = tg_open_data_for_training(training);
    if (status == TG_OK) status = tg_data_checksum_start(&training->data);
    if (status == TG_OK) status = prepare_steps(training, options->shuffle);
    if (status == TG_OK) status = tg_refuse_unless_fits(tg_rehearse_training(training));
    if (status == TG_OK) status = tg_training_read_weights(training);
    if (status == TG_ERROR_ARGUMENT || status == TG_ERROR_FORMAT || status == TG_ERROR_DATA)
        tg_token_cache_take_back(training);
    if (status != TG_OK) tg_run_folder_abandon(training);
    return status;
}

void tg_training_free(tg_training *training) {
    tg_dataset_free(&training->data);
    tg_dataset_free(&training->validation);
    tg_close_model(&training->model);
    json_decref(training->earlier_tokens);
    training->earlier_tokens = NULL;
    tg_unlock_folder(&training->lock);
    free(training->folder);
    training->folder = NULL;
}
