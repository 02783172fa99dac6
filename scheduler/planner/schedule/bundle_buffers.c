/* Finds the small buffers that take the same route between GPUs, and makes each such set one
 * buffer. core/bundles.h says why. */
#include "scheduler/planner/core/bundles.h"
#include "scheduler/planner/schedule/schedule.h"

#include <stdlib.h>
#include <string.h>

enum { SMALL_BUFFERS_IN_BUNDLE = 4 };

/* Who writes a buffer and where it is read. Buffers with equal routes can share a bundle, and no
 * task then waits for more than it did. */
typedef struct {
    int first_writer, last_writer; /* tasks */
    uint64_t *readers;             /* the set of devices, other than the writers' */
    size_t words;                  /* in that set */
} route;

typedef struct {
    int buffer;
    bool is_written;
    bool travels;
    /* A core writes it, or two devices do, or it is written again after it has travelled. */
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
        own->travels = true;
        tg_set_bit(own->route.readers, device);
    }
}

static bool is_candidate(const tg_draft *draft, const tg_draft_buffer *buffer) {
    return buffer->input == TG_NONE && !buffer->is_output &&
           buffer->bytes <= tg_small_buffer_bytes(draft);
}

/* The small temporaries that one GPU writes, and that others read only once it has finished. */
static traveller *find_travellers(const tg_draft *draft, int *count) {
    const int *task_of_tile_op = tg_tasks_of_tile_ops(draft);
    int *numbers = TG_NEW(draft->arena, int, draft->buffer_count);
    traveller *all = NULL;
    int candidates = 0;
    for (int b = 0; b < draft->buffer_count; b++) {
        numbers[b] = is_candidate(draft, &draft->buffers[b]) ? candidates : TG_NONE;
        if (numbers[b] != TG_NONE) TG_APPEND(draft->arena, all, candidates)->buffer = b;
    }
    size_t words = tg_words_for_bits(draft->plan->device_count);
    uint64_t *sets = TG_NEW(draft->arena, uint64_t, (size_t)candidates * words);
    for (int c = 0; c < candidates; c++)
        all[c].route = (route){.readers = sets + (size_t)c * words, .words = words};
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
    return memcmp(a->readers, b->readers, a->words * sizeof *a->readers);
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
