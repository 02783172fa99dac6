#include "runtime/exec/ranks/heartbeat.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "runtime/base/bits.h"

/* Waits are counted in beats, and not by the clock. So the time for which a scheduler suspends the
 * whole job does not count as waiting. */
enum { BEATS_PER_SECOND = 4, BEAT_NANOSECONDS = 1000000000 / BEATS_PER_SECOND };
enum { PARTING_NANOSECONDS = 1000000 };

static struct {
    tg_rank_watcher watcher; /* from tg_watch_ranks; it outlives a tg_shutdown */
    void *watchers_context;

    pthread_t thread;
    sem_t wake;
    const tg_transport *_Atomic transport;
    atomic_bool is_stopping;
    atomic_llong checks; /* that this rank has entered */
    atomic_bool is_in_check;
    atomic_int messages[TG_MAX_RANKS];
    atomic_llong idle_beats; /* since a consistency check or a message began or ended */

    tg_heartbeat heard[TG_MAX_RANKS];
    int64_t silent_beats[TG_MAX_RANKS];
} watch;

void tg_watch_ranks(tg_rank_watcher function, void *context) {
    watch.watcher = function;
    watch.watchers_context = context;
}

void tg_watch_check(bool enters) {
    watch.idle_beats = 0;
    watch.checks += enters;
    watch.is_in_check = enters;
}

void tg_watch_messages(int peer, int change) {
    watch.idle_beats = 0;
    watch.messages[peer] += change;
}

static void tell(tg_rank_wait_cause cause, int rank, int64_t beats) {
    if (!watch.watcher || beats < BEATS_PER_SECOND) return;
    const char *host = rank < 0 ? "" : watch.heard[rank].host;
    watch.watcher(&(tg_rank_wait){cause, rank, host, (double)beats / BEATS_PER_SECOND},
                  watch.watchers_context);
}

static bool is_awaited(int rank) {
    if (watch.is_stopping) return !watch.heard[rank].is_last;
    return watch.is_in_check ? watch.heard[rank].checks < watch.checks : watch.messages[rank] > 0;
}

/* A silent rank holds up all the others, so it is the one to name. */
static void tell_of_longest_wait(void) {
    int silent = -1, awaited = -1;
    int64_t longest = BEATS_PER_SECOND - 1;
    for (int r = tg_rank_count() - 1; r >= 0; r--) {
        if (r == tg_this_rank() || watch.heard[r].is_last) continue;
        if (is_awaited(r)) awaited = r;
        if (++watch.silent_beats[r] <= longest) continue;
        longest = watch.silent_beats[r];
        silent = r;
    }
    int64_t idle = ++watch.idle_beats;
    if (silent >= 0)
        tell(TG_RANK_IS_SILENT, silent, longest);
    else if (awaited >= 0)
        tell(TG_RANK_IS_BUSY, awaited, idle);
}

/* False if it was woken early. */
static bool nap(long nanoseconds) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    nanoseconds += until.tv_nsec;
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return sem_clockwait(&watch.wake, CLOCK_MONOTONIC, &until) != 0;
}

static void exchange_heartbeats(const tg_transport *transport) {
    tg_heartbeat own = {0};
    gethostname(own.host, sizeof own.host - 1);
    for (long slept = 0;;) {
        own.checks = watch.checks;
        own.is_last = watch.is_stopping;
        uint64_t senders[TG_MAX_RANKS / 64] = {0};
        if (!transport->exchange_heartbeats(&own, watch.heard, senders)) return;
        for (int r = 0; r < tg_rank_count(); r++)
            if (tg_has_bit(senders, r)) watch.silent_beats[r] = 0;
        long length = own.is_last ? PARTING_NANOSECONDS : BEAT_NANOSECONDS;
        if (nap(length)) slept += length;
        if (slept < BEAT_NANOSECONDS) continue;
        slept = 0;
        tell_of_longest_wait();
    }
}

static void *keep_watch(void *unused) {
    for (int64_t beats = 0; !watch.is_stopping && !watch.transport;)
        if (nap(BEAT_NANOSECONDS)) tell(TG_RANK_HAS_NOT_JOINED, -1, ++beats);
    if (watch.transport) exchange_heartbeats(watch.transport);
    return unused;
}

bool tg_watch_start(void) {
    watch.transport = NULL;
    watch.is_stopping = false;
    watch.checks = 0;
    for (int r = 0; r < TG_MAX_RANKS; r++) {
        watch.heard[r] = (tg_heartbeat){0};
        watch.silent_beats[r] = 0;
    }
    sem_init(&watch.wake, 0, 0);
    return pthread_create(&watch.thread, NULL, keep_watch, NULL) == 0;
}

void tg_watch_over(const tg_transport *transport) {
    watch.transport = transport;
    sem_post(&watch.wake);
}

void tg_watch_stop(void) {
    watch.idle_beats = 0;
    watch.is_stopping = true;
    sem_post(&watch.wake);
    pthread_join(watch.thread, NULL);
    sem_destroy(&watch.wake);
}
