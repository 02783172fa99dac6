/* The training loop. It submits a step and only then reads the loss of the one before, so the
 * next batch is prepared while this step runs, and the workers always have tasks. */
#include <inttypes.h>
#include <math.h>

#include "io/file.h"
#include "io/support.h"
#include "train/job/pace.h"
#include "train/job/stop.h"
#include "train/run/partial_evaluation.h"
#include "train/run/record.h"
#include "train/run/retention.h"
#include "train/step.h"
#include "train/throughput.h"

/* The seconds between checkpoints if --checkpoint-every is not given. */
static const double usual_save_interval = 600;

/* The timing of the evaluation that is under way; zeroed between evaluations. */
typedef struct {
    double started_at, last_batch_at;
    int64_t batches; /* that this job has begun */
} evaluation_clock;

typedef struct {
    tg_training *training;
    const tg_observer *observer;
    tg_tape *tape;
    tg_optimizer *optimizer;
    /* The step that has been submitted, but whose loss has not been read yet. */
    tg_submitted_step unread;
    double last_read_at;
    int64_t step; /* the last step that was submitted */
    tg_run_record record;
    tg_pace pace;
    tg_throughput_basis basis;
    int64_t tokens_seen;
    int signal; /* the stop signal that any rank has received, or 0 */

    int64_t good_step; /* the last step whose loss was read and is finite */
    tg_generator_state good_generator;
    tg_status held_status; /* see hold_error */
    char held_message[1024];
    bool is_failing;     /* some rank holds an error */
    bool metrics_failed; /* no more lines are then added, or the save would fail on them too */

    evaluation_clock evaluation;
    bool skips_evaluations; /* those of --eval-every, since one takes longer than the whole job */
} trainer;

/* Ends a scope in which this rank did something by itself, such as writing metrics or a trace. An
 * error there leaves the weights intact, and the other ranks do not know of it yet. So it is held
 * until all ranks have agreed to stop, and raised then. */
static void hold_error(trainer *self, tg_scope scope) {
    tg_status status = tg_scope_end(scope);
    if (status == TG_OK || self->held_status != TG_OK) return;
    self->held_status = status;
    snprintf(self->held_message, sizeof self->held_message, "%s", tg_error_message());
}

static tg_status raise_held_error(const trainer *self) {
    tg_status own = self->held_status;
    return tg_share_status(own == TG_OK ? own : tg_raise(own, "%s", self->held_message));
}

static double read_finite(trainer *self, tg_tensor *scalar, const char *name, int64_t step) {
    double value = tg_item(scalar);
    if (!isfinite(value) && tg_error() == TG_OK)
        tg_run_record_note_divergence(&self->record, step - 1);
    if (!isfinite(value))
        tg_raise(TG_ERROR_DATA,
                 "the %s of step %" PRId64 " is not finite (%g); try a lower --lr, or --clip", name,
                 step, fabs(value));
    return value;
}

static void report(trainer *self, const tg_submitted_step *step) {
    tg_step_metrics metrics = step->metrics;
    metrics.loss = read_finite(self, step->loss, "loss", metrics.step);
    metrics.gradient_norm = read_finite(self, step->gradient_norm, "gradient norm", metrics.step);
    if (tg_error() != TG_OK) return;
    double now = tg_seconds_now();
    metrics.seconds = now - self->last_read_at;
    self->last_read_at = now;
    metrics.tokens_seen = self->tokens_seen += metrics.tokens;
    tg_rate_step(&self->basis, &metrics);
    tg_pace_note_step(&self->pace, metrics.seconds);
    if (metrics.step == 1) tg_note_first_loss(&self->record, metrics.loss);
    self->good_step = metrics.step;
    self->good_generator = step->generator;
    tg_scope logging = tg_scope_begin();
    if (!self->metrics_failed)
        self->metrics_failed = tg_metrics_add_step(&self->record.metrics, &metrics) != TG_OK;
    hold_error(self, logging);
    self->observer->stepped(self->observer->context, &metrics);
}

/* Waits for the unread step, if there is one, reports it, and makes `next` the unread step. After
 * an earlier error the old one stays unread, since it may be the last good step, which
 * return_to_good_step then reads. */
static void advance(trainer *self, tg_submitted_step next) {
    if (tg_error() != TG_OK) {
        tg_release_step(next);
        return;
    }
    if (self->unread.loss) report(self, &self->unread);
    tg_release_step(self->unread);
    self->unread = next;
}

