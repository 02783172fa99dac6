#include "scheduler/jobs.h"

#include "scheduler/cost.h"

tg_layout *tg_allocate_layout(tg_draft *draft, const tg_type *type, const tg_bounds *bounds,
                              const int8_t *order) {
    tg_layout *layout = tg_layout_new(draft->arena, &type->shape, bounds);
    for (int64_t c = 0; c < tg_cell_count(layout) && tg_type_bytes(type) > 0; c++) {
        tg_box box = tg_cell_box(layout, c);
        tg_dense_strides(box.dims, order, type->shape.rank, layout->cells[c].strides);
        layout->cells[c].buffer = draft->buffer_count;
        *TG_APPEND(draft->arena, draft->buffers, draft->buffer_count) = (tg_draft_buffer){
            .bytes = tg_product(box.dims, type->shape.rank) * (int64_t)tg_dtype_size(type->dtype),
            .input = TG_NONE,
            .writer = TG_NONE};
    }
    return layout;
}

void tg_begin_job(tg_draft *draft, tg_draft_job job) {
    job.first_call = draft->call_count;
    *TG_APPEND(draft->arena, draft->jobs, draft->job_count) = job;
}

/* Repeats are harmless, so only the commonest kind is left out. */
static void append_unless_last(tg_arena *arena, int **items, int *count, int item) {
    if (*count == 0 || (*items)[*count - 1] != item) *TG_APPEND(arena, *items, *count) = item;
}

static void depend_on(tg_draft *draft, int earlier) {
    tg_draft_job *job = &draft->jobs[draft->job_count - 1];
    if (earlier == TG_NONE || earlier == draft->job_count - 1) return;
    append_unless_last(draft->arena, &job->dependencies, &job->dependency_count, earlier);
    job->wave = (int)tg_max64(job->wave, draft->jobs[earlier].wave);
}

void tg_follow_backward_pass(tg_draft *draft) {
    const tg_draft_job *job = &draft->jobs[draft->job_count - 1];
    for (int j = draft->job_count - 2; j >= 0; j--) {
        const tg_draft_job *earlier = &draft->jobs[j];
        if (earlier->wave != job->wave || earlier->phase != TG_PHASE_BACKWARD ||
            (earlier->part != job->part && earlier->part != TG_NONE && job->part != TG_NONE))
            continue;
        depend_on(draft, j);
        return;
    }
}

static void note_access(tg_draft *draft, tg_draft_buffer *buffer, bool writes) {
    depend_on(draft, buffer->writer);
    if (!writes) {
        append_unless_last(draft->arena, &buffer->readers, &buffer->reader_count,
                           draft->job_count - 1);
        return;
    }
    while (buffer->reader_count > 0) depend_on(draft, buffer->readers[--buffer->reader_count]);
    buffer->writer = draft->job_count - 1;
}

static tg_plan_operand make_operand(tg_draft *draft, const tg_piece *piece, bool writes) {
    int rank = piece->layout->shape.rank;
    tg_cell cell = tg_locate(piece->layout, piece->box.origin);
    int64_t *numbers = TG_NEW(&draft->plan->arena, int64_t, 4 * rank);
    tg_view view = {.dtype = piece->dtype, .rank = rank, .dims = numbers};
    view.strides = view.dims + rank;
    view.origin = view.strides + rank;
    view.full = view.origin + rank;
    for (int d = 0; d < rank; d++) {
        numbers[d] = piece->box.dims[d];
        numbers[rank + d] = cell.strides[d];
        numbers[2 * rank + d] = piece->box.origin[d];
        numbers[3 * rank + d] = piece->layout->shape.dims[d];
    }
    tg_plan_operand operand = {.view = view,
                               .access = cell.buffer,
                               .offset = cell.offset * (int64_t)tg_dtype_size(piece->dtype)};
    if (cell.buffer == TG_NO_DATA) return operand;
    tg_draft_buffer *buffer = &draft->buffers[cell.buffer];
    if (writes && buffer->writer == TG_NONE && buffer->input == TG_NONE)
        operand.fresh_bytes = buffer->bytes;
    note_access(draft, buffer, writes);
    return operand;
}

