/* Derives the layouts of views from their axis rules. */
#include "scheduler/planner/lower/views.h"

#include "runtime/ir/plan.h"

/* The positions in the result at which an input begins, ends or changes cells. */
static tg_bounds shifted_bounds(tg_arena *arena, tg_bounds input, const tg_operand_rule *rule,
                                int64_t extent) {
    tg_bounds bounds = {0, TG_NEW(arena, int64_t, input.count + 3)};
    for (int64_t b = 0; b <= input.count; b++) {
        int64_t position = tg_ceil_div(tg_max64(input.at[b] - rule->offset, 0), rule->step);
        if (position > bounds.at[bounds.count] && position < extent)
            bounds.at[++bounds.count] = position;
    }
    bounds.at[++bounds.count] = extent;
    return bounds;
}

/* Fills the cell if the input holds the result's element at `position`. */
static bool take_from(const tg_layout *input, const tg_operand_rule *from,
                      const tg_operand_rule *to, const int64_t *position, tg_cell *cell) {
    int64_t source[TG_MAX_RANK] = {0};
    for (int d = 0; d < input->shape.rank; d++) {
        int result_dimension = tg_rule_dimension(to, TG_MAX_RANK, from->axes[d]);
        if (result_dimension != TG_WHOLE) source[d] = position[result_dimension];
        if (d == from->shifted) source[d] = from->offset + from->step * source[d];
        if (source[d] < 0 || source[d] >= input->shape.dims[d]) return false;
    }
    tg_cell found = tg_locate(input, source);
    *cell = (tg_cell){.buffer = found.buffer, .offset = found.offset};
    for (int d = 0; d < input->shape.rank; d++) {
        int result_dimension = tg_rule_dimension(to, TG_MAX_RANK, from->axes[d]);
        if (result_dimension != TG_WHOLE)
            cell->strides[result_dimension] =
                found.strides[d] * (d == from->shifted ? from->step : 1);
    }
    return true;
}

/* Whether the cell only continues the one at the start of dimension `along`. */
static bool continues_first_cell(const tg_layout *layout, int64_t cell, int along) {
    tg_box box = tg_cell_box(layout, cell);
    int64_t distance = box.origin[along];
    box.origin[along] = 0;
    const tg_cell *first = &layout->cells[tg_cell_at(layout, box.origin)];
    const tg_cell *own = &layout->cells[cell];
    for (int d = 0; d < layout->shape.rank; d++)
        if (box.dims[d] > 1 && own->strides[d] != first->strides[d]) return false;
    return own->buffer == first->buffer &&
           own->offset == first->offset + distance * first->strides[along];
}

/* Removes the cuts along a dimension if the cells on both sides of each lie side by side in one
 * buffer, as joins.c arranges. Otherwise returns the layout as it is. */
static tg_layout *without_seams(tg_arena *arena, tg_layout *layout, int along) {
    for (int64_t c = 0; c < tg_cell_count(layout); c++)
        if (!continues_first_cell(layout, c, along)) return layout;
    tg_layout uncut = *layout;
    uncut.bounds[along] = tg_bounds_of_cut(arena, TG_UNCUT, layout->shape.dims[along]);
    tg_layout *seamless = tg_layout_new(arena, &layout->shape, uncut.bounds);
    for (int64_t c = 0; c < tg_cell_count(seamless); c++)
        seamless->cells[c] = tg_locate(layout, tg_cell_box(seamless, c).origin);
    return seamless;
}

tg_layout *tg_layout_of_view(tg_arena *arena, const tg_rule *rule, const tg_shape *shape,
                             tg_layout *const *inputs, int input_count) {
    tg_bounds bounds[TG_MAX_RANK];
    for (int d = 0; d < shape->rank; d++) {
        bounds[d] = tg_bounds_of_cut(arena, TG_UNCUT, shape->dims[d]);
        for (int i = 0; i < input_count; i++) {
            const tg_operand_rule *from = &rule->inputs[i];
            int source = tg_rule_dimension(from, TG_MAX_RANK, rule->outputs[0].axes[d]);
            if (source == TG_WHOLE) continue;
            tg_bounds more = inputs[i]->bounds[source];
            if (source == from->shifted) more = shifted_bounds(arena, more, from, shape->dims[d]);
            bounds[d] = tg_bounds_union(arena, bounds[d], more);
        }
    }
    tg_layout *layout = tg_layout_new(arena, shape, bounds);
    if (tg_product(shape->dims, shape->rank) == 0) return layout;
    for (int64_t c = 0; c < tg_cell_count(layout); c++) {
        tg_box box = tg_cell_box(layout, c);
        for (int i = 0; i < input_count; i++)
            if (take_from(inputs[i], &rule->inputs[i], &rule->outputs[0], box.origin,
                          &layout->cells[c]))
                break;
    }
    return input_count > 1 ? without_seams(arena, layout, rule->inputs[0].shifted) : layout;
}

