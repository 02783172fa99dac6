/* Rotary position embedding: x [..., T, D], cosines [T, D / 2], sines [T, D / 2] -> x, with each
 * pair of elements i and i + D / 2 rotated by its angle.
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

TG_DECLARE_KERNELS(rotary);

#endif