void tg_add_call(tg_draft *draft, tg_plan_call call, const tg_piece *pieces, double flops) {
    int operand_count = call.input_count + call.output_count;
    call.operands = TG_NEW(&draft->plan->arena, tg_plan_operand, operand_count);
    double bytes = 0;
    for (int k = 0; k < operand_count; k++) {
        call.operands[k] = make_operand(draft, &pieces[k], k >= call.input_count);
        bytes +=
            (double)tg_view_count(&call.operands[k].view) * (double)tg_dtype_size(pieces[k].dtype);
    }

    tg_draft_job *job = &draft->jobs[draft->job_count - 1];
    const tg_device *device =
        &draft->options->machine->devices[tg_device_of_part(draft->options, job->part)];
    call.label = draft->label;
    call.phase = job->phase;
    call.is_product = job->is_product;
    call.flops = flops;
    call.bytes = bytes;
    call.time = tg_kernel_time(device, job->is_product, flops, bytes);
    *TG_APPEND(draft->arena, draft->calls, draft->call_count) = call;
    job->time += call.time;
    job->call_count++;
}

/* One call for each cell of `from` that overlaps the box. */
static void copy_box(tg_draft *draft, const tg_layout *from, const tg_layout *to, const tg_box *box,
                     tg_dtype dtype) {
    tg_plan_call call = {.op = draft->options->roles->copy, .input_count = 1, .output_count = 1};
    int rank = to->shape.rank;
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
        tg_piece pieces[] = {{from, dtype, common}, {to, dtype, common}};
        tg_add_call(draft, call, pieces, 0);
    } while (tg_next_index(index, spans, rank));
}

static void begin_cell(tg_draft *draft, const tg_layout *layout, int64_t cell, tg_phase phase) {
    /* With micro-batches there are more cells than parts, and the parts come round again. */
    int64_t parts = tg_max64(draft->options->split, tg_place_count(draft->options));
    int part = tg_cell_count(layout) > 1 ? (int)(cell % parts) : TG_NONE;
    tg_begin_job(draft, (tg_draft_job){.part = part, .phase = phase});
}

void tg_copy_cells(tg_draft *draft, const tg_layout *from, const tg_layout *to, tg_dtype dtype,
                   tg_phase phase) {
    for (int64_t c = 0; c < tg_cell_count(to) && to->cells[c].buffer != TG_NO_DATA; c++) {
        begin_cell(draft, to, c, phase);
        tg_box box = tg_cell_box(to, c);
        copy_box(draft, from, to, &box, dtype);
    }
}

void tg_combine_lanes(tg_draft *draft, tg_combine how, tg_layout *const *lanes, int lane_count,
                      const tg_layout *to, tg_dtype dtype, tg_phase phase) {
    void *attrs = tg_arena_alloc(&draft->plan->arena, 1, TG_MAX_ATTRS_SIZE);
    tg_plan_call call = {.op = draft->options->roles->combine(how, dtype, attrs),
                         .attrs = attrs,
                         .input_count = 2,
                         .output_count = 1};
    for (int64_t c = 0; c < tg_cell_count(to) && to->cells[c].buffer != TG_NO_DATA; c++) {
        begin_cell(draft, to, c, phase);
        tg_box box = tg_cell_box(to, c);
        for (int lane = 1; lane < lane_count; lane++) {
            tg_piece pieces[] = {{lane == 1 ? lanes[0] : to, dtype, box},
                                 {lanes[lane], dtype, box},
                                 {to, dtype, box}};
            tg_add_call(draft, call, pieces, 0);
        }
    }
}

tg_layout *tg_round_to_bf16(tg_draft *draft, const tg_layout *from, const int8_t *order,
                            tg_phase phase) {
    const tg_op_roles *roles = draft->options->roles;
    tg_plan_call call = {.op = roles->to_bf16.op,
                         .attrs = roles->to_bf16.attrs,
                         .input_count = 1,
                         .output_count = 1};
    tg_layout *to =
        tg_allocate_layout(draft, &(tg_type){from->shape, TG_BF16}, from->bounds, order);
    for (int64_t c = 0; c < tg_cell_count(to) && to->cells[c].buffer != TG_NO_DATA; c++) {
        begin_cell(draft, to, c, phase);
        tg_box box = tg_cell_box(to, c);
        tg_add_call(draft, call, (tg_piece[]){{from, TG_F32, box}, {to, TG_BF16, box}}, 0);
    }
    return to;
}
