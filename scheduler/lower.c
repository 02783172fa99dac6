/* The one tile loop, which serves every op.
 *
 * A node's cuts give a grid of tiles, and each tile is a job. Where an input is cut more finely,
 * the job makes one call per piece rather than copy it: pieces along a parallel axis write strided
 * parts of the result, and pieces along a reduced axis accumulate. Tiles along a reduced axis are
 * lanes, each with a partial result of its own, which further jobs combine in a fixed order. */
#include "scheduler/cost.h"
#include "scheduler/jobs.h"

enum { MAX_OPERANDS = TG_MAX_INPUTS + TG_MAX_OUTPUTS };

typedef struct {
    tg_draft *draft;
    tg_layout **layouts; /* per value */
    int *last_reader;    /* the last node to read it directly */
    int *last_view_use;  /* the last to read it through a view; TG_NONE if there is no view */
    int *reader_count;
} lowering;

typedef struct {
    const tg_draft_node *node;
    tg_bounds tiles[TG_MAX_AXES];
    tg_bounds pieces[TG_MAX_AXES];
    tg_layout *inputs[TG_MAX_INPUTS];
    tg_layout **lanes[TG_MAX_OUTPUTS];
    int lane_count[TG_MAX_OUTPUTS];
    tg_type lane_types[TG_MAX_OUTPUTS];
} node_grid;

static void bounds_of_tiling(tg_draft *draft, const tg_shape *shape, const tg_tiling *tiling,
                             tg_bounds *bounds) {
    for (int d = 0; d < shape->rank; d++)
        bounds[d] = tg_bounds_of_cut(draft->arena, tiling->cuts[d], shape->dims[d]);
}

static void bounds_of_operand(tg_draft *draft, const node_grid *grid, int operand,
                              tg_bounds *bounds) {
    const tg_shape *shape = &draft->values[tg_operand_value(grid->node, operand)].type.shape;
    const tg_operand_rule *rule = tg_operand_rule_of(grid->node, operand);
    for (int d = 0; d < shape->rank; d++)
        bounds[d] = rule->axes[d] == TG_WHOLE
                        ? tg_bounds_of_cut(draft->arena, TG_UNCUT, shape->dims[d])
                        : grid->tiles[rule->axes[d]];
}

static bool has_bounds(const tg_layout *layout, const tg_bounds *bounds) {
    for (int d = 0; d < layout->shape.rank; d++)
        if (layout->bounds[d].count != bounds[d].count ||
            !tg_bounds_include(layout->bounds[d], bounds[d]))
            return false;
    return true;
}

static tg_layout *copy_value(lowering *self, int value, const tg_bounds *bounds,
                             const int8_t *order, tg_phase phase) {
    tg_draft *draft = self->draft;
    const tg_type *type = &draft->values[value].type;
    tg_layout *copy = tg_allocate_layout(draft, type, bounds, order);
    tg_copy_cells(draft, self->layouts[value], copy, type->dtype, phase);
    return copy;
}

/* A dense operand stays dense only when it is divided along its outermost dimension. */
static bool can_divide(const tg_draft_node *node, int axis) {
    for (int k = 0; k < tg_operand_count(node) && axis != TG_WHOLE; k++) {
        const tg_operand_rule *rule = tg_operand_rule_of(node, k);
        if (rule->strides == TG_STRIDES_DENSE && tg_operand_has_axis(node, k, axis) &&
            rule->axes[rule->order[0]] != axis)
            return false;
    }
    return axis != TG_WHOLE;
}

static bool suits(const tg_layout *layout, const tg_draft_node *node, int input,
                  const tg_bounds *tiles) {
    const tg_operand_rule *rule = &node->rule->inputs[input];
    for (int d = 0; d < layout->shape.rank && layout->cells[0].buffer != TG_NO_DATA; d++) {
        if (can_divide(node, rule->axes[d])) continue;
        if (!tg_bounds_include(tiles[d], layout->bounds[d])) return false;
        if (rule->strides == TG_STRIDES_DENSE && d != rule->order[0] &&
            tiles[d].count != layout->bounds[d].count)
            return false;
    }
    return tg_layout_has_strides(layout, rule->strides, rule->order);
}