/* The elements in one step along a group's outermost dimension. */
static int64_t inner_size(const tg_shape *shape, int first, int end) {
    return tg_product(shape->dims + first + 1, end - first - 1);
}

void tg_bounds_to_regroup(tg_arena *arena, const tg_layout *layout, const tg_shape *shape,
                          tg_bounds *bounds) {
    for (int d = 0; d < layout->shape.rank; d++)
        bounds[d] = tg_bounds_of_cut(arena, TG_UNCUT, layout->shape.dims[d]);
    tg_dimension_group groups[TG_MAX_RANK];
    for (int g = tg_find_dimension_groups(&layout->shape, shape, groups) - 1; g >= 0; g--) {
        int64_t from_inner = inner_size(&layout->shape, groups[g].from_first, groups[g].from_end);
        int64_t to_inner = inner_size(shape, groups[g].to_first, groups[g].to_end);
        tg_bounds all = layout->bounds[groups[g].from_first];
        tg_bounds kept = {0, TG_NEW(arena, int64_t, all.count + 1)};
        for (int64_t b = 1; b <= all.count; b++)
            if (all.at[b] * from_inner % to_inner == 0) kept.at[++kept.count] = all.at[b];
        bounds[groups[g].from_first] = kept;
    }
}

/* False unless the group's dimensions step through memory as a single one would. */
static bool regroup_strides(const tg_dimension_group *group, const tg_box *box, const int64_t *from,
                            const tg_shape *shape, int64_t *to) {
    int64_t stride = from[group->from_end - 1];
    int64_t expected = stride;
    for (int d = group->from_end - 1; d >= group->from_first; d--) {
        if (box->dims[d] > 1 && from[d] != expected) return false;
        expected *= box->dims[d];
    }
    for (int d = group->to_end - 1; d >= group->to_first; d--) {
        to[d] = stride;
        stride *= shape->dims[d];
    }
    return true;
}

tg_layout *tg_layout_regrouped(tg_arena *arena, const tg_layout *layout, const tg_shape *shape) {
    tg_bounds surviving[TG_MAX_RANK];
    tg_bounds_to_regroup(arena, layout, shape, surviving);
    for (int d = 0; d < layout->shape.rank; d++)
        if (surviving[d].count != layout->bounds[d].count) return NULL;

    tg_bounds bounds[TG_MAX_RANK];
    for (int d = 0; d < shape->rank; d++)
        bounds[d] = tg_bounds_of_cut(arena, TG_UNCUT, shape->dims[d]);
    tg_dimension_group groups[TG_MAX_RANK];
    int group_count = tg_find_dimension_groups(&layout->shape, shape, groups);
    for (const tg_dimension_group *group = groups; group < groups + group_count; group++) {
        tg_bounds scaled = surviving[group->from_first];
        for (int64_t b = 1; b <= scaled.count; b++)
            scaled.at[b] = scaled.at[b] *
                           inner_size(&layout->shape, group->from_first, group->from_end) /
                           inner_size(shape, group->to_first, group->to_end);
        bounds[group->to_first] = scaled;
    }

    /* Groups keep their order, so cells keep their numbers. */
    tg_layout *result = tg_layout_new(arena, shape, bounds);
    for (int64_t c = 0; c < tg_cell_count(result); c++) {
        tg_box box = tg_cell_box(layout, c);
        result->cells[c].buffer = layout->cells[c].buffer;
        result->cells[c].offset = layout->cells[c].offset;
        for (int g = 0; g < group_count; g++)
            if (!regroup_strides(&groups[g], &box, layout->cells[c].strides, shape,
                                 result->cells[c].strides))
                return NULL;
    }
    return result;
}
