/* How the backward pass joins the gradients of several slices of one tensor. */
#ifndef TG_OPS_VIEW_SLICE_H
#define TG_OPS_VIEW_SLICE_H

#include "runtime/ir/op.h"

/* A view of the patches in one tensor of `shape`, with zeros between them. They must be in order
 * along one axis, and must not overlap. */
tg_tensor *tg_join_patches(tg_shape shape, const tg_patch *patches, size_t count);

#endif
