#ifndef TG_RUNTIME_API_HOST_H
#define TG_RUNTIME_API_HOST_H

#include "runtime/graph/node.h"

#include <starpu.h>
#include <tilegrad/tensor.h>

/* Waits for the tasks that come first. The buffer must be released, even if this gives NULL. */
char *tg_acquire(const tg_buffer *buffer, enum starpu_data_access_mode mode);

/* A buffer for a tile that every rank's own thread writes. NULL after raising an error. */
tg_buffer *tg_take_host_tile(int64_t bytes);

/* Ends the making of a node without an op. An error tensor unless its value was stored. */
tg_tensor *tg_tensor_of_input(tg_node *node, bool is_stored);

/* Stores a bool's bytes as 0 or 1, and leaves any other type's as they are. */
void tg_normalize_bools(char *data, int64_t bytes, tg_dtype dtype);

/* Reads `length` elements along the last axis, from the index `start` on. They must exist. */
tg_status tg_read_stretch(tg_tensor *tensor, const int64_t *start, int64_t length, void *data);

#endif
