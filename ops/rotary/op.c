/* The descriptor of rotary, and tg_rotary, which computes the tables of cosines and sines with
 * ordinary ops. The gradient for x is the same rotation backwards. */
#include "ops/compose.h"
#include "ops/rotary/rotary.h"

#include <math.h>
#include <tilegrad/transformer.h>

extern const tg_op tg_op_rotary;

static void axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "*t_->*t_");
    for (int i = 0; i < node->input_count; i++) rule->inputs[i].strides = TG_STRIDES_ROWS;
    rule->outputs[0].follows_inputs = true;
    rule->outputs[0].overwrites = 1;
    rule->flops = 4 * (double)tg_product(node->outputs[0].shape.dims, node->outputs[0].shape.rank);
}

static tg_tensor *turn(tg_tensor *x, tg_tensor *cosines, tg_tensor *sines, bool back) {
    return tg_record(&(tg_request){.op = &tg_op_rotary,
                                   .attrs = &(tg_rotary_attrs){back},
                                   .input_count = 3,
                                   .inputs = {x, cosines, sines},
                                   .outputs = {{tg_shape_of(x), tg_dtype_of(x)}}},
                     NULL);
}

static tg_tensor *half_of(tg_tensor *x, int64_t half, int64_t which) {
    return tg_widen(tg_slice(x, -1, which * half, (which + 1) * half, 1));
}

static void gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    bool back = ((const tg_rotary_attrs *)context->attrs)->turns_back;
    tg_tensor *const *in = context->inputs;
    tg_tensor *g = context->upstream[0];
    if (context->wanted[0]) gradients[0] = turn(g, in[1], in[2], !back);
    if (!context->wanted[1] && !context->wanted[2]) return;
    int64_t half = tg_dim(in[1], -1);
    tg_tensor *x[] = {half_of(in[0], half, 0), half_of(in[0], half, 1)};
    tg_tensor *dy[] = {half_of(g, half, 0), half_of(g, half, 1)};
    gradients[1] = tg_sum_like(tg_add(tg_mul(dy[0], x[0]), tg_mul(dy[1], x[1])), in[1]);
    gradients[2] =
        tg_sum_like(tg_sub(tg_mul(dy[!back], x[back]), tg_mul(dy[back], x[!back])), in[2]);
}

const tg_op tg_op_rotary = {
    .name = "rotary",
    .attrs_size = sizeof(tg_rotary_attrs),
    .axes = axes,
    .gradient = gradient,
    .cpu = TG_CPU_KERNELS(rotary),
    .cuda = TG_CUDA_KERNEL(rotary),
};

static tg_tensor *table_of(tg_tensor *values, double scale, tg_dtype dtype) {
    return tg_as_dtype(scale == 1 ? values : tg_mul_scalar(values, scale), dtype);
}

static bool check_positions(const tg_tensor *positions, const tg_tensor *x) {
    return tg_require_integers("rotary", "positions", positions) &&
           tg_require_one_for_each_token("rotary", "positions", positions, tg_shape_of(x));
}

/* The positions of x's rows from `start`, in a shape that broadcasts to [..., heads, T]. */
static tg_tensor *positions_of(const tg_tensor *x, tg_tensor *given, tg_dtype dtype) {
    if (!given) return tg_arange(0, (double)tg_dim(x, -2), 1, dtype);
    return tg_cast(tg_rank(given) > 1 ? tg_unsqueeze(given, -2) : given, dtype);
}

tg_tensor *tg_rotary_with(tg_tensor *x, tg_tensor *frequencies, const tg_rotary_options *options) {
    tg_rotary_options chosen = tg_rotary_defaults();
    if (tg_take_options("rotary", &chosen, options) != TG_OK || !tg_require_float("rotary", x) ||
        !tg_require_float("rotary", frequencies))
        return tg_error_tensor();
    if (tg_rank(x) < 2 || tg_rank(frequencies) != 1 || tg_dim(x, -1) < 2 * tg_numel(frequencies))
        return TG_FAIL(
            TG_ERROR_SHAPE,
            "rotary: x %s and the frequencies %s are not [..., T, D] and [at most D / 2]",
            TG_SHAPE_TEXT(x), TG_SHAPE_TEXT(frequencies));
    if (!isfinite(chosen.scale))
        return TG_FAIL(TG_ERROR_ARGUMENT, "rotary: the scale %g is not finite", chosen.scale);
    if (chosen.positions && !check_positions(chosen.positions, x)) return tg_error_tensor();
    tg_tensor *input = tg_dtype_of(x) == TG_F16 ? tg_widen(x) : x;
    tg_dtype wide = tg_wide_dtype(tg_dtype_of(x));
    tg_dtype precise = tg_dtype_of(frequencies) == TG_F64 ? TG_F64 : wide;
    tg_tensor *positions =
        tg_add_scalar(positions_of(x, chosen.positions, precise), (double)chosen.start);
    tg_tensor *angles = tg_mul(tg_unsqueeze(positions, -1), frequencies);
    tg_tensor *turned = turn(input, table_of(tg_cos(angles), chosen.scale, wide),
                             table_of(tg_sin(angles), chosen.scale, wide), false);
    return tg_as_dtype(turned, tg_dtype_of(x));
}

tg_tensor *tg_rotary(tg_tensor *x, tg_tensor *frequencies, int64_t start) {
    tg_rotary_options options = tg_rotary_defaults();
    options.start = start;
    return tg_rotary_with(x, frequencies, &options);
}
