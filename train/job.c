/* Turning options into a model and data that fit each other. */
#include "train/job.h"

#include <inttypes.h>
#include <stdlib.h>

#include "io/support.h"
#include "train/run_folder.h"

const char *const tg_optimizer_names[] = {
    [TG_SGD] = "sgd", [TG_ADAM] = "adam", [TG_ADAMW] = "adamw", NULL};
const char *const tg_schedule_names[] = {[TG_SCHEDULE_CONSTANT] = "constant",
                                         [TG_SCHEDULE_LINEAR] = "linear",
                                         [TG_SCHEDULE_COSINE] = "cosine",
                                         [TG_SCHEDULE_WSD] = "wsd",
                                         NULL};

tg_job_options tg_job_defaults(void) {
    tg_job_options options = {
        .model = "mlp",
        .data = "fashion-mnist",
        .epochs = 5,
        .batch = 128,
        .shuffle = true,
        .optimizer = tg_optimizer_defaults(TG_ADAMW, 1e-3),
        .schedule = tg_schedule_defaults(TG_SCHEDULE_CONSTANT, 0, 0),
        .traced_steps = {1, INT64_MAX},
        .runtime = tg_init_defaults(),
    };
    options.optimizer.decay_spares_vectors = true;
    return options;
}

/* A preset takes its sizes from the data, and any other model gives its own to synthetic data. */
static tg_status open_model_and_data(tg_job *job, bool is_preset, tg_data_part part) {
    const tg_job_options *options = &job->options;
    uint64_t seed = (uint64_t)options->seed;
    if (!is_preset && !tg_file_exists(options->model))
        return tg_raise(TG_ERROR_ARGUMENT,
                        "--model %s is neither a preset (mlp, cnn) nor a file or folder",
                        options->model);
    tg_seed(seed);
    tg_status status = is_preset ? TG_OK : tg_model_load(options->model, &job->model);
    tg_model_sizes sizes = is_preset ? (tg_model_sizes){TG_SHAPE(1, 28, 28), 10} : job->model.sizes;
    if (status == TG_OK) status = tg_dataset_open(options->data, part, sizes, seed, &job->data);
    if (status == TG_OK && is_preset && !job->data.synthetic)
        status = tg_dataset_sizes(&job->data, &sizes);
    if (status == TG_OK && is_preset)
        status = tg_model_from_preset(options->model, sizes, &job->model);
    return status == TG_OK ? tg_dataset_fit(&job->data, sizes) : status;
}

tg_status tg_job_open_for_evaluation(const tg_job_options *options, tg_job *job) {
    *job = (tg_job){.options = *options};
    /* After `train --out cnn`, the model to evaluate is that folder's, not an untrained preset. */
    bool is_preset = tg_is_preset(options->model) && !tg_is_folder(options->model);
    return open_model_and_data(job, is_preset, TG_PART_HELD_OUT);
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

static tg_status open_validation(tg_job *job) {
    const tg_job_options *options = &job->options;
    tg_status status = tg_dataset_open(options->validation ? options->validation : options->data,
                                       options->validation ? TG_PART_HELD_OUT : TG_PART_TEST_IF_ANY,
                                       job->model.sizes, (uint64_t)options->seed, &job->validation);
    if (status != TG_OK) return status;
    if (job->validation.count == 0 && options->evaluate_every > 0)
        return tg_raise(TG_ERROR_ARGUMENT, "--eval-every needs --val, since %s has no test set",
                        options->data);
    if (job->validation.count == 0) return TG_OK;
    status = check_same_scale(&job->data, &job->validation);
    if (status == TG_OK) status = check_same_scale(&job->validation, &job->data);
    return status == TG_OK ? tg_dataset_fit(&job->validation, job->model.sizes) : status;
}

static tg_status count_steps(tg_job *job) {
    tg_job_options *options = &job->options;
    int64_t *steps = &options->schedule.steps;
    if (*steps > 0)
        options->epochs = 0;
    else if (__builtin_mul_overflow(options->epochs, tg_batches_per_epoch(&job->batches), steps))
        return tg_raise(TG_ERROR_ARGUMENT, "--epochs %" PRId64 " is too many", options->epochs);
    if (options->traced_steps.first > *steps)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "--trace-steps starts at step %" PRId64 ", but the run has %" PRId64,
                        options->traced_steps.first, *steps);
    if (options->traced_steps.last > *steps) options->traced_steps.last = *steps;
    return TG_OK;
}

tg_status tg_job_open_for_training(const tg_job_options *options, tg_job *job) {
    *job = (tg_job){.options = *options};
    job->options.schedule.lr = options->optimizer.lr;
    tg_status status = options->out ? tg_run_folder_check(options->out) : TG_OK;
    if (status == TG_OK)
        status = open_model_and_data(job, tg_is_preset(options->model), TG_PART_TRAINING);
    if (status == TG_OK) status = open_validation(job);
    if (status != TG_OK) return status;

    tg_batch_order order = options->shuffle ? TG_ORDER_SHUFFLED : TG_ORDER_AS_STORED;
    job->batches = (tg_batches){.dataset = &job->data,
                                .size = options->batch,
                                .order = job->data.synthetic ? TG_ORDER_ENDLESS : order,
                                .seed = (uint64_t)options->seed};
    return count_steps(job);
}

void tg_job_free(tg_job *job) {
    tg_batches_free(&job->batches);
    tg_dataset_free(&job->data);
    tg_dataset_free(&job->validation);
    tg_model_free(&job->model);
    free(job->folder);
    job->folder = NULL;
}
