/* Lists of numbers in an arena, which can serve as min-heaps. */
#ifndef TG_SCHEDULER_PLANNER_CORE_HEAP_H
#define TG_SCHEDULER_PLANNER_CORE_HEAP_H

#include "runtime/base/arena.h"

typedef struct {
    int count;
    int *items;
} tg_numbers;

static inline void tg_add_number(tg_arena *arena, tg_numbers *list, int item) {
    *TG_APPEND(arena, list->items, list->count) = item;
}

static inline void tg_heap_push(tg_arena *arena, tg_numbers *heap, int item) {
    int at = heap->count;
    tg_add_number(arena, heap, item);
    for (; at > 0 && heap->items[(at - 1) / 2] > item; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = item;
}

/* Takes the least item from a heap that is not empty. */
static inline int tg_heap_pop(tg_numbers *heap) {
    int top = heap->items[0];
    int item = heap->items[--heap->count];
    int at = 0;
    for (int child = 1; child < heap->count; child = 2 * at + 1) {
        child += child + 1 < heap->count && heap->items[child + 1] < heap->items[child];
        if (heap->items[child] >= item) break;
        heap->items[at] = heap->items[child];
        at = child;
    }
    heap->items[at] = item;
    return top;
}

#endif