/* Reads the loss of the unread step, so that no step is in flight. */
static void catch_up(trainer *self) {
    advance(self, (tg_submitted_step){0});
}

/* A step is saved only once its loss is known to be finite. */
static void save(trainer *self) {
    catch_up(self);
    if (tg_error() == TG_OK) tg_share_status(tg_check_lock(&self->training->lock));
    if (tg_error() == TG_OK) tg_run_record_save(&self->record, self->step);
    self->pace.last_saved_at = tg_seconds_now();
}

static void save_and_wait(trainer *self) {
    save(self);
    if (tg_error() == TG_OK) tg_checkpoints_wait(self->record.checkpoints);
    self->training->saved_step = tg_checkpoints_step(self->record.checkpoints);
    self->last_read_at = tg_seconds_now();
}

static bool is_last_step(const trainer *self) {
    return self->step == self->training->options.schedule.steps;
}

/* Whether the evaluation under way would outlast a whole job. Every job would then stop within it
 * and the next would start it again, so the run would never get past this step. */
static bool evaluation_is_too_long(const trainer *self, double now) {
    const evaluation_clock *clock = &self->evaluation;
    if (clock->batches == 0 || is_last_step(self)) return false;
    int64_t total = (self->training->validation.count - 1) / self->training->options.batch + 1;
    return tg_pace_outlasts_job(&self->pace, now - clock->started_at, clock->batches - 1, total);
}

static double deadline_of(const tg_training *training) {
    return fmin(tg_job_deadline(training->options.time_limit), tg_processor_deadline());
}

/* Whether to go on, save or stop. All ranks call this together, and get the same answer. */
static tg_decision decide(trainer *self) {
    tg_checkpoints_poll(self->record.checkpoints);
    tg_pace_note_save(&self->pace, tg_checkpoints_seconds(self->record.checkpoints));
    if (tg_lock_was_lost(&self->training->lock)) {
        tg_scope checking = tg_scope_begin();
        tg_check_lock(&self->training->lock);
        hold_error(self, checking);
    }
    double now = tg_seconds_now();
    self->pace.deadline = deadline_of(self->training);
    tg_decision wish = tg_pace_decide(&self->pace, now);
    bool skips = self->skips_evaluations || evaluation_is_too_long(self, now);
    /* Every job makes at least one step, even if an evaluation has used up its time, so that the
     * run always advances. */
    if (wish == TG_STOP && self->pace.steps_timed == 0 && !is_last_step(self)) {
        wish = TG_GO_ON;
        skips |= self->evaluation.batches > 0;
    }
    /* The most urgent of the ranks' wishes holds for them all. */
    int signal = tg_stop_signal();
    bool fails = self->held_status != TG_OK;
    int64_t agreed[] = {signal || fails ? TG_STOP : wish, signal, fails, skips};
    if (tg_error() != TG_OK || tg_agree_on_max(agreed, TG_LENGTH(agreed)) != TG_OK) return TG_GO_ON;
    self->signal = (int)agreed[1];
    self->is_failing = agreed[2];
    self->skips_evaluations = agreed[3];
    return (tg_decision)agreed[0];
}

static void stop(trainer *self) {
    if (self->is_failing) {
        raise_held_error(self);
        return;
    }
    catch_up(self);
    tg_remark(self->observer, "%s: stopping at step %" PRId64,
              self->signal ? tg_signal_name(self->signal) : "the time limit is near", self->step);
    save_and_wait(self);
    self->training->outcome = TG_TRAINING_STOPPED;
}

static bool goes_on(const trainer *self) {
    return tg_error() == TG_OK && self->training->outcome != TG_TRAINING_STOPPED;
}

/* Between two steps or two batches of an evaluation: does what signals and the clock ask for. */
static bool must_stop(void *context) {
    trainer *self = context;
    if (!goes_on(self)) return true;
    tg_decision decision = decide(self);
    if (decision == TG_TIME_A_SAVE) {
        save_and_wait(self);
        if (tg_error() == TG_OK) decision = decide(self);
    }
    if (decision == TG_SAVE) save(self);
    if (decision == TG_STOP) stop(self);
    return !goes_on(self);
}

static bool must_leave_evaluation(void *context) {
    trainer *self = context;
    evaluation_clock *clock = &self->evaluation;
    if (clock->batches > 0)
        tg_pace_note_batch(&self->pace, tg_seconds_now() - clock->last_batch_at);
    if (must_stop(self) || (self->skips_evaluations && !is_last_step(self))) return true;
    clock->batches++;
    clock->last_batch_at = tg_seconds_now();
    return false;
}

