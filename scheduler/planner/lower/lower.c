/* Goes through the nodes in order, and gives each value a layout: new buffers, those of an input
 * that it overwrites, or for a view those of its source. grid.c then makes the node's tile ops. */
#include "scheduler/planner/lower/lower.h"

#include "scheduler/planner/lower/grid.h"
#include "scheduler/planner/lower/joins.h"
#include "scheduler/planner/lower/relays.h"
#include "scheduler/planner/lower/small_weights.h"
#include "scheduler/planner/lower/views.h"

#include <string.h>

typedef struct {
    tg_materialization *materializations;
    /* Set in place of materializations while the value is still a set of partial results, which its
     * one reader will go on adding to; see take_addend. */
    tg_partial_results *partials;
    int last_reader;   /* the last node to read it directly */
    int last_view_use; /* the last to read it through a view; TG_NONE if there is no view */
    int reader_count;
    /* Some node only adds it to its own result, as a product does with a residual. */
    bool is_addend;
    /* It is an f32 weight that gets one bf16 copy for all its readers. */
    bool is_rounded;
} value_state;

typedef struct {
    tg_draft *draft;
    value_state *values;
    tg_layout **parts_of_joins;
} lowering;

/* The cores of a lone GPU round each weight just before its first reader, so that their other work
 * for the forward pass, such as a lookup, does not queue behind all the roundings. */
static bool is_rounded_late(const tg_draft *draft, int value) {
    return draft->values[value].is_on_host && !draft->mesh.spans_devices;
}

/* From here on, the value's readers find it in this layout. */
static void define(lowering *self, int value, tg_layout *layout, tg_phase phase) {
    value_state *state = &self->values[value];
    state->materializations =
        tg_first_materialization(self->draft, layout, self->draft->values[value].type.dtype);
    if (state->is_rounded && !is_rounded_late(self->draft, value))
        tg_add_rounded(self->draft, state->materializations, phase);
    tg_relay_weight(self->draft, value, state->materializations);
}

/* Makes the bf16 copies that have been put off until this node. */
static void round_late_weights(lowering *self, const tg_draft_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        value_state *state = &self->values[node->inputs[i]];
        if (!state->is_rounded || !node->rule->inputs[i].is_rounded) continue;
        self->draft->value_in_hand = node->inputs[i];
        tg_add_rounded(self->draft, state->materializations, TG_PHASE_FORWARD);
    }
}

static tg_layout *layout_of(const lowering *self, int value) {
    return self->values[value].materializations->layout;
}

static tg_tiling tiling_of(const tg_draft_value *value) {
    tg_tiling tiling = tg_one_tile();
    for (int d = 0; d < value->type.shape.rank && tg_type_bytes(&value->type) > 0; d++)
        tiling.cuts[d] = tg_cut_of(value->splits[d]);
    return tiling;
}

static void bounds_of_tiling(tg_draft *draft, const tg_shape *shape, const tg_tiling *tiling,
                             tg_bounds *bounds) {
    for (int d = 0; d < shape->rank; d++)
        bounds[d] = tg_bounds_of_cut(draft->arena, tiling->cuts[d], shape->dims[d]);
}

static void bounds_of_operand(tg_draft *draft, const tg_grid *grid, int operand,
                              tg_bounds *bounds) {
    const tg_shape *shape = &draft->values[tg_operand_value(grid->node, operand)].type.shape;
    const tg_operand_rule *rule = tg_operand_rule_of(grid->node, operand);
    for (int d = 0; d < shape->rank; d++)
        bounds[d] = rule->axes[d] == TG_WHOLE
                        ? tg_bounds_of_cut(draft->arena, TG_UNCUT, shape->dims[d])
                        : grid->tiles[rule->axes[d]];
}

/* Copies a layout into a row-major one with these bounds. Each cell is made at the home of the same
 * cell of the value `like` or, if that is TG_NONE, by the part that has its source. */
static tg_layout *copy_layout(tg_draft *draft, const tg_layout *from, tg_dtype dtype,
                              const tg_bounds *bounds, int like, tg_phase phase) {
    tg_layout *to = tg_allocate_layout(draft, &(tg_type){from->shape, dtype}, bounds, NULL);
    for (int64_t c = 0; c < tg_cell_count(to) && to->cells[c].buffer != TG_NO_DATA; c++) {
        tg_region cell = {to, dtype, tg_cell_box(to, c)};
        tg_copy_cell(draft, from, cell,
                     like == TG_NONE ? tg_part_at(draft, from, cell.box.origin)
                                     : tg_home_of_cell(draft, like, c),
                     phase);
    }
    return to;
}

