#include "scheduler/trace/contents.h"

#include "runtime/memory/tile_interface.h"

#include <stdlib.h>

/* An input gets a new content once its old one is this many replays back. It is more than can be in
 * flight, so that no weight loses the task that wrote it. It also leaves enough remembered replays
 * for the transfers that are still waiting in the journal. */
enum { RENEWED_AFTER = TG_REMEMBERED_REPLAYS / 2 };
_Static_assert(RENEWED_AFTER > 2 * TG_MAX_REPLAYS_IN_FLIGHT, "too few replays are remembered");

typedef struct tg_numbered_tiles {
    tg_plan *plan; /* held */
    int users;
    int64_t first_id;
    tg_plan_tiles found;
    bool *is_declared;
} numbered_tiles;

static void let_go(numbered_tiles *tiles) {
    if (!tiles || --tiles->users > 0) return;
    tg_plan_unref(tiles->plan);
    tg_plan_tiles_free(&tiles->found);
    free(tiles->is_declared);
    free(tiles);
}

static numbered_tiles *take_tiles_of(tg_contents *contents, tg_plan *plan, const tg_graph *graph) {
    for (int r = 0; r < TG_REMEMBERED_REPLAYS; r++) {
        numbered_tiles *known = contents->replays[r].tiles;
        if (!known || known->plan != plan) continue;
        known->users++;
        return known;
    }
    numbered_tiles *tiles = malloc(sizeof *tiles);
    if (!tiles) return NULL;
    *tiles = (numbered_tiles){.plan = plan, .users = 1, .first_id = contents->tile_count};
    plan->references++;
    if (tg_find_plan_tiles(plan, graph, &tiles->found))
        tiles->is_declared = calloc((size_t)tiles->found.count + 1, sizeof(bool));
    contents->tile_count += tiles->found.count;
    if (tiles->is_declared) return tiles;
    let_go(tiles);
    return NULL;
}

/* No task writes a buffer that the host fills, so an old content of one may be that of other data.
 */
static void name_inputs(const tg_replay *replay, tg_buffer *const *buffers, int64_t oldest_task) {
    const tg_plan *plan = replay->plan;
    for (int t = 0; t < plan->task_count; t++) {
        for (int a = 0; a < plan->tasks[t].access_count; a++) {
            int slot = plan->tasks[t].accesses[a].slot;
            if (plan->slots[slot].input < 0) continue;
            tg_renew_content(
                buffers[slot]->handle, tg_content_of((tg_access){replay->first_task + t, a, false}),
                buffers[slot]->device == TG_HOST_BUFFER ? replay->first_task : oldest_task);
        }
    }
}

bool tg_contents_add(tg_contents *contents, const tg_replay *replay, const tg_graph *graph,
                     tg_buffer *const *buffers) {
    numbered_tiles *tiles = take_tiles_of(contents, replay->plan, graph);
    if (!tiles) return false;
    int64_t number = contents->replay_count++;
    tg_remembered_replay *place = &contents->replays[number % TG_REMEMBERED_REPLAYS];
    let_go(place->tiles);
    *place = (tg_remembered_replay){tiles, replay->first_task, replay->observer.finished != NULL};
    int64_t oldest = tg_max64(number - RENEWED_AFTER, 0);
    name_inputs(replay, buffers, contents->replays[oldest % TG_REMEMBERED_REPLAYS].first_task);
    return true;
}

tg_known_content tg_look_up_content(const tg_contents *contents, tg_content content) {
    tg_access access = tg_access_of(content);
    for (int r = 0; r < TG_REMEMBERED_REPLAYS; r++) {
        const tg_remembered_replay *replay = &contents->replays[r];
        const numbered_tiles *tiles = replay->tiles;
        int64_t t = access.task - replay->first_task;
        if (!tiles || t < 0 || t >= tiles->plan->task_count) continue;
        int tile = access.writes
                       ? tg_written_tile(&tiles->found, (int)t, access.index)
                       : tiles->found.of_input[tiles->plan->tasks[t].accesses[access.index].slot];
        return (tg_known_content){&tiles->found.tiles[tile], tiles->first_id + tile,
                                  access.writes && replay->has_traced_tasks ? access.task : -1,
                                  &tiles->is_declared[tile]};
    }
    return (tg_known_content){0};
}

void tg_contents_free(tg_contents *contents) {
    for (int r = 0; r < TG_REMEMBERED_REPLAYS; r++) let_go(contents->replays[r].tiles);
}
