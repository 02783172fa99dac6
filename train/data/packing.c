/* Best-fit decreasing: each example, from the longest down, goes into the fullest row that has room
 * for it. The short examples come last, and fill the gaps that the long ones have left. */
#include "train/data/packing.h"

#include <stdlib.h>

#include "io/support.h"

enum { NONE = -1, WORD_BITS = 64 };

/* The rows that are not full, in a stack for each amount of room. */
typedef struct {
    int32_t seq, count;
    int32_t *top;      /* by room */
    int32_t *below;    /* by row */
    uint64_t *has_row; /* a bit for each amount of room */
} open_rows;

static int32_t least_room_for(const open_rows *self, int32_t places) {
    uint64_t wanted = UINT64_MAX << places % WORD_BITS;
    for (int32_t word = places / WORD_BITS; word <= self->seq / WORD_BITS; word++) {
        uint64_t found = self->has_row[word] & wanted;
        if (found) return word * WORD_BITS + __builtin_ctzll(found);
        wanted = UINT64_MAX;
    }
    return NONE;
}

static int32_t place_in_row(open_rows *self, int32_t places) {
    int32_t room = least_room_for(self, places),
            row = room == NONE ? self->count++ : self->top[room];
    if (room == NONE)
        room = self->seq;
    else if ((self->top[room] = self->below[row]) == NONE)
        self->has_row[room / WORD_BITS] &= ~((uint64_t)1 << room % WORD_BITS);
    room -= places;
    self->below[row] = self->top[room];
    self->top[room] = row;
    self->has_row[room / WORD_BITS] |= (uint64_t)1 << room % WORD_BITS;
    return row;
}

static int compare_longest_first(const void *first, const void *second, void *places) {
    int32_t a = *(const int32_t *)first, b = *(const int32_t *)second;
    const int32_t *of = places;
    return of[a] != of[b] ? of[b] - of[a] : (a > b) - (a < b);
}

/* Sets each example's row, and returns the count of rows. `order` is scratch. */
static int32_t choose_rows(const int32_t *places, int32_t count, int32_t seq, int32_t *order,
                           int32_t *row_of) {
    open_rows rows = {seq, 0, tg_zeroed((size_t)seq + 1, sizeof(int32_t)),
                      tg_zeroed((size_t)count, sizeof(int32_t)),
                      tg_zeroed((size_t)seq / WORD_BITS + 1, sizeof(uint64_t))};
    if (rows.top && rows.below && rows.has_row) {
        for (int32_t room = 0; room <= seq; room++) rows.top[room] = NONE;
        for (int32_t i = 0; i < count; i++) order[i] = i;
        qsort_r(order, (size_t)count, sizeof *order, compare_longest_first, (void *)places);
        for (int32_t i = 0; i < count; i++)
            row_of[order[i]] = places[order[i]] > 0 ? place_in_row(&rows, places[order[i]]) : NONE;
    }
    free(rows.top);
    free(rows.below);
    free(rows.has_row);
    return rows.count;
}

/* Numbers the rows anew by their first examples, so that --no-shuffle keeps close to the file. */
static void list_rows(int32_t *row_of, int32_t count, tg_packing *packing) {
    int32_t *number = packing->examples, *starts = packing->starts, numbered = 0;
    for (int32_t row = 0; row < packing->rows; row++) number[row] = NONE;
    for (int32_t i = 0; i < count; i++) {
        if (row_of[i] == NONE) continue;
        if (number[row_of[i]] == NONE) number[row_of[i]] = numbered++;
        row_of[i] = number[row_of[i]];
        starts[row_of[i]]++;
    }
    for (int32_t row = 0; row < packing->rows; row++) starts[row + 1] += starts[row];
    for (int32_t i = count; i-- > 0;)
        if (row_of[i] != NONE) packing->examples[--starts[row_of[i]]] = i;
}

tg_status tg_pack_examples(const int32_t *places, int32_t count, int32_t seq, tg_packing *packing) {
    tg_scope scope = tg_scope_begin();
    *packing = (tg_packing){.examples = tg_zeroed((size_t)count, sizeof(int32_t))};
    int32_t *row_of = tg_zeroed((size_t)count, sizeof *row_of);
    if (row_of && packing->examples)
        packing->rows = choose_rows(places, count, seq, packing->examples, row_of);
    packing->starts = tg_zeroed((size_t)packing->rows + 1, sizeof(int32_t));
    if (packing->starts && packing->rows > 0) list_rows(row_of, count, packing);
    free(row_of);
    return tg_scope_pass(scope);
}

void tg_packing_free(tg_packing *packing) {
    free(packing->examples);
    free(packing->starts);
    *packing = (tg_packing){0};
}