/* Nests the result's dimensions in memory as those of the first input of the same shape are, so
 * that a channels-last image stays one through element-wise ops. */
static void order_like_inputs(const tg_grid *grid, const tg_shape *shape, int8_t *order) {
    for (int i = 0; i < grid->input_count; i++) {
        const tg_layout *input = grid->inputs[i]->layout;
        const int64_t *strides = input->cells[0].strides;
        bool is_model = tg_shape_equal(input->shape, *shape);
        for (int d = 0; d < shape->rank && is_model; d++)
            is_model = strides[d] > 0 || shape->dims[d] == 1;
        if (!is_model) continue;
        for (int d = 1; d < shape->rank; d++) {
            int level = d;
            for (; level > 0 && strides[order[level - 1]] < strides[d]; level--)
                order[level] = order[level - 1];
            order[level] = (int8_t)d;
        }
        return;
    }
}

/* Whether the result can be written over this input, which then no longer exists. */
static bool can_overwrite(const lowering *self, const tg_grid *grid, int output, int input,
                          const tg_bounds *tiles, const int8_t *order) {
    const tg_draft_node *node = grid->node;
    int n = (int)(node - self->draft->nodes);
    int value = node->inputs[input];
    const value_state *state = &self->values[value];
    const tg_layout *layout = grid->inputs[input]->layout;
    const tg_draft_value *old = &self->draft->values[value];
    const tg_draft_value *result = &self->draft->values[node->first_output + output];
    /* Taking over a temporary that others read too would make this node wait for them. Only an
     * update does so, since it would otherwise have to make a copy, and an op that asks to. */
    const tg_operand_rule *rule = &node->rule->outputs[output];
    bool is_only_reader = state->reader_count == 1 && state->last_view_use == TG_NONE;
    bool is_free = old->successor == node->first_output + output ||
                   (!old->is_stored && !old->is_kept &&
                    (is_only_reader || rule->is_update || rule->waits_for_memory));
    for (int i = 0; i < node->input_count; i++) is_free &= i == input || node->inputs[i] != value;
    for (int o = 0; o < output; o++) is_free &= grid->outputs[o].layouts[0] != layout;
    return is_free && (rule->overwrites >> input & 1) && old->root == value &&
           state->last_reader == n && state->last_view_use < n &&
           grid->inputs[input] == state->materializations &&
           old->type.dtype == result->type.dtype &&
           tg_shape_equal(old->type.shape, result->type.shape) &&
           tg_layout_has_bounds(layout, tiles) &&
           tg_layout_has_strides(layout, TG_STRIDES_DENSE, order);
}

/* Describes the partial results of one of the node's outputs: how many there are, and of what type.
 * The caller gives them their layouts. */
static tg_partial_results partials_for(const tg_draft *draft, const tg_grid *grid, int output) {
    const tg_draft_node *node = grid->node;
    tg_partial_results partials = {.reductions = 1,
                                   .per_reduction = 1,
                                   .tp_groups = 1,
                                   .type = draft->values[node->first_output + output].type,
                                   .order = node->rule->outputs[output].order,
                                   .how = node->rule->combine,
                                   .phase = node->phase};
    for (int axis = 0; axis < node->rule->axis_count; axis++) {
        if (tg_operand_has_axis(node, node->input_count + output, axis)) continue;
        tg_split split = node->splits[axis];
        partials.per_reduction *= split.tp_groups * split.members;
        partials.tp_groups *= split.tp_groups;
        if (draft->strategy.shards_gradients && split.tp_groups > 1)
            partials.reductions *= split.micro_batches;
        if (partials.type.dtype == TG_BF16 && grid->pieces[axis].count > 1)
            partials.type.dtype = TG_F32;
    }
    return partials;
}

/* Chooses the memory that the node writes for this output: its share of a join's buffer, or an
 * input that it may overwrite, or else new buffers for each partial result. */
