/* Decides whether a node can read a value as it lies, and makes the copies where it cannot. */
#include "scheduler/planner/lower/materializations.h"

static tg_materialization *new_materialization(tg_draft *draft,
                                               tg_materialization materialization) {
    return tg_arena_copy(draft->arena, &materialization, 1, sizeof materialization);
}

tg_materialization *tg_first_materialization(tg_draft *draft, tg_layout *layout, tg_dtype dtype) {
    return new_materialization(draft, (tg_materialization){.layout = layout, .dtype = dtype});
}

static bool has_rounded(const tg_materialization *first) {
    return first->next && first->next->dtype != first->dtype;
}

void tg_add_rounded(tg_draft *draft, tg_materialization *first, tg_phase phase) {
    if (has_rounded(first)) return;
    first->next = new_materialization(
        draft, (tg_materialization){.layout = tg_round_to_bf16(draft, first->layout, NULL, phase),
                                    .dtype = TG_BF16,
                                    .next = first->next});
}

/* A dense operand stays dense only when it is divided along its outermost dimension. */
bool tg_can_divide(const tg_draft_node *node, int axis) {
    for (int k = 0; k < tg_operand_count(node) && axis != TG_WHOLE; k++) {
        const tg_operand_rule *rule = tg_operand_rule_of(node, k);
        if (rule->strides == TG_STRIDES_DENSE && tg_operand_has_axis(node, k, axis) &&
            rule->axes[rule->order[0]] != axis)
            return false;
    }
    return axis != TG_WHOLE;
}

static bool can_read(const tg_layout *layout, const tg_draft_node *node, int input,
                     const tg_bounds *tiles) {
    const tg_operand_rule *rule = &node->rule->inputs[input];
    for (int d = 0; d < layout->shape.rank && layout->cells[0].buffer != TG_NO_DATA; d++) {
        if (tg_can_divide(node, rule->axes[d])) continue;
        if (!tg_bounds_include(tiles[d], layout->bounds[d])) return false;
        if (rule->strides == TG_STRIDES_DENSE && d != rule->order[0] &&
            tiles[d].count != layout->bounds[d].count)
            return false;
    }
    return tg_layout_has_strides(layout, rule->strides, rule->order);
}

static double bytes_per_tile(const tg_draft *draft, const tg_draft_node *node, int operand) {
    double bytes = tg_bytes_of(draft, tg_operand_value(node, operand));
    for (int axis = 0; axis < node->rule->axis_count; axis++)
        if (tg_operand_has_axis(node, operand, axis))
            bytes /= (double)tg_tiles_of(node->splits[axis]);
    return bytes;
}

/* Whether joining an input's cells in a copy is quicker than reading them as pieces. Each further
 * piece is another call, which goes once more over the operands that lack the axis. The copy costs
 * one pass, which all the tiles on a device then share. */
static bool is_too_fine(const tg_draft *draft, const tg_layout *layout, const tg_draft_node *node,
                        int input, const tg_bounds *tiles) {
    if (tg_cuts_for_tests(draft->options)) return false;
    const tg_device *device = tg_device_of(&draft->mesh, 0);
    double in_pieces = 0;
    for (int d = 0; d < layout->shape.rank; d++) {
        double bytes = 0;
        for (int k = 0; k < tg_operand_count(node); k++)
            if (!tg_operand_has_axis(node, k, node->rule->inputs[input].axes[d]))
                bytes += bytes_per_tile(draft, node, k) * (k < node->input_count ? 1 : 2);
        int64_t more = (layout->bounds[d].count - 1) / tiles[d].count;
        in_pieces += (double)more * bytes / device->memory_rate;
    }
    double sharers = 1;
    for (int axis = 0; axis < node->rule->axis_count; axis++) {
        tg_split split = node->splits[axis];
        if (!tg_operand_has_axis(node, input, axis))
            sharers *= draft->mesh.spans_devices ? split.micro_batches : (double)tg_tiles_of(split);
    }
    /* A copy reads and writes each byte. It is charged double, since it also takes memory. */
    double joining = 4 * bytes_per_tile(draft, node, input) / device->memory_rate;
    return in_pieces * sharers > joining + device->task_time;
}

tg_materialization *tg_materialization_for(tg_draft *draft, tg_materialization *first,
                                           const tg_draft_node *node, int input,
                                           const tg_bounds *tiles) {
    const tg_operand_rule *rule = &node->rule->inputs[input];
    const tg_materialization *source = rule->is_rounded && has_rounded(first) ? first->next : first;
    tg_materialization **link = &first;
    do {
        if ((*link)->dtype == source->dtype && can_read((*link)->layout, node, input, tiles) &&
            !is_too_fine(draft, (*link)->layout, node, input, tiles))
            return *link;
        link = &(*link)->next;
    } while (*link);
    tg_type type = {source->layout->shape, source->dtype};
    int devices = draft->mesh.machine->device_count;
    *link = new_materialization(
        draft, (tg_materialization){.layout = tg_allocate_layout(draft, &type, tiles, rule->order),
                                    .dtype = source->dtype,
                                    .source = source->layout,
                                    .order = rule->order,
                                    .replicas = TG_NEW(draft->arena, tg_layout *, devices)});
    return *link;
}

const tg_layout *tg_materialization_at(tg_draft *draft, tg_materialization *materialization,
                                       const int64_t *position, int part, tg_phase phase) {
    if (!materialization->source || materialization->layout->cells[0].buffer == TG_NO_DATA)
        return materialization->layout;
    draft->value_in_hand = draft->buffers[materialization->layout->cells[0].buffer].value;
    tg_layout **replica = &materialization->replicas[tg_place_of(&draft->mesh, part).device];
    if (!*replica)
        *replica =
            materialization->is_claimed
                ? tg_allocate_layout(
                      draft, &(tg_type){materialization->layout->shape, materialization->dtype},
                      materialization->layout->bounds, materialization->order)
                : materialization->layout;
    materialization->is_claimed = true;
    int64_t cell = tg_cell_at(*replica, position);
    int writer = draft->buffers[(*replica)->cells[cell].buffer].writer;
    if (writer != TG_NONE)
        draft->tile_ops[writer].is_shared |= draft->tile_ops[writer].part != part;
    else
        tg_copy_cell(draft, materialization->source,
                     (tg_region){*replica, materialization->dtype, tg_cell_box(*replica, cell)},
                     part, phase);
    return *replica;
}
