/* Turns finished replays and the journal's entries into the events of a trace file. */
#ifndef TG_SCHEDULER_TRACE_EVENTS_H
#define TG_SCHEDULER_TRACE_EVENTS_H

#include "runtime/exec/ranks/group.h"
#include "runtime/exec/replay.h"
#include "scheduler/trace/contents.h"
#include "scheduler/trace/dependencies.h"
#include "scheduler/trace/json_file.h"

#include <starpu.h>

enum { TG_REMEMBERED_PLANS = 16 };

/* A rank's links are numbered: first one for each pair of its own memories, and then one from
 * its host to each rank's host. */
enum {
    TG_INNER_LINKS = STARPU_MAXNODES * STARPU_MAXNODES,
    TG_LINKS_PER_RANK = TG_INNER_LINKS + TG_MAX_RANKS
};

/* What is the same in every replay of a plan, formatted once. */
typedef struct {
    tg_plan *plan; /* held */
    tg_text_buffer text;
    size_t *bounds; /* of each task's part of the text */
} tg_plan_text;

/* It is ready for use once it has been zeroed and its file opened. */
typedef struct {
    tg_trace_file file;
    tg_text_buffer event;
    tg_access_history history;
    tg_contents contents;
    int64_t replay_count;
    int64_t first_tasks[TG_MAX_REPLAYS_IN_FLIGHT]; /* the id of each recent replay's first task */
    tg_plan_text plans[TG_REMEMBERED_PLANS];
    int64_t plan_count;
    int64_t kernel_list_count;
    int thread_count;
    bool has_allocator_track[STARPU_NMAXWORKERS + 1]; /* the first is for all other threads */
    double clock_shift;                               /* from this rank's times to the trace's */

    /* The end of the last transfer on each link, in nanoseconds, or 0 before the first. */
    int64_t link_free_at[TG_LINKS_PER_RANK];
} tg_event_writer;

/* Writes an event for each task of a finished replay. This and the calls below need the graph
 * lock. */
void tg_write_tasks(tg_event_writer *writer, tg_replay *replay);

/* Writes the journal's entries. Transfers that have not ended stay in the journal, unless it has
 * been closed. */
void tg_write_journal(tg_event_writer *writer);

void tg_event_writer_free(tg_event_writer *writer);

#endif
