/* Optimizers and learning-rate schedules.
 *
 *     tg_optimizer *optimizer = tg_adamw(model, 1e-3);
 *     for (int step = 1; step <= steps; step++) {
 *         tg_scope scope = tg_scope_begin();
 *         tg_tape_reset(tape);
 *         tg_tensor *loss = tg_cross_entropy(tg_forward(model, x), y);
 *         tg_optimizer_step(optimizer, tg_backward(tape, loss));
 *         if (tg_scope_end(scope) != TG_OK) break;
 *     }
 *
 * The formulas and defaults are PyTorch's. An optimizer is for one thread at a time. */
#ifndef TILEGRAD_OPTIM_H
#define TILEGRAD_OPTIM_H

#include <tilegrad/nn.h>
#include <tilegrad/tape.h>

typedef struct tg_optimizer tg_optimizer;

typedef enum { TG_SGD = 0, TG_ADAM = 1, TG_ADAMW = 2 } tg_optimizer_kind;

typedef struct {
    size_t size;
    tg_optimizer_kind kind;
    double lr;
    double weight_decay;
    bool decay_spares_vectors; /* true: no decay for biases, gains and all else of rank under 2 */
    double clip;               /* above 0: scale the gradients down to this global norm */
    double momentum;           /* SGD */
    bool nesterov;
    double beta1; /* Adam and AdamW */
    double beta2;
    double eps;
    int64_t halts; /* not 0: after a skipped step, skip all until tg_optimizer_set_state */
} tg_optimizer_options;

static inline tg_optimizer_options tg_optimizer_defaults(tg_optimizer_kind kind, double lr) {
    tg_optimizer_options options = {
        sizeof options, kind, lr, kind == TG_ADAMW ? 0.01 : 0, false, 0, 0, false, 0.9,
        0.999,          1e-8, 0};
    return options;
}

/* An optimizer of the module's parameters, or of any f32 or f64 leaves. It retains them, and the
 * caller frees it. NULL on an error. */
TG_API tg_optimizer *tg_optimizer_new(const tg_module *module, const tg_optimizer_options *options);
TG_API tg_optimizer *tg_optimizer_from_dict(const tg_dict *leaves,
                                            const tg_optimizer_options *options);
TG_API void tg_optimizer_free(tg_optimizer *optimizer);

/* tg_optimizer_new with the defaults of each kind. */
TG_API tg_optimizer *tg_sgd(const tg_module *module, double lr);
TG_API tg_optimizer *tg_adam(const tg_module *module, double lr);
TG_API tg_optimizer *tg_adamw(const tg_module *module, double lr);

/* Updates each parameter that has a gradient, and submits the whole step as one plan. Does not
 * wait.
 *
 * If the loss failed, or it or the gradients' norm is not finite, the step is skipped. The
 * parameters, their moments and step counts stay as they are, and so does all else that was
 * computed and assigned since tg_tape_reset, such as batch norm's statistics. A step that cannot be
 * recorded or is refused is undone, with its random draws. So is one in which any call has
 * failed, unless that error was cleared.
 *
 * A failure in the step's tasks, such as a bad label, is returned at most three steps later, unless
 * a read has reported it. That message starts with "an earlier step failed", and the step whose
 * call returns it has been submitted as usual. */
TG_API tg_status tg_optimizer_step(tg_optimizer *optimizer, const tg_gradients *gradients);

/* The rate of the steps that follow. A change builds no new plan. */
TG_API tg_status tg_optimizer_set_lr(tg_optimizer *optimizer, double lr);

/* The last step's global norm before any clipping, as a scalar; NULL before the first step. It
 * belongs to the optimizer until the next step, so retain it to read it later. */
TG_API tg_tensor *tg_optimizer_gradient_norm(const tg_optimizer *optimizer);

/* The state of each parameter NAME: "NAME.step" (an i64 scalar), and "NAME.momentum_buffer" or
 * "NAME.exp_avg" and "NAME.exp_avg_sq". The tensors are the optimizer's own, so they follow later
 * steps. The caller frees the dict. */
TG_API tg_dict *tg_optimizer_get_state(const tg_optimizer *optimizer);

/* Restores such a state, as tg_dict_assign does. Waits to read the step counts. */
TG_API tg_status tg_optimizer_set_state(tg_optimizer *optimizer, const tg_dict *state);

/* The square root of the sum of the squares of all elements, as a scalar of the scope. NULL entries
 * are skipped. */
TG_API tg_tensor *tg_global_norm(tg_tensor *const *tensors, size_t count);

typedef enum {
    TG_SCHEDULE_CONSTANT = 0,
    TG_SCHEDULE_LINEAR = 1,
    TG_SCHEDULE_COSINE = 2,
    TG_SCHEDULE_WSD = 3 /* warm-up, a stable rate, then a linear decay */
} tg_schedule_kind;

/* The learning rate rises linearly, and reaches `lr` at step `warmup`. The next step has `lr` too.
 * From there the rate falls, as the kind says, so that it would reach `min_lr` one step after the
 * last. */
typedef struct {
    size_t size;
    tg_schedule_kind kind;
    double lr;
    int64_t steps;
    int64_t warmup;
    double min_lr;
    double decay_share; /* WSD: the part of the steps after warm-up over which the rate falls */
} tg_schedule;

static inline tg_schedule tg_schedule_defaults(tg_schedule_kind kind, double lr, int64_t steps) {
    tg_schedule schedule = {sizeof schedule, kind, lr, steps, 0, 0, 0.2};
    return schedule;
}

/* The rate of a step, counted from 1. NaN on an error. */
TG_API double tg_schedule_lr(const tg_schedule *schedule, int64_t step);

#endif
