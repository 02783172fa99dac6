/* The descriptors of attention and its gradient, and the checks and reshapes that bring a user's
 * operands to the kernels' five dimensions. */
#include "ops/attention/account.h"
#include "ops/attention/attention.h"
#include "ops/attention/record.h"
#include "ops/compose.h"

#include <inttypes.h>
#include <stdio.h>

static void axes(const tg_signature *node, tg_rule *rule) {
    const tg_attention_attrs *attrs = node->attrs;
    tg_rule_name_axes(rule, node, "bh___->bh___");
    for (int i = 0; i < node->input_count - attrs->has_mask - attrs->is_packed; i++)
        rule->inputs[i].strides = TG_STRIDES_ROWS;
    /* Results are laid out as [batch, row, head, column], which is how the projections around
     * attention read them, so no copy comes between. */
    bool is_gradient = node->input_count >= TG_ATTENTION_GRADIENT_INPUTS;
    for (int o = 0; o < (is_gradient ? node->output_count : 1); o++)
        memcpy(rule->outputs[o].order, (int8_t[]){0, 3, 1, 2, 4}, 5);

    const tg_shape *q = &node->inputs[0]->shape;
    const tg_shape *v = &node->inputs[2]->shape;
    double queries = (double)q->dims[3];
    double keys = (double)v->dims[3];
    if (attrs->is_causal) keys -= fmin(queries, keys) / 2;
    if (attrs->window && queries > 0)
        keys -= tg_causal_scores(q->dims[3], v->dims[3] - attrs->window) / queries;
    /* A plan does not know where packed examples start, and so allows for one that fills the row.
     * A score's softmax takes about as long as 32 multiply-adds, and so does its soft cap. */
    double per_score = 2 * (double)(q->dims[4] + v->dims[4] + (attrs->soft_cap != 0 ? 64 : 32));
    rule->flops = (double)tg_product(q->dims, 4) * keys * per_score * (is_gradient ? 2.5 : 1);
    rule->is_product = true;
}

static bool has_dropout(const void *attrs) {
    return ((const tg_attention_attrs *)attrs)->has_dropout;
}

const tg_op tg_op_attention_gradient = {
    .name = "attention_gradient",
    .attrs_size = sizeof(tg_attention_attrs),
    .axes = axes,
    .account = tg_account_attention,
    .cpu = TG_CPU_KERNELS(attention_gradient),
    .cuda = TG_CUDA_KERNEL(attention_gradient),
};

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    tg_tensor *const *in = context->inputs;
    tg_record(
        &(tg_request){.op = &tg_op_attention_gradient,
                      .attrs = context->attrs,
                      .arg_count = TG_ATTENTION_ARGS,
                      .args = context->args,
                      .input_count = context->input_count + 3,
                      .inputs = {in[0], in[1], in[2], context->outputs[0], context->outputs[1],
                                 context->upstream[0], in[3], in[4]},
                      .output_count = 3,
                      .outputs = {*tg_type_of(in[0]), *tg_type_of(in[1]), *tg_type_of(in[2])}},
        gradients);
}

static void explain_fault(const tg_view *operands, const tg_fault *fault, char *text, size_t size) {
    int64_t queries = operands[TG_ATTENTION_Q].dims[3];
    snprintf(text, size,
             "attention: the first key %" PRId64 " of query %" PRId64 " in row %" PRId64 " is %s",
             fault->value, fault->position % queries, fault->position / queries,
             fault->value < 0 ? "negative"
                              : "past that query, or below the first key of the query before it");
}

const tg_op tg_op_attention = {
    .name = "attention",
    .attrs_size = sizeof(tg_attention_attrs),
    .axes = axes,
    .gradient = gradient,
    .explain_fault = explain_fault,
    .counts_calls = has_dropout,
    .account = tg_account_attention,
    .cpu = TG_CPU_KERNELS(attention),
    .cuda = TG_CUDA_KERNEL(attention),
};

static tg_shape with_last(const tg_tensor *x, int64_t extent) {
    tg_shape shape = tg_shape_of(x);
    shape.dims[shape.rank - 1] = extent;
    return shape;
}

