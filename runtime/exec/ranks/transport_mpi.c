/* The transport over MPI. Tiles go through StarPU-MPI, and the ranks' own threads talk over a
 * communicator apart. This file is not linked into the library, and calls nothing in it. */
#include "runtime/exec/ranks/polling_mpi.h"
#include "runtime/exec/ranks/transport.h"

#include <starpu_mpi.h>
#include <stdlib.h>

/* A larger chunk waits for its receiver, which would otherwise hold it in unplanned memory. */
enum { MOST_EAGER_BYTES = 256 << 10 };

/* It and the few after it are valid in every MPI. */
enum { UNUSUAL_TAG = 32700 };

static MPI_Comm talk = MPI_COMM_NULL;
static MPI_Comm chunks = MPI_COMM_NULL;

/* Heartbeats share the threads' communicator, whose other messages have the tag 0. */
enum { HEARTBEAT_TAG = 1 };

/* The heartbeats under way in one direction with one rank. */
typedef struct {
    tg_heartbeat beat;
    MPI_Request request;
    bool is_under_way;
} pulse;

static pulse sent[TG_MAX_RANKS], received[TG_MAX_RANKS];

/* A rank that exits in the middle of a run must not wait for the others. The launcher sees that it
 * has not finalized, and ends them. */
static void finalize(void) {
    int is_finalized = 0;
    MPI_Finalized(&is_finalized);
    if (!is_finalized && talk == MPI_COMM_NULL) MPI_Finalize();
}

static const char *start_mpi(void) {
    int is_started = 0;
    int is_finalized = 0;
    int threading = 0;
    MPI_Finalized(&is_finalized);
    if (is_finalized) return "the program has already finalized MPI";
    MPI_Initialized(&is_started);
    if (is_started) {
        MPI_Query_thread(&threading);
        return threading == MPI_THREAD_MULTIPLE
                   ? NULL
                   : "MPI was started without MPI_THREAD_MULTIPLE; ask MPI_Init_thread for that, "
                     "or let tg_init start MPI";
    }
    /* A poll that yields to a worker would not get its core back for milliseconds. */
    setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0);
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &threading) != MPI_SUCCESS)
        return "MPI did not start";
    atexit(finalize);
    return threading == MPI_THREAD_MULTIPLE ? NULL : "this MPI lacks MPI_THREAD_MULTIPLE";
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows of no way to wait but MPI_Wait

static void duplicate_world(MPI_Comm *copy) {
    MPI_Request request;
    MPI_Comm_idup(MPI_COMM_WORLD, copy, &request);
    tg_wait_for_request(&request);
    MPI_Comm_set_errhandler(*copy, MPI_ERRORS_ARE_FATAL);
}

static const char *join(int *rank, int *count) {
    const char *obstacle = start_mpi();
    if (obstacle) return obstacle;
    duplicate_world(&talk);
    duplicate_world(&chunks);
    for (int r = 0; r < TG_MAX_RANKS; r++) sent[r] = received[r] = (pulse){0};
    MPI_Comm_rank(talk, rank);
    MPI_Comm_size(talk, count);
    return NULL;
}

/* The barrier keeps each rank polling until what it has sent has arrived. */
static void leave(void) {
    MPI_Request request;
    MPI_Ibarrier(talk, &request);
    tg_wait_for_request(&request);
    MPI_Comm_free(&chunks);
    MPI_Comm_free(&talk);
}

static void maximum(int64_t *values, int count) {
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, talk, &request);
    tg_wait_for_request(&request);
}

static void gather_everywhere(const void *own, void *all, int bytes) {
    MPI_Request request;
    MPI_Iallgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, talk, &request);
    tg_wait_for_request(&request);
}

static int next_part(int64_t bytes, int64_t done) {
    return (int)(bytes - done < TG_MOST_CHUNK_BYTES ? bytes - done : TG_MOST_CHUNK_BYTES);
}

static void broadcast(void *data, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += TG_MOST_CHUNK_BYTES) {
        MPI_Request request;
        MPI_Ibcast((char *)data + done, next_part(bytes, done), MPI_BYTE, 0, talk, &request);
        tg_wait_for_request(&request);
    }
}

static void send_to(const void *data, int64_t bytes, int to) {
    for (int64_t done = 0; done < bytes; done += TG_MOST_CHUNK_BYTES) {
        MPI_Request request;
        MPI_Isend((const char *)data + done, next_part(bytes, done), MPI_BYTE, to, 0, talk,
                  &request);
        tg_wait_for_request(&request);
    }
}

