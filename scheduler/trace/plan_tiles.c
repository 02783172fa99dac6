#include "scheduler/trace/plan_tiles.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tg_plan_tile input_tile(const tg_graph_value *value, int64_t number, const char *module) {
    const tg_shape *whole = &value->type.shape;
    tg_plan_tile tile = {.module = module,
                         .role = (tg_role)value->declared.role,
                         .members = 1,
                         .box = {.shape = *whole, .whole = *whole},
                         .bytes = (int64_t)tg_dtype_size(value->type.dtype)};
    for (int d = whole->rank - 1; d >= 0; d--) {
        tg_cut cut = value->tiling.cuts[d];
        tile.box.origin[d] = tg_cut_bound(cut, whole->dims[d], number % cut.parts);
        tile.box.shape.dims[d] =
            tg_cut_bound(cut, whole->dims[d], number % cut.parts + 1) - tile.box.origin[d];
        tile.bytes *= tile.box.shape.dims[d];
        number /= cut.parts;
    }
    return tile;
}

/* An input belongs to the first module that reads it. */
static bool add_inputs(const tg_plan *plan, const tg_graph *graph, tg_plan_tiles *found) {
    const char **modules = calloc((size_t)graph->value_count + 1, sizeof *modules);
    if (!modules) return false;
    for (int n = graph->node_count - 1; n >= 0; n--)
        for (int i = 0; i < graph->nodes[n].input_count && graph->nodes[n].label; i++)
            modules[graph->nodes[n].inputs[i]] = graph->nodes[n].label;
    for (int s = 0; s < plan->slot_count; s++) {
        int value = plan->slots[s].input;
        if (value < 0) continue;
        found->of_input[s] = found->count;
        found->tiles[found->count++] =
            input_tile(&graph->values[value], plan->slots[s].tile, modules[value]);
    }
    free(modules);
    return true;
}

/* Widens the box to take in the view. The box starts anew if it is empty, or if the view sees the
 * memory in another shape. */
static void cover(tg_kernel_tile *box, const tg_view *view, bool is_empty) {
    bool is_same_shape = !is_empty && box->whole.rank == view->rank;
    for (int d = 0; d < view->rank; d++) is_same_shape &= box->whole.dims[d] == view->full[d];
    box->shape.rank = box->whole.rank = view->rank;
    for (int d = 0; d < view->rank; d++) {
        int64_t from = view->origin[d];
        int64_t to = from + view->dims[d];
        if (is_same_shape) {
            from = tg_min64(from, box->origin[d]);
            to = tg_max64(to, box->origin[d] + box->shape.dims[d]);
        }
        box->origin[d] = from;
        box->shape.dims[d] = to - from;
        box->whole.dims[d] = view->full[d];
    }
}

/* `source` is the tile that the call's only input lies in, or NULL. */
static void note_result(tg_plan_tile *tile, const tg_plan_call *call, int result,
                        const tg_plan_tile *source) {
    const tg_plan_operand *operand = &call->operands[call->input_count + result];
    bool is_empty = tile->members == 0;
    if (operand->fresh_bytes > 0) {
        tile->members++;
        tile->bytes = tg_max64(tile->bytes, operand->offset + operand->fresh_bytes);
    }
    bool is_updated_weight = tile->role != TG_ROLE_NONE && !tile->call;
    if (tile->members > 1 || is_updated_weight) return;
    cover(&tile->box, &operand->view, is_empty);
    bool is_of_weight = source && source->role != TG_ROLE_NONE;
    tile->role = is_of_weight ? source->role : TG_ROLE_NONE;
    tile->module = is_of_weight ? source->module : call->module;
    tile->call = call;
    tile->result = result;
}

/* `held` has each slot's tile so far. */
static void follow_task(const tg_plan *plan, int t, int *held, tg_plan_tiles *found) {
    const tg_plan_task *task = &plan->tasks[t];
    for (int a = 0; a < task->access_count; a++) {
        tg_plan_access access = task->accesses[a];
        if (!(access.mode & TG_WRITE)) continue;
        if (access.mode & TG_READ) found->tiles[found->count] = found->tiles[held[access.slot]];
        held[access.slot] = found->written[found->first_access[t] + a] = found->count++;
    }
    for (int c = task->first_call; c < task->first_call + task->call_count; c++) {
        const tg_plan_call *call = &plan->calls[c];
        int read = call->input_count == 1 ? call->operands[0].access : TG_NO_DATA;
        const tg_plan_tile *source =
            read >= 0 ? &found->tiles[held[task->accesses[read].slot]] : NULL;
        for (int result = 0; result < call->output_count; result++) {
            int access = call->operands[call->input_count + result].access;
            if (access >= 0)
                note_result(&found->tiles[held[task->accesses[access].slot]], call, result, source);
        }
    }
}

bool tg_find_plan_tiles(const tg_plan *plan, const tg_graph *graph, tg_plan_tiles *found) {
    size_t slots = (size_t)plan->slot_count + 1;
    *found = (tg_plan_tiles){.of_input = calloc(slots, sizeof(int)),
                             .first_access = calloc((size_t)plan->task_count + 1, sizeof(int))};
    if (!found->of_input || !found->first_access) return false;
    size_t most_tiles = 1;
    for (int s = 0; s < plan->slot_count; s++) most_tiles += plan->slots[s].input >= 0;
    for (int t = 0; t < plan->task_count; t++) {
        const tg_plan_task *task = &plan->tasks[t];
        found->first_access[t + 1] = found->first_access[t] + task->access_count;
        for (int a = 0; a < task->access_count; a++)
            most_tiles += (task->accesses[a].mode & TG_WRITE) != 0;
    }
    found->tiles = calloc(most_tiles, sizeof *found->tiles);
    found->written = calloc((size_t)found->first_access[plan->task_count] + 1, sizeof(int));
    int *held = calloc(slots, sizeof *held);
    bool has_memory = found->tiles && found->written && held && add_inputs(plan, graph, found);
    if (has_memory) memcpy(held, found->of_input, slots * sizeof *held);
    for (int t = 0; t < plan->task_count && has_memory; t++) follow_task(plan, t, held, found);
    free(held);
    return has_memory;
}

void tg_plan_tiles_free(tg_plan_tiles *found) {
    free(found->tiles);
    free(found->of_input);
    free(found->first_access);
    free(found->written);
}

tg_short_text tg_value_name(const tg_plan_tile *tile) {
    static const char *const roles[] = {[TG_ROLE_NONE] = "input",
                                        [TG_ROLE_FROZEN] = "frozen parameter",
                                        [TG_ROLE_PARAMETER] = "parameter",
                                        [TG_ROLE_OPTIMIZER_STATE] = "optimizer state"};
    char op[96] = "";
    char result[24] = "";
    char what[160];
    char others[32] = "";
    if (tile->call) tg_describe_op(tile->call->op, tile->call->attrs, op, sizeof op);
    if (tile->result > 0) snprintf(result, sizeof result, " result %d", tile->result + 1);
    if (tile->call && tile->role == TG_ROLE_NONE)
        snprintf(what, sizeof what, "%s%s (%s)", op, result, tg_phase_name(tile->call->phase));
    else
        snprintf(what, sizeof what, "%s%s%s", op, *op ? " of " : "", roles[tile->role]);
    if (tile->members > 1) snprintf(others, sizeof others, " and %d more", tile->members - 1);
    tg_short_text name;
    snprintf(name.text, sizeof name.text, "%.300s%s%s%s", tile->module ? tile->module : "",
             tile->module ? ": " : "", what, others);
    return name;
}
