#include "runtime/memory/slabs.h"

#include <stddef.h>

static void set_gap(tg_slabs *slabs, tg_gpu_block *block, int64_t gap) {
    if (block->gap == 0 && gap > 0) {
        block->previous_with_gap = NULL;
        block->next_with_gap = slabs->with_gaps;
        if (slabs->with_gaps) slabs->with_gaps->previous_with_gap = block;
        slabs->with_gaps = block;
    } else if (block->gap > 0 && gap == 0) {
        tg_gpu_block *previous = block->previous_with_gap, *next = block->next_with_gap;
        *(previous ? &previous->next_with_gap : &slabs->with_gaps) = next;
        if (next) next->previous_with_gap = previous;
    }
    block->gap = gap;
}

void tg_add_slab(tg_slabs *slabs, tg_slab *slab, void *memory, int64_t bytes) {
    *slab =
        (tg_slab){.start = {.address = memory, .slab = slab}, .bytes = bytes, .next = slabs->first};
    set_gap(slabs, &slab->start, bytes);
    slabs->first = slab;
    slabs->bytes += bytes;
}

void tg_remove_slab(tg_slabs *slabs, tg_slab *slab) {
    tg_slab **link = &slabs->first;
    while (*link != slab) link = &(*link)->next;
    *link = slab->next;
    set_gap(slabs, &slab->start, 0);
    slabs->bytes -= slab->bytes;
}

tg_gpu_block *tg_best_gap(const tg_slabs *slabs, int64_t bytes) {
    tg_gpu_block *best = NULL;
    for (tg_gpu_block *block = slabs->with_gaps; block; block = block->next_with_gap) {
        if (block->gap == bytes) return block;
        if (block->gap > bytes && (!best || block->gap < best->gap)) best = block;
    }
    return best;
}

void tg_insert_block(tg_slabs *slabs, tg_gpu_block *before, tg_gpu_block *block) {
    *block = (tg_gpu_block){.address = before->address + before->bytes,
                            .bytes = block->bytes,
                            .slab = before->slab,
                            .previous = before,
                            .next = before->next};
    if (block->next) block->next->previous = block;
    before->next = block;
    set_gap(slabs, block, before->gap - block->bytes);
    set_gap(slabs, before, 0);
    block->slab->used += block->bytes;
    slabs->used += block->bytes;
}

void tg_remove_block(tg_slabs *slabs, tg_gpu_block *block) {
    tg_gpu_block *before = block->previous;
    before->next = block->next;
    if (block->next) block->next->previous = before;
    set_gap(slabs, before, before->gap + block->bytes + block->gap);
    set_gap(slabs, block, 0);
    block->slab->used -= block->bytes;
    slabs->used -= block->bytes;
}

/* Neighbouring blocks, of which all but the first would slide. */
typedef struct {
    tg_gpu_block *first, *last;
    int64_t moved_bytes;
} stretch;

static void find_cheapest_stretch(tg_slab *slab, int64_t bytes, stretch *best) {
    stretch tried = {.first = &slab->start};
    int64_t gaps = 0;
    for (tried.last = tried.first; tried.last; tried.last = tried.last->next) {
        gaps += tried.last->gap;
        tried.moved_bytes += tried.last->bytes;
        while (gaps - tried.first->gap >= bytes) {
            gaps -= tried.first->gap;
            tried.first = tried.first->next;
            tried.moved_bytes -= tried.first->bytes;
        }
        if (gaps >= bytes && (!best->first || tried.moved_bytes < best->moved_bytes)) *best = tried;
    }
}

tg_gpu_block *tg_join_gaps(tg_slabs *slabs, int64_t bytes, tg_block_mover move, void *context) {
    stretch best = {0};
    for (tg_slab *slab = slabs->first; slab; slab = slab->next)
        if (slab->bytes - slab->used >= bytes) find_cheapest_stretch(slab, bytes, &best);
    /* The blocks between two gaps move in one piece. */
    for (tg_gpu_block *before = best.first; before != best.last;) {
        int64_t shift = before->gap, length = 0;
        char *from = before->next->address;
        set_gap(slabs, before, 0);
        do {
            before = before->next;
            before->address -= shift;
            length += before->bytes;
        } while (before->gap == 0);
        set_gap(slabs, before, before->gap + shift);
        move(context, from - shift, from, length);
    }
    return best.last;
}
