/* Walks a node's tiles and their pieces, and appends a tile op for each tile. */
#include "scheduler/planner/lower/grid.h"

/* `tile` and `piece` index grid->tiles and grid->pieces. */
typedef struct {
    int part;
    int64_t tile[TG_MAX_AXES];
    int64_t piece[TG_MAX_AXES];
} cursor;

static int micro_batch_of(const tg_draft_node *node, const int64_t *tile) {
    if (node->batch_axis == TG_WHOLE) return 0;
    tg_split split = node->splits[node->batch_axis];
    return (int)(tile[node->batch_axis] / split.members / split.tp_groups);
}

static tg_box box_of(const tg_draft *draft, const tg_grid *grid, int operand, const cursor *at) {
    const tg_shape *shape = &draft->values[tg_operand_value(grid->node, operand)].type.shape;
    tg_box box = {{0}, {0}};
    for (int d = 0; d < shape->rank; d++) {
        int axis = tg_operand_rule_of(grid->node, operand)->axes[d];
        const int64_t whole[] = {0, shape->dims[d]};
        const int64_t *ends = axis == TG_WHOLE ? whole : &grid->pieces[axis].at[at->piece[axis]];
        box.origin[d] = ends[0];
        box.dims[d] = ends[1] - ends[0];
    }
    return box;
}

static tg_region input_region(tg_draft *draft, const tg_grid *grid, int input, const cursor *at) {
    tg_box box = box_of(draft, grid, input, at);
    tg_materialization *materialization = grid->inputs[input];
    return (tg_region){
        tg_materialization_at(draft, materialization, box.origin, at->part, grid->node->phase),
        materialization->dtype, box};
}

/* The part of a partial result that this piece writes. `accumulates` is set if the piece must add
 * to what is there: an earlier micro-batch's or piece's sum, or an addend. */
static tg_region output_region(const tg_draft *draft, const tg_grid *grid, int output,
                               const cursor *at, bool *accumulates) {
    const tg_draft_node *node = grid->node;
    const tg_partial_results *partials = &grid->outputs[output];
    int64_t tp_group = 0;
    int64_t member = 0;
    int64_t members = 1;
    int reduction = 0;
    *accumulates = false;
    for (int axis = 0; axis < node->rule->axis_count; axis++) {
        if (tg_operand_has_axis(node, node->input_count + output, axis)) continue;
        tg_split split = node->splits[axis];
        tp_group = tp_group * split.tp_groups + at->tile[axis] / split.members % split.tp_groups;
        member = member * split.members + at->tile[axis] % split.members;
        members *= split.members;
        int micro_batch = axis == node->batch_axis ? micro_batch_of(node, at->tile) : 0;
        if (partials->reductions > 1) reduction += micro_batch;
        *accumulates |=
            (micro_batch > 0 && partials->reductions == 1) ||
            grid->pieces[axis].at[at->piece[axis]] != grid->tiles[axis].at[at->tile[axis]];
    }
    *accumulates |= output == 0 && grid->input_count < node->input_count &&
                    (member == 0 || !grid->only_first_members_add);
    return (tg_region){partials->layouts[(int64_t)reduction * partials->per_reduction +
                                         tp_group * members + member],
                       partials->type.dtype, box_of(draft, grid, node->input_count + output, at)};
}

static void add_piece(tg_draft *draft, const tg_grid *grid, tg_plan_call call, const cursor *at) {
    const tg_rule *rule = grid->node->rule;
    double flops = rule->flops;
    for (int axis = 0; axis < rule->axis_count; axis++) {
        const int64_t *ends = &grid->pieces[axis].at[at->piece[axis]];
        flops *= (double)(ends[1] - ends[0]) / (double)tg_max64(rule->extents[axis], 1);
    }
    tg_region regions[TG_MAX_INPUTS + TG_MAX_OUTPUTS];
    for (int i = 0; i < call.input_count; i++) regions[i] = input_region(draft, grid, i, at);
    for (int o = 0; o < call.output_count; o++)
        regions[call.input_count + o] = output_region(draft, grid, o, at, &call.accumulate[o]);
    tg_add_call(draft, call, regions, flops);
}

static int64_t first_piece(const tg_grid *grid, int axis, const cursor *at) {
    return tg_span_of(grid->pieces[axis], grid->tiles[axis].at[at->tile[axis]]);
}

/* Steps to the tile's next piece. After the last it returns false, and is back at the first. */
static bool next_piece(const tg_grid *grid, cursor *at) {
    for (int axis = grid->node->rule->axis_count - 1; axis >= 0; axis--) {
        if (grid->pieces[axis].at[++at->piece[axis]] < grid->tiles[axis].at[at->tile[axis] + 1])
            return true;
        at->piece[axis] = first_piece(grid, axis, at);
    }
    return false;
}

static void add_tile(tg_draft *draft, const tg_grid *grid, tg_plan_call call, cursor *at) {
    const tg_draft_node *node = grid->node;
    int axes = node->rule->axis_count;
    at->part = tg_part_for_op(
        &draft->mesh, node->op,
        tg_part_of_tile(&draft->mesh, node->first_tp_group, node->splits, axes, at->tile));
    if (node->is_on_host) at->part = tg_cores_part(&draft->mesh, at->part);
    for (int axis = 0; axis < axes; axis++) at->piece[axis] = first_piece(grid, axis, at);
    /* The copies that the tile reads are tile ops of their own. They must be appended before this
     * one begins, and asking for the inputs' regions does that. */
    do {
        for (int i = 0; i < call.input_count; i++)
            if (grid->inputs[i]->source) input_region(draft, grid, i, at);
    } while (next_piece(grid, at));

    int first_micro_batch =
        node->batch_axis == TG_WHOLE ? 0 : node->round * (int)draft->plan->micro_batches;
    tg_begin_tile_op(draft,
                     (tg_tile_op){.micro_batch = first_micro_batch + micro_batch_of(node, at->tile),
                                  .part = at->part,
                                  .phase = node->phase,
                                  .work = tg_work_of(draft, node)});
    /* A recomputed tile needs only forward values, so nothing else keeps it from running long
     * before the backward pass needs it, which would save no memory. */
    if (node->is_recomputed) tg_follow_backward_pass(draft);
    do add_piece(draft, grid, call, at);
    while (next_piece(grid, at));
}

void tg_add_tile_ops(tg_draft *draft, const tg_grid *grid) {
    const tg_draft_node *node = grid->node;
    tg_plan *plan = draft->plan;
    tg_plan_call call = {.op = node->op,
                         .attrs = tg_arena_copy(&plan->arena, node->attrs, 1, node->op->attrs_size),
                         .first_arg = plan->arg_count,
                         .input_count = grid->input_count,
                         .output_count = node->output_count};
    for (int a = 0; a < node->arg_count; a++)
        *TG_APPEND(&plan->arena, plan->arg_sources, plan->arg_count) = node->args[a];

    int64_t counts[TG_MAX_AXES];
    for (int axis = 0; axis < node->rule->axis_count; axis++)
        counts[axis] = grid->tiles[axis].count;
    cursor at = {0};
    do add_tile(draft, grid, call, &at);
    while (tg_next_index(at.tile, counts, node->rule->axis_count));
}
