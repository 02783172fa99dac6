/* Arithmetic on bounds, cells and strides. Nothing here changes a draft. */
#include "scheduler/planner/core/layout.h"

#include "runtime/ir/plan.h"

tg_bounds tg_bounds_of_cut(tg_arena *arena, tg_cut cut, int64_t extent) {
    tg_bounds bounds = {cut.parts, TG_NEW(arena, int64_t, cut.parts + 1)};
    for (int64_t p = 0; p <= cut.parts; p++) bounds.at[p] = tg_cut_bound(cut, extent, p);
    return bounds;
}

int64_t tg_span_of(tg_bounds bounds, int64_t position) {
    int64_t low = 0;
    for (int64_t high = bounds.count; high - low > 1;) {
        int64_t middle = low + (high - low) / 2;
        *(bounds.at[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

bool tg_bounds_include(tg_bounds all, tg_bounds some) {
    for (int64_t b = 1; b < some.count; b++)
        if (all.at[tg_span_of(all, some.at[b])] != some.at[b]) return false;
    return true;
}

tg_bounds tg_bounds_union(tg_arena *arena, tg_bounds a, tg_bounds b) {
    if (tg_bounds_include(a, b)) return a;
    tg_bounds both = {0, TG_NEW(arena, int64_t, a.count + b.count + 1)};
    for (int64_t i = 1, j = 1; i <= a.count;) {
        int64_t next = tg_min64(a.at[i], b.at[j]);
        both.at[++both.count] = next;
        i += a.at[i] == next;
        j += b.at[j] == next;
    }
    return both;
}

int64_t tg_cell_count(const tg_layout *layout) {
    int64_t count = 1;
    for (int d = 0; d < layout->shape.rank; d++) count *= layout->bounds[d].count;
    return count;
}

tg_layout *tg_layout_new(tg_arena *arena, const tg_shape *shape, const tg_bounds *bounds) {
    tg_layout *layout = TG_NEW(arena, tg_layout, 1);
    layout->shape = *shape;
    bool is_empty = tg_product(shape->dims, shape->rank) == 0;
    for (int d = 0; d < shape->rank; d++)
        layout->bounds[d] =
            is_empty ? tg_bounds_of_cut(arena, TG_UNCUT, shape->dims[d]) : bounds[d];
    int64_t count = tg_cell_count(layout);
    layout->cells = TG_NEW(arena, tg_cell, count);
    for (int64_t c = 0; c < count; c++) layout->cells[c].buffer = TG_NO_DATA;
    return layout;
}

tg_box tg_cell_box(const tg_layout *layout, int64_t cell) {
    tg_box box = {{0}, {0}};
    for (int d = layout->shape.rank - 1; d >= 0; d--) {
        const int64_t *at = &layout->bounds[d].at[cell % layout->bounds[d].count];
        box.origin[d] = at[0];
        box.dims[d] = at[1] - at[0];
        cell /= layout->bounds[d].count;
    }
    return box;
}

int64_t tg_cell_at(const tg_layout *layout, const int64_t *position) {
    int64_t cell = 0;
    for (int d = 0; d < layout->shape.rank; d++)
        cell = cell * layout->bounds[d].count + tg_span_of(layout->bounds[d], position[d]);
    return cell;
}

tg_cell tg_locate(const tg_layout *layout, const int64_t *position) {
    int64_t index = tg_cell_at(layout, position);
    tg_box box = tg_cell_box(layout, index);
    tg_cell cell = layout->cells[index];
    for (int d = 0; d < layout->shape.rank; d++)
        cell.offset += (position[d] - box.origin[d]) * cell.strides[d];
    return cell;
}

void tg_dense_strides(const int64_t *dims, const int8_t *order, int rank, int64_t *strides) {
    int64_t stride = 1;
    for (int level = rank - 1; level >= 0; level--) {
        int d = order ? order[level] : level;
        strides[d] = stride;
        stride *= dims[d];
    }
}

static bool is_blas_matrix(const tg_box *box, const int64_t *strides, int inner, int outer) {
    return (box->dims[inner] == 1 || strides[inner] == 1) &&
           (box->dims[outer] == 1 || strides[outer] >= box->dims[inner]);
}

static bool cell_has_strides(const tg_box *box, const int64_t *strides, int rank, tg_strides wanted,
                             const int8_t *order) {
    if (wanted == TG_STRIDES_MATRIX && rank >= 2)
        return is_blas_matrix(box, strides, rank - 1, rank - 2) ||
               is_blas_matrix(box, strides, rank - 2, rank - 1);
    if (wanted != TG_STRIDES_DENSE)
        return rank == 0 || box->dims[rank - 1] == 1 || strides[rank - 1] == 1;
    int64_t dense[TG_MAX_RANK];
    tg_dense_strides(box->dims, order, rank, dense);
    for (int d = 0; d < rank; d++)
        if (box->dims[d] > 1 && strides[d] != dense[d]) return false;
    return true;
}

bool tg_layout_has_strides(const tg_layout *layout, tg_strides strides, const int8_t *order) {
    for (int64_t c = 0; c < tg_cell_count(layout) && strides != TG_STRIDES_ANY; c++) {
        tg_box box = tg_cell_box(layout, c);
        if (layout->cells[c].buffer != TG_NO_DATA &&
            !cell_has_strides(&box, layout->cells[c].strides, layout->shape.rank, strides, order))
            return false;
    }
    return true;
}

bool tg_layout_has_bounds(const tg_layout *layout, const tg_bounds *bounds) {
    for (int d = 0; d < layout->shape.rank; d++)
        if (layout->bounds[d].count != bounds[d].count ||
            !tg_bounds_include(layout->bounds[d], bounds[d]))
            return false;
    return true;
}

int tg_find_dimension_groups(const tg_shape *from, const tg_shape *to, tg_dimension_group *groups) {
    if (tg_product(from->dims, from->rank) == 0) return 0;
    int count = 0;
    for (int f = 0, t = 0;;) {
        while (f < from->rank && from->dims[f] == 1) f++;
        while (t < to->rank && to->dims[t] == 1) t++;
        if (f == from->rank) return count;
        tg_dimension_group group = {.from_first = f, .to_first = t};
        for (int64_t have = from->dims[f++], want = to->dims[t++]; have != want;) {
            if (have < want)
                have *= from->dims[f++];
            else
                want *= to->dims[t++];
        }
        group.from_end = f;
        group.to_end = t;
        groups[count++] = group;
    }
}
