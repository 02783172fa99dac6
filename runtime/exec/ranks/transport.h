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

/* In the tree of the ranks (tree.h). */
enum { TG_MOST_NEIGHBOURS = 5 };

/* A message is received only on the channel on which it was sent. */
typedef enum { TG_IN_TREE, TG_DIRECTLY } tg_channel;

/* The count of checks of a rank that is stopping. */
#define TG_ALL_CHECKS INT64_MAX

/* News of the ranks on the sender's side of an edge of the tree. */
typedef struct {
    int64_t checks; /* the fewest consistency checks that one of them has entered */
    int slowest;    /* that one */
    int silent;     /* the one that has not answered for the most beats, if there are any */
    int64_t silent_beats;
} tg_heartbeat;

static inline bool tg_is_last(const tg_heartbeat *beat) {
    return beat->checks == TG_ALL_CHECKS;
}

typedef enum {
    TG_NO_CONTACT,
    TG_IN_CONTACT, /* a heartbeat has arrived or, after the neighbour's last, it has taken one */
    TG_HAVE_PARTED /* each has had the other's last */
} tg_contact;

typedef struct {
    /* NULL, or why this process cannot take part. */
    const char *(*join)(int *rank, int *count);
    void (*leave)(void);

    /* These return when they are done, and sleep while they wait. */
    void (*send)(tg_channel channel, const void *data, int64_t bytes, int to);
    void (*receive)(tg_channel channel, void *data, int64_t bytes, int from);

    /* Only one thread may call this, and it does not wait. Sends `own` to this rank's nth
     * neighbour, `peer`, if that has received the previous heartbeat. Puts one that has arrived
     * from there into `heard`. */
    tg_contact (*exchange_heartbeats)(int nth, int peer, const tg_heartbeat *own,
                                      tg_heartbeat *heard);

    /* StarPU-MPI, which needs StarPU running. `post` does not wait, so a callback may call it. */
    void (*start_chunks)(void);
    void (*post)(const tg_message_chunk *chunk);
    void (*stop_chunks)(void);
} tg_transport;

/* The module's one symbol. */
#define TG_TRANSPORT_SYMBOL "tg_mpi_transport"

#endif
