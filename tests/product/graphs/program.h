/* A random program, run by the library and by the evaluator side by side. */
#ifndef TG_TESTS_PRODUCT_GRAPHS_PROGRAM_H
#define TG_TESTS_PRODUCT_GRAPHS_PROGRAM_H

#include "tests/product/graphs/evaluator.h"
#include "tests/support/dice.h"

#include <tilegrad/tilegrad.h>

enum { MOST_VARIABLES = 256, MOST_ELEMENTS = 160, LONGEST_LISTING = 16384 };

typedef struct {
    int name; /* t0, t1, ... in the listing */
    tg_tensor *tensor;
    tg_dtype dtype;
    array ids;
    bool is_leaf;
    bool is_state; /* may be assigned to */
    bool is_retained;
    bool reads_state;
    bool is_stale; /* it may have been computed from a state's old value */
    /* It is stale and a plan has run since, so reading it may fail and no op may use it. */
    bool may_have_expired;
} variable;

typedef struct {
    dice die;
    tg_tape *tape;
    variable variables[MOST_VARIABLES];
    int count;
    bool has_failed;
    char listing[LONGEST_LISTING];
} program;

/* Adds to the listing, which is printed if the program fails. */
void note(program *self, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A new constant, leaf or state with random values. */
variable *add_input(program *self, tg_shape shape, tg_dtype dtype);

/* The result of `op` on `a`, and on `b` unless that is NULL. */
variable *add_result(program *self, const char *op, const variable *a, const variable *b,
                     tg_tensor *tensor, tg_dtype dtype, array ids);

array map_ids(double (*function)(double), array ids);
array stored_ids(array ids, tg_dtype dtype);

/* To be called whenever a plan may run. */
void note_expiries(program *self);

/* Reads the variable, and compares it with the evaluator's. */
void check_variable(program *self, const variable *subject);

/* Differentiates a weighted sum of several variables, and compares each leaf's gradient. */
void check_gradients(program *self);

/* Makes one random move: an op, an update, a read, and so on. */
void make_move(program *self);

#endif
