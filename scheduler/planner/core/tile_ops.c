/* Builds the draft's tile ops, and infers their dependencies and transfers from their accesses. */
#include "scheduler/planner/core/tile_ops.h"

#include "runtime/ir/spread.h"
#include "scheduler/planner/core/spreading.h"

tg_layout *tg_allocate_layout(tg_draft *draft, const tg_type *type, const tg_bounds *bounds,
                              const int8_t *order) {
    tg_layout *layout = tg_layout_new(draft->arena, &type->shape, bounds);
    for (int64_t c = 0; c < tg_cell_count(layout) && tg_type_bytes(type) > 0; c++) {
        tg_box box = tg_cell_box(layout, c);
        tg_dense_strides(box.dims, order, type->shape.rank, layout->cells[c].strides);
        layout->cells[c].buffer = draft->buffer_count;
        *TG_APPEND(draft->arena, draft->buffers, draft->buffer_count) = (tg_draft_buffer){
            .bytes = tg_product(box.dims, type->shape.rank) * (int64_t)tg_dtype_size(type->dtype),
            .value = draft->value_in_hand,
            .input = TG_NONE,
            .part = TG_UNKNOWN_PART,
            .writer = TG_NONE};
    }
    return layout;
}

int tg_part_at(const tg_draft *draft, const tg_layout *layout, const int64_t *position) {
    int part = draft->buffers[layout->cells[tg_cell_at(layout, position)].buffer].part;
    return part == TG_UNKNOWN_PART ? TG_NONE : part;
}

int tg_owner_of_cell(const tg_draft *draft, int value, int64_t cell) {
    const tg_draft_value *tiled = &draft->values[value];
    int64_t index[TG_MAX_RANK];
    for (int d = tiled->type.shape.rank - 1; d >= 0; d--) {
        index[d] = cell % tg_tiles_of(tiled->splits[d]);
        cell /= tg_tiles_of(tiled->splits[d]);
    }
    return tg_part_of_tile(&draft->mesh, tiled->first_tp_group, tiled->splits,
                           tiled->type.shape.rank, index);
}

int tg_home_of_cell(const tg_draft *draft, int value, int64_t cell) {
    int owner = tg_owner_of_cell(draft, value, cell);
    return draft->values[value].is_on_host ? tg_cores_part(&draft->mesh, owner) : owner;
}

void tg_begin_tile_op(tg_draft *draft, tg_tile_op tile_op) {
    tile_op.first_call = draft->call_count;
    *TG_APPEND(draft->arena, draft->tile_ops, draft->tile_op_count) = tile_op;
}

/* A list may have an item twice without harm, so this avoids only the commonest repeat. */
static void append_unless_last(tg_arena *arena, int **items, int *count, int item) {
    if (*count == 0 || (*items)[*count - 1] != item) *TG_APPEND(arena, *items, *count) = item;
}

static void depend_on(tg_draft *draft, int earlier) {
    tg_tile_op *tile_op = &draft->tile_ops[draft->tile_op_count - 1];
    if (earlier == TG_NONE || earlier == draft->tile_op_count - 1) return;
    append_unless_last(draft->arena, &tile_op->dependencies, &tile_op->dependency_count, earlier);
    tile_op->micro_batch =
        (int)tg_max64(tile_op->micro_batch, draft->tile_ops[earlier].micro_batch);
}

void tg_follow_backward_pass(tg_draft *draft) {
    const tg_tile_op *tile_op = &draft->tile_ops[draft->tile_op_count - 1];
    for (int j = draft->tile_op_count - 2; j >= 0; j--) {
        const tg_tile_op *earlier = &draft->tile_ops[j];
        if (earlier->micro_batch != tile_op->micro_batch || earlier->phase != TG_PHASE_BACKWARD ||
            (earlier->part != tile_op->part && earlier->part != TG_NONE &&
             tile_op->part != TG_NONE))
            continue;
        /* Waiting for a gradient's reduction would mean waiting for every other device. */
        if (earlier->is_combination && draft->mesh.spans_devices) continue;
        depend_on(draft, j);
        return;
    }
}

