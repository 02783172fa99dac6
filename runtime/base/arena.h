/* Memory that is freed all at once, for work such as planning that makes many small objects. */
#ifndef TG_RUNTIME_BASE_ARENA_H
#define TG_RUNTIME_BASE_ARENA_H

#include <setjmp.h>
#include <stddef.h>

typedef struct {
    struct tg_arena_block *blocks;
    size_t used;
    jmp_buf *out_of_memory; /* where to jump in place of returning NULL */
} tg_arena;

/* Zeroed memory for `count` items. If the heap has no more, these functions jump to the arena's
 * `out_of_memory`, so their callers need no checks. */
void *tg_arena_alloc(tg_arena *arena, size_t count, size_t size);
void *tg_arena_copy(tg_arena *arena, const void *data, size_t count, size_t size);
void tg_arena_free(tg_arena *arena);

/* Makes room for one more item in an array that only this function has allocated. */
void *tg_arena_grow(tg_arena *arena, void *items, int count, size_t size);

#define TG_NEW(arena, type, count) ((type *)tg_arena_alloc(arena, (size_t)(count), sizeof(type)))

/* Appends a zeroed item and gives its address. Earlier items may move. */
#define TG_APPEND(arena, items, count)                                                             \
    ((items) = tg_arena_grow(arena, items, count, sizeof *(items)), &(items)[(count)++])

#endif
