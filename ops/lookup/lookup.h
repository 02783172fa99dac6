/* Reading from a table at given ids, and adding into one:
 *
 *   embedding, gather                 ids, table          ->  items
 *   embedding_gradient, scatter_add   ids, items, [base]  ->  table
 *
 * An embedding's item is a row of its table, with stride 1. The others' is one element, whose place
 * in the table is that of its id but for one axis. The attribute is that axis, or TG_BY_ROWS.
 *
 * A kernel may be given part of the indexed axis, and then ids outside that part count as zeros. So
 * a table that is spread over tiles is never brought together. An id outside the whole table is a
 * fault, and gives NaN: in its item or, when adding, at the start of the indexed axis.
 *
 * The table that results has the wide form of the items' type. It starts from zeros or, after
 * fusion with an addition, from `base`, whose memory it may have. */
#ifndef TG_OPS_LOOKUP_LOOKUP_H
#define TG_OPS_LOOKUP_LOOKUP_H

#include "ops/loop.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TG_BY_ROWS (-1)

/* The views of a lookup's loop. The table's offset lacks what the id adds to it. */
enum { TG_LOOKUP_ID, TG_LOOKUP_ITEM, TG_LOOKUP_TABLE, TG_LOOKUP_POSITION, TG_LOOKUP_VIEWS };

typedef struct {
    tg_loop loop; /* over the ids */
    int64_t count;
    int64_t first_position;
    int64_t width; /* of an item */
    /* The table's indexed axis: the part that is at hand, its whole extent, and its stride. */
    int64_t first;
    int64_t end;
    int64_t extent;
    int64_t stride;
} tg_lookup;

tg_lookup tg_lookup_of(const tg_call *call, const tg_view *table, const tg_view *items);

/* What a table that is added into starts from; NULL for zeros. Of all the calls that contribute to
 * one place of the table, just one gets the base. */
const tg_view *tg_lookup_base(const tg_call *call);

#ifdef __cplusplus
}
#endif

TG_DECLARE_KERNELS(gather);
TG_DECLARE_KERNELS(scatter_add);

#endif
