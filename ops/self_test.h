/* A fast path's self-test on the user's card: small calls that are made once with every fast path
 * refused and once with this one allowed, and whose results are compared.
 *
 * A path's proof is a function that makes such calls. After the first failure or difference the
 * functions below do nothing, so a proof needs no checks of its own. */
#ifndef TG_OPS_SELF_TEST_H
#define TG_OPS_SELF_TEST_H

#include "ops/fast_paths.h"
#include "runtime/ir/op.h"

typedef struct tg_self_test tg_self_test;
typedef void (*tg_self_test_body)(tg_self_test *test);

/* A dense, row-major view in the card's memory, which lasts as long as the self-test. Floats are
 * spread over -2 to 2, and three booleans in four are true. The values are the same in every
 * process. */
tg_view tg_self_test_view(tg_self_test *test, tg_dtype dtype, tg_shape shape);

/* Makes the call by the plain path alone, to give a later one its inputs. `call` has its attrs,
 * args, inputs and outputs, and the rest is filled in. */
void tg_self_test_call_plainly(tg_self_test *test, const tg_op *op, tg_call call);

/* Makes the call both ways, from the same old outputs, which must be whole views of
 * tg_self_test_view. If the fast path is taken, each element must be within `tolerance` times the
 * largest of its output; 0 asks for equal values. */
void tg_self_test_compare(tg_self_test *test, const tg_op *op, tg_call call, double tolerance);

typedef struct {
    /* Declined: no call took the path, as when a library has no engine for this card. */
    enum { TG_SELF_TEST_PASSED, TG_SELF_TEST_DECLINED, TG_SELF_TEST_FAILED } outcome;
    char reason[256]; /* of a failure */
} tg_self_test_result;

/* Runs the proof on one of this rank's GPUs, by its place in the machine, and waits for it. */
tg_self_test_result tg_self_test_on_gpu(int device, tg_fast_path path, tg_self_test_body body);

#endif
