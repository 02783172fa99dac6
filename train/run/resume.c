/* Resuming has two phases, so that a refused job leaves the folder untouched: tg_resume_load checks
 * and reads, and tg_resume_commit makes the changes. */
#include "train/run/resume.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/support.h"
#include "nn/checkpoint/checkpoints.h"
#include "train/data/checksum.h"
#include "train/run/folder.h"
#include "train/run/identity.h"
#include "train/run/old_release.h"
#include "train/run/saved_model.h"

static int64_t earlier_steps(const tg_run_record *self) {
    return json_integer_value(json_object_get(json_object_get(self->earlier, "options"), "steps"));
}

static bool was_finished(const tg_run_record *self) {
    return json_is_true(json_object_get(self->earlier, "finished"));
}

static void check_length(const tg_run_record *self, int64_t steps_made) {
    const tg_training_options *options = &self->training->options;
    if (options->schedule.steps >= steps_made) return;
    tg_raise(TG_ERROR_ARGUMENT,
             "the run in %s has made %" PRId64 " steps already, and %s asks for only %" PRId64
             "; --resume-from goes back to an earlier checkpoint",
             self->training->folder, steps_made, options->epochs ? "--epochs" : "--steps",
             options->schedule.steps);
}

static json_t *describe_request(int64_t step) {
    return step > 0               ? json_integer(step)
           : step == TG_BEST_STEP ? json_string("best")
           : step == TG_LAST_STEP ? json_string("last")
                                  : json_null();
}

/* Whether the last recorded change was this same --resume-from, with the same flags. A requeued job
 * repeats its command line, and going back a second time would discard the work of the job before
 * it. */
static bool repeats_last_request(const tg_run_record *self) {
    const json_t *changes = json_object_get(self->earlier, "changes");
    const json_t *last = json_array_get(changes, json_array_size(changes) - 1);
    json_t *request = describe_request(self->training->options.resume_step);
    bool is_same = json_equal(request, json_object_get(last, "resume_from"));
    json_decref(request);
    return is_same && json_object_size(self->retuned) == 0 &&
           self->training->options.schedule.steps == earlier_steps(self);
}

/* The step that --resume-from goes back to, or 0 for the newest checkpoint that is not damaged. */
static int64_t choose_step(tg_run_record *self, const tg_checkpoint_list *list) {
    int64_t step = self->training->options.resume_step, newest = list->count ? list->steps[0] : 0;
    bool is_best = step == TG_BEST_STEP;
    if (step == 0 || step == TG_LAST_STEP || repeats_last_request(self)) return 0;
    if (is_best) step = tg_run_best_step(self->training->folder, self->earlier, newest);
    if (tg_error() == TG_OK && !tg_lists_step(list, step))
        tg_raise_no_such_step(self->training->folder, step, is_best, list);
    tg_share_status(tg_error());
    return step;
}

/* `holder` is where the earlier job's description was found. */
static tg_status check_same_run(const tg_run_record *self, const char *holder,
                                const json_t *earlier, bool may_retune) {
    tg_status status = tg_check_old_data(self->training, earlier, self->identity);
    if (status == TG_OK) status = tg_check_same_run(holder, earlier, self->identity, may_retune);
    return status == TG_OK ? tg_data_checksum_expect(self->training->data.checksum, holder, earlier)
                           : status;
}

/* Reads the note of the loaded checkpoint. Its identity is checked as well as that in run.json,
 * since a checkpoint may have been copied in from another run. */
static void take_note(tg_run_record *self) {
    const char *folder = self->checkpoints->folder;
    json_t *note = json_loads(tg_checkpoints_note(self->checkpoints), 0, NULL);
    bool was_ever_retuned = json_object_size(self->retuned) > 0 ||
                            json_array_size(json_object_get(self->earlier, "changes")) > 0;
    if (note)
        check_same_run(self, folder, note, was_ever_retuned);
    else
        tg_raise(TG_ERROR_FORMAT, "the checkpoints in %s are not of tilegrad train", folder);
    const json_t *sound = json_object_get(note, "sound_step");
    self->sound_step = sound ? json_integer_value(sound) : self->training->saved_step;
    self->began_sound = json_is_true(json_object_get(note, "began_sound"));
    json_decref(note);
}

