/* Small training steps and machines, each pair made from a seed. */
#ifndef TG_TESTS_SCHEDULER_PLANNER_RANDOM_CASES_H
#define TG_TESTS_SCHEDULER_PLANNER_RANDOM_CASES_H

#include "tests/scheduler/planner/planning.h"
#include "tests/support/dice.h"

typedef struct {
    training_step step;
    tg_machine machine; /* with ample memory */
    char text[160];     /* the seed, and what it has made */
    dice die;           /* for the test's further choices */
} random_case;

/* Consecutive seeds go through every pair of a kind of model and a kind of machine. */
enum { KINDS_OF_CASE = 4 * 9 };

/* Free its model afterwards. */
void make_random_case(int seed, random_case *made);

#endif
