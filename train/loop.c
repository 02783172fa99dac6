/* The training loop. It submits a step and only then reads the loss of the one before, so the
 * next batch is prepared while this step runs, and the workers always have tasks. */
#include <inttypes.h>
#include <math.h>
#include <time.h>

#include "io/support.h"
#include "train/run_folder.h"

typedef struct {
    tg_step_metrics metrics;
    tg_tensor *loss, *gradient_norm; /* retained */
} submitted_step;

typedef struct {
    tg_job *job;
    const tg_observer *observer;
    tg_tape *tape;
    tg_optimizer *optimizer;
    submitted_step unread;
    double last_read_at;
    tg_metrics metrics;
} trainer;

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static submitted_step submit_step(trainer *self, int64_t step) {
    tg_job *job = self->job;
    double lr = tg_schedule_lr(&job->options.schedule, step);
    tg_optimizer_set_lr(self->optimizer, lr);
    tg_tape_reset(self->tape);
    tg_batch batch = tg_batch_at(&job->batches, step - 1);
    tg_tensor *loss = tg_model_loss(&job->model, batch.samples, batch.labels, TG_REDUCE_MEAN, NULL);
    tg_optimizer_step(self->optimizer, tg_backward(self->tape, loss));

    tg_tensor *norm = tg_optimizer_gradient_norm(self->optimizer);
    return (submitted_step){{.step = step, .samples = batch.count, .lr = lr},
                            tg_retain(loss),
                            norm ? tg_retain(norm) : NULL};
}

static double read_finite(tg_tensor *scalar, const char *name, int64_t step) {
    double value = tg_item(scalar);
    if (!isfinite(value))
        tg_raise(TG_ERROR_DATA,
                 "the %s of step %" PRId64 " is not finite (%g); try a lower --lr, or --clip", name,
                 step, fabs(value));
    return value;
}

static void report(trainer *self, const submitted_step *step) {
    tg_step_metrics metrics = step->metrics;
    metrics.loss = read_finite(step->loss, "loss", metrics.step);
    metrics.gradient_norm =
        step->gradient_norm ? read_finite(step->gradient_norm, "gradient norm", metrics.step) : NAN;
    if (tg_error() != TG_OK) return;
    double now = seconds_now();
    metrics.seconds = now - self->last_read_at;
    self->last_read_at = now;
    tg_metrics_add_step(&self->metrics, &metrics);
    self->observer->stepped(self->observer->context, &metrics);
}

/* Waits for the unread step, if there is one, and puts `next` in its place. */
static void advance(trainer *self, submitted_step next) {
    if (self->unread.loss && tg_error() == TG_OK) report(self, &self->unread);
    tg_release(self->unread.loss);
    tg_release(self->unread.gradient_norm);
    self->unread = next;
}

static void catch_up(trainer *self) {
    advance(self, (submitted_step){0});
}

static void evaluate(trainer *self, int64_t step) {
    const tg_job *job = self->job;
    tg_evaluation result;
    if (job->validation.count == 0 || tg_error() != TG_OK ||
        tg_evaluate(&job->model, &job->validation, job->options.batch, &result) != TG_OK)
        return;
    tg_metrics_add_evaluation(&self->metrics, step, &result);
    self->observer->evaluated(self->observer->context, step, &result);
}

static void run_step(trainer *self, int64_t step) {
    const tg_job_options *options = &self->job->options;
    if (options->trace && step == options->traced_steps.first) tg_trace_begin(options->trace);
    tg_trace_step(step);
    advance(self, submit_step(self, step));

    bool ends_trace = options->trace && step == options->traced_steps.last;
    bool evaluates = options->evaluate_every > 0 && step % options->evaluate_every == 0 &&
                     step < options->schedule.steps;
    if (!ends_trace && !evaluates) return;
    catch_up(self);
    if (ends_trace) tg_trace_end();
    if (evaluates) evaluate(self, step);
    self->last_read_at = seconds_now();
}

static void run(trainer *self) {
    int64_t steps = self->job->options.schedule.steps;
    self->observer->started(self->observer->context, self->job);
    self->last_read_at = seconds_now();
    for (int64_t step = 1; step <= steps && tg_error() == TG_OK; step++) {
        tg_scope scope = tg_scope_begin();
        run_step(self, step);
        tg_scope_pass(scope);
    }
    catch_up(self);
    if (tg_error() == TG_OK) tg_run_folder_save_model(self->job);
    evaluate(self, steps);
}

tg_status tg_job_train(tg_job *job, const tg_observer *observer) {
    tg_scope scope = tg_scope_begin();
    trainer self = {.job = job, .observer = observer, .tape = tg_tape_new()};
    self.optimizer = tg_optimizer_new(job->model.module, &job->options.optimizer);
    if (tg_error() == TG_OK && tg_run_folder_create(job, &self.metrics) == TG_OK) run(&self);
    tg_metrics_close(&self.metrics);
    tg_optimizer_free(self.optimizer);
    tg_tape_free(self.tape);
    return tg_scope_pass(scope);
}

tg_prepared_plan *tg_job_plan(tg_job *job) {
    tg_scope scope = tg_scope_begin();
    trainer self = {.job = job, .tape = tg_tape_new()};
    self.optimizer = tg_optimizer_new(job->model.module, &job->options.optimizer);
    tg_prepared_plan *plan = NULL;
    if (tg_error() == TG_OK && tg_plan_begin() == TG_OK) {
        self.unread = submit_step(&self, 1);
        plan = tg_plan_end(NULL, 0);
        tg_release(self.unread.loss);
        tg_release(self.unread.gradient_norm);
    }
    tg_optimizer_free(self.optimizer);
    tg_tape_free(self.tape);
    tg_scope_pass(scope);
    return plan;
}