/* The weights that the job was opened with give way first, or memory would hold both sets. */
static void load(tg_run_record *self, int64_t step, bool has_checkpoint) {
    tg_training *training = self->training;
    if (has_checkpoint && tg_drop_saved_weights(&training->model) != TG_OK) return;
    if (step > 0)
        tg_checkpoints_load_step(self->checkpoints, step);
    else
        tg_checkpoints_load(self->checkpoints);
    for (const char *line = tg_checkpoints_damage(self->checkpoints); *line;) {
        int length = (int)strcspn(line, "\n");
        tg_remark(self->observer, "warning: %.*s", length, line);
        line += length + 1;
    }
    training->saved_step = self->saving_step = tg_checkpoints_step(self->checkpoints);
    if (tg_error() == TG_OK && training->saved_step > 0) take_note(self);
    if (training->saved_step == 0 && has_checkpoint)
        tg_raise(TG_ERROR_IO, "the checkpoints in %s were removed while the job started",
                 training->folder);
    if (training->saved_step == 0 && was_finished(self))
        tg_raise(TG_ERROR_IO,
                 "the run in %s finished at step %" PRId64 ", and has no checkpoint to go on from",
                 training->folder, earlier_steps(self));
    if (training->saved_step == 0 && self->is_own_model)
        tg_raise(TG_ERROR_ARGUMENT,
                 "the run in %s has no checkpoint, so it needs the --model that it started from",
                 training->folder);
    check_length(self, training->saved_step);
}

/* When --model is the run itself, this job cannot know what the run started from. So it takes those
 * entries of its identity from the earlier run.json. Their paths started from the earlier job's
 * working directory, which this job's replaces in the file. */
static void adopt_first_model(tg_run_record *self) {
    static const char *const paths[] = {"model", "tokenizer", "base"};
    for (size_t i = 0; i < TG_LENGTH(paths); i++) tg_saved_path(self->earlier, paths[i]);
    static const char *const members[][2] = {{"options", "model"},
                                             {"options", "tokenizer"},
                                             {"options", "dropout"},
                                             {"options", "base"},
                                             {"options", "grow_embedding"},
                                             {"fingerprints", "model"},
                                             {"fingerprints", "model_checkpoint"}};
    for (size_t i = 0; i < TG_LENGTH(members); i++)
        json_object_set(
            json_object_get(self->identity, members[i][0]), members[i][1],
            json_object_get(json_object_get(self->earlier, members[i][0]), members[i][1]));
}

static void check_flags(tg_run_record *self) {
    const tg_training *training = self->training;
    self->is_own_model = tg_is_same_folder(training->options.model, training->folder);
    if (self->is_own_model) adopt_first_model(self);
    bool may_retune =
        training->options.resume_step != 0 || json_object_get(self->earlier, "diverged_at");
    if (check_same_run(self, training->folder, self->earlier, may_retune) == TG_OK)
        self->retuned = tg_describe_retuning(self->earlier, self->identity);
}

tg_status tg_resume_load(tg_run_record *record) {
    tg_training *training = record->training;
    tg_scope scope = tg_scope_begin();
    tg_checkpoint_list list = {0};
    if (record->earlier) check_flags(record);
    if (tg_error() == TG_OK) tg_list_checkpoints_for_all(record->checkpoints->folder, &list);
    int64_t chosen = tg_error() == TG_OK ? choose_step(record, &list) : 0;
    int64_t start = chosen ? chosen : list.count ? list.steps[0] : 0;
    record->goes_back = chosen > 0;

    /* A finished run stays finished unless it goes on from a checkpoint before its end. Having no
     * checkpoint at all only means that someone has removed them. */
    bool stays_finished = was_finished(record) && (start == 0 || start >= earlier_steps(record));
    if (stays_finished) check_length(record, earlier_steps(record));
    if (stays_finished && earlier_steps(record) == training->options.schedule.steps &&
        tg_run_has_whole_result(training->folder))
        training->outcome = TG_TRAINING_WAS_FINISHED;
    else if (tg_error() == TG_OK)
        load(record, chosen, start > 0);
    free(list.steps);
    return tg_scope_pass(scope);
}

