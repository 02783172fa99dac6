#include "runtime/exec/row_source.h"

#include "runtime/exec/host_tiles.h"
#include "runtime/exec/ranks/routes.h"
#include "runtime/platform/this_machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MISSING, WANTED, FILLED };

/* One allocation, with the context and then the rows' states at its end. */
struct tg_row_source {
    tg_row_filler fill;
    int64_t row_bytes;
    uint8_t *states;
    max_align_t context[];
};

static int64_t first_row_of(const tg_value *value, int64_t tile) {
    return tg_cut_bound(value->stored->tiling.cuts[0], value->type.shape.dims[0], tile);
}

static void want_rows(const tg_value *value, int64_t first, int64_t end) {
    uint8_t *states = value->stored->source->states;
    for (int64_t row = first; row < end; row++)
        if (states[row] == MISSING) states[row] = WANTED;
}

static tg_status fill_stretch(const tg_value *value, int64_t first, int64_t count, char *data) {
    struct tg_row_source *source = value->stored->source;
    tg_status status = source->fill(source->context, first, count, data);
    if (status != TG_OK)
        return tg_raise(status, "from_rows: rows %" PRId64 " to %" PRId64 " were not filled", first,
                        first + count - 1);
    tg_normalize_bools(data, count * source->row_bytes, value->type.dtype);
    memset(source->states + first, FILLED, (size_t)count);
    return TG_OK;
}

/* Fills the tile's wanted rows. If `status` is already a failure, it only marks them as missing
 * again. */
static tg_status fill_tile(const tg_value *value, int64_t tile, tg_status status) {
    const struct tg_row_source *source = value->stored->source;
    int64_t first = first_row_of(value, tile);
    int64_t rows = first_row_of(value, tile + 1) - first;
    uint8_t *states = source->states + first;
    if (!memchr(states, WANTED, (size_t)rows)) return status;
    const tg_buffer *buffer = value->stored->tiles[tile];
    char *data = tg_acquire(buffer, memchr(states, FILLED, (size_t)rows) ? STARPU_RW : STARPU_W);
    if (!data) status = tg_latest_error();
    for (int64_t row = 0, end = 0; row < rows; row = end + 1) {
        for (end = row; end < rows && states[end] == WANTED;) states[end++] = MISSING;
        if (end > row && status == TG_OK)
            status = fill_stretch(value, first + row, end - row, data + row * source->row_bytes);
    }
    starpu_data_release(buffer->handle);
    return status;
}

tg_status tg_fill_rows(const tg_value *value, int64_t first, int64_t count) {
    if (!value->stored->source) return TG_OK;
    want_rows(value, first, first + count);
    tg_status status = TG_OK;
    for (int64_t tile = 0; tile < value->stored->tile_count; tile++)
        status = fill_tile(value, tile, status);
    return status;
}

/* Marks as wanted the rows from the operand's lowest address to its highest. */
static void want_operand(const tg_value *value, int tile, const tg_plan_operand *operand) {
    const tg_view *view = &operand->view;
    int64_t lowest = operand->offset;
    int64_t highest = operand->offset;
    for (int d = 0; d < view->rank; d++) {
        int64_t reach =
            tg_max64(view->dims[d] - 1, 0) * view->strides[d] * (int64_t)tg_dtype_size(view->dtype);
        *(reach < 0 ? &lowest : &highest) += reach;
    }
    int64_t first = first_row_of(value, tile);
    int64_t row_bytes = value->stored->source->row_bytes;
    want_rows(value, first + lowest / row_bytes, first + highest / row_bytes + 1);
}

static void want_access(const tg_plan *plan, const tg_plan_task *task, int access,
                        const tg_value *value, int tile) {
    /* A tile that is updated in place is from then on sent whole, like any other. */
    if (task->accesses[access].mode & TG_WRITE)
        want_rows(value, first_row_of(value, tile), first_row_of(value, tile + 1));
    for (int c = task->first_call; c < task->first_call + task->call_count; c++)
        for (int i = 0; i < plan->calls[c].input_count; i++)
            if (plan->calls[c].operands[i].access == access)
                want_operand(value, tile, &plan->calls[c].operands[i]);
}

static const tg_value *source_value(const tg_plan_slot *slot, const tg_capture *capture) {
    const tg_value *value = slot->input < 0 ? NULL : capture->values.items[slot->input].value;
    return value && value->stored->source ? value : NULL;
}

tg_status tg_fill_rows_for(const tg_plan *plan, const tg_capture *capture) {
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        for (int a = 0; a < task->access_count && tg_is_own_task(task); a++) {
            const tg_plan_slot *slot = &plan->slots[task->accesses[a].slot];
            const tg_value *value = source_value(slot, capture);
            if (value) want_access(plan, task, a, value, slot->tile);
        }
    }
    tg_status status = TG_OK;
    for (const tg_plan_slot *slot = plan->slots; slot < plan->slots + plan->slot_count; slot++) {
        const tg_value *value = source_value(slot, capture);
        if (value) status = fill_tile(value, slot->tile, status);
    }
    return status;
}

/* One tile for each GPU, since a GPU is sent whole tiles. CPUs need no more than one, since rows
 * that are never filled take none of the host's memory. */
tg_tiling tg_tiling_of_rows(const tg_type *type) {
    int64_t rows = tg_type_bytes(type) > 0 ? type->shape.dims[0] : 0;
    const tg_machine *machine = tg_this_machine();
    int gpus = 0;
    while (gpus < machine->device_count && machine->devices[gpus].kind == TG_DEVICE_CUDA) gpus++;
    tg_tiling tiling = tg_one_tile();
    tiling.cuts[0].parts = tg_max64(tg_min64(gpus, rows), 1);
    return tiling;
}

static bool take_tiles(tg_value *value) {
    tg_stored *stored = value->stored;
    for (int64_t t = 0; t < stored->tile_count; t++) {
        int64_t rows = first_row_of(value, t + 1) - first_row_of(value, t);
        stored->tiles[t] = tg_take_host_tile(rows * stored->source->row_bytes);
        if (!stored->tiles[t]) return false;
    }
    return true;
}

bool tg_store_row_source(tg_value *value, tg_row_filler fill, const void *context, size_t size) {
    int64_t bytes = tg_type_bytes(&value->type);
    int64_t rows = bytes > 0 ? value->type.shape.dims[0] : 0;
    tg_tiling tiling = tg_tiling_of_rows(&value->type);
    value->stored = tg_stored_new(&tiling);
    if (!value->stored || rows == 0) return value->stored != NULL;
    struct tg_row_source *source = calloc(1, sizeof *source + size + (size_t)rows);
    if (!source) {
        tg_raise_out_of_memory();
        return false;
    }
    source->fill = fill;
    source->row_bytes = bytes / rows;
    source->states = (uint8_t *)source->context + size;
    if (size > 0) memcpy(source->context, context, size);
    value->stored->source = source;
    return take_tiles(value);
}
