/* The derivative of each formula. Rules see nodes as they were recorded, before any fusion. */
#include "ops/elementwise/elementwise.h"

static tg_tensor *formula(tg_code code, tg_tensor *x) {
    return tg_apply_formula(code, x, NULL, NULL);
}

static tg_tensor *zero_like(const tg_tensor *x) {
    return tg_scalar(0, tg_dtype_of(x));
}

static tg_tensor *only_where(tg_tensor *condition, tg_tensor *x) {
    return tg_where(condition, x, zero_like(x));
}

static tg_tensor *except_where(tg_tensor *condition, tg_tensor *x) {
    return tg_where(condition, zero_like(x), x);
}

/* constant + factor x^2 */
static tg_tensor *quadratic(tg_tensor *x, double constant, double factor) {
    return tg_add_scalar(tg_mul_scalar(tg_square(x), factor), constant);
}

static tg_tensor *one_minus(tg_tensor *x) {
    return tg_add_scalar(tg_neg(x), 1);
}

static tg_tensor *gaussian(tg_tensor *x, double scale, double factor) {
    return tg_mul_scalar(tg_exp(tg_mul_scalar(tg_square(x), factor)), scale);
}

/* The second derivative of x sigmoid(u), where u = linear x + cubic x^3. */
static tg_tensor *gated_curvature(tg_tensor *x, double linear, double cubic) {
    tg_tensor *s = tg_sigmoid(tg_mul(x, quadratic(x, linear, cubic)));
    tg_tensor *bend = tg_mul(tg_mul(x, tg_square(quadratic(x, linear, 3 * cubic))),
                             tg_add_scalar(tg_mul_scalar(s, -2), 1));
    return tg_mul(tg_mul(s, one_minus(s)), tg_add(quadratic(x, 2 * linear, 12 * cubic), bend));
}

/* For y = f(x). NULL where the slope is zero. */
static tg_tensor *unary_gradient(tg_code code, tg_tensor *g, tg_tensor *x, tg_tensor *y) {
    switch (code) {
    case TG_CODE_CAST: return g;
    case TG_CODE_NEG: return tg_neg(g);
    case TG_CODE_ABS: return tg_mul(g, tg_sign(x));
    case TG_CODE_SQUARE: return tg_mul(g, tg_mul_scalar(x, 2));
    /* From the result, so that the input can be fused away. */
    case TG_CODE_RELU: return tg_apply_formula(TG_CODE_RELU_GRADIENT, g, y, NULL);
    case TG_CODE_RECIPROCAL: return tg_neg(tg_mul(g, tg_square(y)));
    case TG_CODE_SQRT: return tg_div(g, tg_mul_scalar(y, 2));
    case TG_CODE_RSQRT: return tg_mul(tg_mul_scalar(g, -0.5), tg_mul(y, tg_square(y)));
    case TG_CODE_EXP: return tg_mul(g, y);
    case TG_CODE_LOG: return tg_div(g, x);
    case TG_CODE_LOG1P: return tg_div(g, tg_add_scalar(x, 1));
    case TG_CODE_SIN: return tg_mul(g, tg_cos(x));
    case TG_CODE_COS: return tg_neg(tg_mul(g, tg_sin(x)));
    case TG_CODE_ERF: return tg_mul(g, gaussian(x, M_2_SQRTPI, -1));
    case TG_CODE_TANH: return tg_mul(g, quadratic(y, 1, -1));
    case TG_CODE_SIGMOID: return tg_mul(g, tg_mul(y, one_minus(y)));
    case TG_CODE_SILU: return tg_mul(g, formula(TG_CODE_SILU_SLOPE, x));
    case TG_CODE_GELU: return tg_mul(g, formula(TG_CODE_GELU_SLOPE, x));
    case TG_CODE_GELU_TANH: return tg_mul(g, formula(TG_CODE_GELU_TANH_SLOPE, x));
    case TG_CODE_SILU_SLOPE: return tg_mul(g, gated_curvature(x, 1, 0));
    case TG_CODE_GELU_SLOPE:
        return tg_mul(g, tg_mul(gaussian(x, TG_INVERSE_SQRT_2PI, -0.5), quadratic(x, 2, -1)));
    case TG_CODE_GELU_TANH_SLOPE:
        return tg_mul(g, gated_curvature(x, TG_GELU_LINEAR, TG_GELU_CUBIC));
    default: return NULL;
    }
}

/* The operand that lost gets nothing, and a tie is shared. */
static tg_tensor *winner_gradient(tg_tensor *g, tg_tensor *lost, tg_tensor *tied) {
    return except_where(lost, tg_where(tied, tg_mul_scalar(g, 0.5), g));
}

/* For y = f(a, b), with respect to operand `i`. */
static tg_tensor *binary_gradient(tg_code code, int i, tg_tensor *g, tg_tensor *a, tg_tensor *b,
                                  tg_tensor *y) {
    tg_tensor *own = i == 0 ? a : b;
    tg_tensor *other = i == 0 ? b : a;
    switch (code) {
    case TG_CODE_ADD: return g;
    case TG_CODE_SUB: return i == 0 ? g : tg_neg(g);
    case TG_CODE_MUL: return tg_mul(g, other);
    case TG_CODE_DIV: return i == 0 ? tg_div(g, b) : tg_neg(tg_mul(g, tg_div(y, b)));
    case TG_CODE_POW:
        a = tg_as_dtype(a, tg_dtype_of(y));
        b = tg_as_dtype(b, tg_dtype_of(y));
        if (i == 0)
            return except_where(tg_logical_not(b),
                                tg_mul(g, tg_mul(b, tg_pow(a, tg_add_scalar(b, -1)))));
        return except_where(tg_logical_and(tg_logical_not(a), tg_greater_equal(b, zero_like(b))),
                            tg_mul(g, tg_mul(y, tg_log(a))));
    case TG_CODE_MAXIMUM: return winner_gradient(g, tg_less(own, other), tg_equal(a, b));
    case TG_CODE_MINIMUM: return winner_gradient(g, tg_greater(own, other), tg_equal(a, b));
    case TG_CODE_RELU_GRADIENT: return i == 0 ? tg_apply_formula(code, g, b, NULL) : NULL;
    default: return NULL;
    }
}

static tg_tensor *gradient_of_operand(const tg_gradient_context *context, tg_code code, int i) {
    tg_tensor *g = context->upstream[0];
    tg_tensor *y = context->outputs[0];
    tg_tensor *const *x = context->inputs;
    if (code == TG_CODE_WHERE) return (i == 1 ? only_where : except_where)(x[0], g);
    if (code == TG_CODE_CLAMP)
        return only_where(tg_logical_and(tg_greater(x[0], x[1]), tg_less(x[0], x[2])), g);
    if (context->input_count == 1) return unary_gradient(code, g, x[0], y);
    return binary_gradient(code, i, g, x[0], x[1], y);
}

void tg_elementwise_gradient(const tg_gradient_context *context, tg_tensor **gradients) {
    const tg_program *program = context->attrs;
    tg_code code =
        program->length == 1 ? TG_CODE_CAST : program->instructions[context->input_count].code;
    for (int i = 0; i < context->input_count; i++) {
        if (!context->wanted[i]) continue;
        tg_tensor *x = context->inputs[i];
        tg_tensor *gradient = gradient_of_operand(context, code, i);
        gradients[i] =
            gradient ? tg_sum_like(gradient, x) : tg_zeros(tg_shape_of(x), tg_dtype_of(x));
    }
}
