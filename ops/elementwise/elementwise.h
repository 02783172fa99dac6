/* What the files of this folder share, and what other ops' fusion and gradient rules may ask about
 * an element-wise node. */
#ifndef TG_OPS_ELEMENTWISE_ELEMENTWISE_H
#define TG_OPS_ELEMENTWISE_ELEMENTWISE_H

#include "ops/compose.h"
#include "ops/elementwise/program.h"

extern const tg_op tg_op_elementwise;

const char *tg_code_name(tg_code code);

/* Records one formula, in the operands' promoted type. Operands that the formula does not take are
 * NULL. */
tg_tensor *tg_apply_formula(tg_code code, tg_tensor *a, tg_tensor *b, tg_tensor *c);

void tg_elementwise_gradient(const tg_gradient_context *context, tg_tensor **gradients);

/* Whether x is known, without being computed, to hold only this number. */
bool tg_is_constant(const tg_tensor *x, double number);

/* Whether the node is one formula of one input, and nothing else. */
bool tg_is_only_formula(const tg_fusable *node, tg_code code);

/* Whether the node only adds two different values of its own shape and type. */
bool tg_is_plain_sum(const tg_fusable *node);

/* For an op that can finish with a ReLU: whether `consumer` is just that, of `producer` alone. If
 * so, `fused` starts as a copy of the producer. */
bool tg_fuse_relu(const tg_fusable *producer, const tg_fusable *consumer, bool shared,
                  tg_fusable *fused);

/* For an op that can add its result onto another tensor: if `consumer` is just the sum of
 * `producer` and one other value, returns that value, and otherwise -1. The other may have any type
 * and any shape that broadcasts to the producer's. */
int tg_other_addend(const tg_fusable *producer, const tg_fusable *consumer, bool shared);

#endif