static void prepare_output(lowering *self, tg_grid *grid, int output) {
    tg_draft *draft = self->draft;
    const tg_draft_node *node = grid->node;
    const tg_draft_value *result = &draft->values[node->first_output + output];
    tg_operand_rule rule = node->rule->outputs[output];
    draft->value_in_hand = node->first_output + output;
    if (rule.follows_inputs && !result->is_kept)
        order_like_inputs(grid, &result->type.shape, rule.order);
    tg_bounds tiles[TG_MAX_RANK];
    bounds_of_operand(draft, grid, node->input_count + output, tiles);

    tg_partial_results *partials = &grid->outputs[output];
    *partials = partials_for(draft, grid, output);
    int count = partials->reductions * partials->per_reduction;
    partials->layouts = TG_NEW(draft->arena, tg_layout *, count);
    bool is_final = count == 1 && partials->type.dtype == result->type.dtype;
    tg_layout *part = self->parts_of_joins[node->first_output + output];
    if (part && is_final &&
        memcmp(rule.order, node->rule->outputs[output].order, sizeof rule.order) == 0) {
        partials->layouts[0] = part;
        return;
    }
    for (int i = 0; i < grid->input_count && is_final; i++) {
        if (!can_overwrite(self, grid, output, i, tiles, rule.order)) continue;
        partials->layouts[0] = grid->inputs[i]->layout;
        int buffer = partials->layouts[0]->cells[0].buffer;
        if (buffer != TG_NO_DATA && draft->buffers[buffer].input == node->inputs[i])
            *TG_APPEND(&draft->plan->arena, draft->plan->overwritten,
                       draft->plan->overwritten_count) = node->inputs[i];
        return;
    }
    for (int p = 0; p < count; p++)
        partials->layouts[p] = tg_allocate_layout(draft, &partials->type, tiles, rule.order);
}

/* Combines the partial results if there are several, and rounds a bf16 value that was summed in
 * f32. */
static void finish_value(lowering *self, int value, const tg_partial_results *partials) {
    self->draft->value_in_hand = value;
    tg_layout *layout = partials->per_reduction > 1
                            ? tg_combine_partials(self->draft, partials, value)
                            : partials->layouts[0];
    if (partials->type.dtype != self->draft->values[value].type.dtype)
        layout = tg_round_to_bf16(self->draft, layout, partials->order, partials->phase);
    define(self, value, layout, partials->phase);
}

static tg_layout **start_from_tp_group_sums(tg_draft *draft, const tg_partial_results *own,
                                            const tg_partial_results *theirs,
                                            const tg_bounds *tiles) {
    tg_layout **layouts = TG_NEW(draft->arena, tg_layout *, own->per_reduction);
    for (int p = 0, members = own->per_reduction / own->tp_groups; p < own->per_reduction; p++)
        layouts[p] = p % members == 0
                         ? tg_combine_tp_group(draft, theirs, p / members, tiles, own->order)
                         : tg_allocate_layout(draft, &own->type, tiles, own->order);
    return layouts;
}

/* The node adds its last input, the addend, to its result, and the addend's partial results have
 * not been combined yet. This happens where a weight is used twice, so that its gradient is a sum
 * of two products. If the node has matching partial results, each goes on from the addend's, and
 * the two sums are combined as one. If only the count of groups matches, each group's first member
 * goes on from that group's share of the addend, so that the sum still crosses between groups only
 * once. Otherwise the addend is combined now, and read like any input. */
static void take_addend(lowering *self, tg_grid *grid) {
    const tg_draft_node *node = grid->node;
    int addend = node->inputs[node->input_count - 1];
    const tg_partial_results *theirs = self->values[addend].partials;
    tg_partial_results own = partials_for(self->draft, grid, 0);
    self->draft->value_in_hand = node->first_output;
    tg_bounds tiles[TG_MAX_RANK];
    bounds_of_operand(self->draft, grid, node->input_count, tiles);
    bool has_same_partials = own.per_reduction == theirs->per_reduction &&
                             tg_layout_has_bounds(theirs->layouts[0], tiles) &&
                             tg_layout_has_strides(theirs->layouts[0], TG_STRIDES_DENSE, own.order);
    bool has_same_tp_groups =
        own.tp_groups == theirs->tp_groups && own.tp_groups > 1 && tg_type_bytes(&own.type) > 0;
    if (own.reductions != 1 || own.how != TG_COMBINE_SUM ||
        !(has_same_partials || has_same_tp_groups)) {
        finish_value(self, addend, theirs);
        return;
    }
    own.layouts = has_same_partials ? theirs->layouts
                                    : start_from_tp_group_sums(self->draft, &own, theirs, tiles);
    grid->only_first_members_add = !has_same_partials;
    grid->outputs[0] = own;
    grid->input_count--;
}

