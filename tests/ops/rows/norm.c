/* The op harness's rows for the norms, variance and softmax. */
#include "tests/ops/harness/row.h"

#include <math.h>

static array mapped(double (*formula)(double), array x) {
    array result = array_copy(x);
    for (int64_t i = 0; i < x.count; i++) result.data[i] = formula(x.data[i]);
    return result;
}

static double minus(double a, double b) {
    return a - b;
}

static double over(double a, double b) {
    return a / b;
}

static array mean_of(array x, tg_shape axes) {
    array total = array_sum(x, axes, true);
    return array_zip(over, total, array_full(TG_SCALAR, (double)total.terms));
}

static array centred(array x, tg_shape axes) {
    return array_zip(minus, x, mean_of(x, axes));
}

static array scaled_by(array x, array mean_square, double eps) {
    return array_zip(over, x,
                     mapped(sqrt, array_zip(plus, mean_square, array_full(TG_SCALAR, eps))));
}

static array normalized(array x, tg_shape axes, double eps) {
    return scaled_by(x, mean_of(array_zip(times, x, x), axes), eps);
}

static array affine(array x, array weight, array bias) {
    if (weight.data) x = array_zip(times, x, weight);
    return bias.data ? array_zip(plus, x, bias) : x;
}

static tg_shape trailing_axes(array weight) {
    tg_shape axes = {weight.data ? weight.shape.rank : 1, {-1, -2, -3}};
    return axes;
}

/* Rows of one element get a large eps, since the slope there is otherwise all cancellation. */
#define NORM(x, weight, eps)                                                                       \
    {                                                                                              \
        .shapes = {x, weight, weight}, .numbers = { eps }                                          \
    }

static const op_case layer_norm_cases[] = {
    NORM(DIMS(11, 7), DIMS(7), 1e-5),      NORM(DIMS(9), DIMS(9), 0),
    NORM(DIMS(2, 5, 6), DIMS(6), 0.5),     NORM(DIMS(5, 2, 7), DIMS(2, 7), 1e-5),
    NORM(DIMS(5, 1), DIMS(1), 1),          NORM(DIMS(0, 5), DIMS(5), 1e-5),
    NORM(DIMS(3, 0), DIMS(0), 1e-5),       NORM(DIMS(5, 136), DIMS(136), 1e-5),
    NORM(DIMS(3, 768), DIMS(768), 1e-5),   NORM(DIMS(2, 2091), DIMS(2091), 1e-5),
    NORM(DIMS(2, 8200), DIMS(8200), 1e-5), NORM(DIMS(261, 8), DIMS(8), 1e-2),
};

RECORD(layer_norm) {
    return tg_layer_norm(x[0], x[1], x[2], call->args->numbers[0]);
}

REFERENCE(layer_norm) {
    tg_shape axes = trailing_axes(x[1]);
    return affine(normalized(centred(x[0], axes), axes, call->args->numbers[0]), x[1], x[2]);
}

#define unweighted_layer_norm_cases layer_norm_cases

RECORD(unweighted_layer_norm) {
    return tg_layer_norm(x[0], NULL, x[1], call->args->numbers[0]);
}

REFERENCE(unweighted_layer_norm) {
    return reference_layer_norm(call, (array[]){x[0], array_full(x[1].shape, 1), x[1]});
}

#define rms_norm_cases layer_norm_cases

RECORD(rms_norm) {
    return tg_rms_norm(x[0], x[1], call->args->numbers[0]);
}

REFERENCE(rms_norm) {
    return affine(normalized(x[0], trailing_axes(x[1]), call->args->numbers[0]), x[1], x[2]);
}

/* On a GPU, these widths give a row to one warp or to several, with and without idle threads, and
 * some leave the rows misaligned. */
#define RESIDUAL(rows, width)                                                                      \
    {                                                                                              \
        .shapes = { DIMS(rows, width), DIMS(rows, width), DIMS(width), DIMS(width) }               \
    }
static const op_case residual_layer_norm_cases[] = {
    RESIDUAL(11, 7), RESIDUAL(37, 16), RESIDUAL(5, 576), RESIDUAL(3, 1600), RESIDUAL(2, 4101)};

/* The sum fuses with the norm, and the two gradients of the sum with the norm's gradient. */
RECORD(residual_layer_norm) {
    tg_tensor *sum = tg_add(x[0], x[1]);
    return tg_add(tg_layer_norm(sum, x[2], x[3], 1e-2), sum);
}

REFERENCE(residual_layer_norm) {
    array sum = array_zip(plus, x[0], x[1]);
    array normed = normalized(centred(sum, TG_AXES(-1)), TG_AXES(-1), 1e-2);
    return array_zip(plus, affine(normed, x[2], x[3]), sum);
}

#define residual_rms_norm_cases residual_layer_norm_cases

RECORD(residual_rms_norm) {
    tg_tensor *sum = tg_add(x[0], x[1]);
    return tg_add(tg_rms_norm(sum, x[2], 1e-2), sum);
}

REFERENCE(residual_rms_norm) {
    array sum = array_zip(plus, x[0], x[1]);
    return array_zip(plus, affine(normalized(sum, TG_AXES(-1), 1e-2), x[2], x[3]), sum);
}

