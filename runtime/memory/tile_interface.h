/* Where a tile is allocated. To StarPU a tile is a handle of this data interface: so many bytes,
 * with a replica on each memory node (the host, or a GPU) that needs them. It gets its memory in
 * steps:
 *
 * 1. The planner gives it a slot, which it shares with tiles whose lives do not overlap
 *    (scheduler/planner/memory/slots.c).
 * 2. Each replay binds the slot to a buffer from the pool (runtime/exec/submit.c, pool.h). A new
 *    buffer has a handle from tg_register_tile, but no memory yet.
 * 3. When a task, a transfer or the host first needs the buffer on a node, StarPU calls
 *    allocate_on_node in tile_interface.c, which takes the bytes from host_memory.h or
 *    gpu_memory.h.
 *
 * The memory then stays with the buffer, until StarPU evicts it or the pool frees the buffer. */
#ifndef TG_RUNTIME_MEMORY_TILE_INTERFACE_H
#define TG_RUNTIME_MEMORY_TILE_INTERFACE_H

#include "runtime/memory/slabs.h"
#include "runtime/platform/journal.h"

#include <starpu.h>
#include <stdbool.h>

typedef struct {
    /* The first is set on the host and the second on a GPU. Both are NULL until it is allocated,
     * and if memory has run out. */
    void *data;
    tg_gpu_block *block;
    size_t bytes;
    bool is_scratch; /* each worker has a replica of its own */
    starpu_data_handle_t handle;
    int64_t number; /* of the handle, in the order in which they were made */
} tg_replica;

/* gpu_memory.h says for how long an address on a GPU holds. */
static inline char *tg_data_of(const tg_replica *replica) {
    return replica->block ? replica->block->address : replica->data;
}

void tg_tile_interface_start(void);

/* A new handle, which has no memory on any node yet. */
starpu_data_handle_t tg_register_tile(int64_t bytes, bool is_scratch);

/* The replica in the host's memory. Its data is valid while the handle is acquired. */
const tg_replica *tg_host_replica(starpu_data_handle_t handle);

/* What the handle holds. It is kept up to date only while a trace is being written. The last of
 * these keeps a content that comes from the task `oldest_kept` or a later one. Any thread may call
 * them. */
tg_content tg_content_in(starpu_data_handle_t handle);
void tg_set_content(starpu_data_handle_t handle, tg_content content);
void tg_renew_content(starpu_data_handle_t handle, tg_content content, int64_t oldest_kept);

/* StarPU retries a failed allocation for ever, which helps only while a task is running that may
 * free memory. These two count such tasks. When none has run for a while, we give up instead: the
 * allocation "succeeds" with no data, and the runtime fails for good. */
void tg_note_task_started(void);
void tg_note_task_ended(void);

#endif
