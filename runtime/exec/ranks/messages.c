#include "runtime/exec/ranks/messages.h"

#include "runtime/exec/ranks/heartbeat.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/platform/journal.h"
#include "runtime/platform/wait.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* StarPU-MPI keeps a record of every tag for ever, so tags must be reused. They form a few series:
 * the nth chunk between two ranks has the tag n * SERIES_COUNT + its series. Replay r uses series r
 * % TG_MAX_REPLAYS_IN_FLIGHT. That is safe because a rank enters the consistency check of a replay
 * only after it has finished the replay that last used the same series. Reads have a series of
 * their own, and each read ends before the next begins. */
enum { READ_SERIES = TG_MAX_REPLAYS_IN_FLIGHT, SERIES_COUNT };

typedef struct {
    tg_messages *messages;
    starpu_data_handle_t handle;
    int64_t bytes;
    tg_content
        content; /* a buffer that must be sent was written by a task, and has this identity */
    int peer;
    bool is_outgoing;
    int task;
    int priority;
    int64_t first_tag;
    atomic_llong chunks_left;
    double ready;
} message;

struct tg_messages {
    TG_ARRAY(message) list;
    size_t posted;
    TG_ARRAY(starpu_data_handle_t) abandoned;
    tg_replay *replay;
    atomic_size_t users;   /* the caller, and each message under way */
    int64_t chunks_with[]; /* each rank, in both directions, which each end counts alike */
};

static struct {
    bool is_started;
    int64_t bytes_sent;
    _Atomic double last_sent_at[TG_MAX_RANKS];
    atomic_int under_way;
} traffic;

void tg_messages_start(void) {
    traffic.bytes_sent = 0;
    if (!tg_peers) return;
    for (int r = 0; r < tg_rank_count(); r++) traffic.last_sent_at[r] = 0;
    tg_peers->start_chunks();
    traffic.is_started = true;
}

void tg_messages_stop(void) {
    if (!traffic.is_started) return;
    while (traffic.under_way > 0) tg_yield();
    tg_peers->stop_chunks();
    traffic.is_started = false;
}

int64_t tg_bytes_sent(void) {
    return traffic.bytes_sent;
}

tg_messages *tg_messages_new(void) {
    tg_messages *messages =
        calloc(1, sizeof *messages + (size_t)tg_rank_count() * sizeof *messages->chunks_with);
    if (messages)
        messages->users = 1;
    else
        tg_raise_out_of_memory();
    return messages;
}

void tg_messages_discard(tg_messages *messages) {
    if (!messages || --messages->users > 0) return;
    free(messages->list.items);
    free(messages->abandoned.items);
    free(messages);
}

bool tg_messages_add(tg_messages *messages, const tg_buffer *buffer, tg_location *location, int to,
                     int task) {
    if (tg_is_held_by(location, to)) return true;
    tg_set_bit(location->holders, to);
    int from = location->writer;
    bool is_outgoing = from == tg_this_rank();
    if (!is_outgoing && to != tg_this_rank()) return true;
    return TG_PUSH(messages->list, ((message){.messages = messages,
                                              .handle = buffer->handle,
                                              .bytes = location->bytes,
                                              .content = location->identity,
                                              .peer = is_outgoing ? to : from,
                                              .is_outgoing = is_outgoing,
                                              .task = task}));
}

bool tg_messages_abandon(tg_messages *messages, const tg_buffer *buffer) {
    return TG_PUSH(messages->abandoned, buffer->handle);
}

void tg_messages_join_replay(tg_messages *messages, tg_replay *replay) {
    messages->replay = replay;
    replay->unfinished += (int)messages->list.count;
}

/* Messages to one rank share a link, so each gets the time since the one before it ended. */
static void note_in_journal(const message *sent) {
    double now = tg_now();
    double link_free_at = atomic_exchange(&traffic.last_sent_at[sent->peer], now);
    tg_journal_add((tg_entry){.kind = TG_ENTRY_MESSAGE,
                              .start.time = fmax(sent->ready, link_free_at),
                              .end.time = now,
                              .to = (unsigned)sent->peer,
                              .amount = sent->bytes,
                              .content = tg_content_in(sent->handle)});
}

static void chunk_delivered(void *argument) {
    message *self = argument;
    if (--self->chunks_left > 0) return;
    if (self->is_outgoing && tg_journal_is_open()) note_in_journal(self);
    tg_watch_messages(self->peer, -1);
    starpu_data_release(self->handle);
    tg_replay *replay = self->messages->replay;
    tg_messages_discard(self->messages);
    if (replay) tg_note_progress(replay);
    traffic.under_way--;
}

static int64_t chunks_of(const message *self) {
    return tg_ceil_div(self->bytes, TG_MOST_CHUNK_BYTES);
}

/* StarPU calls this once the tile is in the host's memory, and the earlier tasks that use it have
 * ended. */
static void tile_acquired(void *argument) {
    message *self = argument;
    self->ready = tg_now();
    if (!self->is_outgoing && tg_journal_is_open()) tg_set_content(self->handle, self->content);
    tg_note_host_waiting(-1);
    tg_watch_messages(self->peer, +1);
    char *data = tg_host_replica(self->handle)->data;
    tg_message_chunk chunk = {.peer = self->peer,
                              .is_outgoing = self->is_outgoing,
                              .tag = self->first_tag,
                              .priority = self->priority,
                              .delivered = chunk_delivered,
                              .context = self};
    /* The message may be gone once its last chunk is posted. */
    for (int64_t at = 0, end = self->bytes; at < end;
         at += chunk.bytes, chunk.tag += SERIES_COUNT) {
        chunk.data = data ? data + at : NULL;
        chunk.bytes = tg_min64(end - at, TG_MOST_CHUNK_BYTES);
        tg_peers->post(&chunk);
    }
}

void tg_messages_post_until(tg_messages *messages, int task, int priority) {
    for (; messages && messages->posted < messages->list.count; messages->posted++) {
        message *next = &messages->list.items[messages->posted];
        if (next->task > task) return;
        next->priority = priority;
        next->chunks_left = chunks_of(next);
        next->first_tag =
            messages->chunks_with[next->peer] * SERIES_COUNT +
            (messages->replay ? messages->replay->number % TG_MAX_REPLAYS_IN_FLIGHT : READ_SERIES);
        messages->chunks_with[next->peer] += chunks_of(next);
        if (next->is_outgoing) traffic.bytes_sent += next->bytes;
        traffic.under_way++;
        messages->users++;
        tg_note_host_waiting(+1);
        starpu_data_acquire_cb(next->handle, next->is_outgoing ? STARPU_R : STARPU_W, tile_acquired,
                               next);
    }
}

void tg_messages_post_all(tg_messages *messages) {
    tg_messages_post_until(messages, INT_MAX, INT_MAX);
    for (size_t a = 0; messages && a < messages->abandoned.count; a++)
        starpu_data_invalidate_submit(messages->abandoned.items[a]);
    tg_messages_discard(messages);
}
