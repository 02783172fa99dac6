#include "runtime/memory/ledger.h"

#include "runtime/base/error.h"

#include <stdlib.h>

bool tg_ledger_open(tg_ledger *ledger, int memory_count) {
    *ledger = (tg_ledger){.memory_count = memory_count,
                          .held = calloc((size_t)memory_count, sizeof *ledger->held)};
    if (!ledger->held) tg_raise_out_of_memory();
    return ledger->held != NULL;
}

/* The tiles' sets of memories follow the tiles, in the same block. */
tg_ledger_entry *tg_ledger_enter(tg_ledger *ledger, int64_t tile_count) {
    size_t words = tg_words_for_bits(ledger->memory_count);
    size_t tile_bytes = sizeof(tg_ledger_tile) + words * sizeof(uint64_t);
    tg_ledger_entry *entry = calloc(1, sizeof *entry + (size_t)tile_count * tile_bytes);
    if (!entry) {
        tg_raise_out_of_memory();
        return NULL;
    }
    *entry = (tg_ledger_entry){.ledger = ledger, .next = ledger->entries, .tile_count = tile_count};
    for (int64_t t = 0; t < tile_count; t++)
        entry->tiles[t].copies = (uint64_t *)(entry->tiles + tile_count) + (size_t)t * words;
    if (ledger->entries) ledger->entries->previous = entry;
    return ledger->entries = entry;
}

void tg_ledger_strike(tg_ledger_entry *entry) {
    tg_ledger *ledger = entry ? entry->ledger : NULL;
    if (ledger) {
        for (const tg_ledger_tile *tile = entry->tiles; tile < entry->tiles + entry->tile_count;
             tile++)
            for (int memory = 0; memory < ledger->memory_count; memory++)
                if (tg_has_copy(tile, memory)) ledger->held[memory] -= tile->bytes;
        *(entry->previous ? &entry->previous->next : &ledger->entries) = entry->next;
        if (entry->next) entry->next->previous = entry->previous;
    }
    free(entry);
}

void tg_ledger_close(tg_ledger *ledger) {
    for (tg_ledger_entry *entry = ledger->entries; entry; entry = entry->next) entry->ledger = NULL;
    free(ledger->held);
    *ledger = (tg_ledger){0};
}

void tg_ledger_add_copy(tg_ledger *ledger, tg_ledger_tile *tile, int memory) {
    if (!tg_has_copy(tile, memory)) ledger->held[memory] += tile->bytes;
    tg_set_bit(tile->copies, memory);
}

void tg_ledger_copy_all(tg_ledger *ledger, int from, int to) {
    for (tg_ledger_entry *entry = ledger->entries; entry; entry = entry->next)
        for (tg_ledger_tile *tile = entry->tiles; tile < entry->tiles + entry->tile_count; tile++)
            if (tg_has_copy(tile, from)) tg_ledger_add_copy(ledger, tile, to);
}
