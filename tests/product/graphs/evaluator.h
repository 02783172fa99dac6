/* A naive evaluator: reverse-mode differentiation of single numbers, in double precision.
 *
 * It holds a tensor as an array of the ids of its numbers, so shape ops only move ids about. Each
 * number and each derivative carries a bound on how far the library's rounding can take it. */
#ifndef TG_TESTS_PRODUCT_GRAPHS_EVALUATOR_H
#define TG_TESTS_PRODUCT_GRAPHS_EVALUATOR_H

#include "tests/support/array_ops.h"

typedef struct {
    double value;
    double error;
} estimate;

/* Forgets every number. */
void evaluator_reset(void);

/* These take and give ids, which are doubles so that arrays can hold them. */
double number_new(double value);
double number_add(double a, double b);
double number_sub(double a, double b);
double number_mul(double a, double b);
double number_max(double a, double b);
double number_tanh(double a);
double number_relu(double a);
double number_detach(double a);

/* The number as an element of a tensor of this type, which rounds it and its derivative. */
double number_stored(double a, tg_dtype dtype);

estimate value_of(double id);

/* Finds the derivatives of one number with respect to all others. */
void differentiate(double id);
estimate derivative_for(double id);

#endif