static const op_case variance_cases[] = {
    {.shapes = {DIMS(5, 7)}, .dims = DIMS(0), .numbers = {1}},
    {.shapes = {DIMS(5, 7)}, .dims = DIMS(-1), .keep = true},
    {.shapes = {DIMS(4, 2, 5)}, .dims = DIMS(2, 0), .numbers = {2.5}},
    {.shapes = {DIMS(3, 1091)}, .dims = DIMS(1), .numbers = {1}},
};

RECORD(variance) {
    return tg_variance_over(x[0], call->args->dims, call->args->keep, call->args->numbers[0]);
}

REFERENCE(variance) {
    array distances = centred(x[0], call->args->dims);
    array result =
        array_sum(array_zip(times, distances, distances), call->args->dims, call->args->keep);
    for (int64_t i = 0; i < result.count; i++)
        result.data[i] /= (double)result.terms - call->args->numbers[0];
    return result;
}

#define CHANNELS(x, count)                                                                         \
    {                                                                                              \
        .shapes = { x, DIMS(count), DIMS(count), DIMS(count), DIMS(count) }                        \
    }

static const op_case batch_norm_cases[] = {
    CHANNELS(DIMS(11, 5), 5),
    CHANNELS(DIMS(4, 1, 5), 1),
    CHANNELS(DIMS(2, 5, 3, 4), 5),
    CHANNELS(DIMS(3, 19, 5, 7), 19),
};

static array along_channels(array vector, int rank) {
    tg_shape shape = {rank - 1, {vector.count, 1, 1}};
    return vector.data ? array_reshape(vector, shape) : vector;
}

/* With running statistics, this is evaluation. */
RECORD(batch_norm) {
    tg_batch_norm_options options = tg_batch_norm_defaults();
    options.training = !x[3];
    return tg_batch_norm(x[0], x[1], x[2], x[3], x[4], &options);
}

REFERENCE(batch_norm) {
    int rank = x[0].shape.rank;
    tg_shape others = {rank - 1, {0, 2, 3}};
    array normed = x[3].data ? scaled_by(array_zip(minus, x[0], along_channels(x[3], rank)),
                                         along_channels(x[4], rank), 1e-5)
                             : normalized(centred(x[0], others), others, 1e-5);
    return affine(normed, along_channels(x[1], rank), along_channels(x[2], rank));
}

static const op_case softmax_cases[] = {
    {.shapes = {DIMS(11, 7)}, .axis = -1},  {.shapes = {DIMS(11, 7)}, .axis = 0},
    {.shapes = {DIMS(2, 5, 4)}, .axis = 1}, {.shapes = {DIMS(9)}, .axis = 0},
    {.shapes = {DIMS(5, 1)}, .axis = 1},    {.shapes = {DIMS(0, 5)}, .axis = 1},
    {.shapes = {DIMS(0, 5)}, .axis = 0},    {.shapes = {DIMS(5, 136)}, .axis = 1},
    {.shapes = {DIMS(3, 768)}, .axis = 1},  {.shapes = {DIMS(2, 2091)}, .axis = 1},
    {.shapes = {DIMS(2, 8200)}, .axis = 1},
};

RECORD(softmax) {
    return tg_softmax(x[0], call->args->axis);
}

REFERENCE(softmax) {
    array weights = mapped(exp, x[0]);
    return array_zip(over, weights, array_sum(weights, TG_AXES(call->args->axis), true));
}

#define log_softmax_cases softmax_cases

RECORD(log_softmax) {
    return tg_log_softmax(x[0], call->args->axis);
}

REFERENCE(log_softmax) {
    return mapped(log, reference_softmax(call, x));
}

const op_row norm_rows[] = {
    {OP(layer_norm, 1), .types = FLOATS, .accuracy = ABSOLUTE},
    {OP(layer_norm, 2), .types = F32 | BF16, .accuracy = ABSOLUTE},
    {OP(layer_norm, 3), .types = FLOATS, .accuracy = ABSOLUTE},
    {OP(unweighted_layer_norm, 2), .types = F32, .accuracy = ABSOLUTE},
    {OP(rms_norm, 1), .types = F32 | BF16},
    {OP(rms_norm, 2), .types = FLOATS},
    {OP(residual_layer_norm, 2), .types = F32, .accuracy = ABSOLUTE},
    {OP(residual_layer_norm, 4), .types = F32 | F64, .accuracy = ABSOLUTE},
    {OP(residual_rms_norm, 3), .types = F32, .accuracy = ABSOLUTE},
    {OP(variance, 1), .types = NUMERIC, .result = TO_FLOAT, .accuracy = ABSOLUTE},
    {OP(batch_norm, 1), .types = F32, .accuracy = ABSOLUTE},
    {OP(batch_norm, 3), .types = FLOATS, .accuracy = ABSOLUTE},
    {OP(batch_norm, 5), .types = FLOATS, .operands = {[4] = POSITIVE}, .accuracy = ABSOLUTE},
    {OP(softmax, 1), .types = FLOATS},
    {OP(log_softmax, 1), .types = FLOATS, .accuracy = ABSOLUTE},
    {0},
};
