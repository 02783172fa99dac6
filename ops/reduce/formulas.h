/* The steps of each reduction, once, for the CPU and the CUDA kernels. */
#ifndef TG_OPS_REDUCE_FORMULAS_H
#define TG_OPS_REDUCE_FORMULAS_H

#include "ops/real_math.h"

typedef enum { TG_SUM, TG_MAX, TG_MIN } tg_reduction;

/* One more term for a total, by the tg_reduction `kind` that is in scope. */
#define TG_REAL_STEP(total, x)                                                                     \
    (kind == TG_SUM ? (total) + (x) : kind == TG_MAX ? tg_larger(total, x) : tg_smaller(total, x))
#define TG_INTEGER_STEP(total, x)                                                                  \
    (kind == TG_SUM ? (int64_t)((uint64_t)(total) + (uint64_t)(x)) : TG_REAL_STEP(total, x))

#define TG_REAL_IDENTITY(kind) ((kind) == TG_SUM ? 0 : (kind) == TG_MAX ? -INFINITY : INFINITY)
#define TG_INTEGER_IDENTITY(kind) ((kind) == TG_SUM ? 0 : (kind) == TG_MAX ? INT64_MIN : INT64_MAX)

#endif
