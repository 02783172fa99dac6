/* StarPU handles, kept for reuse: registering one costs several times what a task does.
 *
 * A buffer goes back to the pool as soon as the last task that uses it has been submitted. StarPU
 * then makes its next writer wait for those tasks. The graph lock is held throughout. */
#ifndef TG_RUNTIME_MEMORY_POOL_H
#define TG_RUNTIME_MEMORY_POOL_H

#include <stddef.h>
#include <stdint.h>

/* In place of a device: a buffer that the caller's thread fills, and that tasks only read. */
#define TG_HOST_BUFFER (-1)
/* Likewise: one of which each worker has a copy of its own, for the length of a task. */
#define TG_SCRATCH_BUFFER (-2)

/* Which ranks have a buffer's content. All ranks keep the same account of it. */
typedef struct {
    uint64_t holders;  /* a bit for each; all bits for data that every rank was given */
    int writer;        /* the one that sends it, and saves it */
    int64_t bytes;     /* of the content, which may not fill the buffer */
    uint64_t identity; /* tells it from other contents */
} tg_location;

typedef struct tg_buffer {
    tg_location location;
    struct _starpu_data_state *handle; /* NULL once the runtime has shut down */
    int64_t bytes;
    int device;
    int64_t last_replay;  /* the number of the last replay to use it, or 0 */
    int64_t useful_until; /* in bytes used by all replays so far */
    struct tg_buffer *next_idle;
    struct tg_buffer *previous, *next; /* among all buffers */
} tg_buffer;

/* A buffer of this size class that no replay after `last_run` has used. NULL after raising an
 * error.
 */
tg_buffer *tg_pool_take(int64_t bytes, int device, int64_t last_replay);
void tg_pool_give_back(tg_buffer *buffer);

/* Replay number `run` uses these buffers. Frees the idle ones that no longer seem to be wanted, and
 * all idle ones if the pool holds more than `limit` bytes. */
void tg_pool_note_replay(int64_t replay, tg_buffer *const *buffers, size_t count, int64_t limit);

/* Unregisters every handle. Buffers still in use are freed as they are given back. */
void tg_pool_stop(void);

int64_t tg_pool_handles(void);
int64_t tg_pool_bytes(void);

#endif
