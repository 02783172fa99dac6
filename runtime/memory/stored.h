/* The tiles of a stored value: one that has been computed, or whose tasks have been submitted. The
 * graph lock is held. */
#ifndef TG_RUNTIME_MEMORY_STORED_H
#define TG_RUNTIME_MEMORY_STORED_H

#include "runtime/ir/tiling.h"
#include "runtime/memory/ledger.h"
#include "runtime/memory/pool.h"
#include "runtime/platform/outcome.h"

typedef struct {
    tg_tiling tiling;
    tg_outcome *outcome; /* of the replay that writes it; NULL for data from the host */
    bool is_exposed;     /* a fault in that replay spoils it; see platform/outcome.h */
    bool is_stand_in;    /* for an input of a prepared plan: it has a tiling, but no tiles */
    struct tg_row_source *source; /* if rows are filled on demand; see exec/row_source.h */
    tg_ledger_entry *entry;       /* in a rehearsal, where every tile is NULL */
    int64_t tile_count;
    tg_buffer *tiles[]; /* the one tile of an empty value is NULL */
} tg_stored;

/* With no tiles yet. NULL after raising an error. */
tg_stored *tg_stored_new(const tg_tiling *tiling);
void tg_stored_free(tg_stored *stored);

/* False for a stand-in, for a value of a rehearsal that has ended, and for data from before a
 * tg_shutdown. */
bool tg_stored_is_live(const tg_stored *stored);

#endif
