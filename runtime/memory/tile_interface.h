/* Our StarPU data interface: a tile is a run of bytes, which StarPU allocates on a memory node when
 * a task first needs it there. */
#ifndef TG_RUNTIME_MEMORY_TILE_INTERFACE_H
#define TG_RUNTIME_MEMORY_TILE_INTERFACE_H

#include <starpu.h>
#include <stdbool.h>

typedef struct {
    void *data; /* NULL until it is allocated, and if memory has run out */
    size_t bytes;
    size_t block_bytes;
} tg_replica;

void tg_tile_interface_start(void);
starpu_data_handle_t tg_register_tile(int64_t bytes);

/* Its data is there while the handle is acquired. */
const tg_replica *tg_host_replica(starpu_data_handle_t handle);

/* StarPU retries a failed allocation for ever. When nothing is running that could free memory, we
 * give up instead: the allocation "succeeds" with no data, and the runtime fails for good. */
void tg_note_task_started(void);
void tg_note_task_ended(void);

#endif
