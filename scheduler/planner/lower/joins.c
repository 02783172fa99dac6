/* Finds the joins whose inputs can be written into one buffer, and lays those inputs out there. */
#include "scheduler/planner/lower/joins.h"

#include "scheduler/planner/lower/materializations.h"
#include "scheduler/planner/lower/views.h"

enum { MOST_VIEWS = 8 };

/* A kernel's result, and the views that lead from it to one input of a join. */
typedef struct {
    int value;
    int view_count;
    const tg_draft_node *views[MOST_VIEWS]; /* from the last to the first */
} source;

static const tg_draft_node *producer_of(const tg_draft *draft, int value) {
    return &draft->nodes[draft->values[value].producer];
}

/* Follows a join's input back through views to the kernel that makes it. False if anything else
 * reads a value on the way, since that reader could keep the whole joined buffer alive for the sake
 * of one share of it. */
static bool find_source(const tg_draft *draft, const int *readers, int input, source *found) {
    *found = (source){.value = input};
    for (;;) {
        const tg_draft_value *value = &draft->values[found->value];
        if (value->is_stored || value->is_kept || readers[found->value] != 1 ||
            tg_bytes_of(draft, found->value) != tg_bytes_of(draft, input))
            return false;
        const tg_draft_node *node = producer_of(draft, found->value);
        if (!node->op->is_view) return true;
        if (node->input_count > 1 || found->view_count == MOST_VIEWS) return false;
        found->views[found->view_count++] = node;
        found->value = node->inputs[0];
    }
}

static const tg_operand_rule *rule_of(const tg_draft *draft, int value) {
    const tg_draft_node *node = producer_of(draft, value);
    return &node->rule->outputs[value - node->first_output];
}

/* The layout that the value would have by itself, with each cell's number for its buffer. */
static tg_layout *lay_out_alone(tg_draft *draft, int value) {
    const tg_operand_rule *rule = rule_of(draft, value);
    const tg_shape *shape = &draft->values[value].type.shape;
    tg_bounds tiles[TG_MAX_RANK];
    for (int d = 0; d < shape->rank; d++)
        tiles[d] = tg_bounds_of_split(draft->arena,
                                      rule->axes[d] == TG_WHOLE
                                          ? TG_UNSPLIT
                                          : producer_of(draft, value)->splits[rule->axes[d]],
                                      shape->dims[d]);
    tg_layout *layout = tg_layout_new(draft->arena, shape, tiles);
    for (int c = 0; c < tg_cell_count(layout); c++) {
        layout->cells[c].buffer = c;
        tg_dense_strides(tg_cell_box(layout, c).dims, rule->order, shape->rank,
                         layout->cells[c].strides);
    }
    return layout;
}

/* The layout as the join sees it, through the source's views. NULL if one of them would need a
 * copy. */
static tg_layout *seen_by_join(tg_draft *draft, const source *from, tg_layout *layout) {
    for (int v = from->view_count - 1; v >= 0 && layout; v--) {
        const tg_draft_node *view = from->views[v];
        const tg_shape *shape = &draft->values[view->first_output].type.shape;
        layout = view->rule->regroups
                     ? tg_layout_regrouped(draft->arena, layout, shape)
                     : tg_layout_of_view(draft->arena, view->rule, shape, &layout, 1);
    }
    return layout;
}

/* Whether the kernel can write a result whose strides skip memory after this dimension. Kernels are
 * only written to expect that along an axis on which an input may come in pieces. */
static bool may_leave_holes_after(const tg_draft *draft, int value, int dimension) {
    const tg_draft_node *node = producer_of(draft, value);
    int axis = rule_of(draft, value)->axes[dimension];
    for (int i = 0; i < node->input_count && tg_can_divide(node, axis); i++)
        if (tg_operand_has_axis(node, i, axis)) return true;
    return false;
}

/* Widens a cell's strides, so that each stretch of `run` elements starts `pitch` elements after the
 * one before. False if the value's kernel could not write that. */
