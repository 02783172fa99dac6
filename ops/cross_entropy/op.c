/* The descriptors of cross-entropy and its gradient, and the public functions. */
#include "ops/cross_entropy/op.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>

bool tg_check_labels(const char *name, const tg_type *logits, const tg_type *labels) {
    tg_shape rows = logits->shape;
    rows.rank--;
    if (!tg_shape_equal(rows, labels->shape) || logits->shape.dims[rows.rank] == 0)
        return TG_REFUSE(TG_ERROR_SHAPE,
                         "%s: the logits %s are not one row of classes for each of the labels %s",
                         name, TG_TYPE_TEXT(logits), TG_TYPE_TEXT(labels));
    if (tg_dtype_is_float(labels->dtype) || labels->dtype == TG_BOOL)
        return TG_REFUSE(TG_ERROR_TYPE, "%s: the labels %s are %s, not integers", name,
                         TG_TYPE_TEXT(labels), tg_dtype_name(labels->dtype));
    return true;
}

static bool infer_shape(tg_signature *node) {
    node->outputs[0] = (tg_type){node->inputs[1]->shape, node->inputs[0]->dtype};
    return tg_check_labels(node->name, node->inputs[0], node->inputs[1]);
}

static void over_rows(const tg_signature *node, tg_rule *rule, const char *text) {
    tg_rule_name_axes(rule, node, text);
    rule->inputs[0].strides = TG_STRIDES_ROWS;
    const tg_shape *logits = &node->inputs[0]->shape;
    double rows = (double)tg_product(logits->dims, logits->rank - 1);
    double per_logit = ((const tg_loss_attrs *)node->attrs)->has_cap ? 40 : 20;
    rule->flops = rows * (per_logit * (double)logits->dims[logits->rank - 1] + 1000);
}

static void loss_axes(const tg_signature *node, tg_rule *rule) {
    over_rows(node, rule, "*_,*->*");
}

enum { MANY_CLASSES = 1024 };

static void gradient_axes(const tg_signature *node, tg_rule *rule) {
    over_rows(node, rule, "*_,*,*->*_");
    rule->outputs[0].overwrites = 1;
    /* The loss reads the logits too. Over a vocabulary, they are the largest value of a step. */
    const tg_shape *logits = &node->inputs[0]->shape;
    rule->outputs[0].waits_for_memory = logits->dims[logits->rank - 1] >= MANY_CLASSES;
}

void tg_explain_label(const tg_fault *fault, int64_t classes, char *text, size_t size) {
    snprintf(text, size,
             "cross_entropy: row %" PRId64 " has the label %" PRId64 ", but there are %" PRId64
             " classes",
             fault->position, fault->value, classes);
}

static void explain_fault(const tg_view *inputs, const tg_fault *fault, char *text, size_t size) {
    tg_explain_label(fault, inputs[0].full[inputs[0].rank - 1], text, size);
}

const tg_op tg_op_cross_entropy_gradient = {
    .name = "cross_entropy_gradient",
    .attrs_size = sizeof(tg_loss_attrs),
    .axes = gradient_axes,
    .account = tg_account_loss,
    .explain_fault = explain_fault,
    .cpu = TG_CPU_KERNELS(cross_entropy_gradient),
    .cuda = TG_CUDA_KERNEL(cross_entropy_gradient),
};

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    gradients[0] = tg_record(
        &(tg_request){.op = &tg_op_cross_entropy_gradient,
                      .attrs = context->attrs,
                      .arg_count = TG_CROSS_ENTROPY_ARGS,
                      .args = context->args,
                      .input_count = 3,
                      .inputs = {context->inputs[0], context->inputs[1], context->upstream[0]},
                      .outputs = {*tg_type_of(context->inputs[0])}},
        NULL);
}

const tg_op tg_op_cross_entropy = {
    .name = "cross_entropy",
    .attrs_size = sizeof(tg_loss_attrs),
    .shape = infer_shape,
    .axes = loss_axes,
    .gradient = gradient,
    .account = tg_account_loss,
    .explain_fault = explain_fault,
    .cpu = TG_CPU_KERNELS(cross_entropy),
    .cuda = TG_CUDA_KERNEL(cross_entropy),
};

bool tg_take_loss_options(const char *name, const tg_cross_entropy_options *given,
                          tg_cross_entropy_options *chosen, tg_arg *args) {
    *chosen = tg_cross_entropy_defaults();
    if (tg_take_options(name, chosen, given) != TG_OK) return false;
    if (!(chosen->smoothing >= 0 && chosen->smoothing <= 1))
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: the smoothing %g is outside 0 to 1", name,
                         chosen->smoothing);
    if (chosen->soft_cap != 0 && !(chosen->soft_cap >= FLT_MIN && chosen->soft_cap <= FLT_MAX))
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: the soft cap %g is neither 0 nor a positive f32",
                         name, chosen->soft_cap);
    if ((unsigned)chosen->reduction > TG_REDUCE_NONE)
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: %d is no reduction", name, (int)chosen->reduction);
    args[TG_ARG_IGNORED_LABEL].integer = chosen->ignored_label;
    args[TG_ARG_SMOOTHING].number = chosen->smoothing;
    args[TG_ARG_SOFT_CAP].number = chosen->soft_cap;
    return true;
}

tg_tensor *tg_count_labels(tg_tensor *labels, int64_t ignored_label) {
    return tg_sum(tg_not_equal(tg_widen(labels), tg_scalar((double)ignored_label, TG_I64)));
}

tg_tensor *tg_cross_entropy_with(tg_tensor *logits, tg_tensor *labels,
                                 const tg_cross_entropy_options *options) {
    tg_cross_entropy_options chosen;
    tg_arg args[TG_CROSS_ENTROPY_ARGS];
    if (!tg_take_loss_options("cross_entropy", options, &chosen, args) ||
        !tg_require_float("cross_entropy", logits))
        return tg_error_tensor();
    tg_tensor *losses = tg_record(&(tg_request){.op = &tg_op_cross_entropy,
                                                .attrs = &(tg_loss_attrs){chosen.soft_cap > 0},
                                                .arg_count = TG_CROSS_ENTROPY_ARGS,
                                                .args = args,
                                                .input_count = 2,
                                                .inputs = {tg_widen(logits), labels}},
                                  NULL);
    tg_imply_batch(losses);
    if (chosen.reduction == TG_REDUCE_NONE) return losses;
    if (chosen.reduction == TG_REDUCE_SUM) return tg_sum(losses);
    return tg_div(tg_sum(losses), tg_count_labels(labels, chosen.ignored_label));
}

tg_tensor *tg_cross_entropy(tg_tensor *logits, tg_tensor *labels) {
    return tg_cross_entropy_with(logits, labels, NULL);
}
