#ifndef TG_RUNTIME_HOST_H
#define TG_RUNTIME_HOST_H

#include "runtime/pool.h"

#include <starpu.h>
#include <tilegrad/tensor.h>

/* Waits for the tasks that come first. The buffer must be released, even if this gives NULL. */
char *tg_acquire(const tg_buffer *buffer, enum starpu_data_access_mode mode);

/* Reads `length` elements along the last axis, from the index `start` on. They must exist. */
tg_status tg_read_run(tg_tensor *tensor, const int64_t *start, int64_t length, void *data);

#endif
