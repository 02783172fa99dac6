/* All that the library asks of MPI. It lies in a module of its own, which only a job of several
 * ranks loads: a process alone pays nothing for it, and runs on a node that has no MPI. */
#ifndef TG_RUNTIME_EXEC_RANKS_TRANSPORT_H
#define TG_RUNTIME_EXEC_RANKS_TRANSPORT_H

#include <stdbool.h>
#include <stdint.h>

/* Only a few static arrays have this length, and a job touches just its own part of them. */
#define TG_MAX_RANKS 4096

/* MPI counts in ints, so a larger tile travels as several chunks. */
#define TG_MOST_CHUNK_BYTES ((int64_t)16 << 20)

typedef struct {
    void *data; /* NULL if memory ran out; the chunk still travels, or the peer would hang */
    int64_t bytes;
    int peer;
    bool is_outgoing;
    int64_t tag; /* the same at both ends, and of no other chunk under way between the two */
    int priority;
    void (*delivered)(void *context);
    void *context;
} tg_message_chunk;

typedef struct {
    int64_t checks; /* how many consistency checks the sender has entered */
    bool is_last;
    char host[71];
} tg_heartbeat;

typedef struct {
    /* NULL, or why this process cannot take part. */
    const char *(*join)(int *rank, int *count);
    void (*leave)(void);

    /* These return when they are done, and sleep while they wait. `maximum` replaces each value by
     * the greatest that any rank has, and `broadcast` sends from rank 0. */
    void (*maximum)(int64_t *values, int count);
    void (*gather_everywhere)(const void *own, void *all, int bytes);
    void (*broadcast)(void *data, int64_t bytes);
    void (*send)(const void *data, int64_t bytes, int to);
    void (*receive)(void *data, int64_t bytes, int from);

    /* Only one thread may call this, and it does not wait. Sends `own` to each rank that has
     * received the previous heartbeat, and puts those that have arrived into `heard`, by rank, with
     * a bit in the set `senders`. False once all ranks have had each other's last. */
    bool (*exchange_heartbeats)(const tg_heartbeat *own, tg_heartbeat *heard, uint64_t *senders);

    /* StarPU-MPI, which needs StarPU running. `post` does not wait, so a callback may call it. */
    void (*start_chunks)(void);
    void (*post)(const tg_message_chunk *chunk);
    void (*stop_chunks)(void);
} tg_transport;

/* The module's one symbol. */
#define TG_TRANSPORT_SYMBOL "tg_mpi_transport"

#endif
