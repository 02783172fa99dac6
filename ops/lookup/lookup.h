/* Reading from a table at given ids, and adding into one:
 *
 *   embedding, gather                 ids, table          ->  items
 *   embedding_gradient, scatter_add   ids, items, [base]  ->  table
 *
 * An *item* is what one id selects. For an embedding it is a row of the table, with stride 1. For
 * gather and scatter_add it is one element, which has its id's coordinates except along the indexed
 * axis, where the id gives the coordinate. The attribute is that axis, or TG_BY_ROWS.
 *
 * A kernel may be given part of the indexed axis, and then ids outside that part count as zeros. So
 * a table that is spread over tiles is never brought together. An id outside the whole table is a
 * fault, and gives NaN: in its item or, when adding, at the start of the indexed axis.
 *
 * A table that is a result has the wide type of the items. It starts from zeros or, after fusion
 * with an addition, from `base`, whose memory it may have. */
#ifndef TG_OPS_LOOKUP_LOOKUP_H
#define TG_OPS_LOOKUP_LOOKUP_H

#include "ops/loop.h"
#include "runtime/ir/account.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TG_BY_ROWS (-1)

/* The views of a lookup's loop. The table's offset lacks what the id adds to it. */
enum { TG_LOOKUP_ID, TG_LOOKUP_ITEM, TG_LOOKUP_TABLE, TG_LOOKUP_POSITION, TG_LOOKUP_VIEWS };

/* The table's indexed axis: the part that is *at hand*, which is to say in this call's tile, then
 * its whole extent and its stride. */
typedef struct {
    int64_t first;
    int64_t end;
    int64_t extent;
    int64_t stride;
} tg_lookup_axis;

typedef struct {
    tg_loop loop; /* over the ids */
    int64_t count;
    int64_t first_position;
    int64_t width; /* of an item */
    tg_lookup_axis axis;
} tg_lookup;

tg_lookup tg_lookup_of(const tg_call *call, const tg_view *table, const tg_view *items);

/* Whether a call that adds must first fill its table: from `base` or, if that is NULL, with zeros.
 * Of all the calls that contribute to one place of the table, just one gets the base. */
bool tg_lookup_starts_table(const tg_call *call, const tg_view **base);

/* A GPU adds by sorting routes, each of which leads from an item to its place in the table. One
 * block sorts TG_SORTED_AT_ONCE of them, and further launches merge those. The sorted list is cut
 * into *stretches*, and a thread sums items only within one, before it adds the totals of the
 * others. Without that limit, the commonest token of a batch would hold up the whole card. */
enum { TG_ROUTE_BYTES = 16, TG_SORTED_AT_ONCE = 512 };
#define TG_STRETCH INT64_C(64)

/* Two lists of routes, and a row of totals for each stretch. */
static inline int64_t tg_scatter_workspace(int64_t count, int64_t width, tg_dtype total) {
    return 2 * count * TG_ROUTE_BYTES +
           tg_ceil_div(count, TG_STRETCH) * width * (int64_t)tg_dtype_size(total);
}

void tg_gather_account(const tg_call *call, tg_device_kind kind, tg_account *account);
void tg_scatter_add_account(const tg_call *call, tg_device_kind kind, tg_account *account);

#ifdef __cplusplus
}
#endif

typedef enum { TG_ID_AT_HAND, TG_ID_ELSEWHERE, TG_ID_INVALID } tg_id_location;

/* Moves `offset` along the indexed axis to the id, if that is at hand. */
TG_INLINE tg_id_location tg_find_id(const tg_lookup_axis *axis, int64_t id, int64_t *offset) {
    if (id < 0 || id >= axis->extent) return TG_ID_INVALID;
    if (id < axis->first || id >= axis->end) return TG_ID_ELSEWHERE;
    *offset += (id - axis->first) * axis->stride;
    return TG_ID_AT_HAND;
}

TG_DECLARE_KERNELS(gather);
TG_DECLARE_KERNELS(scatter_add);

#endif
