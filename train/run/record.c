/* Opening, saving to and closing a run's record. */
#include "train/run/record.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/json.h"
#include "io/support.h"
#include "nn/checkpoint/checkpoints.h"
#include "train/data/checksum.h"
#include "train/ineffective_flags.h"
#include "train/job/stop.h"
#include "train/run/folder.h"
#include "train/run/identity.h"
#include "train/run/resume.h"
#include "train/run/retention.h"
#include "train/run/token_cache.h"

void tg_remark(const tg_observer *observer, const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (observer->remarked && tg_this_rank() == 0) observer->remarked(observer->context, line);
}

static void warn_of_lost_events(tg_run_record *self) {
    int *failure = &self->metrics.events.failure;
    if (*failure)
        tg_remark(
            self->observer,
            "warning: cannot write TensorBoard's file in %s: %s; the metrics are not affected",
            self->training->folder, strerror(*failure));
    *failure = 0;
}

static void open_folder(tg_run_record *self) {
    tg_training *training = self->training;
    if (tg_run_folder_make(training) != TG_OK) return;
    self->identity = tg_describe_run(training);
    if (tg_error() == TG_OK) tg_check_same_on_all_ranks(self->identity);
    if (tg_error() == TG_OK && tg_run_has_results(training->folder))
        tg_run_folder_read(training->folder, &self->earlier);
}

/* Each checkpoint gets the config and the tokenizer, so that it serves as a --model wherever it is
 * copied to. */
static tg_status add_small_files(const void *model, const char *folder) {
    return tg_model_save_config(model, folder);
}

static void open_checkpoints(tg_run_record *self, tg_optimizer *optimizer) {
    tg_training *training = self->training;
    tg_checkpoint_options options = tg_state_to_save(&training->model, optimizer);
    options.keep = training->options.keep;
    options.locks = false;
    char *folder = tg_text("%s/checkpoints", training->folder);
    self->checkpoints = folder ? tg_checkpoints_open(folder, &options) : NULL;
    free(folder);
    if (!self->checkpoints) return;
    self->checkpoints->add_files = add_small_files;
    self->checkpoints->files_context = training->model.handle;
}

/* Tracing may begin hours into the run, which is too late to learn of a wrong path. */
static void check_writable(const char *path) {
    FILE *stream = fopen(path, "ae");
    if (stream)
        fclose(stream);
    else
        tg_raise_errno("write the trace", path);
}

/* A job that resumes at the last step repeats the final evaluation, because it has to print the
 * result. So that one is cut from the metrics. */
static void start_writing(tg_run_record *self) {
    const tg_training *training = self->training;
    self->has_evaluation = training->saved_step < training->options.schedule.steps;
    if (tg_this_rank() == 0) self->held_folder = opendir(training->folder);
    self->run = tg_run_folder_describe(self->identity, self->earlier);
    if (!self->run || tg_run_folder_tidy(training->folder) != TG_OK ||
        tg_resume_commit(self) != TG_OK ||
        tg_run_folder_write(training->folder, self->run) != TG_OK)
        return;
    if (training->options.trace && tg_this_rank() == 0) check_writable(training->options.trace);
    if (tg_error() == TG_OK)
        tg_metrics_open(training->folder, tg_run_started(self->run), training->saved_step,
                        &self->has_evaluation, &self->metrics);
    if (tg_error() == TG_OK) tg_find_best_checkpoint(self);
    if (tg_error() != TG_OK) return;
    self->observer->started(self->observer->context, training);
    tg_warn_of_ineffective_flags(training, self->observer);
    if (self->earlier) tg_remark_on_resuming(self);
}

tg_status tg_run_record_open(tg_run_record *record, tg_training *training, tg_optimizer *optimizer,
                             const tg_observer *observer) {
    *record = (tg_run_record){.training = training, .observer = observer};
    tg_scope scope = tg_scope_begin();
    open_folder(record);
    if (tg_error() == TG_OK) open_checkpoints(record, optimizer);
    if (tg_error() == TG_OK) tg_resume_load(record);
    if (tg_error() == TG_ERROR_ARGUMENT) tg_token_cache_take_back(training);
    tg_quit_on_stop_signal(NULL);
    if (tg_error() == TG_OK && training->outcome != TG_TRAINING_WAS_FINISHED) start_writing(record);
    return tg_scope_pass(scope);
}

/* Refuses to save if the run's folder was removed or replaced. Checkpoints without their run.json
 * could not be resumed, and a new folder of the same name may be another run's. */
