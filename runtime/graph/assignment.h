/* Updating and retaining tensors. Both decide what the next plan stores, and the thread's tape, its
 * training step and a plan in preparation may all have to hear of them. */
#ifndef TG_RUNTIME_GRAPH_ASSIGNMENT_H
#define TG_RUNTIME_GRAPH_ASSIGNMENT_H

#include "runtime/graph/tensor.h"

/* Makes source's value, which has the same type, the target's current one. */
tg_status tg_tensor_set(tg_tensor *target, tg_tensor *source);

/* The same for a value of any type, which is computed and stored once something needs it. */
tg_status tg_tensor_set_lazily(tg_tensor *target, tg_tensor *source);

/* Has the thread's next plan compute and store the tensor. */
tg_status tg_tensor_make_pending(tg_tensor *tensor);

#endif
