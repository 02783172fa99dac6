/* In a rehearsal (tilegrad/rehearsal.h) a stored value has no buffers. It has an entry in a ledger
 * instead, which says in which memories its tiles would have copies. A copy is taken to stay until
 * the value is freed, so the sums are upper bounds. The graph lock is held throughout. */
#ifndef TG_RUNTIME_MEMORY_LEDGER_H
#define TG_RUNTIME_MEMORY_LEDGER_H

#include "runtime/base/bits.h"

typedef struct {
    int64_t bytes;
    int owner;        /* the rank that would save it */
    uint64_t *copies; /* a set of memories */
} tg_ledger_tile;

typedef struct tg_ledger_entry {
    struct tg_ledger *ledger; /* NULL once that has been closed */
    struct tg_ledger_entry *previous, *next;
    int64_t tile_count;
    tg_ledger_tile tiles[];
} tg_ledger_entry;

typedef struct tg_ledger {
    tg_ledger_entry *entries;
    int memory_count;
    int64_t *held; /* by memory */
} tg_ledger;

/* Makes an empty ledger, which must be closed. False after raising an error. */
bool tg_ledger_open(tg_ledger *ledger, int memory_count);

/* An entry whose tiles have no bytes and no copies yet. NULL after raising an error. */
tg_ledger_entry *tg_ledger_enter(tg_ledger *ledger, int64_t tile_count);

/* Frees the entry, and takes its copies out of the sums. Takes NULL. */
void tg_ledger_strike(tg_ledger_entry *entry);

/* Lets go of the entries that are left, which their values free later. */
void tg_ledger_close(tg_ledger *ledger);

static inline bool tg_has_copy(const tg_ledger_tile *tile, int memory) {
    return tg_has_bit(tile->copies, memory);
}

void tg_ledger_add_copy(tg_ledger *ledger, tg_ledger_tile *tile, int memory);

/* Gives every tile that has a copy in the one memory a copy in the other too. */
void tg_ledger_copy_all(tg_ledger *ledger, int from, int to);

#endif
