/* The transport over MPI. Tiles go through StarPU-MPI on one communicator, and all that the ranks
 * tell each other directly goes over another. This file is not linked into the library, and calls
 * nothing in it. */
#include "runtime/exec/ranks/polling_mpi.h"
#include "runtime/exec/ranks/transport.h"

#include <starpu_mpi.h>
#include <stdlib.h>

/* A larger chunk is sent only once its receiver has asked for it. The receiver would otherwise have
 * to hold it in memory that the plan does not count. */
enum { MOST_EAGER_BYTES = 256 << 10 };

/* The first of the MPI tags that StarPU-MPI uses. It is one that a program is unlikely to use, yet
 * below 32767, the highest that every MPI must accept. */
enum { UNUSUAL_TAG = 32700 };

/* Heartbeats share the control communicator, whose other messages have their channel as a tag. */
enum { HEARTBEAT_TAG = TG_DIRECTLY + 1 };

/* The latest heartbeat in one direction between this rank and a neighbour. */
typedef struct {
    tg_heartbeat beat;
    MPI_Request request;
    bool is_under_way;
} heartbeat_channel;

/* This process's connection to the other ranks, from `join` until `leave`. */
static struct {
    MPI_Comm control; /* for collectives, direct sends and heartbeats */
    MPI_Comm chunks;  /* for StarPU-MPI */
    heartbeat_channel outgoing[TG_MOST_NEIGHBOURS], incoming[TG_MOST_NEIGHBOURS];
} connection = {.control = MPI_COMM_NULL, .chunks = MPI_COMM_NULL};

/* Runs at exit. MPI_Finalize waits for the other ranks, so a rank that exits while it is still
 * connected skips it. The launcher then sees that the rank has not finalized, and ends the others.
 */
static void finalize(void) {
    int is_finalized = 0;
    MPI_Finalized(&is_finalized);
    if (!is_finalized && connection.control == MPI_COMM_NULL) MPI_Finalize();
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
    /* Open MPI may yield the core in a poll. A polling thread that yields to a busy worker would
     * not get the core back for milliseconds. */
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
    const char *obstacle = tg_polling_start();
    if (!obstacle) obstacle = start_mpi();
    if (obstacle) return obstacle;
    duplicate_world(&connection.control);
    duplicate_world(&connection.chunks);
    MPI_Comm_rank(connection.control, rank);
    MPI_Comm_size(connection.control, count);
    for (int n = 0; n < TG_MOST_NEIGHBOURS; n++)
        connection.outgoing[n] = connection.incoming[n] = (heartbeat_channel){0};
    return NULL;
}

/* The barrier keeps each rank polling until what it has sent has arrived. */
static void leave(void) {
    MPI_Request request;
    MPI_Ibarrier(connection.control, &request);
    tg_wait_for_request(&request);
    MPI_Comm_free(&connection.chunks);
    MPI_Comm_free(&connection.control);
}

static int next_part(int64_t bytes, int64_t done) {
    return (int)(bytes - done < TG_MOST_CHUNK_BYTES ? bytes - done : TG_MOST_CHUNK_BYTES);
}

static void send_to(tg_channel channel, const void *data, int64_t bytes, int to) {
    for (int64_t done = 0; done < bytes; done += TG_MOST_CHUNK_BYTES) {
        MPI_Request request;
        MPI_Isend((const char *)data + done, next_part(bytes, done), MPI_BYTE, to, (int)channel,
                  connection.control, &request);
        tg_wait_for_request(&request);
    }
}

static void receive_from(tg_channel channel, void *data, int64_t bytes, int from) {
    for (int64_t done = 0; done < bytes; done += TG_MOST_CHUNK_BYTES) {
        MPI_Request request;
        MPI_Irecv((char *)data + done, next_part(bytes, done), MPI_BYTE, from, (int)channel,
                  connection.control, &request);
        tg_wait_for_request(&request);
    }
}

