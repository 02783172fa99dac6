#include "scheduler/planner/core/bundles.h"

#include "scheduler/planner/core/tile_ops.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALL_BYTES = 64 << 10,
    /* A bundle lives as long as any of its members, so where memory is scarce, small is smaller. */
    SMALL_BUFFERS_IN_MEMORY = 4096,
    SMALL_BUFFERS_IN_BUNDLE = 4
};

int64_t tg_small_buffer_bytes(const tg_draft *draft) {
    const tg_device *device = tg_device_of(&draft->mesh, 0);
    if (!draft->options->fusion || !draft->mesh.spans_devices || device->kind == TG_DEVICE_CPU)
        return 0;
    return tg_min64(SMALL_BYTES, device->memory / SMALL_BUFFERS_IN_MEMORY);
}

static bool is_read_by_tp_groups(const tg_draft *draft, int value, bool is_rounded) {
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        if (node->op->is_view || node->batch_axis == TG_WHOLE ||
            node->splits[node->batch_axis].tp_groups == 1)
            continue;
        for (int i = 0; i < node->input_count; i++)
            if (draft->values[node->inputs[i]].root == value &&
                !(is_rounded && node->rule->inputs[i].is_rounded))
                return true;
    }
    return false;
}

void tg_copy_small_weight(tg_draft *draft, int value, const tg_layout *layout, bool is_rounded) {
    const tg_type *type = &draft->values[value].type;
    int original = layout->cells[0].buffer;
    if (original == TG_NO_DATA || tg_type_bytes(type) > tg_small_buffer_bytes(draft) ||
        tg_cell_count(layout) > 1 || draft->buffers[original].input != value ||
        draft->buffers[original].part == TG_UNKNOWN_PART ||
        !is_read_by_tp_groups(draft, value, is_rounded))
        return;
    /* It is a sum of one term, since the insertable copy op cannot be batched. */
    void *attrs = tg_arena_alloc(&draft->plan->arena, 1, TG_MAX_ATTRS_SIZE);
    tg_plan_call call = {
        .op = draft->options->insertable->combine(TG_COMBINE_SUM, type->dtype, 1, attrs),
        .attrs = attrs,
        .input_count = 1,
        .output_count = 1};
    tg_layout *copy = tg_allocate_layout(draft, type, layout->bounds, NULL);
    tg_box box = tg_cell_box(copy, 0);
    tg_begin_tile_op(draft, (tg_tile_op){.part = draft->buffers[original].part,
                                         .phase = TG_PHASE_FORWARD,
                                         .is_shared = true});
    tg_add_call(draft, call, (tg_region[]){{layout, type->dtype, box}, {copy, type->dtype, box}},
                0);
    draft->buffers[original].stand_in = copy->cells[0].buffer;
}

/* Buffers with equal routes can share a bundle, and no task then waits for more than it did. */
typedef struct {
    int first_writer, last_writer;   /* tasks */
    bool is_read_on[TG_MAX_DEVICES]; /* other devices than the writers' */
} route;

typedef struct {
    int buffer;
    bool is_written;
    bool travels;
    bool is_unfit;
    route route;
} traveller;

static void note_access(const tg_draft *draft, traveller *own, int task, bool writes) {
    int device = draft->tasks[task].device;
    if (!own->is_written) own->route.first_writer = task;
    own->is_written = true;
    bool is_away = device != draft->tasks[own->route.first_writer].device;
    if (writes) {
        own->is_unfit |=
            is_away || own->travels || draft->mesh.machine->devices[device].kind == TG_DEVICE_CPU;
        own->route.last_writer = task;
    } else if (is_away) {
        own->travels = own->route.is_read_on[device] = true;
    }
}

static bool is_candidate(const tg_draft *draft, const tg_draft_buffer *buffer) {
    return buffer->input == TG_NONE && !buffer->is_output &&
           buffer->bytes <= tg_small_buffer_bytes(draft);
}

