/* Sum, max and min. The result has the input's rank, with extent 1 on the reduced axes.
 *
 * The result's type is f32, f64 or i64: the wide form of the input's. */
#ifndef TG_OPS_REDUCE_REDUCE_H
#define TG_OPS_REDUCE_REDUCE_H

#include "ops/real_math.h"
#include "runtime/kernel.h"

typedef enum { TG_SUM, TG_MAX, TG_MIN } tg_reduction;

/* One more term for a total, by the tg_reduction `kind` that is in scope. */
#define TG_REAL_STEP(total, x)                                                                     \
    (kind == TG_SUM ? (total) + (x) : kind == TG_MAX ? tg_larger(total, x) : tg_smaller(total, x))
#define TG_INTEGER_STEP(total, x)                                                                  \
    (kind == TG_SUM ? (int64_t)((uint64_t)(total) + (uint64_t)(x)) : TG_REAL_STEP(total, x))

#define TG_REAL_IDENTITY(kind) ((kind) == TG_SUM ? 0 : (kind) == TG_MAX ? -INFINITY : INFINITY)
#define TG_INTEGER_IDENTITY(kind) ((kind) == TG_SUM ? 0 : (kind) == TG_MAX ? INT64_MIN : INT64_MAX)

TG_DECLARE_KERNELS(sum);
TG_DECLARE_KERNELS(max);
TG_DECLARE_KERNELS(min);

#endif
