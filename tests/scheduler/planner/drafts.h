/* What the tests of single passes share. A test chooses a machine, makes its inputs, calls
 * tg_plan_begin and some ops, and then looks at the draft as some pass leaves it. */
#ifndef TG_TESTS_SCHEDULER_PLANNER_DRAFTS_H
#define TG_TESTS_SCHEDULER_PLANNER_DRAFTS_H

#include "scheduler/planner/attempt.h"
#include "tests/scheduler/planner/planning.h"

/* What the next draft is made for. A test may change any of it. */
extern struct given {
    tg_machine machine;
    tg_planner_options options;
    tg_strategy strategy;
} given;

/* A made-up machine of one rank, the default options, and one tensor-parallel group of all the GPUs
 * or, if there are none, of all the cores. */
void use_machine(int gpus, int cores);

/* An f32 input of the plan. A weight is one whose gradient `differentiate` computes. */
tg_tensor *matrix(int64_t rows, int64_t columns);
tg_tensor *weight(int64_t rows, int64_t columns);

/* Makes the gradients of the sum of y's elements results of the plan. */
const tg_gradients *differentiate(tg_tensor *y);

/* Ends the noting of calls. The results are `result`, unless that is NULL, and whatever has been
 * assigned to or differentiated. */
const tg_graph *end_graph(tg_tensor *result);

/* A whole graph: one square matrix is multiplied by another, `count` times in a row. */
void record_products(int count, int64_t size);

/* A draft with no nodes, and a draft of that graph after the given pass. Each lasts until the next
 * one is made. */
tg_draft *empty_draft(void);
tg_draft *draft_after(tg_pass last);

/* The ops of the nodes other than views, as in "matmul, add+exp". */
const char *ops_of(const tg_draft *draft);

/* The tests' fixtures. */
int begin_pass_test(void **state);
int end_pass_test(void **state);
#define PASS_TEST(name) cmocka_unit_test_setup_teardown(name, begin_pass_test, end_pass_test)

#define assert_microseconds(seconds, expected) assert_float_equal((seconds)*1e6, expected, 1e-3)

#endif
