#include "runtime/memory/stored.h"

#include <stdlib.h>

tg_stored *tg_stored_new(const tg_tiling *tiling) {
    int64_t tile_count = tg_tile_count(tiling);
    tg_stored *stored = calloc(1, sizeof *stored + (size_t)tile_count * sizeof(tg_buffer *));
    if (!stored) {
        tg_raise_out_of_memory();
        return NULL;
    }
    stored->tiling = *tiling;
    stored->tile_count = tile_count;
    return stored;
}

void tg_stored_free(tg_stored *stored) {
    if (!stored) return;
    for (int64_t t = stored->tile_count - 1; t >= 0; t--)
        if (stored->tiles[t]) tg_pool_give_back(stored->tiles[t]);
    tg_outcome_unref(stored->outcome);
    tg_ledger_strike(stored->entry);
    free(stored->source);
    free(stored);
}

bool tg_stored_is_live(const tg_stored *stored) {
    if (stored->entry) return stored->entry->ledger != NULL;
    return !stored->is_stand_in && (!stored->tiles[0] || stored->tiles[0]->handle);
}
