/* What the descriptors of cross-entropy, with and without a projection, have in common. */
#ifndef TG_OPS_CROSS_ENTROPY_OP_H
#define TG_OPS_CROSS_ENTROPY_OP_H

#include "ops/compose.h"
#include "ops/cross_entropy/cross_entropy.h"

#include <tilegrad/functional.h>

/* These raise an error and return false. The first also fills in the op's args. */
bool tg_take_loss_options(const char *name, const tg_cross_entropy_options *given,
                          tg_cross_entropy_options *chosen, tg_arg *args);
bool tg_check_labels(const char *name, const tg_type *logits, const tg_type *labels);

/* The i64 number of labels that are not ignored, by which a mean is divided. It depends on the
 * labels alone, so the backward pass of one tile need not wait for the forward pass of the
 * others. */
tg_tensor *tg_count_labels(tg_tensor *labels, int64_t ignored_label);

/* For cross_entropy and its gradient. */
void tg_account_loss(const tg_call *call, tg_device_kind kind, tg_account *account);

void tg_explain_label(const tg_fault *fault, int64_t classes, char *text, size_t size);

#endif
