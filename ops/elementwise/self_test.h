/* The self-test of compiled chains (ops/self_test.h). */
#ifndef TG_OPS_ELEMENTWISE_SELF_TEST_H
#define TG_OPS_ELEMENTWISE_SELF_TEST_H

#include "ops/self_test.h"

void tg_self_test_compiled_chains(tg_self_test *test);

/* Compiles an element-wise call, however small it is, and requires the interpreter's values of
 * it. */
void tg_compare_chain(tg_self_test *test, tg_call call);

#endif