static bool spread_cell(const tg_draft *draft, int value, tg_layout *layout, int cell, int64_t run,
                        int64_t pitch) {
    tg_box box = tg_cell_box(layout, cell);
    int64_t *strides = layout->cells[cell].strides;
    bool ends_run = false;
    for (int d = 0; d < layout->shape.rank; d++) {
        ends_run |= box.dims[d] > 1 && strides[d] * box.dims[d] == run &&
                    may_leave_holes_after(draft, value, d);
        if (strides[d] >= run) strides[d] = strides[d] / run * pitch;
    }
    return ends_run;
}

/* The layout of the source of input i within the join's buffers, or NULL if it cannot lie there.
 * Those buffers are yet to be allocated, so they are numbered from the draft's next one on. */
static tg_layout *lay_out_part(tg_draft *draft, const tg_draft_node *join, int i,
                               const source *from) {
    const tg_operand_rule *rule = &join->rule->inputs[i];
    int joint = rule->shifted;
    tg_layout *part = lay_out_alone(draft, from->value);
    const tg_layout *alone = seen_by_join(draft, from, lay_out_alone(draft, from->value));
    /* A dimension of extent 1 has no stride to go by. */
    if (!alone || alone->bounds[joint].count > 1 || alone->shape.dims[joint] == 1) return NULL;
    int64_t whole = draft->values[join->first_output].type.shape.dims[joint];
    for (int c = 0; c < tg_cell_count(alone); c++) {
        int own = alone->cells[c].buffer;
        int64_t step = alone->cells[c].strides[joint];
        if (!spread_cell(draft, from->value, part, own, step * alone->shape.dims[joint],
                         step * whole))
            return NULL;
        part->cells[own].buffer = draft->buffer_count + c;
        part->cells[own].offset = -rule->offset * step;
    }
    return part;
}

/* Lays out all of the join's inputs in its buffers or, if any of them cannot lie there, none. */
static void lay_out_join(tg_draft *draft, const int *readers, const tg_draft_node *join,
                         tg_layout **parts) {
    source sources[TG_MAX_INPUTS];
    tg_layout *own[TG_MAX_INPUTS];
    tg_layout *inputs[TG_MAX_INPUTS];
    for (int i = 0; i < join->input_count; i++) {
        if (tg_bytes_of(draft, join->inputs[i]) == 0 ||
            !find_source(draft, readers, join->inputs[i], &sources[i]))
            return;
        own[i] = lay_out_part(draft, join, i, &sources[i]);
        inputs[i] = seen_by_join(draft, &sources[i], own[i]);
        if (!inputs[i] || tg_cell_count(inputs[i]) != tg_cell_count(inputs[0])) return;
    }
    const tg_type *type = &draft->values[join->first_output].type;
    const tg_layout *joined =
        tg_layout_of_view(draft->arena, join->rule, &type->shape, inputs, join->input_count);
    if (tg_cell_count(joined) != tg_cell_count(inputs[0])) return;
    draft->value_in_hand = join->first_output;
    tg_allocate_layout(draft, type, joined->bounds, NULL);
    for (int i = 0; i < join->input_count; i++) parts[sources[i].value] = own[i];
}

/* Tile ops that write one buffer have to take turns. That costs nothing where one GPU runs them all
 * anyway, but cores, or the members of a tensor-parallel group, could have made the values at the
 * same time. So those get no joined buffers. */
tg_layout **tg_lay_out_joins(tg_draft *draft) {
    tg_layout **parts = TG_NEW(draft->arena, tg_layout *, draft->value_count);
    if (tg_device_of(&draft->mesh, 0)->kind == TG_DEVICE_CPU || draft->mesh.tp_group_size > 1)
        return parts;
    int *readers = TG_NEW(draft->arena, int, draft->value_count);
    const tg_draft_node *end = draft->nodes + draft->node_count;
    for (const tg_draft_node *node = draft->nodes; node < end; node++)
        for (int i = 0; i < node->input_count; i++) readers[node->inputs[i]]++;
    for (const tg_draft_node *node = draft->nodes; node < end; node++)
        if (node->op->is_view && node->input_count > 1) lay_out_join(draft, readers, node, parts);
    return parts;
}
