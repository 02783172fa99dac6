/* The descriptor of linear_cross_entropy (linear.h), and its public function. For a mean or a sum
 * the op computes the gradients together with the losses, and the gradient rule only scales
 * them. */
#include "ops/cross_entropy/linear.h"

#include "ops/cross_entropy/op.h"
#include "ops/elementwise/elementwise.h"
#include "ops/matmul/op.h"

#include <tilegrad/transformer.h>

extern const tg_op tg_op_linear_cross_entropy;

static void axes(const tg_signature *node, tg_rule *rule) {
    const tg_linear_loss_attrs *attrs = node->attrs;
    tg_rule_name_axes(rule, node, attrs->gives_dx ? "n_,__,n->n,n_,__" : "n_,__,n->n,__");
    rule->inputs[TG_LOSS_X].strides = rule->inputs[TG_LOSS_WEIGHT].strides = TG_STRIDES_MATRIX;
    rule->inputs[TG_LOSS_WEIGHT].is_rounded = node->inputs[TG_LOSS_X]->dtype == TG_BF16;
    const tg_shape *x = &node->inputs[TG_LOSS_X]->shape;
    double logits = (double)x->dims[0] * (double)node->inputs[TG_LOSS_WEIGHT]->shape.dims[0];
    /* A logit's softmax takes about as long as 32 multiply-adds, and so does its cap. */
    rule->flops =
        2 * logits * ((double)x->dims[1] * node->output_count + 32 * (1 + attrs->has_cap));
    rule->is_product = true;
}

static void explain_fault(const tg_view *inputs, const tg_fault *fault, char *text, size_t size) {
    tg_explain_label(fault, inputs[TG_LOSS_WEIGHT].full[0], text, size);
}

/* `results` gets the losses, and after them the gradients that `attrs` asks for. */
static void record(tg_tensor *const *inputs, const tg_arg *args, tg_linear_loss_attrs attrs,
                   tg_tensor **results) {
    tg_tensor *x = inputs[TG_LOSS_X];
    tg_dtype wide = tg_wide_dtype(tg_dtype_of(x));
    tg_request request = {.op = &tg_op_linear_cross_entropy,
                          .attrs = &attrs,
                          .arg_count = TG_CROSS_ENTROPY_ARGS,
                          .args = args,
                          .input_count = TG_LOSS_INPUTS,
                          .output_count = 1,
                          .outputs = {{tg_shape_of(inputs[TG_LOSS_LABELS]), wide}}};
    for (int i = 0; i < TG_LOSS_INPUTS; i++) request.inputs[i] = inputs[i];
    if (attrs.gives_dx)
        request.outputs[request.output_count++] = (tg_type){tg_shape_of(x), tg_dtype_of(x)};
    if (attrs.gives_dweight)
        request.outputs[request.output_count++] =
            (tg_type){tg_shape_of(inputs[TG_LOSS_WEIGHT]), wide};
    tg_record(&request, results);
}

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    tg_linear_loss_attrs attrs = *(const tg_linear_loss_attrs *)context->attrs;
    if (context->upstream[1] || context->upstream[2]) {
        tg_raise(TG_ERROR_ARGUMENT, "backward: linear_cross_entropy has no second derivative");
        return;
    }
    tg_tensor *g = context->upstream[0];
    tg_tensor *results[TG_MAX_OUTPUTS];
    memcpy(results, context->outputs, sizeof results);
    tg_tensor *scale = NULL;
    if (!attrs.gives_dx && !attrs.gives_dweight) {
        tg_tensor *const *in = context->inputs;
        attrs.gives_dx = context->wanted[TG_LOSS_X];
        attrs.gives_dweight = context->wanted[TG_LOSS_WEIGHT];
        record((tg_tensor *[]){in[TG_LOSS_X], in[TG_LOSS_WEIGHT], in[TG_LOSS_LABELS],
                               tg_mul(g, in[TG_LOSS_SCALES])},
               context->args, attrs, results);
    } else if (!tg_is_constant(g, 1)) {
        /* Gradients are computed in advance only for losses that go into one sum, so all the losses
         * have the same upstream gradient, and the first one's serves. */
        scale = tg_slice(g, 0, 0, 1, 1);
    }
    if (attrs.gives_dx) gradients[TG_LOSS_X] = results[1];
    if (attrs.gives_dweight) gradients[TG_LOSS_WEIGHT] = results[1 + attrs.gives_dx];
    for (int i = TG_LOSS_X; i <= TG_LOSS_WEIGHT; i++)
        if (gradients[i])
            gradients[i] = tg_as_dtype(scale ? tg_mul(gradients[i], scale) : gradients[i],
                                       tg_dtype_of(context->inputs[i]));
}