static tg_status check_folder(const tg_run_record *self) {
    const char *folder = self->training->folder;
    struct stat held, named;
    bool is_lost = self->held_folder &&
                   (fstat(dirfd(self->held_folder), &held) != 0 || stat(folder, &named) != 0 ||
                    held.st_ino != named.st_ino || !tg_folder_has(folder, "run.json"));
    return tg_share_status(is_lost ? tg_raise(TG_ERROR_IO,
                                              "cannot save: %s, or its run.json, was removed or "
                                              "moved during the run",
                                              folder)
                                   : TG_OK);
}

/* The text that a checkpoint carries: the run's identity, and which weights were sound. The caller
 * frees it. */
static char *write_note(const tg_run_record *self) {
    json_t *note = json_copy(self->identity);
    bool is_made = json_object_set_new(note, "sound_step", json_integer(self->sound_step)) == 0 &&
                   json_object_set_new(note, "began_sound", json_boolean(self->began_sound)) == 0;
    char *text = is_made ? json_dumps(note, JSON_COMPACT | JSON_REAL_PRECISION(15)) : NULL;
    json_decref(note);
    if (!text) tg_raise(TG_ERROR_MEMORY, "no memory to describe the run");
    return text;
}

/* The previous save is waited for before the spared steps change. It removes old checkpoints when
 * it ends, and must spare those that were the best when it began. */
tg_status tg_run_record_save(tg_run_record *record, int64_t step) {
    if (step == record->saving_step) return TG_OK;
    tg_status status = check_folder(record);
    if (status == TG_OK)
        status = tg_data_checksum_confirm(record->training->data.checksum, record->identity);
    if (status == TG_OK) status = tg_checkpoints_wait(record->checkpoints);
    if (status == TG_OK) status = tg_check_weights(record, step);
    if (status != TG_OK) return status;
    record->saving_step = step;
    tg_spare_checkpoints(record);
    char *note = write_note(record);
    status = tg_share_status(note ? tg_metrics_sync(&record->metrics) : TG_ERROR_MEMORY);
    if (status == TG_OK) status = tg_checkpoints_save(record->checkpoints, step, note);
    free(note);
    warn_of_lost_events(record);
    return status;
}

tg_status tg_run_record_keep_if_best(tg_run_record *record, int64_t step, double loss) {
    int64_t first = json_integer_value(json_object_get(record->run, "best_from"));
    if (step < first || !tg_metrics_improve(&record->best, step, loss)) return TG_OK;
    return tg_run_record_save(record, step);
}

void tg_run_record_note_divergence(tg_run_record *record, int64_t step) {
    record->has_diverged = true;
    record->broken_step = step;
}

tg_status tg_run_record_finish(tg_run_record *record) {
    const tg_training *training = record->training;
    int64_t step = training->options.schedule.steps;
    tg_status status = check_folder(record);
    if (status == TG_OK) status = tg_share_status(tg_metrics_sync(&record->metrics));
    if (status == TG_OK) status = tg_check_weights(record, step);
    if (status == TG_OK) status = tg_save_result_of_run(&training->model, training->folder);
    tg_spare_checkpoints(record);
    if (status == TG_OK) status = tg_checkpoints_prune(record->checkpoints);
    if (status != TG_OK) return status;
    json_object_set_new(record->run, "finished", json_true());
    json_object_set_new(record->run, "model_step", json_integer(step));
    json_object_set_new(record->run, "model_loss", json_real(record->checked_loss));
    return tg_run_folder_write(training->folder, record->run);
}

/* Writes the divergence into run.json, and renames the broken checkpoints. Errors in doing so are
 * dropped, so that the divergence stays the one that is reported. */
static void record_divergence(tg_run_record *self) {
    tg_scope scope = tg_scope_begin();
    tg_checkpoints_wait(self->checkpoints);
    tg_error_clear();
    json_object_set_new(self->run, "diverged_at", json_integer(self->broken_step));
    if (tg_run_folder_write(self->training->folder, self->run) == TG_OK && tg_this_rank() == 0)
        tg_set_broken_checkpoints_aside(self);
    tg_scope_end(scope);
}

static void name_best(const tg_run_record *self) {
    char *path = tg_checkpoint_path(self->checkpoints->folder, self->best.step);
    if (path && tg_is_folder(path))
        tg_remark(self->observer, "best checkpoint: step %" PRId64 ", validation loss %.4f, in %s",
                  self->best.step, self->best.loss, path);
    free(path);
}

void tg_run_record_close(tg_run_record *record) {
    if (record->has_diverged) record_divergence(record);
    if (record->best.step > 0) name_best(record);
    tg_checkpoints_close(record->checkpoints);
    tg_metrics_close(&record->metrics);
    warn_of_lost_events(record);
    if (record->held_folder) closedir(record->held_folder);
    json_decref(record->identity);
    json_decref(record->earlier);
    json_decref(record->run);
    json_decref(record->retuned);
}
