/* For ops that are made of matrix products. */
#ifndef TG_OPS_MATMUL_OP_H
#define TG_OPS_MATMUL_OP_H

#include "ops/compose.h"

extern const tg_op tg_op_matmul;

/* Its fusion rules. */
bool tg_fuse_product(const tg_fusable *producer, const tg_fusable *consumer, bool shared,
                     tg_fusable *fused);
bool tg_fuse_bias_gradient(const tg_fusable *product, const tg_fusable *sum, tg_fusable *fused);

/* Raises an error unless the weight has x's type, is the f32 master of a bf16 x, or is a frozen
 * bf16 weight of an f32 x. */
bool tg_require_weight_dtype(const char *name, const tg_tensor *x, tg_tensor *weight);

/* x in a type that products take: bf16 as it is, and the rest widened. */
tg_tensor *tg_as_factor(tg_tensor *x);

/* tg_linear without a bias, and with the result left in the wide type. */
tg_tensor *tg_wide_linear(tg_tensor *x, tg_tensor *weight);

#endif
