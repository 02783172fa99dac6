#ifndef TG_RUNTIME_HOST_H
#define TG_RUNTIME_HOST_H

#include <tilegrad/tensor.h>

/* Reads `length` elements along the last axis, from the index `start` on. They must exist. */
tg_status tg_read_run(tg_tensor *tensor, const int64_t *start, int64_t length, void *data);

#endif