static bool check_operands(const tg_tensor *q, const tg_tensor *k, const tg_tensor *v) {
    if (!tg_require_float("attention", q) || !tg_require_same_dtype("attention", q, k) ||
        !tg_require_same_dtype("attention", q, v))
        return false;
    int rank = tg_rank(q);
    bool fit = rank >= 3 && tg_rank(k) == rank && tg_dim(q, -1) == tg_dim(k, -1) &&
               tg_dim(q, -1) > 0 && tg_rank(v) == rank &&
               tg_shape_equal(with_last(k, 0), with_last(v, 0));
    for (int d = 0; d < rank - 3 && fit; d++) fit = tg_dim(q, d) == tg_dim(k, d);
    if (!fit)
        return TG_REFUSE(TG_ERROR_SHAPE,
                         "attention: q %s, k %s and v %s are not [..., heads, T, D], "
                         "[..., groups, S, D] and [..., groups, S, E], with D at least 1",
                         TG_SHAPE_TEXT(q), TG_SHAPE_TEXT(k), TG_SHAPE_TEXT(v));
    return (tg_dim(k, -3) > 0 && tg_dim(q, -3) % tg_dim(k, -3) == 0) ||
           TG_REFUSE(TG_ERROR_SHAPE, "attention: the heads of k %s do not divide the heads of q %s",
                     TG_SHAPE_TEXT(k), TG_SHAPE_TEXT(q));
}

static bool check_mask(const tg_tensor *mask, tg_shape scores) {
    if (!tg_usable("attention", mask)) return false;
    if (tg_dtype_of(mask) != TG_BOOL)
        return TG_REFUSE(TG_ERROR_TYPE, "attention: the mask %s is %s, not bool",
                         TG_SHAPE_TEXT(mask), tg_dtype_name(tg_dtype_of(mask)));
    tg_shape both = tg_shape_of(mask);
    return (tg_broadcast_into(&both, &scores) && tg_shape_equal(both, scores)) ||
           TG_REFUSE(TG_ERROR_SHAPE, "attention: the mask %s does not broadcast to the scores %s",
                     TG_SHAPE_TEXT(mask), tg_format_shape(scores).text);
}

static bool check_first_keys(const tg_attention_options *options, tg_shape scores) {
    const tg_tensor *first_keys = options->first_keys;
    if (!tg_usable("attention", first_keys)) return false;
    if (tg_dtype_of(first_keys) != TG_I32)
        return TG_REFUSE(TG_ERROR_TYPE, "attention: the first keys %s are %s, not i32",
                         TG_SHAPE_TEXT(first_keys), tg_dtype_name(tg_dtype_of(first_keys)));
    if (!options->causal)
        return TG_REFUSE(TG_ERROR_ARGUMENT, "attention: first keys need the option causal");
    int64_t queries = scores.dims[scores.rank - 2];
    int64_t keys =
        options->valid_keys == TG_ALL_KEYS ? scores.dims[scores.rank - 1] : options->valid_keys;
    if (keys < queries)
        return TG_REFUSE(TG_ERROR_ARGUMENT,
                         "attention: first keys need a key for each of the %" PRId64
                         " queries, and there are %" PRId64,
                         queries, keys);
    return tg_require_one_for_each_token("attention", "first keys", first_keys, scores);
}

static bool check_options(const tg_attention_options *options, tg_shape scores) {
    int64_t keys = scores.dims[scores.rank - 1];
    if (options->valid_keys < TG_ALL_KEYS || options->valid_keys > keys)
        return TG_REFUSE(TG_ERROR_ARGUMENT,
                         "attention: %" PRId64 " keys cannot be valid, when there are %" PRId64,
                         options->valid_keys, keys);
    if (!isfinite(options->scale))
        return TG_REFUSE(TG_ERROR_ARGUMENT, "attention: the scale is %g", options->scale);
    if (!(options->dropout >= 0 && options->dropout <= 1))
        return TG_REFUSE(TG_ERROR_ARGUMENT, "attention: the dropout %g is outside 0 to 1",
                         options->dropout);
    if (options->window < 0)
        return TG_REFUSE(TG_ERROR_ARGUMENT, "attention: the window %" PRId64 " is negative",
                         options->window);
    if (options->window > 0 && !options->causal)
        return TG_REFUSE(TG_ERROR_ARGUMENT,
                         "attention: the window %" PRId64 " needs the option causal",
                         options->window);
    /* Kernels multiply by the cap and by its inverse, in f32. */
    if (options->soft_cap != 0 && !(options->soft_cap >= 1e-20 && options->soft_cap <= 1e20))
        return TG_REFUSE(TG_ERROR_ARGUMENT,
                         "attention: the soft cap %g is neither 0 nor between 1e-20 and 1e20",
                         options->soft_cap);
    return (!options->first_keys || check_first_keys(options, scores)) &&
           (!options->mask || check_mask(options->mask, scores));
}