/* Evaluates on the validation data, if there is any. The evaluation after the last step cannot be
 * skipped, so if it outlasts a job, the next job continues it from the batch where it stopped. */
static void evaluate(trainer *self) {
    const tg_training *training = self->training;
    tg_evaluation result;
    catch_up(self);
    bool is_last = is_last_step(self);
    if (training->validation.count == 0 || !goes_on(self) || (self->skips_evaluations && !is_last))
        return;
    tg_evaluation_sums sums = {0};
    if (is_last && self->pace.steps_timed == 0) sums = tg_load_partial_evaluation(training);
    bool is_shared = sums.batches > 0;
    if (is_shared)
        tg_remark(self->observer, "going on with the last evaluation after %" PRId64 " batches",
                  sums.batches);
    if (tg_error() != TG_OK) return;
    self->evaluation = (evaluation_clock){.started_at = tg_seconds_now()};
    tg_evaluate(training->model.handle, &training->validation,
                (tg_evaluation_sizes){training->options.batch, training->evaluation_rows},
                &(tg_interruption){must_leave_evaluation, self, &sums}, &result);
    self->evaluation = (evaluation_clock){0};
    self->last_read_at = tg_seconds_now();
    if (result.has_diverged) tg_run_record_note_divergence(&self->record, self->step);
    /* The sums are saved even if they are complete, since this job may have no time left to write
     * the model. */
    if (is_last && tg_error() == TG_OK && (is_shared || !goes_on(self)))
        tg_save_partial_evaluation(training, sums);
    if (!goes_on(self)) return;
    if (self->skips_evaluations && !is_last) {
        tg_remark(self->observer,
                  "step %" PRId64 ": an evaluation takes longer than this job has, so the job "
                  "leaves out those of --eval-every",
                  self->step);
        return;
    }
    tg_scope logging = tg_scope_begin();
    tg_metrics_add_evaluation(&self->record.metrics, self->step, &result);
    hold_error(self, logging);
    self->observer->evaluated(self->observer->context, self->step, &result);
    tg_run_record_keep_if_best(&self->record, self->step, result.loss);
}

/* Whether something that is done `every` so many steps is due. It never is at the last step, which
 * finish saves and evaluates in any case. */
static bool is_due(const trainer *self, int64_t every) {
    return every > 0 && self->step > 0 && self->step % every == 0 &&
           self->step < self->training->options.schedule.steps;
}

static void train_step(trainer *self, bool is_first) {
    const tg_training_options *options = &self->training->options;
    int64_t step = ++self->step;
    tg_step_range traced = options->trace ? options->traced_steps : (tg_step_range){0};
    tg_scope tracing = tg_scope_begin();
    if (step == traced.first || (is_first && step > traced.first && step <= traced.last))
        tg_trace_begin(options->trace);
    tg_trace_step(step);
    hold_error(self, tracing);
    advance(self, tg_training_submit_step(self->training, self->tape, self->optimizer, step));

    /* A trace must not include the step after its last. And under a time limit, the job's first
     * step is timed before a second is submitted, which might not fit. */
    if (step == traced.last || (is_first && isfinite(self->pace.deadline))) catch_up(self);
    if (step == traced.last) {
        tracing = tg_scope_begin();
        tg_trace_end();
        hold_error(self, tracing);
        self->last_read_at = tg_seconds_now();
    }
    if (is_due(self, options->checkpoint_every)) save(self);
    if (is_due(self, options->evaluate_every)) evaluate(self);
}

/* After the last step. A checkpoint is saved as well as the model, so that a larger --steps can
 * extend the run. */
static void finish(trainer *self) {
    save_and_wait(self);
    if (must_stop(self)) return;
    evaluate(self);
    if (!goes_on(self) || raise_held_error(self) != TG_OK) return;
    if (tg_run_record_finish(&self->record) == TG_OK) tg_remove_partial_evaluation(self->training);
}

/* How many updates the weights have had, by the optimizer's own count, which leaves out refused and
 * skipped steps. */
static int64_t steps_applied(const trainer *self) {
    tg_dict *state = tg_optimizer_get_state(self->optimizer);
    int64_t steps = -1;
    for (size_t i = 0; state && steps < 0 && i < tg_dict_size(state); i++)
        if (tg_has_extension(tg_dict_name(state, i), ".step"))
            steps = (int64_t)tg_item(tg_dict_tensor(state, i));
    tg_dict_free(state);
    return steps;
}

