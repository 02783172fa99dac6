#include "tests/product/graphs/evaluator.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    int operand;
    estimate slope;
} edge;

typedef struct {
    estimate result;
    edge edges[2];
    int edge_count;
    double roundoff;
    double magnitude; /* of the terms, if this is a sum that has not been stored yet */
    int terms;
    estimate derivative;
    double derivative_magnitude;
    int uses;
} number;

enum { MOST_NUMBERS = 1 << 18 };

static number numbers[MOST_NUMBERS];
static int number_count;

void evaluator_reset(void) {
    number_count = 0;
}

static number *find(double id) {
    return &numbers[(int)id];
}

estimate value_of(double id) {
    return find(id)->result;
}

estimate derivative_for(double id) {
    return find(id)->derivative;
}

static estimate exactly(double value) {
    return (estimate){value, 0};
}

static estimate product(estimate a, estimate b) {
    return (estimate){a.value * b.value,
                      fabs(a.value) * b.error + fabs(b.value) * a.error + a.error * b.error};
}

static double append(estimate result, int edge_count, const edge *edges) {
    if (number_count == MOST_NUMBERS) abort();
    number *fresh = &numbers[number_count];
    *fresh = (number){.result = result, .edge_count = edge_count, .terms = 1};
    fresh->magnitude = fabs(result.value) + result.error;
    for (int i = 0; i < edge_count; i++) fresh->edges[i] = edges[i];
    return number_count++;
}

static double unary(estimate result, double a, estimate slope) {
    return append(result, 1, &(edge){(int)a, slope});
}

static double binary(estimate result, double a, estimate a_slope, double b, estimate b_slope) {
    return append(result, 2, (edge[]){{(int)a, a_slope}, {(int)b, b_slope}});
}

double number_new(double value) {
    return append(exactly(value), 0, NULL);
}

double number_detach(double a) {
    return append(value_of(a), 0, NULL);
}

static double add_signed(double a, double b, double sign) {
    estimate x = value_of(a), y = value_of(b);
    double sum = binary((estimate){x.value + sign * y.value, x.error + y.error}, a, exactly(1), b,
                        exactly(sign));
    find(sum)->magnitude = find(a)->magnitude + find(b)->magnitude;
    find(sum)->terms = find(a)->terms + find(b)->terms;
    return sum;
}

double number_add(double a, double b) {
    return add_signed(a, b, 1);
}

double number_sub(double a, double b) {
    return add_signed(a, b, -1);
}

double number_mul(double a, double b) {
    return binary(product(value_of(a), value_of(b)), a, value_of(b), b, value_of(a));
}

/* If rounding could decide the winner, either may get the whole derivative. */
double number_max(double a, double b) {
    estimate x = value_of(a), y = value_of(b);
    bool is_tie = fabs(x.value - y.value) <= x.error + y.error;
    estimate share = is_tie ? (estimate){0.5, 0.5} : exactly(x.value > y.value);
    return binary((estimate){fmax(x.value, y.value), fmax(x.error, y.error)}, a, share, b,
                  (estimate){1 - share.value, share.error});
}

double number_relu(double a) {
    return number_max(a, number_new(0));
}

/* The slope may be computed from the rounded result, as 1 - y^2. */
double number_tanh(double a) {
    estimate x = value_of(a);
    double y = tanh(x.value), roundoff = find(a)->roundoff;
    estimate result = {y, x.error + 8 * roundoff * fabs(y)};
    return unary(result, a, (estimate){1 - y * y, 2 * result.error + 4 * roundoff});
}

/* A sum of n terms, in any order, is off by at most n roundings of their magnitudes. Narrow types
 * are summed in f32. */
static double summing_error(double roundoff, int terms, double magnitude) {
    return fmin(roundoff, unit_roundoff(TG_F32)) * terms * magnitude;
}

double number_stored(double a, tg_dtype dtype) {
    estimate x = value_of(a);
    double roundoff = unit_roundoff(dtype);
    x.error += summing_error(roundoff, find(a)->terms, find(a)->magnitude);
    x.error += roundoff * (fabs(x.value) + x.error) + (roundoff > 0 ? FLT_MIN : 0);
    double stored = unary(x, a, exactly(1));
    find(stored)->roundoff = roundoff;
    return stored;
}

void differentiate(double id) {
    for (int i = 0; i < number_count; i++) {
        numbers[i].derivative = exactly(i == (int)id);
        numbers[i].derivative_magnitude = numbers[i].uses = 0;
    }
    for (int i = (int)id; i >= 0; i--) {
        number *at = &numbers[i];
        /* Each use's term is rounded, and so is each partial total. */
        at->derivative.error += at->roundoff * (at->uses + 2) * at->derivative_magnitude;
        for (const edge *use = at->edges; use < at->edges + at->edge_count; use++) {
            estimate term = product(at->derivative, use->slope);
            number *operand = &numbers[use->operand];
            operand->derivative.value += term.value;
            operand->derivative.error += term.error;
            operand->derivative_magnitude += fabs(term.value) + term.error;
            operand->uses++;
        }
    }
}
