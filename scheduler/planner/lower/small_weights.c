/* The copy of a small weight that stands in for it in the forward and backward passes. */
#include "scheduler/planner/lower/small_weights.h"

#include "scheduler/planner/core/bundles.h"
#include "scheduler/planner/core/tile_ops.h"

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
    if (original == TG_NO_DATA || draft->values[value].is_on_host ||
        tg_type_bytes(type) > tg_small_buffer_bytes(draft) || tg_cell_count(layout) > 1 ||
        draft->buffers[original].input != value ||
        draft->buffers[original].part == TG_UNKNOWN_PART ||
        !is_read_by_tp_groups(draft, value, is_rounded))
        return;
    /* The copy is made as a sum of one term, since sums can share a launch and plain copies
     * cannot. */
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
