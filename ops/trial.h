/* A fast path's trial on the user's card: small calls that are made once with every fast path
 * refused and once with this one allowed, and whose results are compared.
 *
 * A path's proof is a function that makes such calls. After the first failure or difference the
 * functions below do nothing, so a proof needs no checks of its own. */
#ifndef TG_OPS_TRIAL_H
#define TG_OPS_TRIAL_H

#include "ops/fast_paths.h"
#include "runtime/ir/op.h"

typedef struct tg_trial tg_trial;
typedef void (*tg_proof)(tg_trial *trial);

/* A dense, row-major view in the card's memory, which lasts as long as the trial. Floats are spread
 * over -2 to 2, and three booleans in four are true. The values are the same in every process. */
tg_view tg_trial_view(tg_trial *trial, tg_dtype dtype, tg_shape shape);

/* Makes the call by the plain path alone, to give a later one its inputs. `call` has its attrs,
 * args, inputs and outputs, and the rest is filled in. */
void tg_trial_run(tg_trial *trial, const tg_op *op, tg_call call);

/* Makes the call both ways, from the same old outputs, which must be whole views of tg_trial_view.
 * If the fast path is taken, each element must be within `tolerance` times the largest
 * of its output; 0 asks for equal values. */
void tg_trial_compare(tg_trial *trial, const tg_op *op, tg_call call, double tolerance);

typedef struct {
    /* Declined: no call took the path, as when a library has no engine for this card. */
    enum { TG_TRIAL_PASSED, TG_TRIAL_DECLINED, TG_TRIAL_FAILED } outcome;
    char reason[256]; /* of a failure */
} tg_verdict;

/* Runs the proof on one of this rank's GPUs, by its place in the machine, and waits for it. */
tg_verdict tg_try_path(int device, tg_fast_path path, tg_proof proof);

#endif
