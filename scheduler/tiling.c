/* Each node is cut along at most one of its axes, into as many parts as that axis's class is worth.
 *
 * The choice weighs the node's own time against what it costs to disagree with its neighbours: a
 * wait, and data that crosses from one worker to another. A few sweeps over the graph let each node
 * answer its neighbours' choices. The tiling that stored inputs happen to have plays no part, so a
 * resumed run sums in the same order as an unbroken one. */
#include "scheduler/classes.h"
#include "scheduler/cost.h"

#include <math.h>

enum { UNDECIDED = -2, SWEEPS = 3, VECTOR = 16, MOST_TEST_TILES = 256 };

typedef struct {
    int node;
    int input;
    int next;
} edge;

typedef struct {
    tg_draft *draft;
    const tg_device *device;
    tg_axis_class *classes;
    int batch;       /* the class that is cut into micro-batches, or TG_NONE */
    int *axis;       /* per node: the one that is cut, TG_WHOLE or UNDECIDED */
    int *first_edge; /* per value: the list of those who read it, or the version before it */
    edge *edges;
    int edge_count;
} chooser;

static double bytes_of(const chooser *self, int value) {
    return (double)tg_type_bytes(&self->draft->values[value].type);
}

static int64_t waves_of_class(const chooser *self, int class) {
    return class == self->batch ? self->draft->plan->micro_batches : 1;
}

/* Within one micro-batch. */
static int64_t parts_of_class(const chooser *self, int class) {
    if (class == TG_NONE) return 1;
    const tg_planner_options *options = self->draft->options;
    int64_t parts = options->split;
    if (parts == 0) {
        /* One thread feeds all the workers, so a part must outlast its share of the feeding. */
        int places = tg_place_count(options);
        double shortest = 4 * fmax(self->device->task_time, places * options->machine->submit_time);
        parts = (int64_t)fmin(places, self->classes[class].weight / shortest);
    }
    return tg_max64(tg_min64(parts, self->classes[class].units / waves_of_class(self, class)), 1);
}

static tg_cut cut_of_class(const chooser *self, int class, int64_t extent) {
    int64_t parts = parts_of_class(self, class) * waves_of_class(self, class);
    if (parts == 1) return TG_UNCUT;
    int64_t units = self->classes[class].units;
    /* Whole vectors, when that leaves the parts nearly equal. */
    return (tg_cut){parts, extent / units *
                               (units >= parts * 8 * VECTOR && class != self->batch ? VECTOR : 1)};
}

static bool is_reduced(const tg_draft_node *node, int axis) {
    for (int k = node->input_count; k < tg_operand_count(node); k++)
        if (!tg_operand_has_axis(node, k, axis)) return true;
    return false;
}

static bool can_cut(const tg_draft_node *node, int axis) {
    return node->rule->extents[axis] > 1 &&
           (node->rule->combine != TG_COMBINE_IN_ORDER || !is_reduced(node, axis));
}

/* The dimension along which partial results are combined in parallel, or TG_WHOLE. */
static int dimension_to_combine(const chooser *self, int value) {
    if (self->draft->options->split == 0 &&
        bytes_of(self, value) / self->device->link_rate < 2 * self->device->task_time)
        return TG_WHOLE;
    for (int d = 0; d < self->draft->values[value].type.shape.rank; d++)
        if (parts_of_class(self, tg_class_of_dimension(self->classes, value, d)) > 1) return d;
    return TG_WHOLE;
}

/* The dimension along which a result is cut, given its node's present choice. */
static int cut_dimension(const chooser *self, int value) {
    int producer = self->draft->values[value].producer;
    const tg_draft_node *node = &self->draft->nodes[producer];
    int axis = self->axis[producer];
    if (axis < 0) return axis;
    int dimension =
        tg_rule_dimension(&node->rule->outputs[value - node->first_output], TG_MAX_RANK, axis);
    return dimension != TG_WHOLE ? dimension : dimension_to_combine(self, value);
}

/* The computed value whose tiling this one has: its root or, for a weight, the next version. */
static int source_of(const chooser *self, int value) {
    int root = self->draft->values[value].root;
    const tg_draft_value *values = self->draft->values;
    if (values[root].successor != TG_NONE &&
        (values[root].is_stored || self->draft->nodes[values[root].producer].input_count == 0))
        return values[root].successor;
    return values[root].is_stored ? TG_NONE : root;
}

