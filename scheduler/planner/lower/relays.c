/* The copies of a weight on its owners, which stand in for those on the host. */
#include "scheduler/planner/lower/relays.h"

/* Whether several workers read the same part of the input. */
static bool is_read_by_several(const tg_draft_node *node, int input) {
    for (int axis = 0; axis < node->rule->axis_count; axis++)
        if (node->splits[axis].tp_groups * node->splits[axis].members > 1 &&
            !tg_operand_has_axis(node, input, axis))
            return true;
    return false;
}

/* Whether that goes for the weight's bf16 copy, if `as_rounded`, or else for the weight itself. */
static bool is_shared(const tg_draft *draft, int value, bool has_rounded, bool as_rounded) {
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        for (int i = 0; i < node->input_count && !node->op->is_view && !node->is_on_host; i++) {
            if (draft->values[node->inputs[i]].root != value) continue;
            bool reads_rounded =
                has_rounded && node->inputs[i] == value && node->rule->inputs[i].is_rounded;
            if (reads_rounded == as_rounded && is_read_by_several(node, i)) return true;
        }
    }
    return false;
}

static tg_layout *copy_to_owners(tg_draft *draft, int value, const tg_materialization *from) {
    tg_type type = {from->layout->shape, from->dtype};
    tg_layout *copy = tg_allocate_layout(draft, &type, from->layout->bounds, NULL);
    for (int64_t c = 0; c < tg_cell_count(copy); c++) {
        int owner = tg_owner_of_cell(draft, draft->values[value].successor, c);
        tg_copy_cell(draft, from->layout, (tg_region){copy, type.dtype, tg_cell_box(copy, c)},
                     owner, TG_PHASE_FORWARD);
        draft->tile_ops[draft->tile_op_count - 1].is_shared = true;
    }
    return copy;
}

/* Between ranks all data goes through the host anyway. */
static bool has_peers(const tg_mesh *mesh) {
    const tg_device *first = tg_device_of(mesh, 0);
    for (int part = 1; part < mesh->tp_group_count * mesh->tp_group_size; part++) {
        const tg_device *other = tg_device_of(mesh, part);
        if (other != first && other->kind == first->kind && other->rank == first->rank) return true;
    }
    return false;
}

void tg_relay_weight(tg_draft *draft, int value, tg_materialization *first) {
    const tg_draft_value *weight = &draft->values[value];
    if (!weight->is_on_host || weight->successor == TG_NONE ||
        weight->declared.role != TG_ROLE_PARAMETER || !has_peers(&draft->mesh))
        return;
    tg_materialization *rounded = first->next;
    if (rounded && is_shared(draft, value, true, true))
        rounded->layout = copy_to_owners(draft, value, rounded);
    /* The update must go on finding the weight itself, so its copy can only be a stand-in. */
    bool is_stored = draft->buffers[first->layout->cells[0].buffer].input == value;
    if (!is_stored || !is_shared(draft, value, rounded != NULL, false)) return;
    const tg_layout *copy = copy_to_owners(draft, value, first);
    for (int64_t c = 0; c < tg_cell_count(copy); c++)
        draft->buffers[first->layout->cells[c].buffer].stand_in = copy->cells[c].buffer;
}
