/* Freeing a plan, and the size classes that the planner and the allocator must agree on. */
#include "runtime/ir/plan.h"

#include <stdlib.h>

enum { SMALLEST_BUFFER = 256 };

void tg_plan_unref(tg_plan *plan) {
    if (!plan || --plan->references > 0) return;
    tg_arena_free(&plan->arena);
    free(plan->timings);
    free(plan);
}

int64_t tg_size_class(int64_t bytes) {
    if (bytes <= SMALLEST_BUFFER) return SMALLEST_BUFFER;
    int octave = 63 - __builtin_clzll((unsigned long long)bytes);
    return tg_round_up(bytes, tg_max64((int64_t)1 << (octave - 4), SMALLEST_BUFFER));
}

int tg_size_class_index(int64_t size_class) {
    int octave = 63 - __builtin_clzll((unsigned long long)size_class);
    return octave * 16 + (int)((size_class >> (octave - 4)) & 15);
}