static bool can_read_in_parts(const chooser *self, const tg_draft_node *node, int input,
                              int class) {
    for (int d = 0; d < self->draft->values[node->inputs[input]].type.shape.rank; d++)
        if (node->rule->inputs[input].axes[d] != TG_WHOLE &&
            tg_class_of_dimension(self->classes, node->inputs[input], d) == class)
            return true;
    return false;
}

static double edge_cost(const chooser *self, int reader, int input) {
    const tg_draft_node *node = &self->draft->nodes[reader];
    int value = node->inputs[input];
    int source = source_of(self, value);
    int axis = self->axis[reader];
    if (source == TG_NONE || axis == UNDECIDED) return 0;
    int dimension = cut_dimension(self, source);
    if (dimension == UNDECIDED) return 0;

    int written = dimension < 0 ? TG_NONE : tg_class_of_dimension(self->classes, source, dimension);
    int read = axis < 0 ? TG_NONE : tg_class_of_axis(self->classes, node, axis);
    bool reads_a_part = tg_operand_has_axis(node, input, axis);
    if (written == read && (reads_a_part || read == TG_NONE)) return 0;

    double bytes = fmin(bytes_of(self, value), bytes_of(self, source));
    double cost = bytes / (double)(reads_a_part ? parts_of_class(self, read) : 1) /
                  (2 * self->device->link_rate);
    if (source == self->draft->values[value].root) cost += self->device->task_time;
    if (written != TG_NONE && !can_read_in_parts(self, node, input, written))
        cost += 2 * bytes / self->device->memory_rate;
    return cost;
}

static double own_cost(const chooser *self, const tg_draft_node *node, int axis) {
    /* Every micro-batch goes over the operands that lack the batch, such as weights. */
    double waves = node->wave_axis == TG_WHOLE ? 1 : (double)self->draft->plan->micro_batches;
    double parts = axis == TG_WHOLE
                       ? 1
                       : (double)parts_of_class(self, tg_class_of_axis(self->classes, node, axis));
    double bytes = 0;
    double overhead = axis == TG_WHOLE ? 0 : self->device->kernel_time / 2;
    for (int k = 0; k < tg_operand_count(node); k++) {
        int value = tg_operand_value(node, k);
        bool has_axis = tg_operand_has_axis(node, k, axis);
        bytes += bytes_of(self, value) / (has_axis ? parts : 1) *
                 (tg_operand_has_axis(node, k, node->wave_axis) ? 1 : waves);
        if (axis == TG_WHOLE || has_axis || k < node->input_count) continue;
        double sharers = dimension_to_combine(self, value) == TG_WHOLE ? 1 : parts;
        overhead += self->device->task_time +
                    bytes_of(self, value) * 2 * parts / sharers / self->device->link_rate;
    }
    /* Between equals, the outer axis wins: its tiles are contiguous. */
    return (1 + 1e-3 * (axis + 1)) * tg_kernel_time(self->device, node->rule->is_product,
                                                    node->rule->flops / parts, bytes) +
           overhead;
}

static double total_cost(const chooser *self, int n) {
    const tg_draft_node *node = &self->draft->nodes[n];
    int axis = self->axis[n];
    if (self->draft->options->split > 0) {
        /* As many parts as were asked for, along the class that most of the step has in common. */
        if (axis == TG_WHOLE) return 0;
        int class = tg_class_of_axis(self->classes, node, axis);
        return -(double)parts_of_class(self, class) - tanh(self->classes[class].weight) / 2;
    }
    double cost = own_cost(self, node, axis);
    for (int i = 0; i < node->input_count; i++) cost += edge_cost(self, n, i);
    for (int o = 0; o < node->output_count; o++)
        for (int e = self->first_edge[node->first_output + o]; e > 0; e = self->edges[e].next)
            cost += edge_cost(self, self->edges[e].node, self->edges[e].input);
    return cost;
}

static void choose_axis(chooser *self, int n) {
    const tg_draft_node *node = &self->draft->nodes[n];
    if (node->op->is_view) return;
    int best = self->axis[n] = TG_WHOLE;
    double lowest = NAN;
    for (int axis = 0; axis < node->rule->axis_count; axis++) {
        if (!can_cut(node, axis) ||
            parts_of_class(self, tg_class_of_axis(self->classes, node, axis)) == 1)
            continue;
        if (isnan(lowest)) lowest = total_cost(self, n);
        self->axis[n] = axis;
        double cost = total_cost(self, n);
        if (cost < lowest) {
            lowest = cost;
            best = axis;
        }
    }
    self->axis[n] = best;
}

