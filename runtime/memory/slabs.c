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

/* The same as tg_best_gap, among the gaps that start outside a range of addresses. */
static tg_gpu_block *best_gap_outside(const tg_slabs *slabs, int64_t bytes, uintptr_t low,
                                      uintptr_t high) {
    tg_gpu_block *best = NULL;
    for (tg_gpu_block *block = slabs->with_gaps; block; block = block->next_with_gap) {
        uintptr_t start = (uintptr_t)(block->address + block->bytes);
        if (block->gap < bytes || (low <= start && start < high)) continue;
        if (block->gap == bytes) return block;
        if (!best || block->gap < best->gap) best = block;
    }
    return best;
}

tg_gpu_block *tg_best_gap(const tg_slabs *slabs, int64_t bytes) {
    return best_gap_outside(slabs, bytes, 0, 0);
}

void tg_insert_block(tg_slabs *slabs, tg_gpu_block *before, tg_gpu_block *block) {
    *block = (tg_gpu_block){.address = before->address + before->bytes,
                            .bytes = block->bytes,
                            .owner = block->owner,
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

/* Neighbouring blocks, of which all but the first would move. */
typedef struct {
    tg_gpu_block *first, *last;
    int64_t moved_bytes;
} stretch;

/* The blocks of a stretch either slide together, which frees only the gaps between them, or leave
 * for gaps elsewhere, which frees their own bytes too. */
typedef struct {
    int64_t bytes;
    bool blocks_leave;
    int64_t largest_block;
    const tg_block_mover *mover;
} wish;

static bool must_stay(const wish *wanted, const tg_gpu_block *block) {
    const tg_block_mover *mover = wanted->mover;
    return block->bytes > wanted->largest_block ||
           (mover->may_move && !mover->may_move(mover->context, block));
}

static stretch cheapest_stretch(const tg_slabs *slabs, const wish *wanted) {
    stretch best = {0};
    for (tg_slab *slab = slabs->first; slab; slab = slab->next) {
        stretch tried = {0};
        int64_t freed = 0;
        for (tg_gpu_block *block = &slab->start; block; block = block->next) {
            if (block == &slab->start || must_stay(wanted, block)) {
                tried = (stretch){block, block, 0};
                freed = block->gap;
            } else {
                tried.last = block;
                tried.moved_bytes += block->bytes;
                freed += block->gap + wanted->blocks_leave * block->bytes;
            }
            while (tried.first != block) {
                tg_gpu_block *second = tried.first->next;
                int64_t lost = tried.first->gap + wanted->blocks_leave * second->bytes;
                if (freed - lost < wanted->bytes) break;
                freed -= lost;
                tried = (stretch){second, block, tried.moved_bytes - second->bytes};
            }
            if (freed >= wanted->bytes && (!best.first || tried.moved_bytes < best.moved_bytes))
                best = tried;
        }
    }
    return best;
}

static const tg_gpu_block *before_largest_gap(const tg_slabs *slabs) {
    const tg_gpu_block *best = slabs->with_gaps;
    for (const tg_gpu_block *block = best; block; block = block->next_with_gap)
        if (block->gap > best->gap) best = block;
    return best;
}

/* This may give up halfway, since it is not known beforehand that every block will find a gap. */
static tg_gpu_block *clear_stretch(tg_slabs *slabs, int64_t bytes, const tg_block_mover *mover) {
    const tg_gpu_block *roomiest = before_largest_gap(slabs);
    if (!roomiest) return NULL;
    stretch best = cheapest_stretch(slabs, &(wish){bytes, true, roomiest->gap, mover});
    if (!best.first) return NULL;
    uintptr_t low = (uintptr_t)(best.first->address + best.first->bytes);
    uintptr_t high = (uintptr_t)(best.last->address + best.last->bytes) + 1;
    while (best.first->gap < bytes) {
        tg_gpu_block *block = best.first->next;
        tg_gpu_block *before = best_gap_outside(slabs, block->bytes, low, high);
        if (!before) return NULL;
        const char *from = block->address;
        tg_remove_block(slabs, block);
        tg_insert_block(slabs, before, block);
        mover->move(mover->context,
                    (tg_block_move){.to = block->address, .from = from, .bytes = block->bytes});
    }
    return best.first;
}

static tg_gpu_block *slide_stretch(tg_slabs *slabs, int64_t bytes, const tg_block_mover *mover) {
    stretch best = cheapest_stretch(slabs, &(wish){bytes, false, INT64_MAX, mover});
    /* The blocks between two gaps move in one piece. */
    for (tg_gpu_block *before = best.first; before != best.last;) {
        int64_t shift = before->gap;
        char *from = before->next->address;
        set_gap(slabs, before, 0);
        const tg_gpu_block *roomiest = before_largest_gap(slabs);
        tg_block_move move = {from - shift, from, 0, roomiest->address + roomiest->bytes,
                              roomiest->gap};
        do {
            before = before->next;
            before->address -= shift;
            move.bytes += before->bytes;
        } while (before->gap == 0);
        set_gap(slabs, before, before->gap + shift);
        mover->move(mover->context, move);
    }
    return best.last;
}

/* Clearing moves less than the gap's own size, and sliding usually many times that. But only
 * sliding is sure to succeed. */
tg_gpu_block *tg_make_gap(tg_slabs *slabs, int64_t bytes, const tg_block_mover *mover) {
    tg_gpu_block *before = clear_stretch(slabs, bytes, mover);
    return before ? before : slide_stretch(slabs, bytes, mover);
}
