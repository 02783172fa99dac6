/* Lookups on the CPU. One loop visits the ids in order, and copies each item from the table or adds
 * it into the table. */
#include "ops/blocks.h"
#include "ops/lookup/lookup.h"

/* Handles one item. `entry` is its place in the table. If the id is not in this tile of the table,
 * it is the first place along the indexed axis instead. */
typedef void item_kernel(const tg_call *call, tg_id_location id, void *entry, void *item,
                         int64_t width);

TG_INLINE void each_item(const tg_call *call, const tg_view *table, const tg_view *items,
                         item_kernel *kernel) {
    const tg_view *ids = &call->inputs[0];
    tg_lookup lookup = tg_lookup_of(call, table, items);
    if (lookup.count == 0) return;
    tg_loop_row row = {{0}, {0}};
    do {
        for (int64_t i = 0; i < tg_loop_length(&lookup.loop); i++) {
            int64_t at[TG_LOOKUP_VIEWS];
            for (int v = 0; v < TG_LOOKUP_VIEWS; v++)
                at[v] = row.offsets[v] + i * tg_loop_step(&lookup.loop, v);
            int64_t id = tg_load_integer(ids->data, ids->dtype, at[TG_LOOKUP_ID]);
            tg_id_location found = tg_find_id(&lookup.axis, id, &at[TG_LOOKUP_TABLE]);
            if (found == TG_ID_INVALID)
                tg_call_fault(call, lookup.first_position + at[TG_LOOKUP_POSITION], id);
            kernel(call, found, tg_element(table, at[TG_LOOKUP_TABLE]),
                   tg_element(items, at[TG_LOOKUP_ITEM]), lookup.width);
        }
    } while (tg_loop_next(&lookup.loop, &row));
}

static void spoil(void *data, tg_dtype dtype, int64_t count) {
    for (int64_t i = 0; i < count; i++) tg_store_double(data, dtype, i, NAN);
}

static void read_item(const tg_call *call, tg_id_location id, void *entry, void *item,
                      int64_t width) {
    size_t bytes = (size_t)width * tg_dtype_size(call->outputs[0].dtype);
    if (id == TG_ID_AT_HAND)
        memcpy(item, entry, bytes);
    else if (id == TG_ID_INVALID)
        spoil(item, call->outputs[0].dtype, width);
    else if (!call->accumulate[0])
        memset(item, 0, bytes);
}

TG_CPU_KERNEL(gather) {
    each_item(call, &call->inputs[1], &call->outputs[0], read_item);
    return true;
}

static void add_block(void *restrict totals, const void *restrict terms, tg_dtype dtype,
                      int64_t count) {
#define ADD_AS(type)                                                                               \
    for (int64_t i = 0; i < count; i++) ((type *)totals)[i] += ((const type *)terms)[i]
    if (dtype == TG_F32)
        ADD_AS(float);
    else if (dtype == TG_F64)
        ADD_AS(double);
    else
        ADD_AS(uint64_t);
}

static void add_item(const tg_call *call, tg_id_location id, void *entry, void *item,
                     int64_t width) {
    tg_dtype from = call->inputs[1].dtype;
    tg_dtype to = call->outputs[0].dtype;
    if (id == TG_ID_INVALID) spoil(entry, to, width);
    for (int64_t start = 0; start < width && id == TG_ID_AT_HAND; start += TG_BLOCK) {
        int64_t count = tg_min64(TG_BLOCK, width - start);
        tg_block block;
        const void *terms = (char *)item + (size_t)start * tg_dtype_size(from);
        add_block((char *)entry + (size_t)start * tg_dtype_size(to),
                  tg_block_load(&block, to, terms, from, 1, count), to, count);
    }
}

static void start_table(const tg_view *table, const tg_view *base) {
    static const tg_block zeros;
    tg_loop loop;
    tg_loop_init(&loop, table, base, base != NULL);
    int64_t step = tg_loop_step(&loop, 0);
    tg_loop_row row = {{0}, {0}};
    do {
        for (int64_t start = 0; start < tg_loop_length(&loop); start += TG_BLOCK) {
            int64_t count = tg_min64(TG_BLOCK, tg_loop_length(&loop) - start);
            tg_block block;
            const void *values = &zeros;
            if (base)
                values =
                    tg_block_load(&block, table->dtype,
                                  tg_element(base, row.offsets[1] + start * tg_loop_step(&loop, 1)),
                                  base->dtype, tg_loop_step(&loop, 1), count);
            tg_block_store(tg_element(table, row.offsets[0] + start * step), table->dtype, step,
                           values, count);
        }
    } while (tg_loop_next(&loop, &row));
}

TG_CPU_KERNEL(scatter_add) {
    const tg_view *table = &call->outputs[0];
    const tg_view *base = NULL;
    if (tg_lookup_starts_table(call, &base)) start_table(table, base);
    each_item(call, table, &call->inputs[1], add_item);
    return true;
}
