/* What the CPU kernels, the CUDA kernels and the accounts all work out from a lookup's call. */
#include "ops/lookup/lookup.h"

tg_lookup tg_lookup_of(const tg_call *call, const tg_view *table, const tg_view *items) {
    const tg_view *ids = &call->inputs[0];
    int axis = *(const int32_t *)call->attrs;
    int indexed = axis == TG_BY_ROWS ? 0 : axis;
    tg_lookup lookup = {.count = tg_view_count(ids),
                        .first_position = tg_view_position(ids, (int64_t[TG_MAX_RANK]){0}),
                        .width = axis == TG_BY_ROWS ? table->dims[1] : 1,
                        .axis = {.first = table->origin[indexed],
                                 .end = table->origin[indexed] + table->dims[indexed],
                                 .extent = table->full[indexed],
                                 .stride = table->strides[indexed]}};
    int64_t table_strides[TG_MAX_RANK];
    int64_t position_strides[TG_MAX_RANK];
    for (int d = 0; d < ids->rank; d++) {
        table_strides[d] = axis == TG_BY_ROWS || d == axis ? 0 : table->strides[d];
        position_strides[d] = tg_product(ids->full + d + 1, ids->rank - d - 1);
    }
    tg_view others[] = {*ids, *ids, *ids};
    others[TG_LOOKUP_ITEM - 1].strides = items->strides;
    others[TG_LOOKUP_TABLE - 1].strides = table_strides;
    others[TG_LOOKUP_POSITION - 1].strides = position_strides;
    tg_loop_init(&lookup.loop, ids, others, TG_COUNT_OF(others));
    return lookup;
}

bool tg_lookup_starts_table(const tg_call *call, const tg_view **base) {
    const tg_view *ids = &call->inputs[0];
    int axis = *(const int32_t *)call->attrs;
    *base = call->input_count > 2 ? &call->inputs[2] : NULL;
    for (int d = 0; d < ids->rank; d++)
        if ((axis == TG_BY_ROWS || d == axis) && ids->origin[d] > 0) *base = NULL;
    return !call->accumulate[0] && !(*base && (*base)->data == call->outputs[0].data);
}