/* The small temporaries that one GPU writes, and that others read only once it has finished. */
static traveller *find_travellers(const tg_draft *draft, int *count) {
    int *task_of_tile_op = TG_NEW(draft->arena, int, draft->tile_op_count);
    for (int t = 0; t < draft->task_count; t++)
        for (int j = 0; j < draft->tasks[t].tile_op_count; j++)
            task_of_tile_op[draft->tasks[t].tile_ops[j]] = t;
    int *numbers = TG_NEW(draft->arena, int, draft->buffer_count);
    traveller *all = NULL;
    int candidates = 0;
    for (int b = 0; b < draft->buffer_count; b++) {
        numbers[b] = is_candidate(draft, &draft->buffers[b]) ? candidates : TG_NONE;
        if (numbers[b] != TG_NONE) TG_APPEND(draft->arena, all, candidates)->buffer = b;
    }
    for (int j = 0; j < draft->tile_op_count && all; j++) {
        const tg_plan_call *calls = &draft->calls[draft->tile_ops[j].first_call];
        for (const tg_plan_call *call = calls; call < calls + draft->tile_ops[j].call_count; call++)
            for (int k = 0; k < call->input_count + call->output_count; k++) {
                int b = call->operands[k].access;
                if (b != TG_NO_DATA && numbers[b] != TG_NONE)
                    note_access(draft, &all[numbers[b]], task_of_tile_op[j],
                                k >= call->input_count);
            }
    }
    *count = 0;
    for (int c = 0; c < candidates; c++)
        if (all[c].travels && !all[c].is_unfit) all[(*count)++] = all[c];
    return all;
}

static int compare_routes(const route *a, const route *b) {
    if (a->first_writer != b->first_writer) return a->first_writer - b->first_writer;
    if (a->last_writer != b->last_writer) return a->last_writer - b->last_writer;
    return memcmp(a->is_read_on, b->is_read_on, sizeof a->is_read_on);
}

static int by_route(const void *a, const void *b) {
    const traveller *first = a;
    const traveller *second = b;
    int order = compare_routes(&first->route, &second->route);
    return order != 0 ? order : first->buffer - second->buffer;
}

/* A bundle is the buffer of its first member, grown to hold the others. */
typedef struct {
    bool has_moved;
    int bundle;
    int64_t offset;
} new_place;

static new_place *make_bundles(tg_draft *draft) {
    int count = 0;
    traveller *all = find_travellers(draft, &count);
    new_place *places = TG_NEW(draft->arena, new_place, draft->buffer_count);
    if (count > 1) qsort(all, (size_t)count, sizeof *all, by_route);
    for (int first = 0, t = 1; t < count; t++) {
        tg_draft_buffer *bundle = &draft->buffers[all[first].buffer];
        int64_t offset = tg_round_up(bundle->bytes, TG_ALIGNMENT);
        int64_t end = offset + draft->buffers[all[t].buffer].bytes;
        if (compare_routes(&all[first].route, &all[t].route) != 0 ||
            end > SMALL_BUFFERS_IN_BUNDLE * tg_small_buffer_bytes(draft)) {
            first = t;
            continue;
        }
        places[all[t].buffer] = (new_place){true, all[first].buffer, offset};
        bundle->bytes = end;
    }
    return places;
}

void tg_bundle_buffers(tg_draft *draft) {
    if (tg_small_buffer_bytes(draft) == 0) return;
    const new_place *places = make_bundles(draft);
    for (tg_plan_call *call = draft->calls; call < draft->calls + draft->call_count; call++)
        for (int k = 0; k < call->input_count + call->output_count; k++) {
            tg_plan_operand *operand = &call->operands[k];
            if (operand->access == TG_NO_DATA || !places[operand->access].has_moved) continue;
            operand->offset += places[operand->access].offset;
            operand->access = places[operand->access].bundle;
        }
    /* Only a bundle's first member pays for starting the copy. */
    for (int t = 0; t < draft->transfer_count; t++) {
        tg_draft_transfer *transfer = &draft->transfers[t];
        if (!places[transfer->buffer].has_moved) continue;
        int from = tg_place_of(&draft->mesh, draft->tile_ops[transfer->from_tile_op].part).device;
        int to = tg_place_of(&draft->mesh, draft->tile_ops[transfer->to_tile_op].part).device;
        transfer->time -= tg_transfer_time(draft->mesh.machine, from, to, 0);
    }
}
