/* The journal has the events that a trace needs besides the tasks: the work of the submitting
 * threads, transfers and allocations. It is open while a trace is being written. Any thread may add
 * to it, and while it is closed that costs one load. */
#ifndef TG_RUNTIME_PLATFORM_JOURNAL_H
#define TG_RUNTIME_PLATFORM_JOURNAL_H

#include "runtime/base/array.h"
#include "runtime/platform/gpu/clock.h"

#include <stdint.h>

typedef enum {
    TG_RECORDING, /* and whatever else the program does between calls that realize or wait */
    TG_CAPTURING,
    TG_PLANNING,
    TG_SUBMITTING,
    TG_WAITING,
    TG_TRACING
} tg_activity;

typedef enum {
    TG_ENTRY_ACTIVITY,
    TG_ENTRY_STEP,
    TG_ENTRY_TRANSFER,
    TG_ENTRY_MEMORY,
    TG_ENTRY_ALLOCATION,
    TG_ENTRY_MESSAGE
} tg_entry_kind;

/* One of a task's accesses to its buffers. The task is counted in the order of submission. */
typedef struct {
    int64_t task;
    int index;
    bool writes;
} tg_access;

/* What a buffer holds, so that a trace can name the tile of a transfer: the access that wrote it
 * or, for an input, one that reads it. It is the same number on every rank. */
typedef uint64_t tg_content;
enum { TG_NO_CONTENT = 0, TG_ACCESS_BITS = 22 };

static inline tg_content tg_content_of(tg_access access) {
    return ((tg_content)(access.task + 1) << TG_ACCESS_BITS | (tg_content)access.index) << 1 |
           access.writes;
}

/* The task of TG_NO_CONTENT is -1. */
static inline tg_access tg_access_of(tg_content content) {
    return (tg_access){(int64_t)(content >> 1 >> TG_ACCESS_BITS) - 1,
                       (int)(content >> 1 & ((1U << TG_ACCESS_BITS) - 1)), content & 1};
}

typedef struct {
    tg_entry_kind kind;
    tg_stamp start;
    tg_stamp end; /* of an activity, a transfer or an allocation */
    tg_activity activity;
    int thread;     /* of an activity or a step; numbered from 0 as they first add to the journal */
    int worker;     /* that made an allocation, or -1 for any other thread */
    unsigned from;  /* StarPU's memory nodes */
    unsigned to;    /* also the one whose allocated bytes have changed, or a message's rank */
    int64_t amount; /* bytes, or a step's number */
    tg_content content; /* of a transfer or a message */
} tg_entry;

typedef TG_ARRAY(tg_entry) tg_entries;

void tg_journal_open(void);
bool tg_journal_is_open(void);

/* Returns how many entries were dropped because too many were waiting to be taken. */
int64_t tg_journal_close(void);

void tg_journal_add(tg_entry entry);

/* The caller frees the items. */
tg_entries tg_journal_take(void);

/* Marks the beginning of the training step with this number. */
void tg_journal_step(int64_t step);

/* Ends the calling thread's activity, which it returns, and begins another. */
tg_activity tg_switch_activity(tg_activity next);

/* Counts memory of a StarPU node as allocated or, if `bytes` is negative, as freed. */
void tg_count_allocation(unsigned node, int64_t bytes);

/* Notes that the calling thread has spent the time from `start` until now in the system's
 * allocator, which gave it `bytes` on a StarPU node or, if they are negative, took them back. */
void tg_journal_allocation(unsigned node, int64_t bytes, double start);

#endif