/* A buffer travels to a device once after each write, for the first tile op that uses it there. */
static void note_transfer(tg_draft *draft, const tg_draft_buffer *buffer) {
    const tg_mesh *mesh = &draft->mesh;
    int from = tg_place_of(mesh, buffer->part).device;
    int to = tg_place_of(mesh, draft->tile_ops[draft->tile_op_count - 1].part).device;
    if (from == to || buffer->part == TG_UNKNOWN_PART) return;
    for (int r = buffer->reader_count - 1; r >= 0; r--)
        if (tg_place_of(mesh, draft->tile_ops[buffer->readers[r]].part).device == to) return;
    *TG_APPEND(draft->arena, draft->transfers, draft->transfer_count) =
        (tg_draft_transfer){buffer->writer, draft->tile_op_count - 1,
                            tg_transfer_time(mesh->machine, from, to, (double)buffer->bytes),
                            (int)(buffer - draft->buffers)};
}

static void note_access(tg_draft *draft, tg_draft_buffer *buffer, bool writes) {
    depend_on(draft, buffer->writer);
    if (draft->mesh.machine->device_count > 1) note_transfer(draft, buffer);
    if (!writes) {
        append_unless_last(draft->arena, &buffer->readers, &buffer->reader_count,
                           draft->tile_op_count - 1);
        return;
    }
    while (buffer->reader_count > 0) depend_on(draft, buffer->readers[--buffer->reader_count]);
    buffer->writer = draft->tile_op_count - 1;
    buffer->part = draft->tile_ops[buffer->writer].part;
}

/* The buffer, or the copy that stands in for it. An update always reads the weight itself, since it
 * runs at the weight's owner and writes in place. */
static int buffer_to_read(const tg_draft *draft, int b) {
    if (b == TG_NO_DATA || draft->tile_ops[draft->tile_op_count - 1].phase == TG_PHASE_OPTIMIZER)
        return b;
    const tg_draft_buffer *buffer = &draft->buffers[b];
    return buffer->stand_in > 0 && buffer->writer == TG_NONE ? buffer->stand_in : b;
}

static tg_plan_operand make_operand(tg_draft *draft, const tg_region *region, bool writes) {
    int rank = region->layout->shape.rank;
    tg_cell cell = tg_locate(region->layout, region->box.origin);
    if (!writes) cell.buffer = buffer_to_read(draft, cell.buffer);
    int64_t *numbers = TG_NEW(&draft->plan->arena, int64_t, 4 * rank);
    tg_view view = {.dtype = region->dtype, .rank = rank, .dims = numbers};
    view.strides = view.dims + rank;
    view.origin = view.strides + rank;
    view.full = view.origin + rank;
    for (int d = 0; d < rank; d++) {
        numbers[d] = region->box.dims[d];
        numbers[rank + d] = cell.strides[d];
        numbers[2 * rank + d] = region->box.origin[d];
        numbers[3 * rank + d] = region->layout->shape.dims[d];
    }
    tg_plan_operand operand = {.view = view,
                               .access = cell.buffer,
                               .offset = cell.offset * (int64_t)tg_dtype_size(region->dtype)};
    if (cell.buffer == TG_NO_DATA) return operand;
    tg_draft_buffer *buffer = &draft->buffers[cell.buffer];
    if (writes && buffer->writer == TG_NONE && buffer->input == TG_NONE)
        operand.fresh_bytes = buffer->bytes - operand.offset;
    note_access(draft, buffer, writes);
    return operand;
}

void tg_note_workspace(tg_draft *draft, int device, tg_workspace_use use, int64_t bytes) {
    int64_t *most = &draft->workspace_bytes[device][use];
    if (bytes > 0) *most = tg_max64(*most, tg_size_class(bytes));
}

int64_t tg_workspaces_of_worker(const tg_draft *draft, int device) {
    int64_t bytes = 0;
    for (int use = 0; use < TG_WORKSPACE_COUNT; use++) bytes += draft->workspace_bytes[device][use];
    return bytes;
}

