#ifndef TG_OPS_VIEW_SLICE_H
#define TG_OPS_VIEW_SLICE_H

#include "runtime/ir/op.h"

/* The insertable op `join`: a view of the patches, with zeros between them. */
tg_tensor *tg_join_patches(tg_shape shape, const tg_patch *patches, size_t count);

#endif
