/* Finds the tile that a content (runtime/platform/journal.h) stands for, among the latest replays.
 * Tiles are numbered on through the trace's plans, and every rank numbers them alike. All these
 * calls need the graph lock. */
#ifndef TG_SCHEDULER_TRACE_CONTENTS_H
#define TG_SCHEDULER_TRACE_CONTENTS_H

#include "runtime/exec/replay.h"
#include "runtime/memory/pool.h"
#include "runtime/platform/journal.h"
#include "scheduler/trace/plan_tiles.h"

enum { TG_REMEMBERED_REPLAYS = 16 };

typedef struct {
    struct tg_numbered_tiles *tiles; /* shared by the replays of one plan; NULL in an empty place */
    int64_t first_task;
    bool has_traced_tasks;
} tg_remembered_replay;

/* Zeroed, it is empty. */
typedef struct {
    tg_remembered_replay replays[TG_REMEMBERED_REPLAYS];
    int64_t replay_count;
    int64_t tile_count;
} tg_contents;

/* Remembers a replay whose tasks are about to be submitted, and gives a content to each of its
 * inputs that has none among the remembered replays. `buffers` has each slot's. False if memory has
 * run out. */
bool tg_contents_add(tg_contents *contents, const tg_replay *replay, const tg_graph *graph,
                     tg_buffer *const *buffers);

typedef struct {
    const tg_plan_tile *tile; /* NULL if the content is not known, and then nothing else is set */
    int64_t id;
    int64_t writer;    /* a task of the trace, or -1 */
    bool *is_declared; /* for the caller to note that the trace has the tile's event */
} tg_known_content;

tg_known_content tg_look_up_content(const tg_contents *contents, tg_content content);

void tg_contents_free(tg_contents *contents);

#endif
