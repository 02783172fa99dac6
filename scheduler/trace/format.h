/* What the writer and the reader of traces agree on. docs/traces.md has the whole format. */
#ifndef TG_SCHEDULER_TRACE_FORMAT_H
#define TG_SCHEDULER_TRACE_FORMAT_H

#include "runtime/platform/journal.h"

#define TG_TRACE_FORMAT "tilegrad-trace"
#define TG_TRACE_VERSION 1

/* Chrome's "processes", which Perfetto shows as groups of tracks. */
enum { TG_WORKER_TRACKS = 1, TG_HOST_TRACKS, TG_LINK_TRACKS, TG_MEMORY_TRACKS };

/* No two kinds of track share a number. Perfetto would merge tracks with the same thread number,
 * and would take a thread that has a process's number for that process's main thread. */
enum { TG_FIRST_WORKER_TRACK = 1000, TG_FIRST_HOST_TRACK = 100000 };

/* The links come last, since there is one for each pair of ranks. */
enum { TG_FIRST_ALLOCATOR_TRACK = 1000000, TG_FIRST_LINK_TRACK = 10000000 };

enum { TG_ACTIVITY_COUNT = TG_TRACING + 1 };

static inline const char *tg_activity_name(tg_activity activity) {
    static const char *const names[TG_ACTIVITY_COUNT] = {
        [TG_RECORDING] = "record",  [TG_CAPTURING] = "capture", [TG_PLANNING] = "plan",
        [TG_SUBMITTING] = "submit", [TG_WAITING] = "wait",      [TG_TRACING] = "trace"};
    return names[activity];
}

#endif