/* Whether to leave the value's partial results uncombined, for take_addend. */
static bool can_wait_for_reader(const lowering *self, int value,
                                const tg_partial_results *partials) {
    const tg_draft_value *result = &self->draft->values[value];
    return self->values[value].is_addend && self->values[value].reader_count == 1 &&
           !result->is_kept && partials->per_reduction > 1 && partials->reductions == 1 &&
           partials->how == TG_COMBINE_SUM && partials->type.dtype == result->type.dtype;
}

static void lower_kernel_node(lowering *self, const tg_draft_node *node) {
    tg_draft *draft = self->draft;
    tg_grid grid = {.node = node, .input_count = node->input_count};
    round_late_weights(self, node);
    for (int axis = 0; axis < node->rule->axis_count; axis++)
        grid.tiles[axis] = grid.pieces[axis] =
            tg_bounds_of_split(draft->arena, node->splits[axis], node->rule->extents[axis]);
    if (node->input_count > 0 && self->values[node->inputs[node->input_count - 1]].partials)
        take_addend(self, &grid);
    for (int i = 0; i < grid.input_count; i++) {
        tg_bounds tiles[TG_MAX_RANK];
        bounds_of_operand(draft, &grid, i, tiles);
        draft->value_in_hand = node->inputs[i];
        grid.inputs[i] = tg_materialization_for(
            draft, self->values[node->inputs[i]].materializations, node, i, tiles);
        const tg_layout *layout = grid.inputs[i]->layout;
        for (int d = 0; d < layout->shape.rank; d++) {
            int axis = node->rule->inputs[i].axes[d];
            if (axis != TG_WHOLE)
                grid.pieces[axis] =
                    tg_bounds_union(draft->arena, grid.pieces[axis], layout->bounds[d]);
        }
    }
    bool has_elements = false;
    for (int o = 0; o < node->output_count; o++) {
        if (!grid.outputs[o].layouts) prepare_output(self, &grid, o);
        has_elements |= tg_type_bytes(&grid.outputs[o].type) > 0;
    }
    if (has_elements) tg_add_tile_ops(draft, &grid);

    for (int o = 0; o < node->output_count; o++) {
        int value = node->first_output + o;
        if (can_wait_for_reader(self, value, &grid.outputs[o]))
            self->values[value].partials =
                tg_arena_copy(draft->arena, &grid.outputs[o], 1, sizeof(tg_partial_results));
        else
            finish_value(self, value, &grid.outputs[o]);
    }
}

static tg_layout *lower_view(lowering *self, const tg_draft_node *node) {
    tg_arena *arena = self->draft->arena;
    const tg_type *type = &self->draft->values[node->first_output].type;
    tg_layout *inputs[TG_MAX_INPUTS] = {0};
    self->draft->value_in_hand = node->first_output;
    for (int i = 0; i < node->input_count; i++) inputs[i] = layout_of(self, node->inputs[i]);
    if (!node->rule->regroups)
        return tg_layout_of_view(arena, node->rule, &type->shape, inputs, node->input_count);
    tg_layout *layout = tg_layout_regrouped(arena, inputs[0], &type->shape);
    if (layout) return layout;
    tg_bounds bounds[TG_MAX_RANK];
    tg_bounds_to_regroup(arena, inputs[0], &type->shape, bounds);
    layout = copy_layout(self->draft, inputs[0], type->dtype, bounds, TG_NONE, node->phase);
    return tg_layout_regrouped(arena, layout, &type->shape);
}

/* Makes the value an output of the plan. A stored value must own its tiles, and they must be equal
 * and row-major, so the value is copied if its layout is any other. */
static void keep(lowering *self, const tg_draft_node *node, int value) {
    tg_draft *draft = self->draft;
    const tg_type *type = &draft->values[value].type;
    tg_plan_output output = {draft->values[value].in_graph, tiling_of(&draft->values[value]), NULL};
    tg_bounds bounds[TG_MAX_RANK];
    bounds_of_tiling(draft, &type->shape, &output.tiling, bounds);
    tg_layout *layout = layout_of(self, value);
    draft->value_in_hand = value;
    if (node->op->is_view || !tg_layout_has_bounds(layout, bounds) ||
        !tg_layout_has_strides(layout, TG_STRIDES_DENSE, NULL))
        layout = copy_layout(draft, layout, type->dtype, bounds, value, node->phase);
    output.slots = TG_NEW(&draft->plan->arena, int, tg_cell_count(layout));
    for (int64_t c = 0; c < tg_cell_count(layout); c++) {
        output.slots[c] = layout->cells[c].buffer;
        if (output.slots[c] != TG_NO_DATA) draft->buffers[output.slots[c]].is_output = true;
    }
    *TG_APPEND(&draft->plan->arena, draft->plan->outputs, draft->plan->output_count) = output;
}