static tg_layout *prepare_input(lowering *self, const node_grid *grid, int input) {
    const tg_draft_node *node = grid->node;
    tg_bounds tiles[TG_MAX_RANK];
    bounds_of_operand(self->draft, grid, input, tiles);
    tg_layout **link = &self->layouts[node->inputs[input]];
    while (*link && !suits(*link, node, input, tiles)) link = &(*link)->copy;
    if (!*link)
        *link = copy_value(self, node->inputs[input], tiles, node->rule->inputs[input].order,
                           node->phase);
    return *link;
}

/* The nesting of the first input that has the result's shape, so that a channels-last image stays
 * one through element-wise ops. */
static void order_like_inputs(const node_grid *grid, const tg_shape *shape, int8_t *order) {
    for (int i = 0; i < grid->node->input_count; i++) {
        const int64_t *strides = grid->inputs[i]->cells[0].strides;
        bool is_model = tg_shape_equal(grid->inputs[i]->shape, *shape);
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
static bool can_overwrite(const lowering *self, const node_grid *grid, int output, int input,
                          const tg_bounds *tiles, const int8_t *order) {
    const tg_draft_node *node = grid->node;
    int n = (int)(node - self->draft->nodes);
    int value = node->inputs[input];
    const tg_draft_value *old = &self->draft->values[value];
    const tg_draft_value *result = &self->draft->values[node->first_output + output];
    /* Taking over a temporary that others read too would make this node wait for them. */
    bool is_free = old->successor == node->first_output + output ||
                   (!old->is_stored && !old->is_kept && self->reader_count[value] == 1 &&
                    self->last_view_use[value] == TG_NONE);
    for (int i = 0; i < node->input_count; i++) is_free &= i == input || node->inputs[i] != value;
    for (int o = 0; o < output; o++) is_free &= grid->lanes[o][0] != grid->inputs[input];
    return is_free && (node->rule->outputs[output].overwrites >> input & 1) && old->root == value &&
           self->last_reader[value] == n && self->last_view_use[value] < n &&
           grid->inputs[input] == self->layouts[value] && old->type.dtype == result->type.dtype &&
           tg_shape_equal(old->type.shape, result->type.shape) &&
           has_bounds(grid->inputs[input], tiles) &&
           tg_layout_has_strides(grid->inputs[input], TG_STRIDES_DENSE, order);
}

/* The tiles along an axis that run side by side: all but those of other micro-batches. */
static int64_t parts_at_once(const tg_draft *draft, const tg_draft_node *node, int axis) {
    return node->cuts[axis].parts / (axis == node->wave_axis ? draft->plan->micro_batches : 1);
}

static void prepare_output(lowering *self, node_grid *grid, int output) {
    tg_draft *draft = self->draft;
    const tg_draft_node *node = grid->node;
    const tg_draft_value *result = &draft->values[node->first_output + output];
    tg_operand_rule rule = node->rule->outputs[output];
    if (rule.follows_inputs && !result->is_kept)
        order_like_inputs(grid, &result->type.shape, rule.order);
    tg_bounds tiles[TG_MAX_RANK];
    bounds_of_operand(draft, grid, node->input_count + output, tiles);

    int lanes = 1;
    tg_type *type = &grid->lane_types[output];
    *type = result->type;
    for (int axis = 0; axis < node->rule->axis_count; axis++) {
        if (tg_operand_has_axis(node, node->input_count + output, axis)) continue;
        lanes *= (int)parts_at_once(draft, node, axis);
        if (type->dtype == TG_BF16 && grid->pieces[axis].count > 1) type->dtype = TG_F32;
    }
    grid->lane_count[output] = lanes;
    grid->lanes[output] = TG_NEW(draft->arena, tg_layout *, lanes);
    for (int i = 0; i < node->input_count && lanes == 1 && type->dtype == result->type.dtype; i++) {
        if (!can_overwrite(self, grid, output, i, tiles, rule.order)) continue;
        tg_layout *layout = grid->lanes[output][0] = grid->inputs[i];
        layout->copy = NULL;
        int buffer = layout->cells[0].buffer;
        if (buffer != TG_NO_DATA && draft->buffers[buffer].input == node->inputs[i])
            *TG_APPEND(&draft->plan->arena, draft->plan->overwritten,
                       draft->plan->overwritten_count) = node->inputs[i];
        return;
    }
    for (int lane = 0; lane < lanes; lane++)
        grid->lanes[output][lane] = tg_allocate_layout(draft, type, tiles, rule.order);
}

/* `tile` and `piece` index grid->tiles and grid->pieces. */
static void add_piece(tg_draft *draft, const node_grid *grid, tg_plan_call call,
                      const int64_t *tile, const int64_t *piece) {
    const tg_draft_node *node = grid->node;
    double flops = node->rule->flops;
    int lane[TG_MAX_OUTPUTS] = {0};
    for (int axis = 0; axis < node->rule->axis_count; axis++) {
        const int64_t *at = &grid->pieces[axis].at[piece[axis]];
        flops *= (double)(at[1] - at[0]) / (double)tg_max64(node->rule->extents[axis], 1);
        for (int o = 0; o < node->output_count; o++) {
            if (tg_operand_has_axis(node, node->input_count + o, axis)) continue;
            int64_t lanes = parts_at_once(draft, node, axis);
            lane[o] = (int)(lane[o] * lanes + tile[axis] % lanes);
            call.accumulate[o] |= tile[axis] >= lanes || at[0] != grid->tiles[axis].at[tile[axis]];
        }
    }
    tg_piece pieces[MAX_OPERANDS];
    for (int k = 0; k < tg_operand_count(node); k++) {
        int output = k - node->input_count;
        const tg_type *type =
            output < 0 ? &draft->values[node->inputs[k]].type : &grid->lane_types[output];
        pieces[k] =
            (tg_piece){.layout = output < 0 ? grid->inputs[k] : grid->lanes[output][lane[output]],
                       .dtype = type->dtype};
        for (int d = 0; d < type->shape.rank; d++) {
            int axis = tg_operand_rule_of(node, k)->axes[d];
            const int64_t whole[] = {0, type->shape.dims[d]};
            const int64_t *at = axis == TG_WHOLE ? whole : &grid->pieces[axis].at[piece[axis]];
            pieces[k].box.origin[d] = at[0];
            pieces[k].box.dims[d] = at[1] - at[0];
        }
    }
    tg_add_call(draft, call, pieces, flops);
}

static void begin_tile(tg_draft *draft, const tg_draft_node *node, const int64_t *tile) {
    tg_draft_job job = {.phase = node->phase, .is_product = node->rule->is_product};
    int64_t parts = 1;
    for (int axis = 0; axis < node->rule->axis_count; axis++) {
        int64_t at_once = parts_at_once(draft, node, axis);
        job.part = (int)(job.part * at_once + tile[axis] % at_once);
        parts *= at_once;
        if (axis == node->wave_axis)
            job.wave = (int)(node->round * draft->plan->micro_batches + tile[axis] / at_once);
    }
    if (parts == 1) job.part = TG_NONE;
    job.part = tg_part_for_op(draft->options, node->op, job.part);
    tg_begin_job(draft, job);
    /* Otherwise it could run long before it is needed, and would save no memory. */
    if (node->is_recomputed) tg_follow_backward_pass(draft);
}

static void add_jobs(tg_draft *draft, const node_grid *grid) {
    const tg_draft_node *node = grid->node;
    tg_plan *plan = draft->plan;
    tg_plan_call call = {.op = node->op,
                         .attrs = tg_arena_copy(&plan->arena, node->attrs, 1, node->op->attrs_size),
                         .first_arg = plan->arg_count,
                         .input_count = node->input_count,
                         .output_count = node->output_count};
    for (int a = 0; a < node->arg_count; a++)
        *TG_APPEND(&plan->arena, plan->arg_sources, plan->arg_count) = node->args[a];

    int axes = node->rule->axis_count;
    int64_t tile_counts[TG_MAX_AXES];
    for (int axis = 0; axis < axes; axis++) tile_counts[axis] = node->cuts[axis].parts;

    int64_t tile[TG_MAX_AXES] = {0};
    do {
        begin_tile(draft, node, tile);
        int64_t first[TG_MAX_AXES];
        int64_t counts[TG_MAX_AXES];
        for (int axis = 0; axis < axes; axis++) {
            const int64_t *at = &grid->tiles[axis].at[tile[axis]];
            first[axis] = tg_span_of(grid->pieces[axis], at[0]);
            counts[axis] = tg_span_of(grid->pieces[axis], at[1] - 1) - first[axis] + 1;
        }
        int64_t step[TG_MAX_AXES] = {0};
        do {
            int64_t piece[TG_MAX_AXES];
            for (int axis = 0; axis < axes; axis++) piece[axis] = first[axis] + step[axis];
            add_piece(draft, grid, call, tile, piece);
        } while (tg_next_index(step, counts, axes));
    } while (tg_next_index(tile, tile_counts, axes));
}

static void lower_kernel_node(lowering *self, const tg_draft_node *node) {
    tg_draft *draft = self->draft;
    node_grid grid = {.node = node};
    for (int axis = 0; axis < node->rule->axis_count; axis++)
        grid.tiles[axis] = grid.pieces[axis] =
            tg_bounds_of_cut(draft->arena, node->cuts[axis], node->rule->extents[axis]);
    for (int i = 0; i < node->input_count; i++) {
        grid.inputs[i] = prepare_input(self, &grid, i);
        for (int d = 0; d < grid.inputs[i]->shape.rank; d++) {
            int axis = node->rule->inputs[i].axes[d];
            if (axis != TG_WHOLE)
                grid.pieces[axis] =
                    tg_bounds_union(draft->arena, grid.pieces[axis], grid.inputs[i]->bounds[d]);
        }
    }
    bool has_elements = false;
    for (int o = 0; o < node->output_count; o++) {
        prepare_output(self, &grid, o);
        has_elements |= grid.lanes[o][0]->cells[0].buffer != TG_NO_DATA;
    }
    if (has_elements) add_jobs(draft, &grid);

    for (int o = 0; o < node->output_count; o++) {
        const tg_draft_value *result = &draft->values[node->first_output + o];
        const tg_type *type = &grid.lane_types[o];
        const int8_t *order = node->rule->outputs[o].order;
        tg_layout *layout = grid.lanes[o][0];
        if (grid.lane_count[o] > 1) {
            tg_bounds bounds[TG_MAX_RANK];
            bounds_of_tiling(draft, &result->type.shape, &result->tiling, bounds);
            layout = tg_allocate_layout(draft, type, bounds, order);
            tg_combine_lanes(draft, node->rule->combine, grid.lanes[o], grid.lane_count[o], layout,
                             type->dtype, node->phase);
        }
        if (type->dtype != result->type.dtype)
            layout = tg_round_to_bf16(draft, layout, order, node->phase);
        self->layouts[node->first_output + o] = layout;
    }
}

static tg_layout *lower_view(lowering *self, const tg_draft_node *node) {
    tg_arena *arena = self->draft->arena;
    const tg_shape *shape = &self->draft->values[node->first_output].type.shape;
    tg_layout *inputs[TG_MAX_INPUTS] = {0};
    for (int i = 0; i < node->input_count; i++) inputs[i] = self->layouts[node->inputs[i]];
    if (!node->rule->regroups)
        return tg_layout_of_view(arena, node->rule, shape, inputs, node->input_count);
    tg_layout *layout = tg_layout_regrouped(arena, inputs[0], shape);
    if (layout) return layout;
    tg_bounds bounds[TG_MAX_RANK];
    tg_bounds_to_regroup(arena, inputs[0], shape, bounds);
    return tg_layout_regrouped(arena, copy_value(self, node->inputs[0], bounds, NULL, node->phase),
                               shape);
}

/* A stored value owns its tiles, and they are row-major. */
static void keep(lowering *self, const tg_draft_node *node, int value) {
    tg_draft *draft = self->draft;
    const tg_draft_value *kept = &draft->values[value];
    tg_plan_output output = {value, tg_type_bytes(&kept->type) ? kept->tiling : tg_one_tile(),
                             NULL};
    tg_layout *layout = self->layouts[value];
    if (node->op->is_view || !tg_layout_has_strides(layout, TG_STRIDES_DENSE, NULL)) {
        tg_bounds bounds[TG_MAX_RANK];
        bounds_of_tiling(draft, &kept->type.shape, &output.tiling, bounds);
        layout = copy_value(self, value, bounds, NULL, node->phase);
    }
    output.slots = TG_NEW(&draft->plan->arena, int, tg_cell_count(layout));
    for (int64_t c = 0; c < tg_cell_count(layout); c++) {
        output.slots[c] = layout->cells[c].buffer;
        if (output.slots[c] != TG_NO_DATA) draft->buffers[output.slots[c]].is_output = true;
    }
    *TG_APPEND(&draft->plan->arena, draft->plan->outputs, draft->plan->output_count) = output;
}

/* A weight is first given the tiling that its update will have, which it then keeps for good. */
static void lay_out_stored(lowering *self, int value) {
    tg_draft *draft = self->draft;
    const tg_draft_value *stored = &draft->values[value];
    tg_bounds bounds[TG_MAX_RANK];
    bounds_of_tiling(draft, &stored->type.shape, &stored->tiling, bounds);
    int first_buffer = draft->buffer_count;
    self->layouts[value] = tg_allocate_layout(draft, &stored->type, bounds, NULL);
    for (int b = first_buffer; b < draft->buffer_count; b++) {
        draft->buffers[b].input = value;
        draft->buffers[b].tile = b - first_buffer;
    }
    if (stored->successor == TG_NONE) return;
    bounds_of_tiling(draft, &stored->type.shape, &draft->values[stored->successor].tiling, bounds);
    if (!has_bounds(self->layouts[value], bounds))
        self->layouts[value] = copy_value(self, value, bounds, NULL, TG_PHASE_FORWARD);
}

static void find_last_uses(lowering *self) {
    const tg_draft *draft = self->draft;
    for (int v = 0; v < draft->value_count; v++)
        self->last_reader[v] = self->last_view_use[v] = TG_NONE;
    for (int n = draft->node_count - 1; n >= 0; n--) {
        const tg_draft_node *node = &draft->nodes[n];
        int64_t use = tg_max64(n, tg_max64(self->last_reader[node->first_output],
                                           self->last_view_use[node->first_output]));
        for (int i = 0; i < node->input_count; i++) {
            int *last =
                &(node->op->is_view ? self->last_view_use : self->last_reader)[node->inputs[i]];
            *last = (int)tg_max64(*last, node->op->is_view ? use : n);
            self->reader_count[node->inputs[i]]++;
        }
    }
}

void tg_lower_nodes(tg_draft *draft) {
    lowering self = {.draft = draft,
                     .layouts = TG_NEW(draft->arena, tg_layout *, draft->value_count),
                     .last_reader = TG_NEW(draft->arena, int, draft->value_count),
                     .last_view_use = TG_NEW(draft->arena, int, draft->value_count),
                     .reader_count = TG_NEW(draft->arena, int, draft->value_count)};
    find_last_uses(&self);
    for (int v = 0; v < draft->value_count; v++)
        if (draft->values[v].is_stored) lay_out_stored(&self, v);
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        draft->label = node->label;
        if (node->op->is_view)
            self.layouts[node->first_output] = lower_view(&self, node);
        else
            lower_kernel_node(&self, node);
        for (int v = node->first_output; v < node->first_output + node->output_count; v++)
            if (draft->values[v].is_kept) keep(&self, node, v);
    }
}
