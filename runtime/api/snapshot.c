/* A snapshot has the values that some tensors had when it was taken, so that another thread can
 * save them while training goes on. It asks StarPU for each tile on the host, in the order of
 * submission, as a task would. So it comes after the tasks that wrote the tile, and before those
 * that will overwrite it.
 *
 * The thread that submits may wait for those later tasks while it has the graph lock. So nothing
 * here takes that lock while it holds a tile. */
#include "runtime/api/dry_run.h"
#include "runtime/api/pieces.h"
#include "runtime/api/realize.h"
#include "runtime/exec/host_room.h"
#include "runtime/exec/ranks/routes.h"
#include "runtime/exec/replay.h"
#include "runtime/exec/row_source.h"
#include "runtime/exec/unchecked.h"
#include "runtime/graph/thread.h"
#include "runtime/memory/host_memory.h"
#include "runtime/memory/pool.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/platform/wait.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tg_piece piece;
    size_t bytes;
    starpu_data_handle_t handle; /* NULL once it has been let go */
    void *copy;
} held_tile;

typedef struct {
    size_t first_tile, tile_count;
    tg_outcome *outcome;
    bool is_exposed;
    tg_layout_text layout;
} held_tensor;

struct tg_snapshot {
    TG_ARRAY(held_tensor) tensors;
    TG_ARRAY(held_tile) tiles;
    tg_monitor monitor;
    size_t awaited;
    int64_t last_replay;
    bool was_read;
};

static bool list_tiles(tg_snapshot *snapshot, const tg_value *value) {
    const tg_stored *stored = value->stored;
    if (!TG_RESERVE(snapshot->tensors, 1) ||
        !TG_RESERVE(snapshot->tiles, (size_t)stored->tile_count))
        return false;
    held_tensor held = {snapshot->tiles.count, 0, stored->outcome, stored->is_exposed,
                        tg_format_layout(&stored->tiling, value->type.shape.rank)};
    if (held.outcome) held.outcome->references++;
    bool is_filled = !tg_current_dry_run() || tg_dry_save_locked(tg_current_dry_run(), value);
    for (int64_t t = 0; t < stored->tile_count && !tg_current_dry_run(); t++) {
        if (!stored->tiles[t] || !tg_is_own_tile(stored->tiles[t])) continue;
        tg_piece piece = tg_piece_of_tile(&value->type.shape, &stored->tiling, t);
        is_filled &= tg_fill_rows(value, piece.origin.dims[0], piece.shape.dims[0]) == TG_OK;
        snapshot->tiles.items[snapshot->tiles.count++] = (held_tile){
            piece, tg_piece_bytes(&piece, value->type.dtype), stored->tiles[t]->handle, NULL};
        held.tile_count++;
    }
    snapshot->tensors.items[snapshot->tensors.count++] = held;
    return is_filled;
}

static void tile_arrived(void *argument) {
    tg_snapshot *snapshot = argument;
    tg_note_host_waiting(-1);
    tg_monitor_enter(&snapshot->monitor);
    if (--snapshot->awaited == 0) tg_monitor_wake(&snapshot->monitor);
    tg_monitor_leave(&snapshot->monitor);
}

/* Idle buffers keep their places on the host, and the check that a job can be saved does not count
 * them (memory_verdict.h). So they give way if the tiles that come from GPUs might not fit. Half of
 * the room is left for the tasks that are yet to run. */
static void make_room_for_tiles(const tg_snapshot *snapshot) {
    if (starpu_cuda_worker_get_count() == 0) return;
    int64_t arriving = 0;
    for (size_t t = 0; t < snapshot->tiles.count; t++) {
        const held_tile *tile = &snapshot->tiles.items[t];
        if (!starpu_data_test_if_allocated_on_node(tile->handle, STARPU_MAIN_RAM))
            arriving += (int64_t)tile->bytes;
    }
    if (arriving > 0 && arriving > tg_room_on_host() / 2) tg_clear_host();
}

static bool ask_for_tiles(tg_snapshot *snapshot, tg_tensor *const *tensors, size_t count) {
    snapshot->last_replay = tg_last_replay();
    bool is_listed = true;
    for (size_t i = 0; i < count && is_listed; i++)
        is_listed = list_tiles(snapshot, tensors[i]->value);
    if (!is_listed) snapshot->tiles.count = 0;
    make_room_for_tiles(snapshot);
    snapshot->awaited = snapshot->tiles.count;
    tg_note_host_waiting((int)snapshot->tiles.count);
    for (size_t t = 0; t < snapshot->tiles.count; t++)
        starpu_data_acquire_cb(snapshot->tiles.items[t].handle, STARPU_R, tile_arrived, snapshot);
    return is_listed;
}

tg_snapshot *tg_snapshot_take(tg_tensor *const *tensors, size_t count) {
    if (tg_this_thread()->preparation) {
        tg_raise(TG_ERROR_STATE, "snapshot: nothing is computed before tg_plan_end");
        return NULL;
    }
    if (tg_realize_all(tensors, count) != TG_OK || tg_check_all_steps() != TG_OK) return NULL;
    tg_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot) {
        tg_raise_out_of_memory();
        return NULL;
    }
    tg_monitor_init(&snapshot->monitor);
    tg_graph_lock();
    bool is_taken = ask_for_tiles(snapshot, tensors, count);
    tg_graph_unlock();
    if (is_taken) return snapshot;
    tg_snapshot_free(snapshot);
    return NULL;
}

