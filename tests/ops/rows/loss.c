/* The op harness's rows for the losses. */
#include "tests/ops/harness/row.h"

#include <math.h>

#define CAPPED(smoothing, reduction, cap)                                                          \
    &(const tg_cross_entropy_options) {                                                            \
        sizeof(tg_cross_entropy_options), TG_IGNORED_LABEL, reduction, smoothing, cap              \
    }
#define LOSS(smoothing, reduction) CAPPED(smoothing, reduction, 0)

static const op_case cross_entropy_cases[] = {
    {.shapes = {DIMS(11, 7), DIMS(11)}},
    {.shapes = {DIMS(2, 5, 4), DIMS(2, 5)}},
    {.shapes = {DIMS(11, 1), DIMS(11)}},
    {.shapes = {DIMS(9, 1091), DIMS(9)}},
    {.shapes = {DIMS(131, 10), DIMS(131)}},
    {.shapes = {DIMS(11, 7), DIMS(11)}, .options = LOSS(0.2, TG_REDUCE_MEAN)},
    {.shapes = {DIMS(7), NO_DIMS}, .options = LOSS(0, TG_REDUCE_SUM)},
    {.shapes = {DIMS(0, 7), DIMS(0)}, .options = LOSS(0, TG_REDUCE_SUM)},
    {.shapes = {DIMS(5, 7), DIMS(5)}, .options = LOSS(1, TG_REDUCE_SUM)},
    {.shapes = {DIMS(2, 5, 4), DIMS(2, 5)}, .options = LOSS(0.1, TG_REDUCE_NONE)},
    {.shapes = {DIMS(3, 1091), DIMS(3)}, .options = CAPPED(0, TG_REDUCE_MEAN, 1.5)},
    {.shapes = {DIMS(2, 5, 7), DIMS(2, 5)}, .options = CAPPED(0.1, TG_REDUCE_NONE, 0.75)},
};

RECORD(cross_entropy) {
    const tg_cross_entropy_options *options = call->args->options;
    return options ? tg_cross_entropy_with(x[0], x[1], options) : tg_cross_entropy(x[0], x[1]);
}

static double capped(double logit, double cap) {
    return cap > 0 ? cap * tanh(logit / cap) : logit;
}

static double row_loss(const double *logits, int64_t classes, int64_t label, double smoothing,
                       double cap) {
    double exponentials = 0, average = 0;
    for (int64_t c = 0; c < classes; c++) {
        exponentials += exp(capped(logits[c], cap));
        average += capped(logits[c], cap) / (double)classes;
    }
    return log(exponentials) - (1 - smoothing) * capped(logits[label], cap) - smoothing * average;
}

REFERENCE(cross_entropy) {
    const tg_cross_entropy_options *given = call->args->options;
    tg_cross_entropy_options options = given ? *given : tg_cross_entropy_defaults();
    int64_t classes = x[0].shape.dims[x[0].shape.rank - 1], counted = 0;
    array losses = array_zeros(x[1].shape);
    for (int64_t row = 0; row < losses.count; row++) {
        int64_t label = (int64_t)x[1].data[row];
        if (label == options.ignored_label) continue;
        losses.data[row] = row_loss(x[0].data + row * classes, classes, label, options.smoothing,
                                    options.soft_cap);
        counted++;
    }
    if (options.reduction == TG_REDUCE_NONE) return losses;
    array total = array_reduce(plus, 0, losses, all_axes(losses.shape.rank), false);
    if (options.reduction == TG_REDUCE_MEAN) total.data[0] /= (double)counted;
    return total;
}

#define PAIR(shape, reduction)                                                                     \
    {                                                                                              \
        .shapes = {shape, shape}, .options = &(const tg_loss_options) {                            \
            sizeof(tg_loss_options), reduction, 0                                                  \
        }                                                                                          \
    }

static const op_case mean_squared_error_cases[] = {
    {.shapes = {DIMS(11, 7), DIMS(11, 7)}},
    {.shapes = {NO_DIMS, NO_DIMS}},
    PAIR(DIMS(3, 1091), TG_REDUCE_SUM),
    PAIR(DIMS(2, 5, 4), TG_REDUCE_NONE),
};