/* Gives an input of the plan its buffers. An update writes in place, so a weight that is stored
 * with another tiling than its update's is first copied into that one. The next step then finds it
 * so, which is why that tiling is called *steady*. */
static void lay_out_stored(lowering *self, int value) {
    tg_draft *draft = self->draft;
    const tg_draft_value *stored = &draft->values[value];
    bool is_weight = stored->successor != TG_NONE;
    tg_tiling steady = is_weight ? tiling_of(&draft->values[stored->successor]) : *stored->tiling;
    tg_bounds bounds[TG_MAX_RANK];
    tg_bounds steady_bounds[TG_MAX_RANK];
    bounds_of_tiling(draft, &stored->type.shape, stored->tiling, bounds);
    bounds_of_tiling(draft, &stored->type.shape, &steady, steady_bounds);
    bool is_steady = tg_layout_has_bounds(tg_layout_new(draft->arena, &stored->type.shape, bounds),
                                          steady_bounds);
    draft->needs_retiling |= !is_steady;
    is_steady |= draft->strategy.assumes_steady_tiling;

    int first_buffer = draft->buffer_count;
    draft->value_in_hand = value;
    tg_layout *layout =
        tg_allocate_layout(draft, &stored->type, is_steady ? steady_bounds : bounds, NULL);
    for (int tile = 0; first_buffer + tile < draft->buffer_count; tile++) {
        tg_draft_buffer *buffer = &draft->buffers[first_buffer + tile];
        buffer->input = value;
        buffer->tile = tile;
        if (is_weight && is_steady) buffer->part = tg_home_of_cell(draft, stored->successor, tile);
    }
    if (!is_steady)
        layout = copy_layout(draft, layout, stored->type.dtype, steady_bounds, stored->successor,
                             TG_PHASE_FORWARD);
    define(self, value, layout, TG_PHASE_FORWARD);
    tg_copy_small_weight(draft, value, layout, self->values[value].is_rounded);
}

/* Called from the last node to the first, so that a view's own readers are known by then. */
static void note_use(lowering *self, int n, int input) {
    const tg_draft *draft = self->draft;
    const tg_draft_node *node = &draft->nodes[n];
    const value_state *result = &self->values[node->first_output];
    const tg_draft_value *value = &draft->values[node->inputs[input]];
    value_state *state = &self->values[node->inputs[input]];
    int64_t use =
        node->op->is_view ? tg_max64(n, tg_max64(result->last_reader, result->last_view_use)) : n;
    int *last = node->op->is_view ? &state->last_view_use : &state->last_reader;
    *last = (int)tg_max64(*last, use);
    state->reader_count++;
    state->is_addend |= node->rule->inputs[input].is_addend;
    /* A weight that products use as bf16 is rounded once, by its owner, for all its readers. It
     * then travels at half the size. */
    state->is_rounded |=
        node->rule->inputs[input].is_rounded && value->type.dtype == TG_F32 &&
        value->successor != TG_NONE &&
        (draft->mesh.spans_ranks || tg_device_of(&draft->mesh, 0)->kind != TG_DEVICE_CPU);
}

void tg_lower_nodes(tg_draft *draft) {
    lowering self = {draft, TG_NEW(draft->arena, value_state, draft->value_count),
                     tg_lay_out_joins(draft)};
    for (int v = 0; v < draft->value_count; v++)
        self.values[v].last_reader = self.values[v].last_view_use = TG_NONE;
    for (int n = draft->node_count - 1; n >= 0; n--)
        for (int i = 0; i < draft->nodes[n].input_count; i++) note_use(&self, n, i);
    for (int v = 0; v < draft->value_count; v++)
        if (draft->values[v].is_stored) lay_out_stored(&self, v);
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        draft->label = node->label;
        if (node->op->is_view)
            define(&self, node->first_output, lower_view(&self, node), node->phase);
        else
            lower_kernel_node(&self, node);
        for (int v = node->first_output; v < node->first_output + node->output_count; v++)
            if (draft->values[v].is_kept) keep(&self, node, v);
    }
}
