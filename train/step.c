/* Submitting one step, and the two uses of it that train nothing: simulating and planning. */
#include "train/step.h"

/* The loop submits the step after a failed one before it learns of the failure. `halts` makes that
 * step change nothing, so the last good weights can still be saved. */
tg_optimizer *tg_training_optimizer(const tg_training *training) {
    tg_optimizer_options options = training->options.optimizer;
    options.halts = 1;
    tg_dict *trained = tg_trained_parameters(&training->model);
    tg_optimizer *optimizer = trained ? tg_optimizer_from_dict(trained, &options) : NULL;
    tg_dict_free(trained);
    return optimizer;
}

tg_submitted_step tg_training_submit_step(tg_training *training, tg_tape *tape,
                                          tg_optimizer *optimizer, int64_t step) {
    double lr = tg_schedule_lr(&training->options.schedule, step);
    tg_optimizer_set_lr(optimizer, lr);
    tg_tape_reset(tape);
    tg_batch batch = tg_batch_at(&training->batches, step - 1);
    tg_model_loss_options options = tg_model_loss_defaults();
    options.first_keys = batch.first_keys;
    tg_tensor *loss =
        tg_model_loss_with(training->model.handle, batch.samples, batch.labels, &options);
    int64_t tokens = tg_tokens_in_batch(&training->batches, step - 1).tokens;
    tg_optimizer_step(optimizer, tg_backward(tape, loss));

    tg_tensor *norm = tg_optimizer_gradient_norm(optimizer);
    return (tg_submitted_step){{.step = step, .samples = batch.count, .tokens = tokens, .lr = lr},
                               tg_retain(loss),
                               norm ? tg_retain(norm) : NULL,
                               tg_generator_get_state(NULL)};
}

void tg_release_step(tg_submitted_step step) {
    tg_release(step.loss);
    tg_release(step.gradient_norm);
}

static void wait_for(tg_submitted_step step) {
    if (step.loss) tg_item(step.loss);
    if (step.gradient_norm) tg_item(step.gradient_norm);
    tg_release_step(step);
}

tg_status tg_training_simulate(tg_training *training, bool (*has_step)(int64_t step)) {
    tg_scope scope = tg_scope_begin();
    tg_tape *tape = tg_tape_new();
    tg_optimizer *optimizer = tg_training_optimizer(training);
    /* No measured step must be the short last one of an epoch. */
    training->batches.order = TG_ORDER_ENDLESS;
    tg_submitted_step unread = {0};
    for (int64_t step = 1; tg_error() == TG_OK && has_step(step); step++) {
        tg_scope one_step = tg_scope_begin();
        tg_submitted_step next = tg_training_submit_step(training, tape, optimizer, step);
        wait_for(unread);
        unread = next;
        tg_scope_pass(one_step);
    }
    wait_for(unread);
    tg_optimizer_free(optimizer);
    tg_tape_free(tape);
    return tg_scope_pass(scope);
}

tg_prepared_plan *tg_training_plan(tg_training *training) {
    tg_scope scope = tg_scope_begin();
    tg_tape *tape = tg_tape_new();
    tg_optimizer *optimizer = tg_training_optimizer(training);
    tg_prepared_plan *plan = NULL;
    tg_generator_state generator = tg_generator_get_state(NULL);
    if (tg_error() == TG_OK && tg_plan_begin() == TG_OK) {
        tg_submitted_step unread = tg_training_submit_step(training, tape, optimizer, 1);
        plan = tg_plan_end(NULL, 0);
        tg_release_step(unread);
    }
    /* Recording the step has used up its dropout's draws, which the real first step must get. */
    tg_generator_set_state(NULL, generator);
    if (plan && tg_check_placement() != TG_OK) {
        tg_plan_free(plan);
        plan = NULL;
    }
    tg_optimizer_free(optimizer);
    tg_tape_free(tape);
    tg_scope_pass(scope);
    return plan;
}
