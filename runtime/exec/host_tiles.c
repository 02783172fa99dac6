#include "runtime/exec/host_tiles.h"

#include "runtime/exec/host_room.h"
#include "runtime/exec/ranks/group.h"
#include "runtime/exec/replay.h"
#include "runtime/ir/plan.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/platform/journal.h"

/* What the host must have to spare for the tiles of the replays in flight, beside those of this
 * size: the labels of a batch, for one, and the losses. */
enum { ROOM_FOR_SMALL_TILES = 1 << 20 };

/* A buffer that no task in flight reads can be written without waiting. But then each of the
 * replays in flight has a batch of its own, where the verdict on memory has counted only one. */
tg_buffer *tg_take_host_tile(int64_t bytes) {
    int64_t size = tg_size_class(bytes);
    tg_graph_lock();
    bool has_room =
        tg_room_on_host() >= (TG_MAX_REPLAYS_IN_FLIGHT + 1) * size + ROOM_FOR_SMALL_TILES;
    int64_t pooled = tg_pool_bytes();
    tg_buffer *buffer =
        tg_pool_take(size, TG_HOST_BUFFER, has_room ? tg_last_certain_replay() : INT64_MAX);
    if (tg_pool_bytes() > pooled) tg_make_room_on_host(size);
    tg_graph_unlock();
    if (buffer) tg_locate_everywhere(&buffer->location, bytes);
    return buffer;
}

char *tg_acquire(const tg_buffer *buffer, enum starpu_data_access_mode mode) {
    tg_activity before = tg_switch_activity(TG_WAITING);
    tg_note_host_waiting(+1);
    starpu_data_acquire(buffer->handle, mode);
    tg_note_host_waiting(-1);
    tg_switch_activity(before);
    const tg_failure *lasting = tg_lasting_failure();
    if (!lasting) return tg_host_replica(buffer->handle)->data;
    tg_raise(lasting->status, "%s", lasting->message);
    return NULL;
}

void tg_normalize_bools(char *data, int64_t bytes, tg_dtype dtype) {
    for (int64_t i = 0; dtype == TG_BOOL && i < bytes; i++) data[i] = (char)(data[i] != 0);
}