static bool has_arrived(heartbeat_channel *self) {
    int is_done = 0;
    if (self->is_under_way) MPI_Test(&self->request, &is_done, MPI_STATUS_IGNORE);
    if (is_done) self->is_under_way = false;
    return is_done;
}

/* The sends are synchronous, so that none pile up for a rank that has stopped. */
static tg_contact exchange_heartbeats(int nth, int peer, const tg_heartbeat *own,
                                      tg_heartbeat *heard) {
    heartbeat_channel *in = &connection.incoming[nth], *out = &connection.outgoing[nth];
    bool is_in_contact = has_arrived(in);
    if (is_in_contact) *heard = in->beat;
    if (!in->is_under_way && !tg_is_last(heard)) {
        in->is_under_way = true;
        MPI_Irecv(&in->beat, sizeof in->beat, MPI_BYTE, peer, HEARTBEAT_TAG, connection.control,
                  &in->request);
    }
    is_in_contact |= has_arrived(out) && tg_is_last(heard);
    if (!out->is_under_way && !tg_is_last(&out->beat)) {
        *out = (heartbeat_channel){.beat = *own, .is_under_way = true};
        MPI_Issend(&out->beat, sizeof *own, MPI_BYTE, peer, HEARTBEAT_TAG, connection.control,
                   &out->request);
    }
    if (!in->is_under_way && !out->is_under_way) return TG_HAVE_PARTED;
    return is_in_contact ? TG_IN_CONTACT : TG_NO_CONTACT;
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static void start_chunks(void) {
    /* StarPU-MPI's thread then inherits the caller's cores, which are this rank's. */
    setenv("STARPU_MPI_NOBIND", "1", 0);
    /* Every chunk is in host memory, so MPI need not be able to reach a GPU's. */
    setenv("STARPU_MPI_GPUDIRECT", "0", 1);
    /* This lifts the cap on sends under way. Sends to a rank that is not listening yet could fill
     * the cap, and hold up the very message for which that rank is waiting. */
    setenv("STARPU_MPI_NDETACHED_SEND", "0", 1);
    /* StarPU-MPI listens on MPI_COMM_WORLD too, where the program may have messages of its own. */
    starpu_mpi_set_communication_tag(UNUSUAL_TAG);
    starpu_mpi_init_comm(NULL, NULL, 0, connection.chunks);
}

/* Registers a StarPU handle for just the chunk's bytes, since a tile's own handle covers its whole
 * block, which is larger than its content. */
static void post(const tg_message_chunk *chunk) {
    /* Stands in for the data of a chunk whose memory could not be allocated. */
    static char nowhere[TG_MOST_CHUNK_BYTES];
    starpu_data_handle_t handle;
    starpu_variable_data_register(&handle, STARPU_MAIN_RAM,
                                  (uintptr_t)(chunk->data ? chunk->data : nowhere),
                                  (size_t)chunk->bytes);
    if (!chunk->is_outgoing)
        starpu_mpi_irecv_detached(handle, chunk->peer, chunk->tag, connection.chunks,
                                  chunk->delivered, chunk->context);
    else if (chunk->bytes > MOST_EAGER_BYTES)
        starpu_mpi_issend_detached_prio(handle, chunk->peer, chunk->tag, chunk->priority,
                                        connection.chunks, chunk->delivered, chunk->context);
    else
        starpu_mpi_isend_detached_prio(handle, chunk->peer, chunk->tag, chunk->priority,
                                       connection.chunks, chunk->delivered, chunk->context);
    tg_wake_poller();
    starpu_data_unregister_submit(handle);
}

static void stop_chunks(void) {
    starpu_mpi_shutdown_comm(connection.chunks);
}

__attribute__((visibility("default"))) const tg_transport tg_mpi_transport = {
    .join = join,
    .leave = leave,
    .send = send_to,
    .receive = receive_from,
    .exchange_heartbeats = exchange_heartbeats,
    .start_chunks = start_chunks,
    .post = post,
    .stop_chunks = stop_chunks,
};
