/* No byte crosses a link that need not: a rank first combines its own lanes, and a device sends
 * each owner only that owner's cell. So a sum moves what a ring's reduce-scatter would. */
#include "scheduler/planner/lower/partial_results.h"

typedef struct {
    tg_draft *draft;
    const tg_lanes *lanes;
    tg_layout *sum;
    tg_layout **staged; /* per lane of the round, with the sum's cells; made when needed */
    tg_plan_call calls[TG_MAX_INPUTS + 1]; /* by their count of inputs */
    tg_box box;                            /* of the cell at hand */
} combiner;

static tg_region region_of(const combiner *self, const tg_layout *layout) {
    return (tg_region){layout, self->lanes->type.dtype, self->box};
}

static tg_plan_call call_for(combiner *self, int inputs) {
    tg_plan_call *call = &self->calls[inputs];
    if (call->op) return *call;
    void *attrs = tg_arena_alloc(&self->draft->plan->arena, 1, TG_MAX_ATTRS_SIZE);
    const tg_op *op = self->draft->options->insertable->combine(
        self->lanes->how, self->lanes->type.dtype, inputs, attrs);
    return *call =
               (tg_plan_call){.op = op, .attrs = attrs, .input_count = inputs, .output_count = 1};
}

static void add_job(combiner *self, tg_layout *const *terms, int count, const tg_layout *to,
                    bool continues, int part) {
    tg_begin_job(self->draft, (tg_draft_job){.part = part, .phase = self->lanes->phase});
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
    return tg_device_of(&self->draft->crew, part_of(self, partial));
}

static tg_layout *stage(combiner *self, int lane) {
    if (!self->staged[lane])
        self->staged[lane] = tg_allocate_layout(self->draft, &self->lanes->type, self->sum->bounds,
                                                self->lanes->order);
    return self->staged[lane];
}

/* The partial itself, unless a larger buffer than the cell would have to travel. */
static tg_layout *ready_to_send(combiner *self, tg_layout *partial, int lane, int home) {
    if (device_of(self, partial) == tg_device_of(&self->draft->crew, home) ||
        tg_cell_count(partial) == tg_cell_count(self->sum))
        return partial;
    tg_copy_cell(self->draft, partial, region_of(self, stage(self, lane)), part_of(self, partial),
                 self->lanes->phase);
    return self->staged[lane];
}

static void combine_cell(combiner *self, int round, int home, tg_layout **terms) {
    int lanes = self->lanes->per_round;
    tg_layout *const *partials = &self->lanes->partials[(size_t)round * lanes];
    int count = 0;
    for (int lane = 0, run; lane < lanes; lane += run) {
        int rank = device_of(self, partials[lane])->rank;
        run = 1;
        while (self->draft->crew.spans_ranks && lane + run < lanes &&
               device_of(self, partials[lane + run])->rank == rank)
            run++;
        if (run == 1) {
            terms[count++] = ready_to_send(self, partials[lane], lane, home);
            continue;
        }
        int adder = part_of(self, partials[lane + (home < 0 ? 0 : home) % run]);
        add_job(self, &partials[lane], run, stage(self, lane), false, adder);
        terms[count++] = self->staged[lane];
    }
    add_job(self, terms, count, self->sum, round > 0, home);
}

tg_layout *tg_combine_lanes(tg_draft *draft, const tg_lanes *lanes, int value) {
    tg_bounds bounds[TG_MAX_RANK];
    for (int d = 0; d < lanes->type.shape.rank; d++)
        bounds[d] = tg_bounds_of_split(draft->arena, draft->values[value].splits[d],
                                       lanes->type.shape.dims[d]);
    combiner self = {.draft = draft,
                     .lanes = lanes,
                     .sum = tg_allocate_layout(draft, &lanes->type, bounds, lanes->order)};
    tg_layout **terms = TG_NEW(draft->arena, tg_layout *, lanes->per_round);
    for (int round = 0; round < lanes->rounds && tg_type_bytes(&lanes->type) > 0; round++) {
        self.staged = TG_NEW(draft->arena, tg_layout *, lanes->per_round);
        for (int64_t c = 0; c < tg_cell_count(self.sum); c++) {
            self.box = tg_cell_box(self.sum, c);
            combine_cell(&self, round, tg_home_of_cell(draft, value, c), terms);
        }
    }
    return self.sum;
}

tg_layout *tg_combine_team(tg_draft *draft, const tg_lanes *lanes, int team,
                           const tg_bounds *bounds, const int8_t *order) {
    int members = lanes->per_round / lanes->teams;
    tg_layout *const *partials = &lanes->partials[(size_t)team * members];
    combiner self = {.draft = draft, .lanes = lanes, .sum = partials[0]};
    if (members > 1)
        self.sum = tg_allocate_layout(draft, &lanes->type, partials[0]->bounds, lanes->order);
    for (int64_t c = 0; c < tg_cell_count(self.sum) && members > 1; c++) {
        self.box = tg_cell_box(self.sum, c);
        add_job(&self, partials, members, self.sum, false, part_of(&self, partials[0]));
    }
    if (tg_layout_has_bounds(self.sum, bounds) &&
        tg_layout_has_strides(self.sum, TG_STRIDES_DENSE, order))
        return self.sum;
    tg_layout *recut = tg_allocate_layout(draft, &lanes->type, bounds, order);
    for (int64_t c = 0; c < tg_cell_count(recut); c++) {
        self.box = tg_cell_box(recut, c);
        tg_copy_cell(draft, self.sum, region_of(&self, recut), part_of(&self, self.sum),
                     lanes->phase);
    }
    return recut;
}