/* [..., heads, rows, columns] in the kernels' five dimensions. */
static tg_tensor *in_groups(tg_tensor *x, int64_t groups) {
    tg_shape shape = tg_shape_of(x);
    int outer = shape.rank - 3;
    if (tg_dtype_of(x) == TG_F16) x = tg_widen(x);
    return tg_reshape(x, TG_SHAPE(tg_product(shape.dims, outer), groups, shape.dims[outer] / groups,
                                  shape.dims[outer + 1], shape.dims[outer + 2]));
}

/* The mask in the kernels' five dimensions. It is still broadcast, and not copied, unless it
 * broadcasts over only some of the leading axes, which become one. */
static tg_tensor *mask_in_groups(tg_tensor *mask, tg_shape scores, int64_t groups) {
    tg_shape shape = scores;
    int outer = scores.rank - 3;
    int missing = scores.rank - tg_rank(mask);
    for (int d = 0; d < scores.rank; d++)
        shape.dims[d] = d < missing ? 1 : tg_dim(mask, d - missing);
    if (tg_product(shape.dims, outer) != 1)
        memcpy(shape.dims, scores.dims, (size_t)outer * sizeof shape.dims[0]);
    return in_groups(tg_expand(mask, shape), shape.dims[outer] == 1 ? 1 : groups);
}

static tg_tensor *first_keys_in_groups(tg_tensor *first_keys, tg_shape scores) {
    return mask_in_groups(tg_unsqueeze(tg_unsqueeze(first_keys, -2), -1), scores, 1);
}

bool tg_check_attention(const tg_tensor *q, const tg_tensor *k, const tg_tensor *v,
                        const tg_attention_options *options, tg_attention_options *chosen) {
    *chosen = tg_attention_defaults();
    return tg_take_options("attention", chosen, options) == TG_OK && check_operands(q, k, v) &&
           check_options(chosen, with_last(q, tg_dim(k, -2)));
}

tg_tensor *tg_record_attention(tg_tensor *q, tg_tensor *k, tg_tensor *v,
                               tg_attention_options chosen, tg_generator_state random,
                               uint64_t threshold) {
    tg_shape scores = with_last(q, tg_dim(k, -2));
    tg_arg args[] = {
        [TG_ATTENTION_SCALE] = {.number = chosen.scale != 0 ? chosen.scale
                                                            : 1 / sqrt((double)tg_dim(q, -1))},
        [TG_ATTENTION_VALID_KEYS] = {.integer = chosen.valid_keys == TG_ALL_KEYS
                                                    ? tg_dim(k, -2)
                                                    : chosen.valid_keys},
        [TG_ATTENTION_SEED] = {.bits = random.seed},
        [TG_ATTENTION_CALL] = {.bits = random.calls},
        [TG_ATTENTION_THRESHOLD] = {.bits = threshold},
        [TG_ATTENTION_KEEP_SCALE] = {.number = chosen.dropout < 1 ? 1 / (1 - chosen.dropout) : 0}};

    int64_t groups = tg_dim(k, -3);
    tg_request request = {
        .op = &tg_op_attention,
        .attrs = &(tg_attention_attrs){.window = chosen.window < tg_dim(k, -2) ? chosen.window : 0,
                                       .soft_cap = chosen.soft_cap,
                                       .is_causal = chosen.causal,
                                       .has_mask = chosen.mask != NULL,
                                       .has_dropout = chosen.dropout > 0,
                                       .is_packed = chosen.first_keys != NULL},
        .arg_count = TG_ATTENTION_ARGS,
        .args = args,
        .input_count = 3,
        .inputs = {in_groups(q, groups), in_groups(k, groups), in_groups(v, groups)}};
    if (chosen.mask)
        request.inputs[request.input_count++] = mask_in_groups(chosen.mask, scores, groups);
    if (chosen.first_keys)
        request.inputs[request.input_count++] = first_keys_in_groups(chosen.first_keys, scores);
    if (!tg_usable("attention", request.inputs[0])) return tg_error_tensor();
    tg_dtype dtype = tg_dtype_of(request.inputs[0]);
    request.output_count = 2;
    request.outputs[0] = (tg_type){with_last(request.inputs[0], tg_dim(v, -1)), dtype};
    request.outputs[1] = (tg_type){with_last(request.inputs[0], 1), tg_wide_dtype(dtype)};
    tg_tensor *results[TG_MAX_OUTPUTS];
    return tg_as_dtype(tg_reshape(tg_record(&request, results), with_last(q, tg_dim(v, -1))),
                       tg_dtype_of(q));
}
