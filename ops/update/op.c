/* The descriptors of sgd, adam and count_step, and the public functions, which record an update and
 * assign its results to the parameter and its state. */
#include "ops/compose.h"
#include "ops/contiguous.h"
#include "ops/update/update.h"
#include "runtime/graph/assignment.h"
#include "runtime/graph/preparation.h"
#include "runtime/graph/step.h"

#include <inttypes.h>
#include <tilegrad/functional.h>

static bool infer_shape(tg_signature *node) {
    const tg_type *parameter = node->inputs[TG_UPDATE_STATE];
    if (parameter->dtype != TG_F32 && parameter->dtype != TG_F64)
        return TG_REFUSE(TG_ERROR_TYPE, "%s: the %s parameter is %s, not f32 or f64", node->name,
                         TG_TYPE_TEXT(parameter), tg_dtype_name(parameter->dtype));
    const tg_type *scale = node->inputs[TG_UPDATE_SCALE];
    if (scale->shape.rank != 0 && scale->dtype != parameter->dtype)
        return TG_REFUSE(TG_ERROR_TYPE, "%s: the parameter is %s, but its factors are %s",
                         node->name, tg_dtype_name(parameter->dtype), tg_dtype_name(scale->dtype));
    for (int i = TG_UPDATE_GRADIENT; i < node->input_count; i++) {
        const tg_type *other = node->inputs[i];
        bool has_shape = tg_shape_equal(other->shape, parameter->shape);
        if (!has_shape || other->dtype != parameter->dtype)
            return TG_REFUSE(has_shape ? TG_ERROR_TYPE : TG_ERROR_SHAPE,
                             "%s: the parameter is %s %s, but its %s is %s %s", node->name,
                             tg_dtype_name(parameter->dtype), TG_TYPE_TEXT(parameter),
                             i == TG_UPDATE_GRADIENT ? "gradient" : "state",
                             tg_dtype_name(other->dtype), TG_TYPE_TEXT(other));
    }
    for (int o = 0; o < node->output_count; o++) node->outputs[o] = *parameter;
    return true;
}

static void axes(const tg_signature *node, tg_rule *rule) {
    bool takes_factors = node->inputs[TG_UPDATE_SCALE]->shape.rank > 0;
    tg_rule_name_axes(rule, node, takes_factors ? "_,*->*" : "*->*");
    if (takes_factors) rule->inputs[TG_UPDATE_SCALE].strides = TG_STRIDES_DENSE;
    for (int o = 0; o < node->output_count; o++)
        rule->outputs[o].overwrites = (uint8_t)(1 << (TG_UPDATE_STATE + o));
    const tg_shape *shape = &node->outputs[0].shape;
    rule->flops = 4.0 * node->output_count * (double)tg_product(shape->dims, shape->rank);
}

int tg_update_sharing_limit(const tg_call *call) {
    const tg_view *lead = &call->inputs[TG_UPDATE_GRADIENT];
    bool suits = lead->dtype == TG_F32 && call->inputs[TG_UPDATE_SCALE].dtype == TG_F32 &&
                 tg_are_contiguous(lead, &call->inputs[TG_UPDATE_STATE], call->output_count) &&
                 tg_are_contiguous(lead, call->outputs, call->output_count);
    return suits ? TG_MOST_UPDATES_IN_LAUNCH : 0;
}

const tg_op tg_op_sgd = {.name = "sgd",
                         .shape = infer_shape,
                         .axes = axes,
                         .is_guarded = true,
                         .cpu = TG_CPU_KERNELS(sgd),
                         .cuda = TG_CUDA_KERNEL(sgd),
                         .sharing_limit = tg_update_sharing_limit,
                         .cuda_shared_launch = TG_CUDA_SHARED_LAUNCH(sgd)};
const tg_op tg_op_adam = {.name = "adam",
                          .shape = infer_shape,
                          .axes = axes,
                          .is_guarded = true,
                          .counts_calls = tg_always,
                          .cpu = TG_CPU_KERNELS(adam),
                          .cuda = TG_CUDA_KERNEL(adam),
                          .sharing_limit = tg_update_sharing_limit,
                          .cuda_shared_launch = TG_CUDA_SHARED_LAUNCH(adam)};

