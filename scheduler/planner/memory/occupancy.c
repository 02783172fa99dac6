/* A segment tree with two operations: add to a range, and find the largest value in a range. */
#include "scheduler/planner/memory/occupancy.h"

#include "runtime/base/shape.h"

#include <stdbool.h>

/* The maximum of no nodes. It is so low that it stays negative when the sizes on the way up the
 * tree are added to it, and so high that they cannot overflow it. */
#define NOTHING (INT64_MIN / 2)

tg_occupancy tg_occupancy_new(tg_arena *arena, int count, int64_t bytes) {
    /* Both walks climb from the leaves just outside their range, so each end has a spare one. */
    int leaves = 4;
    while (leaves < count + 2) leaves *= 2;
    tg_occupancy occupancy = {count, leaves, TG_NEW(arena, int64_t, 2 * (size_t)leaves),
                              TG_NEW(arena, int64_t, 2 * (size_t)leaves)};
    tg_occupy(&occupancy, 0, count, bytes);
    return occupancy;
}

static void add_to_node(tg_occupancy *self, size_t node, int64_t bytes) {
    self->added[node] += bytes;
    self->most[node] += bytes;
}

static void refresh(tg_occupancy *self, size_t node) {
    self->most[node] = self->added[node] + tg_max64(self->most[2 * node], self->most[2 * node + 1]);
}

static void add_within(tg_occupancy *self, int first, int end, int64_t bytes) {
    if (first >= end) return;
    for (size_t left = (size_t)self->leaves + first, right = (size_t)self->leaves + end + 1;
         left > 1;) {
        bool are_apart = right - left > 1;
        if (are_apart && left % 2 == 0) add_to_node(self, left + 1, bytes);
        if (are_apart && right % 2 == 1) add_to_node(self, right - 1, bytes);
        refresh(self, left /= 2);
        refresh(self, right /= 2);
    }
}

static int64_t most_within(const tg_occupancy *self, int first, int end) {
    if (first >= end) return 0;
    int64_t on_left = NOTHING;
    int64_t on_right = NOTHING;
    for (size_t left = (size_t)self->leaves + first, right = (size_t)self->leaves + end + 1;
         left > 1;) {
        bool are_apart = right - left > 1;
        if (are_apart && left % 2 == 0) on_left = tg_max64(on_left, self->most[left + 1]);
        if (are_apart && right % 2 == 1) on_right = tg_max64(on_right, self->most[right - 1]);
        on_left += self->added[left /= 2];
        on_right += self->added[right /= 2];
    }
    return tg_max64(on_left, on_right);
}

void tg_occupy(tg_occupancy *occupancy, int first, int end, int64_t bytes) {
    add_within(occupancy, first, (int)tg_min64(end, occupancy->count), bytes);
    add_within(occupancy, 0, end - occupancy->count, bytes);
}

int64_t tg_most_occupied(const tg_occupancy *occupancy, int first, int end) {
    return tg_max64(most_within(occupancy, first, (int)tg_min64(end, occupancy->count)),
                    most_within(occupancy, 0, end - occupancy->count));
}
