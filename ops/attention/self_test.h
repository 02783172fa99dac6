/* The self-tests of attention's three fast paths (ops/self_test.h). */
#ifndef TG_OPS_ATTENTION_SELF_TEST_H
#define TG_OPS_ATTENTION_SELF_TEST_H

#include "ops/self_test.h"

void tg_self_test_flash_attention(tg_self_test *test);
void tg_self_test_cudnn_attention(tg_self_test *test);
void tg_self_test_cudnn_attention_gradient(tg_self_test *test);

#endif
