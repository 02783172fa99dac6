/* Moving data between the program's arrays and tensors: tg_from_array, tg_read and their like. */
#ifndef TG_RUNTIME_API_HOST_H
#define TG_RUNTIME_API_HOST_H

#include "runtime/graph/tensor.h"

/* Reads `length` elements along the last axis, from the index `start` on. They must exist. */
tg_status tg_read_stretch(tg_tensor *tensor, const int64_t *start, int64_t length, void *data);

#endif
