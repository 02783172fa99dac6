/* Buffers, each of which is a StarPU handle that holds a tile or a slot of a plan. They are kept
 * for reuse, because registering a handle costs several times what a task does. tile_interface.h
 * tells how a buffer gets its memory.
 *
 * A buffer goes back to the pool as soon as the last task that uses it has been submitted. StarPU
 * then makes its next writer wait for those tasks. The graph lock is held throughout. */
#ifndef TG_RUNTIME_MEMORY_POOL_H
#define TG_RUNTIME_MEMORY_POOL_H

#include "runtime/memory/location.h"

/* In place of a device: a buffer that the caller's thread fills, and that tasks only read. */
#define TG_HOST_BUFFER (-1)
/* In place of a device: a buffer of which each worker has its own copy, for the length of a
 * task. */
#define TG_SCRATCH_BUFFER (-2)

typedef struct tg_buffer {
    tg_location location;
    struct _starpu_data_state *handle; /* NULL once the runtime has shut down */
    int64_t bytes;
    int device;
    int64_t last_replay;  /* the number of the last replay to use it, or 0 */
    int64_t useful_until; /* it is kept until all replays have used this many bytes in sum */
    struct tg_buffer *next_idle;
    struct tg_buffer *previous, *next; /* among all buffers */
    uint64_t holders[];                /* to which `location` points */
} tg_buffer;

/* A buffer of this size for this device. An idle one is reused if no replay after
 * `last_replay` has used it, and otherwise a new one is made. NULL after raising an error. */
tg_buffer *tg_pool_take(int64_t bytes, int device, int64_t last_replay);
void tg_pool_give_back(tg_buffer *buffer);

/* Notes that replay number `replay` uses these buffers. Frees the idle ones that no longer seem to
 * be wanted, and all idle ones if the pool has grown beyond `limit` bytes. */
void tg_pool_note_replay(int64_t replay, tg_buffer *const *buffers, size_t count, int64_t limit);

/* Frees all idle buffers, once the tasks that use them have ended. */
void tg_pool_free_idle(void);

/* Moves every tile that this GPU's memory node holds to the host, after the tasks that write it.
 * One that a task is still reading keeps its copy there too. */
void tg_pool_evict_all(unsigned node);

/* Unregisters every handle. Buffers still in use are freed as they are given back. */
void tg_pool_stop(void);

int64_t tg_pool_handles(void);
int64_t tg_pool_bytes(void);

#endif
