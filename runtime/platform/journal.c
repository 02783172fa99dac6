#include "runtime/platform/journal.h"

#include "runtime/platform/wait.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 64, MOST_ENTRIES = 1 << 18 };

static struct {
    pthread_mutex_t lock;
    atomic_int opening; /* which one this is, from 1; 0 while it is closed */
    int openings;
    atomic_int thread_count;
    tg_entries entries;
    int64_t dropped;
    _Atomic int64_t allocated[STARPU_MAXNODES]; /* bytes; counted while it is closed too */
} journal = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct {
    tg_activity activity;
    int opening; /* the journal's `opening` when the fields below were set */
    int number;
    double since;
} this_thread;

bool tg_journal_is_open(void) {
    return atomic_load_explicit(&journal.opening, memory_order_relaxed) != 0;
}

void tg_journal_open(void) {
    pthread_mutex_lock(&journal.lock);
    journal.dropped = 0;
    journal.thread_count = 0;
    journal.opening = ++journal.openings;
    pthread_mutex_unlock(&journal.lock);
    for (unsigned node = 0; node < starpu_memory_nodes_get_count(); node++)
        tg_count_allocation(node, 0);
    tg_switch_activity(this_thread.activity);
}

int64_t tg_journal_close(void) {
    pthread_mutex_lock(&journal.lock);
    journal.opening = 0;
    int64_t dropped = journal.dropped;
    pthread_mutex_unlock(&journal.lock);
    return dropped;
}

/* Not TG_PUSH, since a worker has no scope to raise an error in. */
static bool make_room(tg_entries *entries) {
    if (entries->count < entries->capacity) return true;
    size_t capacity = entries->capacity ? 2 * entries->capacity : FIRST_CAPACITY;
    tg_entry *items =
        capacity <= MOST_ENTRIES ? realloc(entries->items, capacity * sizeof *items) : NULL;
    if (items) *entries = (tg_entries){items, entries->count, capacity};
    return items != NULL;
}

void tg_journal_add(tg_entry entry) {
    pthread_mutex_lock(&journal.lock);
    bool is_kept = journal.opening && make_room(&journal.entries);
    if (is_kept) journal.entries.items[journal.entries.count++] = entry;
    journal.dropped += !is_kept;
    pthread_mutex_unlock(&journal.lock);
    if (is_kept) return;
    tg_stamp_drop(&entry.start);
    tg_stamp_drop(&entry.end);
}

tg_entries tg_journal_take(void) {
    pthread_mutex_lock(&journal.lock);
    tg_entries taken = journal.entries;
    journal.entries = (tg_entries){0};
    pthread_mutex_unlock(&journal.lock);
    return taken;
}

tg_activity tg_switch_activity(tg_activity next) {
    tg_activity ended = this_thread.activity;
    this_thread.activity = next;
    if (!tg_journal_is_open()) return ended;
    double now = tg_now();
    if (this_thread.opening == journal.opening) {
        tg_journal_add((tg_entry){.kind = TG_ENTRY_ACTIVITY,
                                  .start.time = this_thread.since,
                                  .end.time = now,
                                  .activity = ended,
                                  .thread = this_thread.number});
    } else {
        this_thread.opening = journal.opening;
        this_thread.number = journal.thread_count++;
    }
    this_thread.since = now;
    return ended;
}

void tg_journal_step(int64_t step) {
    if (!tg_journal_is_open()) return;
    tg_switch_activity(this_thread.activity);
    tg_journal_add((tg_entry){.kind = TG_ENTRY_STEP,
                              .start.time = this_thread.since,
                              .thread = this_thread.number,
                              .amount = step});
}

void tg_count_allocation(unsigned node, int64_t bytes) {
    int64_t total = atomic_fetch_add(&journal.allocated[node], bytes) + bytes;
    if (tg_journal_is_open())
        tg_journal_add((tg_entry){
            .kind = TG_ENTRY_MEMORY, .start.time = tg_now(), .to = node, .amount = total});
}

void tg_journal_allocation(unsigned node, int64_t bytes, double start) {
    if (!tg_journal_is_open()) return;
    double now = tg_now();
    if (now > start)
        tg_journal_add((tg_entry){.kind = TG_ENTRY_ALLOCATION,
                                  .start.time = start,
                                  .end.time = now,
                                  .worker = starpu_worker_get_id(),
                                  .to = node,
                                  .amount = bytes});
}
