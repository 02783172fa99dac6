/* Counts how often each fast path has been taken. */
#include "ops/fast_paths.h"

#include <stdatomic.h>

static _Atomic int64_t times_taken[TG_FAST_PATH_COUNT];

void tg_note_taken(tg_fast_path path) {
    atomic_fetch_add_explicit(&times_taken[path], 1, memory_order_relaxed);
}

int64_t tg_times_taken(tg_fast_path path) {
    return atomic_load_explicit(&times_taken[path], memory_order_relaxed);
}
