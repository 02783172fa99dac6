/* Which plan a piece of work gets depends on how the weights and the optimizer's state are cut into
 * tiles, their *layouts*, and a step may change those: the first does, and so may an epoch's short
 * last one. The rehearsal of a training therefore makes steps until the layouts repeat, and does
 * all that may come between two steps once for each set of layouts. */
#include "train/rehearsal.h"

#include <stdlib.h>
#include <string.h>
#include <tilegrad/pieces.h>
#include <tilegrad/tape.h>
#include <zlib.h>

#include "io/support.h"
#include "nn/checkpoint/folder.h"
#include "nn/checkpoint/reader.h"
#include "nn/checkpoint/state.h"
#include "train/run/folder.h"
#include "train/run/saved_model.h"
#include "train/step.h"

enum { MOST_STEPS = 16 };

/* Checksums of sets of layouts. */
typedef struct {
    uLong sums[MOST_STEPS + 1];
    int count;
} layout_history;

/* Adds the layouts, and returns whether they were there already. */
static bool has_seen(layout_history *history, uLong layouts) {
    for (int i = 0; i < history->count; i++)
        if (history->sums[i] == layouts) return true;
    history->sums[history->count++] = layouts;
    return false;
}

/* The model again, in the state in which the job will start with it. */
static void open_copy(const tg_training *training, tg_opened_model *copy) {
    const tg_training_options *options = &training->options;
    tg_model_changes changes = options->changes;
    changes.skips_tokenizer = true;
    changes.skips_weights = !tg_training_reads_weights(training);
    if (training->model.has_saved_weights) {
        tg_scope scope = tg_scope_begin();
        if (tg_saved_model_load(options->model, options->model_step, &changes, copy) == TG_OK)
            tg_read_base_of_own_run(training, copy->handle);
        if (!training->needs_only_shapes || tg_error() == TG_OK) {
            tg_scope_pass(scope);
            return;
        }
        /* A job can be planned before its weights have been downloaded. */
        tg_scope_end(scope);
        tg_close_model(copy);
    }
    /* The training's config has grown already. */
    changes.grows_embedding = false;
    changes.base = NULL;
    if (tg_open_config(training->model.config, options->model, NULL,
                       tg_model_lora(training->model.handle), &changes, copy) == TG_OK &&
        training->model.has_saved_weights)
        tg_stand_in_for_saved_weights(copy);
}

/* A job of `train`, which shares the real one's options and data. */
typedef struct {
    tg_training training;
    tg_tape *tape;
    tg_optimizer *optimizer;
    tg_submitted_step unread;
} dry_job;

static tg_checkpoint_options state_of(const dry_job *self) {
    return tg_state_to_save(&self->training.model, self->optimizer);
}

/* What is wrong with the checkpoint is left for the real job to report. */
static void resume_from(dry_job *self, const char *checkpoint) {
    tg_scope scope = tg_scope_begin();
    tg_checkpoint_options state = state_of(self);
    tg_checkpoint_reader reader;
    tg_drop_saved_weights(&self->training.model);
    tg_dict *tensors = tg_checkpoint_reader_open(checkpoint, &reader) == TG_OK
                           ? tg_read_state(&state, reader.description, reader.parts)
                           : NULL;
    if (tensors && tg_set_state(&state, reader.description, tensors) == TG_OK)
        self->training.saved_step = tg_checkpoint_reader_step(&reader);
    tg_dict_free(tensors);
    tg_checkpoint_reader_close(&reader);
    tg_scope_end(scope);
}

/* `checkpoint` may be NULL. */
static void start_job(dry_job *self, const tg_training *real, const char *checkpoint) {
    *self = (dry_job){.training = *real};
    self->training.model = (tg_opened_model){0};
    /* Steps past the end of the schedule may be rehearsed, and no plan depends on the rate. */
    self->training.options.schedule.kind = TG_SCHEDULE_CONSTANT;
    open_copy(real, &self->training.model);
    if (tg_error() != TG_OK) return;
    self->tape = tg_tape_new();
    self->optimizer = tg_training_optimizer(&self->training);
    if (checkpoint && tg_error() == TG_OK) resume_from(self, checkpoint);
}

static void end_job(dry_job *self) {
    tg_release_step(self->unread);
    tg_optimizer_free(self->optimizer);
    tg_tape_free(self->tape);
    tg_close_model(&self->training.model);
}

static void make_step(dry_job *self, int64_t step) {
    tg_scope scope = tg_scope_begin();
    tg_submitted_step next =
        tg_training_submit_step(&self->training, self->tape, self->optimizer, step);
    tg_release_step(self->unread);
    self->unread = next;
    if (tg_error() == TG_OK) tg_item(next.loss);
    if (tg_error() == TG_OK && next.gradient_norm) tg_item(next.gradient_norm);
    tg_scope_pass(scope);
}

