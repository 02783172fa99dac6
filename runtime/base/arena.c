#include "runtime/base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BLOCK = 16 << 10, LARGEST_BLOCK = 4 << 20 };

struct tg_arena_block {
    struct tg_arena_block *next;
    size_t size;
    alignas(16) unsigned char bytes[];
};

void *tg_arena_alloc(tg_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        longjmp(*arena->out_of_memory, 1);
    bytes = (bytes + 15) & ~(size_t)15;
    struct tg_arena_block *block = arena->blocks;
    if (!block || bytes > block->size - arena->used) {
        size_t room = block ? 2 * block->size : FIRST_BLOCK;
        if (room > LARGEST_BLOCK) room = LARGEST_BLOCK;
        if (room < bytes) room = bytes;
        block = calloc(1, sizeof *block + room);
        if (!block) longjmp(*arena->out_of_memory, 1);
        block->next = arena->blocks;
        block->size = room;
        arena->blocks = block;
        arena->used = 0;
    }
    arena->used += bytes;
    return block->bytes + arena->used - bytes;
}

void *tg_arena_copy(tg_arena *arena, const void *data, size_t count, size_t size) {
    void *copy = tg_arena_alloc(arena, count, size);
    return count && size ? memcpy(copy, data, count * size) : copy;
}

void tg_arena_free(tg_arena *arena) {
    while (arena->blocks) {
        struct tg_arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->used = 0;
}

void *tg_arena_grow(tg_arena *arena, void *items, int count, size_t size) {
    /* The capacity is the next power of two, so it need not be stored. */
    if (count & (count - 1)) return items;
    void *larger = tg_arena_alloc(arena, count ? 2 * (size_t)count : 1, size);
    return count ? memcpy(larger, items, (size_t)count * size) : larger;
}
