/* Rotary position embedding: x [..., T, D], cosines and sines [..., T, P] -> x, with each pair of
 * elements i and i + P rotated by its angle. The tables broadcast to x's leading axes. The elements
 * from 2 P on are copied as they are.
 *
 * x is f32, f64 or bf16, the tables have its wide type, and all rows are contiguous. */
#ifndef TG_OPS_ROTARY_ROTARY_H
#define TG_OPS_ROTARY_ROTARY_H

#include "ops/loop.h"

typedef struct {
    bool turns_back;
} tg_rotary_attrs;

enum { TG_ROTARY_RESULT, TG_ROTARY_X, TG_ROTARY_COSINES, TG_ROTARY_SINES, TG_ROTARY_VIEWS };

/* Walks the first elements of the rows. */
static inline void tg_rotary_rows(const tg_call *call, tg_loop *rows) {
    tg_view views[] = {call->outputs[0], call->inputs[0], call->inputs[1], call->inputs[2]};
    for (int v = 0; v < TG_ROTARY_VIEWS; v++) views[v].rank--;
    tg_loop_init(rows, views, views + 1, TG_ROTARY_VIEWS - 1);
}

static inline int64_t tg_rotary_pairs(const tg_call *call) {
    return call->inputs[1].dims[call->inputs[1].rank - 1];
}

/* How many elements at the end of a row do not turn. */
static inline int64_t tg_rotary_rest(const tg_call *call) {
    return call->inputs[0].dims[call->inputs[0].rank - 1] - 2 * tg_rotary_pairs(call);
}

TG_DECLARE_KERNELS(rotary);

#endif