static bool infer_count(tg_signature *node) {
    const tg_type *scale = node->inputs[0], *steps = node->inputs[1];
    if (scale->shape.rank != 0 || steps->shape.rank != 0)
        return TG_REFUSE(TG_ERROR_SHAPE, "%s: the steps and the scale are %s and %s, not scalars",
                         node->name, TG_TYPE_TEXT(steps), TG_TYPE_TEXT(scale));
    if (steps->dtype != TG_I64 || (scale->dtype != TG_F32 && scale->dtype != TG_F64))
        return TG_REFUSE(TG_ERROR_TYPE,
                         "%s: the steps and the scale are %s and %s, not i64 and f32 or f64",
                         node->name, tg_dtype_name(steps->dtype), tg_dtype_name(scale->dtype));
    node->outputs[0] = *steps;
    node->outputs[1] = (tg_type){TG_SHAPE(TG_FACTORS), scale->dtype};
    return true;
}

static void count_axes(const tg_signature *node, tg_rule *rule) {
    (void)node;
    rule->outputs[1].strides = TG_STRIDES_DENSE;
}

const tg_op tg_op_count_step = {.name = "count_step",
                                .shape = infer_count,
                                .axes = count_axes,
                                .is_guarded = true,
                                .cpu = TG_CPU_KERNELS(count_step),
                                .cuda = TG_CUDA_KERNEL(count_step)};

/* Records an op of the optimizer, and assigns its first results to `state`. */
static tg_status record_changes(const tg_request *request, tg_tensor *const *state, int count,
                                tg_tensor **results) {
    tg_step_note_backward();
    tg_thread *thread = tg_this_thread();
    tg_phase phase = thread->phase;
    thread->phase = TG_PHASE_OPTIMIZER;
    thread->no_grad_depth++;
    tg_status status = tg_check(tg_record(request, results));
    for (int s = 0; s < count && status == TG_OK; s++) status = tg_tensor_set(state[s], results[s]);
    thread->no_grad_depth--;
    thread->phase = phase;
    return status;
}

/* A tensor that cannot be used is left for the recording to report, under the caller's name. */
static void declare(tg_tensor *tensor, tg_role role) {
    if (tensor && tensor->value) tg_set_role(tensor, role);
}

static bool check_scale(const char *name, const tg_tensor *scale, tg_shape shape) {
    return !scale || (tg_usable(name, scale) &&
                      (tg_shape_equal(tg_shape_of(scale), shape) ||
                       TG_REFUSE(TG_ERROR_SHAPE, "%s: the scale's shape is %s, not %s", name,
                                 TG_SHAPE_TEXT(scale), tg_format_shape(shape).text)));
}

static tg_status record_update(tg_request *request, tg_tensor *scale, tg_tensor *gradient,
                               tg_tensor *const *state) {
    for (int s = 0; s < request->output_count; s++)
        for (int earlier = 0; earlier < s; earlier++)
            if (state[s] && state[s] == state[earlier])
                return tg_raise(TG_ERROR_ARGUMENT,
                                "%s: one tensor was given for two parts of the state",
                                request->name);
    for (int s = 0; s < request->output_count; s++)
        declare(state[s], s == 0 ? TG_ROLE_PARAMETER : TG_ROLE_OPTIMIZER_STATE);
    tg_thread *thread = tg_this_thread();
    tg_phase phase = thread->phase;
    thread->phase = TG_PHASE_OPTIMIZER;
    request->inputs[TG_UPDATE_SCALE] = scale ? scale : tg_scalar(1, TG_F32);
    thread->phase = phase;
    request->inputs[TG_UPDATE_GRADIENT] = gradient;
    request->input_count = TG_UPDATE_STATE + request->output_count;
    for (int s = 0; s < request->output_count; s++) request->inputs[TG_UPDATE_STATE + s] = state[s];
    tg_tensor *results[TG_MAX_OUTPUTS];
    return record_changes(request, state, request->output_count, results);
}

static bool check_setting(const char *name, const char *setting, double value, double limit) {
    return (value >= 0 && value < limit) ||
           TG_REFUSE(TG_ERROR_ARGUMENT, "%s: %s is %g; it must be at least 0 and %s", name, setting,
                     value, limit == 1 ? "under 1" : "finite");
}