/* Brings the step count, the generator and the metrics into line with the weights, which must be
 * those of the last good step. False if they are not, or cannot be read. */
static bool return_to_good_step(trainer *self) {
    int64_t applied = steps_applied(self);
    if (applied == self->good_step + 1 && applied == self->unread.metrics.step) catch_up(self);
    if (tg_error() != TG_OK || applied != self->good_step) return false;
    tg_release_step(self->unread);
    self->unread = (tg_submitted_step){0};
    self->step = applied;
    tg_generator_set_state(NULL, self->good_generator);
    return true;
}

/* After an error, saves the steps since the last checkpoint if it can. The error of this attempt is
 * only logged, so that the first stays the one that is reported. */
static void save_last_good_step(trainer *self) {
    tg_run_record *record = &self->record;
    tg_scope scope = tg_scope_begin();
    tg_wait_all();
    tg_checkpoints_wait(record->checkpoints);
    tg_error_clear();
    /* A save that has failed is tried once more. */
    record->saving_step = tg_checkpoints_step(record->checkpoints);
    if (self->step > record->saving_step && return_to_good_step(self) &&
        self->step > record->saving_step) {
        if (record->has_diverged)
            tg_save_before_divergence(record, self->step);
        else
            save_and_wait(self);
        if (tg_error() == TG_OK && !record->has_diverged)
            tg_remark(self->observer, "saved step %" PRId64 ", the last before the error",
                      self->step);
    }
    if (tg_error() != TG_OK && !record->has_diverged)
        tg_remark(self->observer, "step %" PRId64 " could not be saved: %s", self->good_step,
                  tg_error_message());
    tg_scope_end(scope);
}

/* The size of a checkpoint, at most: its weights and the optimizer's moments, all in f32. */
static int64_t state_bytes(const tg_training *training) {
    const tg_optimizer_options *optimizer = &training->options.optimizer;
    int64_t moments = optimizer->kind != TG_SGD ? 2 : optimizer->momentum > 0;
    const tg_model *model = training->model.handle;
    int64_t trained = tg_model_size(model, TG_MODEL_TRAINED_PARAMETERS);
    int64_t weights =
        tg_relies_on_base(&training->model) ? trained : tg_model_size(model, TG_MODEL_PARAMETERS);
    return (weights + moments * trained) * (int64_t)sizeof(float);
}

static tg_pace starting_pace(const tg_training *training) {
    return (tg_pace){.started_at = tg_seconds_now(),
                     .deadline = deadline_of(training),
                     .save_interval =
                         training->options.checkpoint_every < 0 ? usual_save_interval : INFINITY,
                     .last_saved_at = tg_seconds_now(),
                     .state_bytes = state_bytes(training)};
}

static void train_until_stopped(trainer *self) {
    const tg_training_options *options = &self->training->options;
    int64_t resumed_at = self->step = self->good_step = self->training->saved_step;
    if (!is_last_step(self)) tg_remove_partial_evaluation(self->training);
    self->tokens_seen = tg_tokens_before_batch(&self->training->batches, resumed_at);
    self->pace = starting_pace(self->training);
    self->last_read_at = tg_seconds_now();
    if (is_due(self, options->evaluate_every) && !self->record.has_evaluation) evaluate(self);
    while (self->step < options->schedule.steps && !must_stop(self)) {
        tg_scope scope = tg_scope_begin();
        train_step(self, self->step == resumed_at);
        tg_scope_pass(scope);
    }
    catch_up(self);
    if (goes_on(self)) finish(self);
    if (tg_error() != TG_OK) save_last_good_step(self);
    tg_release_step(self->unread);
}

tg_status tg_train(tg_training *training, const tg_observer *observer) {
    tg_scope scope = tg_scope_begin();
    trainer self = {.training = training, .observer = observer, .tape = tg_tape_new()};
    self.optimizer = tg_training_optimizer(training);
    if (tg_error() == TG_OK) self.basis = tg_throughput_basis_of(training);
    if (tg_error() == TG_OK &&
        tg_run_record_open(&self.record, training, self.optimizer, observer) == TG_OK &&
        training->outcome != TG_TRAINING_WAS_FINISHED)
        train_until_stopped(&self);
    tg_run_record_close(&self.record);
    tg_optimizer_free(self.optimizer);
    tg_tape_free(self.tape);
    return tg_scope_pass(scope);
}
