/* Expected gradients, from central differences of a row's reference. */
#include "tests/ops/harness/trial.h"

#include <math.h>
#include <string.h>

static const double step = 0x1p-17;

/* The error of a central difference with that step, from truncation and cancellation, relative to
 * the size of its terms. */
static const double difference_error = 1e-7;

/* The differences for one operand may cost about `work_limit` operations of the reference. If that
 * is too few to move each element in turn, evenly spaced elements are moved, and the gradients of
 * the rest need only be finite. */
static const int64_t work_limit = 200000, fewest_probes = 12;

/* One element of a gradient, as a sum over the results that it moves. */
typedef struct {
    double total;
    double squares;
    int64_t terms;
    bool is_known;
    bool is_at_kink; /* where the op's convention decides, and differences cannot */
} slope;

typedef struct {
    array below, at, above;
} samples;

static void add_term(slope *sum, const samples *results, array seed, int64_t i) {
    double left = (results->at.data[i] - results->below.data[i]) / step;
    double right = (results->above.data[i] - results->at.data[i]) / step;
    if (left == 0 && right == 0) return;
    if (!(fabs(left - right) <= 1e-3 * (1 + fabs(left)))) sum->is_at_kink = true;
    double term = seed.data[i] * (left + right) / 2;
    sum->total += term;
    sum->squares += term * term;
    sum->terms++;
}

static array moved_result(const trial *prepared, int operand, int64_t first, int64_t count,
                          double distance) {
    array operands[MAX_OPERANDS];
    memcpy(operands, prepared->operands, sizeof operands);
    operands[operand] = array_copy(operands[operand]);
    for (int64_t i = first; i < first + count; i++) operands[operand].data[i] += distance;
    return prepared->call.row->reference(&prepared->call, operands);
}

static samples sample(const trial *prepared, array at, int operand, int64_t first, int64_t count) {
    return (samples){moved_result(prepared, operand, first, count, -step), at,
                     moved_result(prepared, operand, first, count, step)};
}

/* For element-wise ops. Each result depends on one element of the operand, so all the elements can
 * be moved at once. */
static void move_together(const trial *prepared, array at, int operand, slope *slopes) {
    array x = prepared->operands[operand];
    samples results = sample(prepared, at, operand, 0, x.count);
    tg_shape index = first_index(at.shape);
    for (int64_t i = 0; i < at.count; i++, next_index(&index, at.shape))
        add_term(&slopes[array_at(x, &index) - x.data], &results, prepared->seed, i);
    for (int64_t i = 0; i < x.count; i++) slopes[i].is_known = true;
}

static void move_in_turn(const trial *prepared, array at, int operand, slope *slopes) {
    int64_t count = prepared->operands[operand].count;
    int64_t probes = work_limit / (1 + count + at.count * (1 + at.terms));
    if (probes < fewest_probes) probes = fewest_probes;
    if (probes > count) probes = count;
    for (int64_t probe = 0; probe < probes; probe++) {
        int64_t element = probe ? probe * (count - 1) / (probes - 1) : 0;
        size_t mark = scratch_mark();
        samples results = sample(prepared, at, operand, element, 1);
        for (int64_t i = 0; i < at.count; i++)
            add_term(&slopes[element], &results, prepared->seed, i);
        slopes[element].is_known = true;
        scratch_release(mark);
    }
}

/* A gradient rule is a few ops, each of which rounds to the type. Their errors scale with the
 * terms, or with 1 where those come of cancellation, as in 1 - tanh(x)^2. */
static double tolerance(const trial *prepared, const slope *sum) {
    if (!sum->is_known || sum->is_at_kink) return INFINITY;
    tg_dtype dtype = prepared->call.dtype;
    double rounding = fmax(unit_roundoff(dtype), unit_roundoff(prepared->result_type));
    double summing = arithmetic_roundoff(dtype) * sqrt((double)sum->terms);
    double scale = 1 + sqrt(sum->squares) + fabs(sum->total);
    return (4 * rounding + 8 * summing + difference_error) * scale;
}

expectation expect_gradient(const trial *prepared, int operand) {
    array x = prepared->operands[operand];
    expectation gradient = {array_zeros(x.shape), array_zeros(x.shape)};
    size_t mark = scratch_mark();
    slope *slopes = scratch_zeros((size_t)x.count, sizeof(slope));
    array at = prepared->call.row->reference(&prepared->call, prepared->operands);
    (prepared->call.row->is_elementwise ? move_together : move_in_turn)(prepared, at, operand,
                                                                        slopes);
    for (int64_t i = 0; i < x.count; i++) {
        gradient.tolerances.data[i] = tolerance(prepared, &slopes[i]);
        if (isfinite(gradient.tolerances.data[i])) gradient.values.data[i] = slopes[i].total;
    }
    scratch_release(mark);
    return gradient;
}