static const held_tensor *tensor_at(const tg_snapshot *snapshot, size_t tensor) {
    if (snapshot && tensor < snapshot->tensors.count) return &snapshot->tensors.items[tensor];
    tg_raise(TG_ERROR_ARGUMENT, "snapshot: it is NULL, or has no tensor %zu", tensor);
    return NULL;
}

size_t tg_snapshot_piece_count(const tg_snapshot *snapshot, size_t tensor) {
    const held_tensor *held = tensor_at(snapshot, tensor);
    return held ? held->tile_count : 0;
}

tg_piece tg_snapshot_piece(const tg_snapshot *snapshot, size_t tensor, size_t index) {
    const held_tensor *held = tensor_at(snapshot, tensor);
    if (held && index < held->tile_count)
        return snapshot->tiles.items[held->first_tile + index].piece;
    tg_raise(TG_ERROR_ARGUMENT, "snapshot: tensor %zu has no piece %zu", tensor, index);
    return (tg_piece){0};
}

const char *tg_snapshot_layout(const tg_snapshot *snapshot, size_t tensor) {
    const held_tensor *held = tensor_at(snapshot, tensor);
    return held ? held->layout.text : "";
}

static void wait_for_tiles(tg_snapshot *snapshot) {
    tg_monitor_enter(&snapshot->monitor);
    while (snapshot->awaited > 0) tg_monitor_wait(&snapshot->monitor);
    tg_monitor_leave(&snapshot->monitor);
}

static const void *data_of(const held_tile *tile) {
    return tile->copy ? tile->copy : tg_host_replica(tile->handle)->data;
}

static void let_go(held_tile *tile) {
    if (tile->handle) starpu_data_release(tile->handle);
    tile->handle = NULL;
}

static void drop(held_tile *tile) {
    let_go(tile);
    free(tile->copy);
    tile->copy = NULL;
}

/* Copies tiles and lets go of them, so that the tasks that overwrite them need not wait for the
 * reader. It starts with the last, which would be held the longest. Half of the free memory stays
 * for what the limit does not count, such as the pages of the file being written. */
static void copy_what_fits(tg_snapshot *snapshot, size_t first, size_t end) {
    int64_t room = tg_room_on_host() / 2;
    for (size_t t = end; t-- > first;) {
        held_tile *tile = &snapshot->tiles.items[t];
        room -= (int64_t)tile->bytes;
        void *copy = room >= 0 ? malloc(tile->bytes) : NULL;
        if (!copy) return;
        tg_ask_for_huge_pages(copy, tile->bytes);
        tile->copy = memcpy(copy, data_of(tile), tile->bytes);
        let_go(tile);
    }
}

static tg_status check_outcomes(const tg_snapshot *snapshot) {
    tg_status status = TG_OK;
    tg_graph_lock();
    /* A task here may yet fail, and spoil a tile that only another rank saves. */
    if (tg_peers) tg_wait_for_replay(snapshot->last_replay);
    for (size_t i = 0; i < snapshot->tensors.count && status == TG_OK; i++)
        status = tg_outcome_check(snapshot->tensors.items[i].outcome,
                                  snapshot->tensors.items[i].is_exposed);
    tg_graph_unlock();
    return status;
}

tg_status tg_snapshot_read(tg_snapshot *snapshot, tg_piece_reader read, void *context) {
    if (!snapshot || !read) return tg_raise(TG_ERROR_ARGUMENT, "snapshot: NULL snapshot or reader");
    if (snapshot->was_read) return tg_raise(TG_ERROR_STATE, "snapshot: it has been read already");
    snapshot->was_read = true;
    wait_for_tiles(snapshot);
    const tg_failure *lasting = tg_lasting_failure();
    tg_status status = lasting ? tg_raise(lasting->status, "%s", lasting->message) : TG_OK;
    bool has_copied = false;
    for (size_t t = 0; t < snapshot->tiles.count; t++) {
        held_tile *tile = &snapshot->tiles.items[t];
        /* If no replay has been submitted since, as at the end of a training run, no task waits for
         * the tiles, and copying more than the next one would only add to the peak. */
        if (status == TG_OK && !has_copied) {
            has_copied = tg_last_replay() > snapshot->last_replay;
            copy_what_fits(snapshot, t, has_copied ? snapshot->tiles.count : t + 1);
        }
        if (status == TG_OK)
            status = tg_raise(read(context, data_of(tile), tile->bytes), "a piece was not read");
        drop(tile);
    }
    return status == TG_OK ? check_outcomes(snapshot) : status;
}

void tg_snapshot_free(tg_snapshot *snapshot) {
    if (!snapshot) return;
    wait_for_tiles(snapshot);
    for (size_t t = 0; t < snapshot->tiles.count; t++) drop(&snapshot->tiles.items[t]);
    tg_graph_lock();
    for (size_t i = 0; i < snapshot->tensors.count; i++)
        tg_outcome_unref(snapshot->tensors.items[i].outcome);
    tg_graph_unlock();
    tg_monitor_destroy(&snapshot->monitor);
    free(snapshot->tensors.items);
    free(snapshot->tiles.items);
    free(snapshot);
}