static void receive_from(void *data, int64_t bytes, int from) {
    for (int64_t done = 0; done < bytes; done += TG_MOST_CHUNK_BYTES) {
        MPI_Request request;
        MPI_Irecv((char *)data + done, next_part(bytes, done), MPI_BYTE, from, 0, talk, &request);
        tg_wait_for_request(&request);
    }
}

static bool has_arrived(pulse *self) {
    int is_done = 0;
    if (self->is_under_way) MPI_Test(&self->request, &is_done, MPI_STATUS_IGNORE);
    if (is_done) self->is_under_way = false;
    return is_done;
}

/* The sends are synchronous, so that none pile up for a rank that has stopped. */
static bool exchange_heartbeats(const tg_heartbeat *own, tg_heartbeat *heard, uint64_t *senders) {
    int rank = 0, count = 0;
    MPI_Comm_rank(talk, &rank);
    MPI_Comm_size(talk, &count);
    bool goes_on = false;
    for (int r = 0; r < count; r++) {
        if (r == rank) continue;
        pulse *in = &received[r], *out = &sent[r];
        if (has_arrived(in)) {
            heard[r] = in->beat;
            *senders |= (uint64_t)1 << r;
        }
        if (!in->is_under_way && !in->beat.is_last) {
            in->is_under_way = true;
            MPI_Irecv(&in->beat, sizeof in->beat, MPI_BYTE, r, HEARTBEAT_TAG, talk, &in->request);
        }
        has_arrived(out);
        if (!out->is_under_way && !out->beat.is_last) {
            *out = (pulse){.beat = *own, .is_under_way = true};
            MPI_Issend(&out->beat, sizeof *own, MPI_BYTE, r, HEARTBEAT_TAG, talk, &out->request);
        }
        goes_on |= in->is_under_way || out->is_under_way;
    }
    return goes_on;
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static void start_chunks(void) {
    /* Its thread stays on the cores of the rank, which are those of the caller. */
    setenv("STARPU_MPI_NOBIND", "1", 0);
    setenv("STARPU_MPI_GPUDIRECT", "0", 1);
    /* Under a cap, sends to a rank that is not listening yet could hold up the one that it needs.
     */
    setenv("STARPU_MPI_NDETACHED_SEND", "0", 1);
    /* It listens on MPI_COMM_WORLD too, where the program may have messages of its own. */
    starpu_mpi_set_communication_tag(UNUSUAL_TAG);
    tg_polling_start();
    starpu_mpi_init_comm(NULL, NULL, 0, chunks);
}

/* A handle for just these bytes, since a tile's own is larger than its content. */
static void post(const tg_message_chunk *chunk) {
    static char nowhere[TG_MOST_CHUNK_BYTES];
    starpu_data_handle_t handle;
    starpu_variable_data_register(&handle, STARPU_MAIN_RAM,
                                  (uintptr_t)(chunk->data ? chunk->data : nowhere),
                                  (size_t)chunk->bytes);
    if (!chunk->is_outgoing)
        starpu_mpi_irecv_detached(handle, chunk->peer, chunk->tag, chunks, chunk->delivered,
                                  chunk->context);
    else if (chunk->bytes > MOST_EAGER_BYTES)
        starpu_mpi_issend_detached_prio(handle, chunk->peer, chunk->tag, chunk->priority, chunks,
                                        chunk->delivered, chunk->context);
    else
        starpu_mpi_isend_detached_prio(handle, chunk->peer, chunk->tag, chunk->priority, chunks,
                                       chunk->delivered, chunk->context);
    tg_wake_poller();
    starpu_data_unregister_submit(handle);
}

static void stop_chunks(void) {
    starpu_mpi_shutdown_comm(chunks);
}

__attribute__((visibility("default"))) const tg_transport tg_mpi_transport = {
    .join = join,
    .leave = leave,
    .maximum = maximum,
    .gather_everywhere = gather_everywhere,
    .broadcast = broadcast,
    .send = send_to,
    .receive = receive_from,
    .exchange_heartbeats = exchange_heartbeats,
    .starpu_imports = tg_polling_imports,
    .starpu_import_count = TG_POLLING_IMPORTS,
    .start_chunks = start_chunks,
    .post = post,
    .stop_chunks = stop_chunks,
};