static tg_status leave_unfilled(void *context, tg_piece piece, void *data) {
    (void)context, (void)piece, (void)data;
    return TG_OK;
}

/* Replaces the state, as if a later job had loaded it from the snapshot. The old tensors all go
 * first, since those that one update has made are freed together. */
static void load_again(const tg_checkpoint_options *state, const tg_dict *tensors,
                       const tg_snapshot *snapshot) {
    tg_dict *loaded = tg_dict_new();
    tg_no_grad_begin();
    for (size_t i = 0; i < tg_dict_size(tensors); i++) tg_fill(tg_dict_tensor(tensors, i), 0);
    tg_no_grad_end();
    for (size_t i = 0; loaded && i < tg_dict_size(tensors); i++) {
        const tg_tensor *tensor = tg_dict_tensor(tensors, i);
        tg_dict_add(loaded, tg_dict_name(tensors, i),
                    tg_from_pieces(tg_shape_of(tensor), tg_dtype_of(tensor),
                                   tg_snapshot_layout(snapshot, i), leave_unfilled, NULL));
    }
    if (tg_error() == TG_OK) tg_set_state(state, NULL, loaded);
    tg_dict_free(loaded);
}

/* Takes a snapshot as a checkpoint does, and returns the checksum of its layouts. A step after
 * a resume needs a little more than any other, since every scalar of the state is then on the host.
 */
static uLong save_state(const dry_job *self, bool resumes) {
    tg_scope scope = tg_scope_begin();
    tg_checkpoint_options state = state_of(self);
    tg_dict *tensors = tg_state_tensors(&state);
    tg_snapshot *snapshot = tensors ? tg_snapshot_of_dict(tensors) : NULL;
    uLong sum = 0;
    for (size_t i = 0; snapshot && i < tg_dict_size(tensors); i++) {
        const char *layout = tg_snapshot_layout(snapshot, i);
        sum = crc32_z(sum, (const Bytef *)layout, strlen(layout) + 1);
    }
    if (snapshot && resumes) load_again(&state, tensors, snapshot);
    tg_snapshot_free(snapshot);
    tg_dict_free(tensors);
    tg_scope_pass(scope);
    return sum;
}

/* Each save first evaluates a batch of the training data (train/run/retention.h). */
static void evaluate_and_save_model(const dry_job *self) {
    const tg_training *training = &self->training;
    const tg_model *model = training->model.handle;
    tg_rehearse_evaluation(model, &training->batches, training->evaluation_rows);
    tg_batches validation = {.dataset = &training->validation, .size = training->options.batch};
    if (training->validation.count > 0 && tg_error() == TG_OK)
        tg_rehearse_evaluation(model, &validation, training->evaluation_rows);
    if (tg_error() == TG_OK) tg_save_result_of_run(&training->model, "unwritten");
}

/* Does all that may come before the next step, and returns the checksum of the layouts. What has
 * been evaluated with them once would get the same plans again. */
static uLong pause_between_steps(const dry_job *self, layout_history *history) {
    uLong layouts = save_state(self, false);
    bool is_new = !has_seen(history, layouts);
    if (is_new && tg_error() == TG_OK) evaluate_and_save_model(self);
    if (tg_error() == TG_OK) save_state(self, true);
    if (is_new && tg_error() == TG_OK) evaluate_and_save_model(self);
    return layouts;
}

/* The first step from `step` on whose batch has another shape, or 0 if the run has none. */
static int64_t next_short_step(const tg_training *training, int64_t step) {
    int64_t per_epoch = tg_batches_per_epoch(&training->batches);
    int64_t last_of_epoch = step + (per_epoch - step % per_epoch) % per_epoch;
    return tg_has_short_batches(&training->batches) &&
                   last_of_epoch <= training->options.schedule.steps
               ? last_of_epoch
               : 0;
}

static void train(dry_job *self) {
    layout_history all = {0}, after_short_steps = {0};
    int64_t step = self->training.saved_step + 1;
    uLong before = step > 1 ? pause_between_steps(self, &all) : 0;
    for (int made = 0; made < MOST_STEPS && step > 0 && tg_error() == TG_OK; made++) {
        bool is_short = next_short_step(&self->training, step) == step;
        make_step(self, step);
        uLong after = tg_error() == TG_OK ? pause_between_steps(self, &all) : 0;
        if (is_short && has_seen(&after_short_steps, after)) return;
        step = after == before && !is_short ? next_short_step(&self->training, step) : step + 1;
        before = after;
    }
}

