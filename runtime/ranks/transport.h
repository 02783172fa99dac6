/* All that the library asks of MPI. It lies in a module of its own, which only a job of several
 * ranks loads: a process alone pays nothing for it, and runs on a node that has no MPI. */
#ifndef TG_RUNTIME_RANKS_TRANSPORT_H
#define TG_RUNTIME_RANKS_TRANSPORT_H

#include "runtime/imports.h"

#include <stdbool.h>
#include <stdint.h>

/* MPI counts in ints, so a larger tile travels as several parcels. */
#define TG_MOST_PARCEL_BYTES ((int64_t)16 << 20)

typedef struct {
    void *data; /* NULL where memory has run out: the peer must still get or lose its bytes */
    int64_t bytes;
    int peer;
    bool is_outgoing;
    int64_t tag; /* the same at both ends, and of no other parcel under way between the two */
    int priority;
    void (*delivered)(void *context);
    void *context;
} tg_parcel;

typedef struct {
    /* NULL, or why this process cannot take part. */
    const char *(*join)(int *rank, int *count);
    void (*leave)(void);

    /* These wait, and sleep while they do. */
    void (*maximum)(int64_t *values, int count);
    void (*gather_everywhere)(const void *own, void *all, int bytes);
    void (*broadcast)(void *data, int64_t bytes);
    void (*send)(const void *data, int64_t bytes, int to);
    void (*receive)(void *data, int64_t bytes, int from);

    /* StarPU-MPI, which needs StarPU running. `post` does not wait, so a callback may call it. */
    const tg_import *starpu_imports; /* to be redirected first */
    size_t starpu_import_count;
    void (*start_parcels)(void);
    void (*post)(const tg_parcel *parcel);
    void (*stop_parcels)(void);
} tg_transport;

/* The module's one symbol. */
#define TG_TRANSPORT_SYMBOL "tg_mpi_transport"

#endif
