#include "train/record.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "io/json.h"
#include "io/support.h"
#include "train/identity.h"
#include "train/run_folder.h"
#include "train/stop.h"

void tg_remark(const tg_observer *observer, const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (observer->remarked && tg_this_rank() == 0) observer->remarked(observer->context, line);
}

static int64_t earlier_steps(const tg_run_record *self) {
    return json_integer_value(json_object_get(json_object_get(self->earlier, "options"), "steps"));
}

static bool was_finished(const tg_run_record *self) {
    return json_is_true(json_object_get(self->earlier, "finished"));
}

/* A job that failed before its first step has left nothing to lose, so its flags bind nobody. */
static bool has_results(const char *folder) {
    return tg_has_metrics(folder) || tg_folder_has(folder, "checkpoints") ||
           tg_folder_has(folder, "model");
}

static void open_folder(tg_run_record *self) {
    tg_job *job = self->job;
    if (tg_run_folder_make(job) != TG_OK) return;
    if (job->lock.is_taken && !job->lock.is_enforced)
        tg_remark(self->observer,
                  "warning: the file system of %s has no locks, so nothing keeps a second job out",
                  job->folder);
    self->identity = tg_describe_run(job);
    if (tg_error() == TG_OK) tg_check_same_on_all_ranks(self->identity);
    if (tg_error() == TG_OK && has_results(job->folder))
        tg_run_folder_read(job->folder, &self->earlier);
    if (self->earlier) tg_check_same_run(job->folder, self->earlier, self->identity);
}

static void check_length(const tg_run_record *self, int64_t steps_made) {
    const tg_job_options *options = &self->job->options;
    if (options->schedule.steps >= steps_made) return;
    tg_raise(TG_ERROR_ARGUMENT,
             "the run in %s has made %" PRId64 " steps already, and %s asks for only %" PRId64,
             self->job->folder, steps_made, options->epochs ? "--epochs" : "--steps",
             options->schedule.steps);
}

/* A checkpoint may have been copied in from another run. */
static void check_note(const tg_run_record *self, const char *folder) {
    json_t *identity = json_loads(tg_checkpoints_note(self->checkpoints), 0, NULL);
    if (identity)
        tg_check_same_run(folder, identity, self->identity);
    else
        tg_raise(TG_ERROR_FORMAT, "the checkpoints in %s are not of tilegrad train", folder);
    json_decref(identity);
}

static void load(tg_run_record *self, tg_optimizer *optimizer) {
    tg_job *job = self->job;
    tg_checkpoint_options options = tg_checkpoint_defaults(job->model.module, optimizer);
    options.keep = job->options.keep;
    options.locks = false;
    char *folder = tg_text("%s/checkpoints", job->folder);
    self->checkpoints = folder ? tg_checkpoints_open(folder, &options) : NULL;
    if (self->checkpoints) tg_checkpoints_load(self->checkpoints);
    for (const char *line = tg_checkpoints_damage(self->checkpoints); *line;) {
        int length = (int)strcspn(line, "\n");
        tg_remark(self->observer, "warning: %.*s", length, line);
        line += length + 1;
    }
    job->saved_step = self->saving_step = tg_checkpoints_step(self->checkpoints);
    if (tg_error() == TG_OK && job->saved_step > 0) check_note(self, folder);
    if (job->saved_step == 0 && was_finished(self))
        tg_raise(TG_ERROR_IO,
                 "the run in %s finished at step %" PRId64 ", and has no checkpoint to go on from",
                 job->folder, earlier_steps(self));
    check_length(self, job->saved_step);
    free(folder);
}

static void tell_of_resuming(const tg_run_record *self) {
    const tg_job *job = self->job;
    int64_t steps = job->options.schedule.steps;
    if (job->saved_step == 0) {
        tg_remark(self->observer, "starting over: the run has no checkpoint yet");
        return;
    }
    tg_remark(self->observer, "resuming from the checkpoint of step %" PRId64 "%s", job->saved_step,
              tg_checkpoints_is_exact(self->checkpoints)
                  ? ""
                  : ", on other hardware or settings: the result will agree within rounding");
    if (steps != earlier_steps(self))
        tg_remark(self->observer,
                  "%s the run from %" PRId64 " to %" PRId64
                  " steps: the learning rate follows the %s schedule from here",
                  steps > earlier_steps(self) ? "extending" : "shortening", earlier_steps(self),
                  steps, steps > earlier_steps(self) ? "longer" : "shorter");
}

/* Tracing may begin hours into the run, which is too late to learn of a wrong path. */
static void check_writable(const char *path) {
    FILE *stream = fopen(path, "ae");
    if (stream)
        fclose(stream);
    else
        tg_raise_errno("write the trace", path);
}

/* The last evaluation is part of the result that is printed, so it is made again. */
static void start_writing(tg_run_record *self) {
    const tg_job *job = self->job;
    self->has_evaluation = job->saved_step < job->options.schedule.steps;
    if (tg_run_folder_tidy(job->folder) != TG_OK ||
        tg_run_folder_describe(job, self->identity, self->earlier) != TG_OK)
        return;
    if (job->options.trace && tg_this_rank() == 0) check_writable(job->options.trace);
    if (tg_error() == TG_OK)
        tg_metrics_open(job->folder, job->saved_step, &self->has_evaluation, &self->metrics);
    if (tg_error() != TG_OK) return;
    self->observer->started(self->observer->context, job);
    if (self->earlier) tell_of_resuming(self);
}

tg_status tg_run_record_open(tg_run_record *record, tg_job *job, tg_optimizer *optimizer,
                             const tg_observer *observer) {
    *record = (tg_run_record){.job = job, .observer = observer};
    tg_scope scope = tg_scope_begin();
    open_folder(record);
    if (was_finished(record)) check_length(record, earlier_steps(record));
    if (was_finished(record) && earlier_steps(record) == job->options.schedule.steps &&
        tg_folder_has(job->folder, "model/config.json") &&
        tg_folder_has(job->folder, "model/model.safetensors"))
        job->outcome = TG_JOB_WAS_FINISHED;
    else if (tg_error() == TG_OK)
        load(record, optimizer);
    tg_quit_on_stop_signal(NULL);
    if (tg_error() == TG_OK && job->outcome != TG_JOB_WAS_FINISHED) start_writing(record);
    return tg_scope_pass(scope);
}

tg_status tg_run_record_save(tg_run_record *record, int64_t step) {
    if (step == record->saving_step) return TG_OK;
    record->saving_step = step;
    char *note = json_dumps(record->identity, JSON_COMPACT | JSON_REAL_PRECISION(15));
    tg_status status = note ? tg_metrics_sync(&record->metrics)
                            : tg_raise(TG_ERROR_MEMORY, "no memory to describe the run");
    if (status == TG_OK) status = tg_checkpoints_save(record->checkpoints, step, note);
    free(note);
    return status;
}

tg_status tg_run_record_finish(tg_run_record *record) {
    tg_status status = tg_metrics_sync(&record->metrics);
    return status == TG_OK ? tg_run_folder_mark_finished(record->job->folder) : status;
}

void tg_run_record_close(tg_run_record *record) {
    tg_checkpoints_close(record->checkpoints);
    tg_metrics_close(&record->metrics);
    json_decref(record->identity);
    json_decref(record->earlier);
}
