#include "runtime/exec/ranks/heartbeat.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "runtime/exec/ranks/relay.h"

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

    char hosts[TG_MAX_RANKS][HOST_NAME_MAX + 1];
    atomic_int known_hosts;
} watch;

void tg_watch_ranks(tg_rank_watcher function, void *context) {
    watch.watcher = function;
    watch.watchers_context = context;
}

void tg_watch_add_host(const char *host) {
    snprintf(watch.hosts[watch.known_hosts], sizeof *watch.hosts, "%s", host);
    watch.known_hosts++;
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
    const char *host = rank >= 0 && rank < watch.known_hosts ? watch.hosts[rank] : "";
    watch.watcher(&(tg_rank_wait){cause, rank, host, (double)beats / BEATS_PER_SECOND},
                  watch.watchers_context);
}

/* The rank that this one waits for, or -1. */
static int awaited_rank(const tg_heartbeat *all, int64_t checks) {
    if (checks == TG_ALL_CHECKS || watch.is_in_check)
        return all->checks < checks ? all->slowest : -1;
    for (int r = 0; r < tg_rank_count(); r++)
        if (watch.messages[r] > 0) return r;
    return -1;
}

/* A silent rank holds up all the others, so it is the one to name. */
static void tell_of_longest_wait(const tg_heartbeat *all, int64_t checks) {
    int64_t idle = ++watch.idle_beats;
    if (all->silent_beats >= BEATS_PER_SECOND) {
        tell(TG_RANK_IS_SILENT, all->silent, all->silent_beats);
    } else if (idle >= BEATS_PER_SECOND) {
        int awaited = awaited_rank(all, checks);
        if (awaited >= 0) tell(TG_RANK_IS_BUSY, awaited, idle);
    }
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
    tg_relay relay = tg_relay_for(*tg_own_tree());
    tg_heartbeat before = {0};
    for (long slept = 0;;) {
        int64_t checks = watch.is_stopping ? TG_ALL_CHECKS : watch.checks;
        if (!tg_relay_exchange(&relay, transport, checks)) return;
        long length = checks == TG_ALL_CHECKS ? PARTING_NANOSECONDS : BEAT_NANOSECONDS;
        if (nap(length)) slept += length;
        if (slept < BEAT_NANOSECONDS) continue;
        slept = 0;
        tg_heartbeat all = tg_relay_beat(&relay, checks);
        /* News from afar does not come with every beat, but a wait that goes on must grow. */
        if (all.silent_beats >= BEATS_PER_SECOND && all.silent == before.silent &&
            all.silent_beats <= before.silent_beats)
            all.silent_beats = before.silent_beats + 1;
        before = all;
        tell_of_longest_wait(&all, checks);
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
    watch.known_hosts = 0;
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
