#include "runtime/exec/host_tiles.h"

#include "runtime/exec/ranks/group.h"
#include "runtime/exec/replay.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/platform/journal.h"

tg_buffer *tg_take_host_tile(int64_t bytes) {
    /* Take a buffer that no task in flight reads, so that writing it does not wait. */
    tg_graph_lock();
    tg_buffer *buffer =
        tg_pool_take(tg_size_class(bytes), TG_HOST_BUFFER, tg_last_certain_replay());
    tg_graph_unlock();
    if (buffer) buffer->location = (tg_location){.holders = TG_ALL_RANKS, .bytes = bytes};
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
