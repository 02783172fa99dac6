/* Tiles that the program's own thread writes or reads in the host's memory, outside any task. */
#ifndef TG_RUNTIME_EXEC_HOST_TILES_H
#define TG_RUNTIME_EXEC_HOST_TILES_H

#include "runtime/memory/pool.h"

#include <starpu.h>
#include <tilegrad/tensor.h>

/* A buffer for a tile that each rank's own thread will write. Takes the graph lock. NULL after
 * raising an error. */
tg_buffer *tg_take_host_tile(int64_t bytes);

/* Waits for the tasks submitted so far that use the buffer, and gives its data on the host. NULL
 * after raising an error. Either way, the caller must then call starpu_data_release. */
char *tg_acquire(const tg_buffer *buffer, enum starpu_data_access_mode mode);

/* Stores a bool's bytes as 0 or 1, and leaves any other type's as they are. */
void tg_normalize_bools(char *data, int64_t bytes, tg_dtype dtype);

#endif
