/* Opening a training: turning the options into a model and data that fit each other. */
#include "train/training.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/checkpoint.h>
#include <tilegrad/pieces.h>
#include <tilegrad/tape.h>

#include "train/data/checksum.h"
#include "train/data/corpus.h"
#include "train/rehearsal.h"
#include "train/run/checkpoint_model.h"
#include "train/run/folder.h"
#include "train/run/old_release.h"
#include "train/run/saved_model.h"

const char *const tg_optimizer_names[] = {
    [TG_SGD] = "sgd", [TG_ADAM] = "adam", [TG_ADAMW] = "adamw", NULL};
const char *const tg_schedule_names[] = {[TG_SCHEDULE_CONSTANT] = "constant",
                                         [TG_SCHEDULE_LINEAR] = "linear",
                                         [TG_SCHEDULE_COSINE] = "cosine",
                                         [TG_SCHEDULE_WSD] = "wsd",
                                         NULL};

tg_training_options tg_training_defaults(void) {
    tg_training_options options = {
        .model = "mlp",
        .changes = {.dtype = TG_F32, .dropout = -1, .lora = tg_lora_defaults(0)},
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

static const tg_classifier_sizes synthetic_images = {{3, {1, 28, 28}}, 10};

/* A classifier's preset takes its input shape and its count of classes from the data, so it is
 * built later, in fit_classifier. Saved weights are left unread until the job is known to fit. */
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
    enum { LONGEST_USUAL_SEQ = 1024 };
    tg_training_options *options = &training->options;
    bool is_language = training->model.is_language;
    if (options->batch == 0) options->batch = is_language ? 8 : 128;
    if (options->epochs == 0) options->epochs = is_language ? 1 : 5;
    if (options->optimizer.clip < 0) options->optimizer.clip = is_language ? 1 : 0;
    if (options->optimizer.lr < 0) options->optimizer.lr = usual_rate(&training->model);
    if (options->schedule.min_lr > options->optimizer.lr)
        return tg_raise(TG_ERROR_ARGUMENT, "--min-lr %g is above --lr %g", options->schedule.min_lr,
                        options->optimizer.lr);
    if (!is_language) {
        if (!options->data) options->data = "fashion-mnist";
        return options->seq ? tg_raise(TG_ERROR_ARGUMENT, "--seq is for transformers") : TG_OK;
    }
    if (!options->data)
        return tg_raise(
            TG_ERROR_ARGUMENT,
            "a transformer needs --data: text, a token file, a folder of either, or synthetic");
    int64_t context = tg_model_size(training->model.handle, TG_MODEL_CONTEXT);
    if (options->seq == 0) options->seq = context < LONGEST_USUAL_SEQ ? context : LONGEST_USUAL_SEQ;
    if (options->seq <= context) return TG_OK;
    return tg_raise(TG_ERROR_ARGUMENT, "--seq %" PRId64 " is past the model's context of %" PRId64,
                    options->seq, context);
}

static tg_status open_dataset(tg_training *training, const char *name, tg_data_part part,
                              tg_dataset *dataset) {
    uint64_t seed = (uint64_t)training->options.seed;
    if (training->model.is_language)
        return tg_corpus_open(name, part, training->options.validation, &training->model,
                              training->options.seq, seed, dataset);
    tg_classifier_sizes sizes =
        training->model.handle ? tg_sizes_of_classifier(&training->model) : synthetic_images;
    tg_status status = tg_dataset_open(name, part, sizes, seed, dataset);
    if (status == TG_OK && dataset->files.samples)
        status =
            tg_list_data_files(name, &dataset->files, training->options.validation, &dataset->list);
    if (part == TG_PART_TEST_IF_ANY) tg_file_list_keep_used(&dataset->list);
    return status == TG_OK && !training->needs_only_shapes ? tg_dataset_check_samples(dataset)
                                                           : status;
}

static tg_status fit_classifier(tg_training *training) {
    tg_status status = TG_OK;
    if (!training->model.handle) {
        tg_classifier_sizes sizes = synthetic_images;
        if (!training->data.synthetic) status = tg_dataset_sizes(&training->data, &sizes);
        if (status == TG_OK)
            status = tg_open_preset(training->options.model, sizes, &training->options.changes,
                                    &training->model);
    }
    return status == TG_OK
               ? tg_dataset_fit(&training->data, tg_sizes_of_classifier(&training->model))
               : status;
}

static tg_status open_data(tg_training *training, tg_data_part part) {
    tg_status status = choose_defaults(training);
    if (status == TG_OK)
        status = open_dataset(training, training->options.data, part, &training->data);
    return status == TG_OK && !training->model.is_language ? fit_classifier(training) : status;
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
    if (status == TG_OK) status = open_data(training, TG_PART_HELD_OUT);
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

tg_status tg_training_open_for_tokenizing(const tg_training_options *options,
                                          tg_training *training) {
    *training = (tg_training){.options = *options};
    if (!tg_has_extension(options->out, ".npy"))
        return tg_raise(TG_ERROR_ARGUMENT, "--out %s must end in .npy", options->out);
    if (tg_file_exists(options->out))
        return tg_raise(TG_ERROR_IO, "--out %s exists; name a new file", options->out);
    tg_status status = tg_training_open_for_generation(options, training);
    return status == TG_OK ? tg_corpus_open(options->data, TG_PART_TRAINING, NULL, &training->model,
                                            1, 0, &training->data)
                           : status;
}

/* Only u8 is scaled, so the same pixels as other integers would be 255 times as bright. */
static tg_status check_same_scale(const tg_dataset *a, const tg_dataset *b) {
    tg_dtype other = b->samples.dtype;
    if (a->samples.dtype != TG_U8 || (other != TG_I32 && other != TG_I64)) return TG_OK;
    return tg_raise(TG_ERROR_TYPE,
                    "%s holds wide integers, which are used as they are, but the other data is u8, "
                    "which is divided by 255; save both in one type",
                    b->files.samples);
}

static tg_status fit_validation(tg_training *training) {
    tg_status status = check_same_scale(&training->data, &training->validation);
    if (status == TG_OK) status = check_same_scale(&training->validation, &training->data);
    return status == TG_OK
               ? tg_dataset_fit(&training->validation, tg_sizes_of_classifier(&training->model))
               : status;
}

static tg_status open_validation(tg_training *training) {
    const tg_training_options *options = &training->options;
    const char *name = options->validation ? options->validation : options->data;
    tg_status status =
        open_dataset(training, name, options->validation ? TG_PART_HELD_OUT : TG_PART_TEST_IF_ANY,
                     &training->validation);
    if (status != TG_OK) return status;
    if (training->validation.count == 0 && options->evaluate_every > 0)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "--eval-every needs --val, since %s has no held-out part", options->data);
    if (training->validation.count == 0) return TG_OK;
    if (!training->model.is_language) status = fit_validation(training);
    if (status != TG_OK || !tg_dataset_equal(&training->data, &training->validation)) return status;
    return tg_refuse_same_data(options->data, name);
}

static tg_status count_steps(tg_training *training) {
    tg_training_options *options = &training->options;
    int64_t *steps = &options->schedule.steps;
    if (*steps > 0)
        options->epochs = 0;
    else if (__builtin_mul_overflow(options->epochs, tg_batches_per_epoch(&training->batches),
                                    steps))
        return tg_raise(TG_ERROR_ARGUMENT, "--epochs %" PRId64 " is too many", options->epochs);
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
    training->batches = (tg_batches){.dataset = &training->data,
                                     .size = options->batch,
                                     .order = training->data.synthetic ? TG_ORDER_ENDLESS : order,
                                     .seed = (uint64_t)options->seed};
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

/* A language model's step has the same shapes whatever the tokens are, so synthetic ones stand in
 * for --data. */
tg_status tg_training_open_for_planning(const tg_training_options *options, tg_training *training) {
    *training = (tg_training){.options = *options, .needs_only_shapes = true};
    tg_status status = open_model(training, tg_is_preset(options->model));
    if (status == TG_OK && training->model.has_saved_weights)
        status = tg_stand_in_for_saved_weights(&training->model);
    if (training->model.is_language) training->options.data = "synthetic";
    if (status == TG_OK) status = open_data(training, TG_PART_TRAINING);
    if (status == TG_OK) status = check_batch_size(training);
    return status == TG_OK ? prepare_steps(training, false) : status;
}

/* Only the data's sizes matter here. */
tg_status tg_training_open_for_simulation(const tg_training_options *options,
                                          tg_training *training) {
    tg_training_options simulated = *options;
    if (!simulated.data) simulated.data = "synthetic";
    return tg_training_open_for_planning(&simulated, training);
}

static tg_status open_training_data(tg_training *training) {
    tg_scope scope = tg_scope_begin();
    open_data(training, TG_PART_TRAINING);
    return tg_scope_pass_with_old_run(scope, training->options.out);
}

tg_status tg_training_open(const tg_training_options *options, tg_training *training) {
    *training = (tg_training){.options = *options};
    tg_status status = options->out ? tg_run_folder_claim(options->out, &training->lock) : TG_OK;
    if (status == TG_OK) status = open_model(training, tg_is_preset(options->model));
    if (status == TG_OK) status = open_training_data(training);
    if (status == TG_OK) status = open_validation(training);
    if (status == TG_OK) status = tg_data_checksum_start(&training->data);
    if (status == TG_OK) status = prepare_steps(training, options->shuffle);
    if (status == TG_OK) status = tg_refuse_unless_fits(tg_rehearse_training(training));
    return status == TG_OK ? tg_training_read_weights(training) : status;
}

void tg_training_free(tg_training *training) {
    tg_dataset_free(&training->data);
    tg_dataset_free(&training->validation);
    tg_close_model(&training->model);
    tg_unlock_folder(&training->lock);
    free(training->folder);
    training->folder = NULL;
}
