/* Combines partial results so that no byte crosses a link that need not: a rank first combines its
 * own, and a device sends each owner only that owner's cell. So a sum moves as many bytes as a
 * ring's reduce-scatter would. */
#include "scheduler/planner/lower/partial_results.h"

typedef struct {
    tg_draft *draft;
    const tg_partial_results *partials;
    tg_layout *sum;
    tg_layout *
        /* For each partial result, room for what is sent in its place, cut as the sum is. It is
         * allocated when first needed. */
        *staged;
    tg_plan_call calls[TG_MAX_INPUTS + 1]; /* by their count of inputs */
    tg_box box;                            /* of the cell at hand */
} combiner;

static tg_region region_of(const combiner *self, const tg_layout *layout) {
    return (tg_region){layout, self->partials->type.dtype, self->box};
}

static tg_plan_call call_for(combiner *self, int inputs) {
    tg_plan_call *call = &self->calls[inputs];
    if (call->op) return *call;
    void *attrs = tg_arena_alloc(&self->draft->plan->arena, 1, TG_MAX_ATTRS_SIZE);
    const tg_op *op = self->draft->options->insertable->combine(
        self->partials->how, self->partials->type.dtype, inputs, attrs);
    return *call =
               (tg_plan_call){.op = op, .attrs = attrs, .input_count = inputs, .output_count = 1};
}

/* Combines the terms' present cell into `to`, with as many terms in each call as an op can take. If
 * `continues`, what `to` already holds is one more term. */
static void add_tile_op(combiner *self, tg_layout *const *terms, int count, const tg_layout *to,
                        bool continues, int part) {
    tg_begin_tile_op(
        self->draft,
        (tg_tile_op){.part = part, .phase = self->partials->phase, .is_combination = true});
    for (int next = 0; next < count; continues = true) {
        tg_region regions[TG_MAX_INPUTS + 1];
        int inputs = 0;
        if (continues) regions[inputs++] = region_of(self, to);
        while (inputs < TG_MAX_INPUTS && next < count)
            regions[inputs++] = region_of(self, terms[next++]);
        regions[inputs] = region_of(self, to);
        tg_add_call(self->draft, call_for(self, inputs), regions, 0);
    }
}

static int part_of(const combiner *self, const tg_layout *partial) {
    return tg_part_at(self->draft, partial, self->box.origin);
}

static const tg_device *device_of(const combiner *self, const tg_layout *partial) {
    return tg_device_of(&self->draft->mesh, part_of(self, partial));
}

static tg_layout *stage(combiner *self, int p) {
    if (!self->staged[p])
        self->staged[p] = tg_allocate_layout(self->draft, &self->partials->type, self->sum->bounds,
                                             self->partials->order);
    return self->staged[p];
}

/* What to send to the cell's home. Buffers travel whole, so if the partial result's buffer is
 * larger than the cell, the cell is first copied out of it. */
static tg_layout *ready_to_send(combiner *self, tg_layout *partial, int p, int home) {
    if (device_of(self, partial) == tg_device_of(&self->draft->mesh, home) ||
        tg_cell_count(partial) == tg_cell_count(self->sum))
        return partial;
    tg_copy_cell(self->draft, partial, region_of(self, stage(self, p)), part_of(self, partial),
                 self->partials->phase);
    return self->staged[p];
}

/* Combines the present cell at its home. `terms` is room for one pointer for each partial
 * result. */
static void combine_cell(combiner *self, int reduction, int home, tg_layout **terms) {
    int total = self->partials->per_reduction;
    tg_layout *const *layouts = &self->partials->layouts[(size_t)reduction * total];
    int count = 0;
    for (int p = 0, run; p < total; p += run) {
        int rank = device_of(self, layouts[p])->rank;
        run = 1;
        while (self->draft->mesh.spans_ranks && p + run < total &&
               device_of(self, layouts[p + run])->rank == rank)
            run++;
        if (run == 1) {
            terms[count++] = ready_to_send(self, layouts[p], p, home);
            continue;
        }
        int adder = part_of(self, layouts[p + (home < 0 ? 0 : home) % run]);
        add_tile_op(self, &layouts[p], run, stage(self, p), false, adder);
        terms[count++] = self->staged[p];
    }
    add_tile_op(self, terms, count, self->sum, reduction > 0, home);
}

tg_layout *tg_combine_partials(tg_draft *draft, const tg_partial_results *partials, int value) {
    tg_bounds bounds[TG_MAX_RANK];
    for (int d = 0; d < partials->type.shape.rank; d++)
        bounds[d] = tg_bounds_of_split(draft->arena, draft->values[value].splits[d],
                                       partials->type.shape.dims[d]);
    combiner self = {.draft = draft,
                     .partials = partials,
                     .sum = tg_allocate_layout(draft, &partials->type, bounds, partials->order)};
    tg_layout **terms = TG_NEW(draft->arena, tg_layout *, partials->per_reduction);
    for (int reduction = 0; reduction < partials->reductions && tg_type_bytes(&partials->type) > 0;
         reduction++) {
        self.staged = TG_NEW(draft->arena, tg_layout *, partials->per_reduction);
        for (int64_t c = 0; c < tg_cell_count(self.sum); c++) {
            self.box = tg_cell_box(self.sum, c);
            combine_cell(&self, reduction, tg_home_of_cell(draft, value, c), terms);
        }
    }
    return self.sum;
}

tg_layout *tg_combine_tp_group(tg_draft *draft, const tg_partial_results *partials, int tp_group,
                               const tg_bounds *bounds, const int8_t *order) {
    int members = partials->per_reduction / partials->tp_groups;
    tg_layout *const *layouts = &partials->layouts[(size_t)tp_group * members];
    combiner self = {.draft = draft, .partials = partials, .sum = layouts[0]};
    if (members > 1)
        self.sum = tg_allocate_layout(draft, &partials->type, layouts[0]->bounds, partials->order);
    for (int64_t c = 0; c < tg_cell_count(self.sum) && members > 1; c++) {
        self.box = tg_cell_box(self.sum, c);
        add_tile_op(&self, layouts, members, self.sum, false, part_of(&self, layouts[0]));
    }
    if (tg_layout_has_bounds(self.sum, bounds) &&
        tg_layout_has_strides(self.sum, TG_STRIDES_DENSE, order))
        return self.sum;
    tg_layout *recut = tg_allocate_layout(draft, &partials->type, bounds, order);
    for (int64_t c = 0; c < tg_cell_count(recut); c++) {
        self.box = tg_cell_box(recut, c);
        tg_copy_cell(draft, self.sum, region_of(&self, recut), part_of(&self, self.sum),
                     partials->phase);
    }
    return recut;
}