static array reduced(const op_call *call, array losses) {
    const tg_loss_options *options = call->args->options;
    if (options && options->reduction == TG_REDUCE_NONE) return losses;
    array total = array_sum(losses, all_axes(losses.shape.rank), false);
    if (!options) total.data[0] /= (double)losses.count;
    return total;
}

RECORD(mean_squared_error) {
    const tg_loss_options *options = call->args->options;
    return options ? tg_mean_squared_error_with(x[0], x[1], options)
                   : tg_mean_squared_error(x[0], x[1]);
}

static double squared_error(double x, double target) {
    return (x - target) * (x - target);
}

REFERENCE(mean_squared_error) {
    return reduced(call, array_zip(squared_error, x[0], x[1]));
}

#define binary_cross_entropy_cases mean_squared_error_cases

RECORD(binary_cross_entropy) {
    const tg_loss_options *options = call->args->options;
    return options ? tg_binary_cross_entropy_with(x[0], x[1], options)
                   : tg_binary_cross_entropy(x[0], x[1]);
}

static double surprise(double logit, double target) {
    double p = 1 / (1 + exp(-logit));
    return -target * log(p) - (1 - target) * log(1 - p);
}

REFERENCE(binary_cross_entropy) {
    return reduced(call, array_zip(surprise, x[0], x[1]));
}

/* The weight comes first, since labels are drawn for the first operand's last axis. Those with more
 * rows than width are taken in chunks. */
static const op_case linear_cross_entropy_cases[] = {
    {.shapes = {DIMS(3, 7), DIMS(11, 3), DIMS(11)}},
    {.shapes = {DIMS(3, 4), DIMS(2, 5, 3), DIMS(2, 5)}, .options = LOSS(0.2, TG_REDUCE_SUM)},
    {.shapes = {DIMS(3, 4), DIMS(2, 5, 3), DIMS(2, 5)}, .options = LOSS(0.1, TG_REDUCE_NONE)},
    {.shapes = {DIMS(1, 1), DIMS(7, 1), DIMS(7)}},
    {.shapes = {DIMS(1, 5), DIMS(7, 1), DIMS(7)}},
    {.shapes = {DIMS(9, 5), DIMS(7, 9), DIMS(7)}},
    {.shapes = {DIMS(3, 5), DIMS(3), NO_DIMS}, .options = LOSS(0, TG_REDUCE_SUM)},
    {.shapes = {DIMS(3, 5), DIMS(0, 3), DIMS(0)}, .options = LOSS(0, TG_REDUCE_SUM)},
    {.shapes = {DIMS(5, 131), DIMS(37, 5), DIMS(37)}},
    {.shapes = {DIMS(5, 131), DIMS(11, 5), DIMS(11)}, .options = CAPPED(0, TG_REDUCE_MEAN, 3)},
    {.shapes = {DIMS(3, 4), DIMS(2, 5, 3), DIMS(2, 5)},
     .options = CAPPED(0.2, TG_REDUCE_NONE, 1.5)},
    {.shapes = {DIMS(9, 5), DIMS(7, 9), DIMS(7)}, .options = CAPPED(0, TG_REDUCE_SUM, 3)},
};

RECORD(linear_cross_entropy) {
    return tg_linear_cross_entropy(x[1], tg_transpose(x[0], 0, 1), x[2], call->args->options);
}

REFERENCE(linear_cross_entropy) {
    array losses = reference_cross_entropy(call, (array[]){array_matmul(x[1], x[0]), x[2]});
    losses.terms += x[0].shape.dims[0];
    return losses;
}

const op_row loss_rows[] = {
    {OP(linear_cross_entropy, 3), .rounds_on_gpus = true, .types = FLOATS,
     .operands = {SIGNED, SIGNED, LABELS}, .result = TO_LOSS, .accuracy = ABSOLUTE},
    {OP(mean_squared_error, 2), .types = FLOATS, .result = TO_LOSS, .accuracy = ABSOLUTE},
    {OP(binary_cross_entropy, 2), .types = FLOATS, .result = TO_LOSS, .accuracy = ABSOLUTE},
    {OP(binary_cross_entropy, 2), .types = F32, .operands = {COARSE, CONDITION}, .result = TO_LOSS,
     .accuracy = ABSOLUTE},
    {OP(cross_entropy, 2), .types = FLOATS, .operands = {SIGNED, LABELS}, .result = TO_LOSS,
     .accuracy = ABSOLUTE},
    {0},
};