const tg_op tg_op_linear_cross_entropy = {
    .name = "linear_cross_entropy",
    .attrs_size = sizeof(tg_linear_loss_attrs),
    .axes = axes,
    .gradient = gradient,
    .account = tg_account_linear_loss,
    .count_skipped_rows = tg_count_ignored_rows,
    .skipping_input = TG_LOSS_LABELS,
    .explain_fault = explain_fault,
    .cpu = TG_CPU_KERNELS(linear_cross_entropy),
    .cuda = TG_CUDA_KERNEL(linear_cross_entropy),
};

static bool check_operands(const char *name, const tg_tensor *x, tg_tensor *weight,
                           const tg_tensor *labels) {
    if (!tg_require_float(name, x) || !tg_require_weight_dtype(name, x, weight) ||
        !tg_usable(name, labels))
        return false;
    if (tg_rank(x) == 0 || tg_rank(weight) != 2 || tg_dim(x, -1) != tg_dim(weight, 1))
        return TG_REFUSE(TG_ERROR_SHAPE,
                         "%s: x %s and the weight %s are not [..., width] and [classes, width]",
                         name, TG_SHAPE_TEXT(x), TG_SHAPE_TEXT(weight));
    tg_type logits = *tg_type_of(x);
    logits.shape.dims[logits.shape.rank - 1] = tg_dim(weight, 0);
    return tg_check_labels(name, &logits, tg_type_of(labels));
}

tg_tensor *tg_linear_cross_entropy(tg_tensor *x, tg_tensor *weight, tg_tensor *labels,
                                   const tg_cross_entropy_options *options) {
    const char *name = "linear_cross_entropy";
    tg_cross_entropy_options chosen;
    tg_arg args[TG_CROSS_ENTROPY_ARGS];
    if (!tg_take_loss_options(name, options, &chosen, args) ||
        !check_operands(name, x, weight, labels))
        return tg_error_tensor();
    int64_t rows = tg_numel(labels);
    int64_t width = tg_dim(x, -1);
    /* If the logits are no larger than the weight, chunks save no memory, and two separate ops are
     * better: they can be tiled by class, whereas the chunked op needs the whole weight, and a
     * whole gradient, on each worker. In bf16 their logits take six bytes, with the rounded
     * gradient, and a weight that is held in bf16 only two. */
    bool is_all_bf16 = tg_dtype_of(x) == TG_BF16 && tg_dtype_of(weight) == TG_BF16;
    if (rows <= (is_all_bf16 ? width / 3 : width) || width == 0)
        return tg_cross_entropy_with(tg_wide_linear(x, weight), labels, options);

    tg_tensor *scale = tg_scalar(1, tg_wide_dtype(tg_dtype_of(x)));
    if (chosen.reduction == TG_REDUCE_MEAN)
        scale = tg_div(scale, tg_count_labels(labels, chosen.ignored_label));
    bool is_total = chosen.reduction != TG_REDUCE_NONE;
    tg_tensor *results[TG_MAX_OUTPUTS];
    record((tg_tensor *[]){tg_as_shape(tg_as_factor(x), TG_SHAPE(rows, width)),
                           tg_as_factor(weight), tg_as_shape(labels, TG_SHAPE(rows)),
                           tg_expand(scale, TG_SHAPE(rows))},
           args,
           (tg_linear_loss_attrs){is_total && tg_is_tracked(x), is_total && tg_is_tracked(weight),
                                  chosen.soft_cap > 0},
           results);
    /* With one sample, the rows are its positions. */
    if (tg_dim(x, 0) > 1) tg_imply_batch(results[0]);
    return is_total ? tg_sum(results[0]) : tg_reshape(results[0], tg_shape_of(labels));
}
