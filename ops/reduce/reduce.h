/* Sum, max and min. The result has the input's rank, with extent 1 on the reduced axes.
 *
 * The result's type is f32, f64 or i64: the wide type of the input. */
#ifndef TG_OPS_REDUCE_REDUCE_H
#define TG_OPS_REDUCE_REDUCE_H

#include "runtime/ir/kernel.h"

typedef struct {
    bool squares; /* a sum's f32 terms are squared first, so that a norm is one pass over memory */
} tg_reduce_attrs;

TG_DECLARE_KERNELS(sum);
TG_DECLARE_KERNELS(max);
TG_DECLARE_KERNELS(min);

#endif