/* They are renamed, not removed: each is still a model, and the step back may be a mistake. */
static void abandon_later_checkpoints(const tg_run_record *self) {
    const char *folder = self->checkpoints->folder;
    tg_checkpoint_list list;
    tg_list_checkpoints(folder, &list);
    for (size_t i = 0; i < list.count && tg_error() == TG_OK; i++)
        if (list.steps[i] > self->training->saved_step)
            tg_set_checkpoint_aside(folder, list.steps[i], "abandoned");
    free(list.steps);
}

static void record_changes(tg_run_record *self) {
    json_t *changes = json_deep_copy(json_object_get(self->earlier, "changes"));
    if (self->goes_back || json_object_size(self->retuned) > 0) {
        if (!changes) changes = json_array();
        json_array_append_new(
            changes,
            json_pack("{sI so sO? sO}", "after_step", (json_int_t)self->training->saved_step,
                      "resume_from", describe_request(self->training->options.resume_step),
                      "diverged_at", json_object_get(self->earlier, "diverged_at"), "options",
                      self->retuned));
    }
    if (changes) json_object_set_new(self->run, "changes", changes);
}

/* "best_from" is the first step whose evaluation can count as the best. It moves up when the
 * validation data changes, since losses on different data cannot be compared. */
static void carry_best_from(tg_run_record *self) {
    int64_t first = json_integer_value(json_object_get(self->earlier, "best_from"));
    int64_t next = self->training->saved_step + 1;
    if (first > next || !tg_has_same_validation(self->earlier, self->identity)) first = next;
    if (first > 1) json_object_set_new(self->run, "best_from", json_integer(first));
}

tg_status tg_resume_commit(tg_run_record *record) {
    if (!record->earlier) return TG_OK;
    tg_scope scope = tg_scope_begin();
    if (record->goes_back && tg_this_rank() == 0) abandon_later_checkpoints(record);
    record_changes(record);
    carry_best_from(record);
    int64_t model_step = tg_run_model_step(record->earlier);
    if (model_step > 0) json_object_set_new(record->run, "model_step", json_integer(model_step));
    json_t *model_loss = json_object_get(record->earlier, "model_loss");
    if (model_loss) json_object_set(record->run, "model_loss", model_loss);
    tg_share_status(tg_error());
    return tg_scope_pass(scope);
}

void tg_remark_on_resuming(const tg_run_record *record) {
    const tg_training *training = record->training;
    const tg_observer *observer = record->observer;
    int64_t steps = training->options.schedule.steps, before = earlier_steps(record);
    if (training->saved_step == 0)
        tg_remark(observer, "starting over: the run has no checkpoint yet");
    else
        tg_remark(observer, "resuming from the checkpoint of step %" PRId64 "%s",
                  training->saved_step,
                  tg_checkpoints_is_exact(record->checkpoints)
                      ? ""
                      : ", on other hardware or settings: the result will agree within rounding");
    if (record->goes_back)
        tg_remark(observer, "going back: any later checkpoints now end in .abandoned");
    if (json_object_size(record->retuned) > 0)
        tg_remark(observer, "changing the run from step %" PRId64 " on: %s",
                  training->saved_step + 1,
                  tg_list_retuning(record->earlier, record->identity).text);
    if (training->saved_step > 0 && steps != before)
        tg_remark(observer,
                  "%s the run from %" PRId64 " to %" PRId64
                  " steps: the learning rate follows the %s schedule from here",
                  steps > before ? "extending" : "shortening", before, steps,
                  steps > before ? "longer" : "shorter");
    if (steps != before && training->options.warmup_share > 0 &&
        !json_object_get(record->retuned, "warmup"))
        tg_remark(observer,
                  "the warm-up stays at the %" PRId64 " steps that its share first came to",
                  training->options.schedule.warmup);
}
