/* Open addressing with linear probing, in a table that is at most half full. */
#include "io/tokenizer/pairs.h"

#include <stdlib.h>

#include "io/support.h"

tg_status tg_pairs_reserve(tg_pairs *pairs, size_t count) {
    size_t capacity = 2;
    while (capacity < 2 * count) capacity *= 2;
    *pairs = (tg_pairs){tg_zeroed(capacity, sizeof(tg_pair)), capacity - 1};
    return pairs->entries ? TG_OK : TG_ERROR_MEMORY;
}

void tg_pairs_free(tg_pairs *pairs) {
    free(pairs->entries);
    *pairs = (tg_pairs){0};
}

tg_pair *tg_pairs_entry(const tg_pairs *pairs, int32_t first, int32_t second) {
    const uint64_t golden = 0x9E3779B97F4A7C15;
    for (size_t slot = ((uint64_t)first * golden + (uint64_t)second) * golden >> 32;; slot++) {
        tg_pair *entry = &pairs->entries[slot & pairs->mask];
        if (entry->number == 0 || (entry->first == first && entry->second == second)) return entry;
    }
}