/* Prices the call, and makes it the last of the last tile op. */
static void append_call(tg_draft *draft, tg_plan_call call, int place) {
    const tg_device *device = &draft->mesh.machine->devices[place];
    tg_call_part room;
    tg_account account;
    tg_account_of(tg_part_of_call(&call, 0, &room), device, false, &account);
    call.time = tg_call_time(device, &call, &account);
    for (tg_workspace_use use = 0; use < TG_WORKSPACE_COUNT; use++)
        tg_note_workspace(draft, place, use, account.workspace_bytes[use]);
    *TG_APPEND(draft->arena, draft->calls, draft->call_count) = call;
    tg_tile_op *tile_op = &draft->tile_ops[draft->tile_op_count - 1];
    tile_op->time += call.time;
    tile_op->bytes += call.bytes;
    tile_op->call_count++;
}

void tg_add_call(tg_draft *draft, tg_plan_call call, const tg_region *regions, double flops) {
    int operand_count = call.input_count + call.output_count;
    call.operands = TG_NEW(&draft->plan->arena, tg_plan_operand, operand_count);
    double bytes = 0;
    for (int k = 0; k < operand_count; k++) {
        call.operands[k] = make_operand(draft, &regions[k], k >= call.input_count);
        bytes +=
            (double)tg_view_count(&call.operands[k].view) * (double)tg_dtype_size(regions[k].dtype);
    }

    tg_tile_op *tile_op = &draft->tile_ops[draft->tile_op_count - 1];
    call.label = call.module = draft->label;
    call.phase = tile_op->phase;
    call.work = tile_op->work;
    call.flops = flops;
    call.bytes = bytes;
    tg_place place = tg_place_of(&draft->mesh, tile_op->part);
    tg_call_list calls = {1, &call};
    if (place.worker == TG_ALL_CORES)
        calls = tg_spread_call(draft, &draft->mesh.machine->devices[place.device], call);
    for (int c = 0; c < calls.count; c++) append_call(draft, calls.items[c], place.device);
}

/* One call for each cell of `from` that overlaps the box. */
void tg_copy_cell(tg_draft *draft, const tg_layout *from, tg_region to, int part, tg_phase phase) {
    tg_begin_tile_op(draft, (tg_tile_op){.part = part, .phase = phase});
    const tg_box *box = &to.box;
    tg_plan_call call = {
        .op = draft->options->insertable->copy, .input_count = 1, .output_count = 1};
    int rank = from->shape.rank;
    int64_t first[TG_MAX_RANK];
    int64_t spans[TG_MAX_RANK];
    for (int d = 0; d < rank; d++) {
        first[d] = tg_span_of(from->bounds[d], box->origin[d]);
        spans[d] = tg_span_of(from->bounds[d], box->origin[d] + box->dims[d] - 1) - first[d] + 1;
    }
    int64_t index[TG_MAX_RANK] = {0};
    do {
        tg_box common = {{0}, {0}};
        for (int d = 0; d < rank; d++) {
            const int64_t *at = &from->bounds[d].at[first[d] + index[d]];
            common.origin[d] = tg_max64(at[0], box->origin[d]);
            common.dims[d] = tg_min64(at[1], box->origin[d] + box->dims[d]) - common.origin[d];
        }
        tg_region regions[] = {{from, to.dtype, common}, {to.layout, to.dtype, common}};
        tg_add_call(draft, call, regions, 0);
    } while (tg_next_index(index, spans, rank));
}

tg_layout *tg_round_to_bf16(tg_draft *draft, const tg_layout *from, const int8_t *order,
                            tg_phase phase) {
    const tg_insertable_ops *insertable = draft->options->insertable;
    tg_plan_call call = {.op = insertable->to_bf16.op,
                         .attrs = insertable->to_bf16.attrs,
                         .input_count = 1,
                         .output_count = 1};
    tg_layout *to =
        tg_allocate_layout(draft, &(tg_type){from->shape, TG_BF16}, from->bounds, order);
    for (int64_t c = 0; c < tg_cell_count(to) && to->cells[c].buffer != TG_NO_DATA; c++) {
        tg_box box = tg_cell_box(to, c);
        tg_begin_tile_op(draft,
                         (tg_tile_op){.part = tg_part_at(draft, from, box.origin), .phase = phase});
        tg_add_call(draft, call, (tg_region[]){{from, TG_F32, box}, {to, TG_BF16, box}}, 0);
    }
    return to;
}
