/* The descriptors of the ops `random` and `permutation`, and the public functions that check a
 * distribution's parameters and record them. */
#include "ops/compose.h"
#include "rand/generator.h"
#include "rand/mask.h"

#include <float.h>
#include <inttypes.h>

static void axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "->*");
    rule->flops = 40 * (double)tg_product(node->outputs[0].shape.dims, node->outputs[0].shape.rank);
}

/* A GPU is bound by Philox's instructions, which are counted here from the sm_90 machine code. */
static void account(const tg_call *call, tg_device_kind kind, tg_account *account) {
    enum { WARP = 32 };
    if (kind != TG_DEVICE_CUDA) return;
    const tg_view *result = &call->outputs[0];
    tg_distribution distribution = *(const tg_distribution *)call->attrs;
    tg_loop loop;
    bool is_mask = tg_is_aligned_mask(call, &loop, tg_loop_with_positions(&loop, result));
    double per_block = is_mask ? 66 : distribution == TG_NORMAL ? 400 : 250;
    double blocks =
        (double)tg_view_count(result) / tg_elements_per_block(distribution, result->dtype);
    tg_account_add(account, (tg_launch_account){.name = is_mask ? "random mask" : "random",
                                                .work = TG_VECTOR_WORK,
                                                .bytes = tg_view_bytes(result),
                                                .instructions = per_block * blocks / WARP});
}

const tg_op tg_op_random = {
    .name = "random",
    .attrs_size = sizeof(tg_distribution),
    .axes = axes,
    .account = account,
    .counts_calls = tg_always,
    .cpu = TG_CPU_KERNELS(random),
    .cuda = TG_CUDA_KERNEL(random),
};

const tg_op tg_op_permutation = {
    .name = "permutation",
    .axes = axes,
    .counts_calls = tg_always,
    .cpu = TG_CPU_KERNELS(permutation),
    .cuda = TG_CUDA_KERNEL(permutation),
};

/* Records a random op. The checks come before the draw, so that a call that is refused leaves the
 * generator where it was. */
static tg_tensor *draw(const tg_op *op, const char *name, tg_generator *generator, tg_type type,
                       tg_distribution distribution, tg_arg *args) {
    if (!tg_check_type(name, &type)) return tg_error_tensor();
    tg_generator_state state = tg_generator_advance(generator);
    args[TG_RANDOM_SEED].bits = state.seed;
    args[TG_RANDOM_CALL].bits = state.calls;
    return tg_record(&(tg_request){.op = op,
                                   .name = name,
                                   .attrs = &distribution,
                                   .arg_count = TG_RANDOM_ARGS,
                                   .args = args,
                                   .outputs = {type}},
                     NULL);
}

typedef struct {
    int digits;
    int lowest_exponent; /* of the smallest step, as ilogb gives it */
    double largest;
} float_format;

static const float_format formats[] = {
    [TG_F32] = {24, -149, FLT_MAX},
    [TG_F64] = {53, -1074, DBL_MAX},
    [TG_BF16] = {8, -133, 0x1.FEp127},
    [TG_F16] = {11, -24, 65504},
};

static bool check_float(const char *name, tg_dtype dtype, double a, double b) {
    if (!tg_dtype_is_float(dtype))
        return TG_REFUSE(TG_ERROR_TYPE, "%s: the type must be a float, not %s", name,
                         tg_dtype_name(dtype));
    return (fabs(a) <= formats[dtype].largest && fabs(b) <= formats[dtype].largest) ||
           TG_REFUSE(TG_ERROR_ARGUMENT, "%s: %g and %g must be finite in %s", name, a, b,
                     tg_dtype_name(dtype));
}

/* The largest value of the format that is at most x. */
static double round_down(double x, const float_format *format) {
    if (x == 0) return 0;
    int exponent = (int)tg_max64(ilogb(x) - format->digits + 1, format->lowest_exponent);
    return ldexp(floor(ldexp(x, -exponent)), exponent);
}