tg_status tg_sgd_update(tg_tensor *parameter, tg_tensor *gradient, tg_tensor *velocity,
                        tg_tensor *scale, const tg_sgd_options *options) {
    const char *name = "sgd_update";
    tg_sgd_options o = tg_sgd_defaults(1e-3);
    if (tg_take_options(name, &o, options) != TG_OK || !check_setting(name, "lr", o.lr, INFINITY) ||
        !check_setting(name, "momentum", o.momentum, INFINITY) ||
        !check_setting(name, "weight_decay", o.weight_decay, INFINITY))
        return TG_ERROR_ARGUMENT;
    if (o.momentum > 0 && !velocity)
        return tg_raise(TG_ERROR_ARGUMENT, "%s: momentum needs a velocity tensor", name);
    if (!check_scale(name, scale, TG_SCALAR)) return tg_latest_error();
    tg_arg args[] = {[TG_SGD_LR] = {o.lr},
                     [TG_SGD_DECAY] = {o.weight_decay},
                     [TG_SGD_MOMENTUM] = {o.momentum},
                     [TG_SGD_OF_VELOCITY] = {o.nesterov ? o.momentum : 1},
                     [TG_SGD_OF_GRADIENT] = {o.nesterov}};
    tg_request request = {.op = &tg_op_sgd,
                          .name = name,
                          .arg_count = TG_SGD_ARGS,
                          .args = args,
                          .output_count = velocity ? 2 : 1};
    return record_update(&request, scale, gradient, (tg_tensor *[]){parameter, velocity});
}

static bool take_adam_options(const char *name, tg_adam_options *o, const tg_adam_options *given) {
    *o = tg_adam_defaults(1e-3);
    return tg_take_options(name, o, given) == TG_OK && check_setting(name, "lr", o->lr, INFINITY) &&
           check_setting(name, "beta1", o->beta1, 1) && check_setting(name, "beta2", o->beta2, 1) &&
           check_setting(name, "eps", o->eps, INFINITY) &&
           check_setting(name, "weight_decay", o->weight_decay, INFINITY);
}

tg_tensor *tg_count_step(tg_tensor *steps, tg_tensor *scale, const tg_adam_options *options) {
    tg_adam_options o;
    if (!take_adam_options("count_step", &o, options)) return tg_error_tensor();
    tg_arg args[] = {[TG_COUNT_STEP_LR] = {o.lr},
                     [TG_COUNT_STEP_BETA1] = {o.beta1},
                     [TG_COUNT_STEP_BETA2] = {o.beta2}};
    declare(steps, TG_ROLE_OPTIMIZER_STATE);
    tg_request request = {.op = &tg_op_count_step,
                          .input_count = 2,
                          .inputs = {scale, steps},
                          .arg_count = TG_COUNT_STEP_ARGS,
                          .args = args,
                          .output_count = 2};
    tg_tensor *results[TG_MAX_OUTPUTS];
    return record_changes(&request, &steps, 1, results) == TG_OK ? results[1] : tg_error_tensor();
}

tg_status tg_adam_update(tg_tensor *parameter, tg_tensor *gradient, tg_tensor *first_moment,
                         tg_tensor *second_moment, tg_tensor *scale, int64_t step,
                         const tg_adam_options *options) {
    const char *name = "adam_update";
    tg_adam_options o;
    if (!take_adam_options(name, &o, options)) return TG_ERROR_ARGUMENT;
    bool takes_factors = step == TG_COUNTED_STEP && scale;
    if (step < 1 && !takes_factors)
        return tg_raise(TG_ERROR_ARGUMENT, "%s: the step is %" PRId64 ", but steps count from 1",
                        name, step);
    if (!check_scale(name, scale, takes_factors ? TG_SHAPE(TG_FACTORS) : TG_SCALAR))
        return tg_latest_error();
    if (!takes_factors) tg_note_unrepeatable("Adam's step number");
    tg_arg args[] = {
        [TG_ADAM_STEP_SIZE] = {takes_factors ? 0 : o.lr / (1 - pow(o.beta1, (double)step))},
        [TG_ADAM_DECAY] = {o.decoupled_decay ? 0 : o.weight_decay},
        [TG_ADAM_SHRINK] = {o.decoupled_decay ? 1 - o.lr * o.weight_decay : 1},
        [TG_ADAM_RATE1] = {1 - o.beta1},
        [TG_ADAM_BETA2] = {o.beta2},
        [TG_ADAM_RATE2] = {1 - o.beta2},
        [TG_ADAM_CORRECTION2] = {takes_factors ? 0 : 1 / sqrt(1 - pow(o.beta2, (double)step))},
        [TG_ADAM_EPS] = {o.eps}};
    tg_request request = {.op = &tg_op_adam,
                          .name = name,
                          .arg_count = TG_ADAM_ARGS,
                          .args = args,
                          .output_count = 3};
    return record_update(&request, scale, gradient,
                         (tg_tensor *[]){parameter, first_moment, second_moment});
}
