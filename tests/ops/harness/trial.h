/* A trial is one case of one row in one type: its operands, and the answers worked out on the
 * host. It is prepared once and run under every configuration. */
#ifndef TG_TESTS_OPS_HARNESS_TRIAL_H
#define TG_TESTS_OPS_HARNESS_TRIAL_H

#include "tests/ops/harness/row.h"

typedef struct {
    array values;
    array tolerances; /* infinite where any finite value will do */
} expectation;

typedef struct {
    op_call call;
    array operands[MAX_OPERANDS];
    tg_dtype operand_types[MAX_OPERANDS];
    tg_dtype result_type;
    expectation result;
    array seed;                          /* no data if no gradient is checked */
    expectation gradients[MAX_OPERANDS]; /* no data for operands that have none */
} trial;

/* Draws the operands from the seed and works out the answers. The arrays come from
 * scratch_zeros. */
trial prepare_trial(op_call call, uint64_t seed);

/* The gradient of sum(result * seed) with respect to one operand, by central differences. */
expectation expect_gradient(const trial *prepared, int operand);

typedef enum { DENSE, TRANSPOSED, SLICED, LAYOUT_COUNT } layout;

/* Returns whether the library agrees with the trial, and prints any difference. */
bool run_trial(const trial *prepared, layout storage);

/* The relative error of one operation on this type, before the result is stored. */
static inline double arithmetic_roundoff(tg_dtype dtype) {
    return unit_roundoff(dtype == TG_F64 ? TG_F64 : TG_F32);
}

#endif
