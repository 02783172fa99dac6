#include "runtime/exec/ranks/messages.h"

#include "runtime/exec/ranks/heartbeat.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/platform/journal.h"
#include "runtime/platform/wait.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* StarPU-MPI keeps a record of every tag for ever, so tags must come round again. When the ranks
 * meet for a run, they have all finished the one whose series it takes; a read ends before the
 * next. */
enum { READ_SERIES = TG_MAX_RUNS_IN_FLIGHT, SERIES_COUNT };

typedef struct {
    tg_mail *mail;
    starpu_data_handle_t handle;
    int64_t bytes;
    int peer;
    bool is_outgoing;
    int task;
    int priority;
    int64_t first_tag;
    atomic_llong parcels_left;
    double ready;
} message;

struct tg_mail {
    TG_ARRAY(message) messages;
    size_t posted;
    int64_t parcels_with[TG_MAX_RANKS]; /* in both directions, which each end counts alike */
    TG_ARRAY(starpu_data_handle_t) abandoned;
    tg_run *run;
    atomic_size_t users; /* the caller, and each message under way */
};

static struct {
    bool is_started;
    int64_t bytes_sent;
    _Atomic double last_sent_at[TG_MAX_RANKS];
    atomic_int under_way;
} post_office;

void tg_mail_start(void) {
    post_office.bytes_sent = 0;
    if (!tg_peers) return;
    for (int r = 0; r < TG_MAX_RANKS; r++) post_office.last_sent_at[r] = 0;
    tg_redirect_imports("libstarpumpi", tg_peers->starpu_imports, tg_peers->starpu_import_count);
    tg_peers->start_parcels();
    post_office.is_started = true;
}

void tg_mail_stop(void) {
    if (!post_office.is_started) return;
    while (post_office.under_way > 0) tg_yield();
    tg_peers->stop_parcels();
    post_office.is_started = false;
}

int64_t tg_bytes_sent(void) {
    return post_office.bytes_sent;
}

tg_mail *tg_mail_new(void) {
    tg_mail *mail = calloc(1, sizeof *mail);
    if (mail)
        mail->users = 1;
    else
        tg_raise_out_of_memory();
    return mail;
}

void tg_mail_discard(tg_mail *mail) {
    if (!mail || --mail->users > 0) return;
    free(mail->messages.items);
    free(mail->abandoned.items);
    free(mail);
}

bool tg_mail_add(tg_mail *mail, const tg_buffer *buffer, tg_custody *where, int to, int task) {
    if (where->holders & tg_rank_bit(to)) return true;
    where->holders |= tg_rank_bit(to);
    int from = where->writer;
    bool is_outgoing = from == tg_this_rank();
    if (!is_outgoing && to != tg_this_rank()) return true;
    return TG_PUSH(mail->messages, ((message){.mail = mail,
                                              .handle = buffer->handle,
                                              .bytes = where->bytes,
                                              .peer = is_outgoing ? to : from,
                                              .is_outgoing = is_outgoing,
                                              .task = task}));
}

bool tg_mail_abandon(tg_mail *mail, const tg_buffer *buffer) {
    return TG_PUSH(mail->abandoned, buffer->handle);
}

void tg_mail_join_run(tg_mail *mail, tg_run *run) {
    mail->run = run;
    run->unfinished += (int)mail->messages.count;
}

/* Messages to one rank share a link, so each gets the time since the one before it ended. */
static void note_in_journal(const message *sent) {
    double now = tg_now();
    double link_free_at = atomic_exchange(&post_office.last_sent_at[sent->peer], now);
    tg_journal_add((tg_entry){.kind = TG_ENTRY_MESSAGE,
                              .start.time = fmax(sent->ready, link_free_at),
                              .end.time = now,
                              .to = (unsigned)sent->peer,
                              .amount = sent->bytes});
}

static void parcel_delivered(void *argument) {
    message *self = argument;
    if (--self->parcels_left > 0) return;
    if (self->is_outgoing && tg_journal_is_open()) note_in_journal(self);
    tg_watch_messages(self->peer, -1);
    starpu_data_release(self->handle);
    tg_run *run = self->mail->run;
    tg_mail_discard(self->mail);
    if (run) tg_note_progress(run);
    post_office.under_way--;
}

static int64_t parcels_of(const message *self) {
    return tg_ceil_div(self->bytes, TG_MOST_PARCEL_BYTES);
}

/* The tile is in the host's memory, and no task is in the way. */
static void tile_acquired(void *argument) {
    message *self = argument;
    self->ready = tg_now();
    tg_note_host_waiting(-1);
    tg_watch_messages(self->peer, +1);
    char *data = tg_host_replica(self->handle)->data;
    tg_parcel parcel = {.peer = self->peer,
                        .is_outgoing = self->is_outgoing,
                        .tag = self->first_tag,
                        .priority = self->priority,
                        .delivered = parcel_delivered,
                        .context = self};
    /* The message may be gone once its last parcel is posted. */
    for (int64_t at = 0, end = self->bytes; at < end;
         at += parcel.bytes, parcel.tag += SERIES_COUNT) {
        parcel.data = data ? data + at : NULL;
        parcel.bytes = tg_min64(end - at, TG_MOST_PARCEL_BYTES);
        tg_peers->post(&parcel);
    }
}

void tg_mail_post_until(tg_mail *mail, int task, int priority) {
    for (; mail && mail->posted < mail->messages.count; mail->posted++) {
        message *next = &mail->messages.items[mail->posted];
        if (next->task > task) return;
        next->priority = priority;
        next->parcels_left = parcels_of(next);
        next->first_tag = mail->parcels_with[next->peer] * SERIES_COUNT +
                          (mail->run ? mail->run->number % TG_MAX_RUNS_IN_FLIGHT : READ_SERIES);
        mail->parcels_with[next->peer] += parcels_of(next);
        if (next->is_outgoing) post_office.bytes_sent += next->bytes;
        post_office.under_way++;
        mail->users++;
        tg_note_host_waiting(+1);
        starpu_data_acquire_cb(next->handle, next->is_outgoing ? STARPU_R : STARPU_W, tile_acquired,
                               next);
    }
}

void tg_mail_post_all(tg_mail *mail) {
    tg_mail_post_until(mail, INT_MAX, INT_MAX);
    for (size_t a = 0; mail && a < mail->abandoned.count; a++)
        starpu_data_invalidate_submit(mail->abandoned.items[a]);
    tg_mail_discard(mail);
}