/* Makes full steps until they are steady. An evaluation that takes one of their micro-batches at a
 * time fits where their activations were, beside the optimizer's state. */
static int64_t find_evaluation_rows(dry_job *self) {
    layout_history history = {0};
    do make_step(self, 1);
    while (tg_error() == TG_OK && history.count < MOST_STEPS &&
           !has_seen(&history, save_state(self, true)));
    if (tg_error() != TG_OK || tg_check_placement() != TG_OK) return 0;
    return (tg_rows_of_batches(&self->training.batches) - 1) / tg_count(TG_COUNT_MICRO_BATCHES) + 1;
}

static void rehearse_from(tg_training *real, const char *checkpoint) {
    dry_job job;
    start_job(&job, real, checkpoint);
    if (tg_error() == TG_OK && real->evaluation_rows == 0)
        real->evaluation_rows = find_evaluation_rows(&job);
    end_job(&job);
    if (tg_error() != TG_OK) return;
    start_job(&job, real, checkpoint);
    train(&job);
    end_job(&job);
}

/* The checkpoints that the job may resume from. A job with --resume-from takes the newest if it
 * repeats a request that an earlier job has carried out. */
typedef struct {
    tg_training *training;
    char *newest, *requested; /* either may be NULL */
} starting_points;

static tg_status rehearse_training(void *context) {
    const starting_points *starts = context;
    starts->training->evaluation_rows = 0;
    rehearse_from(starts->training, starts->newest);
    if (starts->requested && tg_error() == TG_OK)
        rehearse_from(starts->training, starts->requested);
    return tg_error();
}

static int64_t requested_step(const tg_training_options *options, int64_t newest) {
    if (options->resume_step != TG_BEST_STEP) return options->resume_step;
    json_t *run = NULL;
    int64_t step = 0;
    if (tg_this_rank() == 0 && tg_run_folder_read(options->out, &run) == TG_OK)
        step = tg_run_best_step(options->out, run, newest);
    json_decref(run);
    tg_broadcast_to_ranks(&step, sizeof step);
    return step;
}

/* What is wrong with the run's folder is left for the real job to report. */
static starting_points find_starting_points(tg_training *training) {
    starting_points starts = {.training = training};
    if (!training->options.out) return starts;
    tg_scope scope = tg_scope_begin();
    tg_checkpoint_list list = {0};
    char *folder = tg_text("%s/checkpoints", training->options.out);
    if (folder) tg_list_checkpoints_for_all(folder, &list);
    if (list.count > 0) {
        starts.newest = tg_checkpoint_path(folder, list.steps[0]);
        int64_t step = requested_step(&training->options, list.steps[0]);
        if (step != list.steps[0] && tg_lists_step(&list, step))
            starts.requested = tg_checkpoint_path(folder, step);
    }
    free(list.steps);
    free(folder);
    tg_scope_end(scope);
    return starts;
}

/* The job's fresh weights and its dropout use up draws, which the real one must get. */
static tg_rehearsal *rehearse_without_draws(tg_rehearsed_job job, void *context) {
    tg_generator_state generator = tg_generator_get_state(NULL);
    tg_rehearsal *rehearsal = tg_rehearse(job, context);
    tg_generator_set_state(NULL, generator);
    return rehearsal;
}

tg_rehearsal *tg_rehearse_training(tg_training *training) {
    /* A rank that could not open the data is waiting here to tell the others. */
    if (tg_share_status(TG_OK) != TG_OK) return NULL;
    starting_points starts = find_starting_points(training);
    tg_rehearsal *rehearsal = rehearse_without_draws(rehearse_training, &starts);
    free(starts.newest);
    free(starts.requested);
    return rehearsal;
}

typedef struct {
    const tg_training *training;
    void (*use)(const void *context, tg_model *model);
    const void *context;
} model_use;

static tg_status rehearse_use(void *context) {
    const model_use *self = context;
    tg_opened_model copy = {0};
    open_copy(self->training, &copy);
    if (tg_error() == TG_OK) self->use(self->context, copy.handle);
    tg_close_model(&copy);
    return tg_error();
}

tg_status tg_check_use_of_model(const tg_training *training,
                                void (*use)(const void *context, tg_model *model),
                                const void *context) {
    tg_status status = tg_share_status(TG_OK);
    if (status != TG_OK) return status;
    return tg_refuse_unless_fits(
        rehearse_without_draws(rehearse_use, &(model_use){training, use, context}));
}

tg_status tg_refuse_unless_fits(tg_rehearsal *rehearsal) {
    tg_status status =
        rehearsal ? tg_share_status(tg_rehearsal_check_memory(rehearsal)) : tg_error();
    tg_rehearsal_free(rehearsal);
    return status;
}
