/* A fast path's self-test on the user's card: small calls that are made once with every fast path
 * refused and once with this one allowed, and whose results are compared.
 *
 * A self-test's *body* is a function that makes such calls. After the first failure or difference
 * the functions below do nothing, so a body needs no checks of its own. */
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

/* Gives other contents to a whole view from tg_self_test_view. */
void tg_self_test_fill(tg_self_test *test, const tg_view *view, double (*value_at)(int64_t index));

/* Makes the call by the plain path alone, to give a later one its inputs. `call` has its attrs,
 * args, inputs and outputs, and the rest is filled in. */
void tg_self_test_call_plainly(tg_self_test *test, const tg_op *op, tg_call call);

/* Makes the call by the fast and the plain path, with the same initial contents of the outputs,
 * which must be whole views from tg_self_test_view. If the fast path was taken, each element may
 * differ by `tolerance` times the largest magnitude in its output; 0 asks for equal values. */
void tg_self_test_compare(tg_self_test *test, const tg_op *op, tg_call call, double tolerance);

typedef struct {
    /* Declined: no call took the path, as when a library has no engine for this card. */
    enum { TG_SELF_TEST_PASSED, TG_SELF_TEST_DECLINED, TG_SELF_TEST_FAILED } outcome;
    char reason[256]; /* of a failure */
} tg_self_test_result;

/* Runs the body on one of this rank's GPUs, and waits for it. `device` is an index into the
 * machine's devices. */
tg_self_test_result tg_self_test_on_gpu(int device, tg_fast_path path, tg_self_test_body body);

#endif
