#include "ops/compose.h"
#include "ops/cross_entropy/cross_entropy.h"
#include "runtime/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <tilegrad/functional.h>

static bool infer_shape(tg_signature *node) {
    const tg_type *logits = node->inputs[0];
    const tg_type *labels = node->inputs[1];
    node->outputs[0] = *logits;
    int rank = --node->outputs[0].shape.rank;
    if (!tg_shape_equal(node->outputs[0].shape, labels->shape) || logits->shape.dims[rank] == 0)
        return TG_REFUSE(
            TG_ERROR_SHAPE,
            "cross_entropy: the logits %s are not one row of classes for each of the labels %s",
            TG_TYPE_TEXT(logits), TG_TYPE_TEXT(labels));
    if (tg_dtype_is_float(labels->dtype) || labels->dtype == TG_BOOL)
        return TG_REFUSE(TG_ERROR_TYPE, "cross_entropy: the labels %s are %s, not integers",
                         TG_TYPE_TEXT(labels), tg_dtype_name(labels->dtype));
    return true;
}

static void over_rows(const tg_signature *node, tg_rule *rule, const char *text) {
    tg_rule_name_axes(rule, node, text);
    rule->inputs[0].strides = TG_STRIDES_ROWS;
    const tg_shape *logits = &node->inputs[0]->shape;
    double rows = (double)tg_product(logits->dims, logits->rank - 1);
    rule->flops = rows * (20 * (double)logits->dims[logits->rank - 1] + 1000);
}

static void loss_axes(const tg_signature *node, tg_rule *rule) {
    over_rows(node, rule, "*_,*->*");
}

static void gradient_axes(const tg_signature *node, tg_rule *rule) {
    over_rows(node, rule, "*_,*,*->*_");
    rule->outputs[0].overwrites = 1;
}

static void explain_fault(const tg_view *inputs, const tg_fault *fault, char *text, size_t size) {
    snprintf(text, size,
             "cross_entropy: row %" PRId64 " has the label %" PRId64 ", but there are %" PRId64
             " classes",
             fault->position, fault->value, inputs[0].full[inputs[0].rank - 1]);
}

const tg_op tg_op_cross_entropy_gradient = {
    .name = "cross_entropy_gradient",
    .axes = gradient_axes,
    .explain_fault = explain_fault,
    .cpu = TG_CPU_KERNELS(cross_entropy_gradient),
    .cuda = TG_CUDA_KERNEL(cross_entropy_gradient),
};

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    gradients[0] = tg_record(
        &(tg_request){.op = &tg_op_cross_entropy_gradient,
                      .arg_count = TG_CROSS_ENTROPY_ARGS,
                      .args = context->args,
                      .input_count = 3,
                      .inputs = {context->inputs[0], context->inputs[1], context->upstream[0]},
                      .outputs = {*tg_type_of(context->inputs[0])}},
        NULL);
}

const tg_op tg_op_cross_entropy = {
    .name = "cross_entropy",
    .shape = infer_shape,
    .axes = loss_axes,
    .gradient = gradient,
    .explain_fault = explain_fault,
    .cpu = TG_CPU_KERNELS(cross_entropy),
    .cuda = TG_CUDA_KERNEL(cross_entropy),
};

tg_tensor *tg_cross_entropy_with(tg_tensor *logits, tg_tensor *labels,
                                 const tg_cross_entropy_options *options) {
    tg_cross_entropy_options chosen = tg_cross_entropy_defaults();
    if (!tg_take_options("cross_entropy", &chosen, options) ||
        !tg_require_float("cross_entropy", logits))
        return tg_error_tensor();
    if (!(chosen.smoothing >= 0 && chosen.smoothing <= 1))
        return TG_FAIL(TG_ERROR_ARGUMENT, "cross_entropy: the smoothing %g is outside 0 to 1",
                       chosen.smoothing);
    if ((unsigned)chosen.reduction > TG_REDUCE_NONE)
        return TG_FAIL(TG_ERROR_ARGUMENT, "cross_entropy: %d is no reduction",
                       (int)chosen.reduction);

    tg_arg args[] = {[TG_ARG_IGNORED_LABEL] = {.integer = chosen.ignored_label},
                     [TG_ARG_SMOOTHING] = {.number = chosen.smoothing}};
    tg_tensor *losses = tg_record(&(tg_request){.op = &tg_op_cross_entropy,
                                                .arg_count = TG_CROSS_ENTROPY_ARGS,
                                                .args = args,
                                                .input_count = 2,
                                                .inputs = {tg_widen(logits), labels}},
                                  NULL);
    if (chosen.reduction == TG_REDUCE_NONE) return losses;
    if (chosen.reduction == TG_REDUCE_SUM) return tg_sum(losses);
    /* The count needs only the labels, so the backward pass of one tile waits for no other. */
    tg_tensor *counted =
        tg_not_equal(tg_widen(labels), tg_scalar((double)chosen.ignored_label, TG_I64));
    return tg_div(tg_sum(losses), tg_sum(counted));
}

tg_tensor *tg_cross_entropy(tg_tensor *logits, tg_tensor *labels) {
    return tg_cross_entropy_with(logits, labels, NULL);
}
