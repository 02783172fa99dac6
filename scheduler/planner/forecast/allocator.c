/* Blocks have no addresses here, so the spares of each size are only counted. */
#include "scheduler/planner/forecast/allocator.h"

/* StarPU cuts blocks up to this size from chunks of its own, without a call of CUDA. */
#define LARGEST_FROM_CHUNKS ((int64_t)4 << 20)

/* Takes a spare of just this size or, if a new block would not fit, a larger one. Returns its
 * bytes, or 0. */
static int64_t take_spare(tg_allocator *self, int64_t bytes) {
    int size = tg_size_class_index(bytes);
    int largest = self->taken + bytes > self->limit ? tg_size_class_index(2 * bytes) : size;
    while (size < largest && self->spares[size].count == 0) size++;
    int64_t unused = self->unused + self->spares[size].bytes - bytes;
    if (self->spares[size].count == 0 ||
        (double)unused > TG_LOST_TO_LARGER_BLOCKS * (double)self->limit)
        return 0;
    self->unused = unused;
    self->spares[size].count--;
    return self->spares[size].bytes;
}

/* Frees the smallest spare of at least `wanted` bytes, or else the largest. Returns its bytes, or
 * 0 if there is none. */
static int64_t free_spare(tg_allocator *self, int64_t wanted) {
    int size = tg_size_class_index(tg_size_class(wanted));
    while (size < TG_SIZE_CLASSES - 1 && self->spares[size].count == 0) size++;
    while (size >= 0 && self->spares[size].count == 0) size--;
    if (size < 0) return 0;
    self->spares[size].count--;
    self->taken -= self->spares[size].bytes;
    return self->spares[size].bytes;
}

tg_allocation tg_allocator_take(tg_allocator *self, int64_t bytes) {
    tg_allocation block = {.bytes = take_spare(self, bytes)};
    if (block.bytes > 0) return block;
    block = (tg_allocation){.bytes = bytes, .is_new = bytes > LARGEST_FROM_CHUNKS};
    for (self->taken += bytes; self->taken > self->limit;) {
        int64_t freed = free_spare(self, self->taken - self->limit);
        if (freed == 0) break;
        block.frees += freed > LARGEST_FROM_CHUNKS;
    }
    return block;
}

void tg_allocator_give_back(tg_allocator *self, int64_t bytes, int64_t block_bytes) {
    int size = tg_size_class_index(block_bytes);
    self->unused -= block_bytes - bytes;
    self->spares[size].count++;
    self->spares[size].bytes = block_bytes;
}