static void list_edges(chooser *self) {
    tg_draft *draft = self->draft;
    self->first_edge = TG_NEW(draft->arena, int, draft->value_count);
    *TG_APPEND(draft->arena, self->edges, self->edge_count) = (edge){0}; /* ends each list */
    for (int n = 0; n < draft->node_count; n++) {
        for (int i = 0; i < draft->nodes[n].input_count && !draft->nodes[n].op->is_view; i++) {
            int source = source_of(self, draft->nodes[n].inputs[i]);
            if (source == TG_NONE) continue;
            *TG_APPEND(draft->arena, self->edges, self->edge_count) =
                (edge){n, i, self->first_edge[source]};
            self->first_edge[source] = self->edge_count - 1;
        }
    }
}

static void tile_results_by_cuts(tg_draft *draft, const tg_draft_node *node) {
    for (int o = 0; o < node->output_count; o++)
        for (int d = 0; d < TG_MAX_RANK; d++)
            if (node->rule->outputs[o].axes[d] != TG_WHOLE)
                draft->values[node->first_output + o].tiling.cuts[d] =
                    node->cuts[node->rule->outputs[o].axes[d]];
}

/* A view has a tiling of its own only if it is kept. It then follows its source where it can. */
static void tile_view(const chooser *self, int value) {
    int source = source_of(self, value);
    int cut = source == TG_NONE ? TG_WHOLE : cut_dimension(self, source);
    tg_draft_value *view = &self->draft->values[value];
    for (int d = 0; d < view->type.shape.rank && cut >= 0; d++) {
        int class = tg_class_of_dimension(self->classes, value, d);
        if (class != tg_class_of_dimension(self->classes, source, cut)) continue;
        view->tiling.cuts[d] = cut_of_class(self, class, view->type.shape.dims[d]);
        return;
    }
}

static void apply_choice(const chooser *self, int n) {
    tg_draft_node *node = &self->draft->nodes[n];
    int axis = self->axis[n];
    if (node->op->is_view) tile_view(self, node->first_output);
    if (node->wave_axis != TG_WHOLE)
        node->cuts[node->wave_axis] =
            (tg_cut){self->draft->plan->micro_batches,
                     node->rule->extents[node->wave_axis] / self->classes[self->batch].units};
    if (axis >= 0)
        node->cuts[axis] = cut_of_class(self, tg_class_of_axis(self->classes, node, axis),
                                        node->rule->extents[axis]);
    if (node->op->is_view) return;
    tile_results_by_cuts(self->draft, node);
    for (int value = node->first_output; value < node->first_output + node->output_count; value++) {
        int d = cut_dimension(self, value);
        tg_draft_value *result = &self->draft->values[value];
        if (d != TG_WHOLE)
            result->tiling.cuts[d] = cut_of_class(
                self, tg_class_of_dimension(self->classes, value, d), result->type.shape.dims[d]);
    }
}

static int64_t next_random(uint64_t *state, int64_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*state >> 33) % limit;
}

/* Several axes at once, and with no regard for the neighbours. */
static void cut_for_tests(tg_draft *draft) {
    uint64_t state = draft->options->tiling_seed;
    for (int n = 0; n < draft->node_count; n++) {
        tg_draft_node *node = &draft->nodes[n];
        int64_t room = MOST_TEST_TILES;
        for (int axis = 0; axis < node->rule->axis_count && !node->op->is_view; axis++) {
            if (!can_cut(node, axis)) continue;
            tg_cut cut = {room, draft->options->max_tile};
            if (draft->options->tiling_seed) {
                cut.parts = tg_min64(room, 1 + next_random(&state, 3));
                cut.grain = 1 + next_random(&state, 3);
            }
            cut.parts = tg_min64(cut.parts, tg_ceil_div(node->rule->extents[axis], cut.grain));
            if (cut.parts > 1) node->cuts[axis] = cut;
            room /= cut.parts;
        }
        tile_results_by_cuts(draft, node);
    }
}

void tg_choose_tiling(tg_draft *draft) {
    if (draft->options->max_tile > 0 || draft->options->tiling_seed) {
        cut_for_tests(draft);
        return;
    }
    chooser self = {.draft = draft,
                    .device = &draft->options->machine->devices[0],
                    .classes = tg_find_classes(draft),
                    .axis = TG_NEW(draft->arena, int, draft->node_count)};
    for (int n = 0; n < draft->node_count; n++) self.axis[n] = UNDECIDED;
    self.batch = tg_plan_waves(draft, self.classes);
    list_edges(&self);
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int n = 0; n < draft->node_count; n++)
            choose_axis(&self, sweep % 2 == 0 ? n : draft->node_count - 1 - n);
    for (int n = 0; n < draft->node_count; n++) apply_choice(&self, n);
}
