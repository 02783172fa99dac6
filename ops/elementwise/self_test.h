#ifndef TG_OPS_ELEMENTWISE_SELF_TEST_H
#define TG_OPS_ELEMENTWISE_SELF_TEST_H

#include "ops/self_test.h"

void tg_self_test_compiled_chains(tg_self_test *test);

/* Holds an element-wise call, compiled however small it is, to the interpreter's values. */
void tg_compare_chain(tg_self_test *test, tg_call call);

#endif