tg_tensor *tg_uniform(tg_generator *generator, tg_shape shape, double lower, double upper,
                      tg_dtype dtype) {
    if (!check_float("uniform", dtype, lower, upper)) return tg_error_tensor();
    double lowest = lower == upper ? lower : 0 - round_down(-lower, &formats[dtype]);
    double highest =
        lower == upper ? lower : round_down(nextafter(upper, -INFINITY), &formats[dtype]);
    if (lower > upper)
        return TG_FAIL(TG_ERROR_ARGUMENT, "uniform: the bounds %g and %g are out of order", lower,
                       upper);
    if (lowest > highest || upper - lower > formats[tg_wide_dtype(dtype)].largest)
        return TG_FAIL(TG_ERROR_ARGUMENT, "uniform: [%g, %g) is too %s for %s", lower, upper,
                       lowest > highest ? "narrow" : "wide", tg_dtype_name(dtype));
    tg_arg args[TG_RANDOM_ARGS] = {
        [TG_RANDOM_OFFSET] = {lower}, {upper - lower}, {lowest}, {highest}};
    return draw(&tg_op_random, "uniform", generator, (tg_type){shape, dtype}, TG_UNIFORM, args);
}

tg_tensor *tg_normal(tg_generator *generator, tg_shape shape, double mean, double deviation,
                     tg_dtype dtype) {
    if (!check_float("normal", dtype, mean, deviation)) return tg_error_tensor();
    if (deviation < 0)
        return TG_FAIL(TG_ERROR_ARGUMENT, "normal: the deviation %g is negative", deviation);
    double largest = formats[dtype].largest;
    tg_arg args[TG_RANDOM_ARGS] = {[TG_RANDOM_OFFSET] = {mean}, {deviation}, {-largest}, {largest}};
    return draw(&tg_op_random, "normal", generator, (tg_type){shape, dtype}, TG_NORMAL, args);
}

tg_tensor *tg_bernoulli(tg_generator *generator, tg_shape shape, double p, tg_dtype dtype) {
    if (!(p >= 0 && p <= 1))
        return TG_FAIL(TG_ERROR_ARGUMENT, "bernoulli: the probability %g is outside 0 to 1", p);
    tg_arg args[TG_RANDOM_ARGS] = {[TG_RANDOM_SCALE] = {.bits = tg_bernoulli_threshold(p)}};
    return draw(&tg_op_random, "bernoulli", generator, (tg_type){shape, dtype}, TG_BERNOULLI, args);
}

tg_tensor *tg_random_integers(tg_generator *generator, tg_shape shape, int64_t lower, int64_t upper,
                              tg_dtype dtype) {
    const char *name = "random_integers";
    if (dtype != TG_I32 && dtype != TG_I64 && dtype != TG_U8)
        return TG_FAIL(TG_ERROR_TYPE, "%s: the type must be an integer, not %s", name,
                       tg_dtype_name(dtype));
    if (lower >= upper || tg_wrap_integer_to(dtype, lower) != lower ||
        tg_wrap_integer_to(dtype, upper - 1) != upper - 1)
        return TG_FAIL(TG_ERROR_ARGUMENT,
                       "%s: [%" PRId64 ", %" PRId64 ") is empty, or does not fit %s", name, lower,
                       upper, tg_dtype_name(dtype));
    tg_arg args[TG_RANDOM_ARGS] = {[TG_RANDOM_OFFSET] = {.integer = lower},
                                   {.bits = (uint64_t)upper - (uint64_t)lower}};
    return draw(&tg_op_random, name, generator, (tg_type){shape, dtype}, TG_INTEGERS, args);
}

tg_tensor *tg_permutation(tg_generator *generator, int64_t count) {
    tg_arg args[TG_RANDOM_ARGS] = {{0}};
    return draw(&tg_op_permutation, "permutation", generator, (tg_type){TG_SHAPE(count), TG_I64},
                TG_INTEGERS, args);
}
