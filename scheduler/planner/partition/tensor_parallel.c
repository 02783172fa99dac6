/* Tensor parallelism: how the members of a group share its work. Each node is cut along at most one
 * of its axes, into as many parts as there is work for in that axis's class (parts_of_class).
 *
 * The choice weighs the node's own time against what it costs to be cut differently from its
 * neighbours: a wait, and data that crosses from one worker to another. In each of a few sweeps
 * over the graph, every node takes the axis that is cheapest given its neighbours' present choices.
 * The tiling that stored inputs happen to have plays no part, so a resumed run sums in the same
 * order as an unbroken one. */
#include "scheduler/planner/partition/partition.h"
#include "scheduler/planner/partition/steps.h"

#include <math.h>

enum { UNDECIDED = -2, SWEEPS = 3, VECTOR = 16 };

/* One input of one node, in a linked list of the readers of a value. */
typedef struct {
    int node;
    int input;
    int next;
} edge;

typedef struct {
    tg_draft *draft;
    const tg_device *device;
    tg_axis_class *classes;
    int batch; /* the class that micro-batches and groups share, or TG_NONE */
    tg_split of_batch;
    int *axis;       /* per node: the one that is cut, TG_WHOLE or UNDECIDED */
    int *first_edge; /* per value: the list of the inputs whose source_of it is */
    edge *edges;
    int edge_count;
} chooser;

/* Of the part of the value that one group works on. */
static double bytes_of(const chooser *self, int value) {
    double bytes = tg_bytes_of(self->draft, value);
    bool is_shared = self->of_batch.tp_groups > 1 &&
                     tg_value_has_class(self->draft, self->classes, value, self->batch);
    return is_shared ? bytes / self->of_batch.tp_groups : bytes;
}

/* How many members the class is cut among, within one group's share of one micro-batch. */
static int64_t parts_of_class(const chooser *self, int class) {
    if (class == TG_NONE) return 1;
    const tg_mesh *mesh = &self->draft->mesh;
    int64_t parts = self->draft->options->split;
    if (parts == 0) {
        /* One thread submits the tasks of all workers, so a part must take well longer than
         * submitting one task to each of them does. */
        double feeding = mesh->tp_group_count * mesh->tp_group_size * mesh->machine->submit_time;
        double shortest = 4 * fmax(self->device->task_time, feeding);
        parts = (int64_t)fmin(mesh->tp_group_size, self->classes[class].time / shortest);
    }
    int64_t shares = class == self->batch ? tg_tiles_of(self->of_batch) : 1;
    return tg_max64(tg_min64(parts, self->classes[class].units / shares), 1);
}

/* Cuts an axis or a dimension of this class and extent among the members. */
static void add_members(const chooser *self, int class, int64_t extent, tg_split *split) {
    int64_t units = self->classes[class].units;
    int64_t shares = (int64_t)split->micro_batches * split->tp_groups;
    int64_t parts = parts_of_class(self, class);
    split->members = (int)tg_min64(parts, extent / split->grain / shares);
    /* Cut at multiples of a SIMD vector's length, if that leaves the parts nearly equal. */
    if (shares == 1) split->grain = extent / units * (units >= parts * 8 * VECTOR ? VECTOR : 1);
}

/* The dimension along which the members share the summing of a value's partial results, or TG_WHOLE
 * if the value is too small to repay the extra tasks. */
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

/* The computed value whose tiling this one has. That is its root or, for an input that is updated
 * in place, as a weight is, its next version. TG_NONE for any other stored value. */
static int source_of(const chooser *self, int value) {
    int root = self->draft->values[value].root;
    const tg_draft_value *values = self->draft->values;
    if (values[root].successor != TG_NONE &&
        (values[root].is_stored || self->draft->nodes[values[root].producer].input_count == 0))
        return values[root].successor;
    return values[root].is_stored ? TG_NONE : root;
}

/* Whether the node can take an input that is cut along this class with a call for each piece. If
 * not, the pieces must first be copied together. */
static bool can_read_in_parts(const chooser *self, const tg_draft_node *node, int input,
                              int class) {
    for (int d = 0; d < self->draft->values[node->inputs[input]].type.shape.rank; d++)
        if (node->rule->inputs[input].axes[d] != TG_WHOLE &&
            tg_class_of_dimension(self->classes, node->inputs[input], d) == class)
            return true;
    return false;
}

/* The seconds that a reader loses if it is not cut as the writer of this input is. */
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

/* The seconds that one member spends on the node if it is cut along this axis, with the summing of
 * any partial results. */
static double own_cost(const chooser *self, const tg_draft_node *node, int axis) {
    /* Every micro-batch goes over the operands that lack the batch, such as weights. */
    tg_split shares = node->batch_axis == TG_WHOLE ? TG_UNSPLIT : self->of_batch;
    double parts = axis == TG_WHOLE
                       ? 1
                       : (double)parts_of_class(self, tg_class_of_axis(self->classes, node, axis));
    double bytes = 0;
    double overhead = axis == TG_WHOLE ? 0 : self->device->kernel_time / 2;
    for (int k = 0; k < tg_operand_count(node); k++) {
        int value = tg_operand_value(node, k);
        bool has_axis = tg_operand_has_axis(node, k, axis);
        bytes += bytes_of(self, value) / (has_axis ? parts : 1) *
                 (tg_operand_has_axis(node, k, node->batch_axis) ? 1 : shares.micro_batches);
        if (axis == TG_WHOLE || has_axis || k < node->input_count) continue;
        double sharers = dimension_to_combine(self, value) == TG_WHOLE ? 1 : parts;
        overhead += self->device->task_time +
                    bytes_of(self, value) * 2 * parts / sharers / self->device->link_rate;
    }
    /* Between equals, the outer axis wins: its tiles are contiguous. */
    return (1 + 1e-3 * (axis + 1)) *
               tg_time_of_part(self->draft, node, self->device, parts * shares.tp_groups, bytes) +
           overhead;
}

/* Of node n's present choice, with its edges to all its neighbours. Lower is better. */
static double total_cost(const chooser *self, int n) {
    const tg_draft_node *node = &self->draft->nodes[n];
    int axis = self->axis[n];
    if (self->draft->options->split > 0) {
        /* As many parts as were asked for, along the class that most of the step has in common. */
        if (axis == TG_WHOLE) return 0;
        int class = tg_class_of_axis(self->classes, node, axis);
        return -(double)parts_of_class(self, class) - tanh(self->classes[class].time) / 2;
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
        if (!tg_can_cut(node, axis) ||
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

/* A view has a tiling of its own only if it is kept. It then follows its source where it can. */
static void tile_view(const chooser *self, int value) {
    int source = source_of(self, value);
    int cut = source == TG_NONE ? TG_WHOLE : cut_dimension(self, source);
    tg_draft_value *view = &self->draft->values[value];
    for (int d = 0; d < view->type.shape.rank && cut >= 0; d++) {
        int class = tg_class_of_dimension(self->classes, value, d);
        if (class != tg_class_of_dimension(self->classes, source, cut)) continue;
        add_members(self, class, view->type.shape.dims[d], &view->splits[d]);
        return;
    }
}

static void apply_choice(const chooser *self, int n) {
    tg_draft_node *node = &self->draft->nodes[n];
    int axis = self->axis[n];
    if (node->op->is_view) {
        tile_view(self, node->first_output);
        return;
    }
    if (axis >= 0)
        add_members(self, tg_class_of_axis(self->classes, node, axis), node->rule->extents[axis],
                    &node->splits[axis]);
    tg_split_results(self->draft, node);
    for (int value = node->first_output; value < node->first_output + node->output_count; value++) {
        int d = cut_dimension(self, value);
        tg_draft_value *result = &self->draft->values[value];
        if (d != TG_WHOLE && result->splits[d].members == 1)
            add_members(self, tg_class_of_dimension(self->classes, value, d),
                        result->type.shape.dims[d], &result->splits[d]);
    }
}

void tg_choose_tiling(tg_draft *draft) {
    for (int v = 0; v < draft->value_count; v++)
        for (int d = 0; d < TG_MAX_RANK; d++) draft->values[v].splits[d] = TG_UNSPLIT;
    for (int n = 0; n < draft->node_count; n++)
        for (int axis = 0; axis < TG_MAX_AXES; axis++) draft->nodes[n].splits[axis] = TG_UNSPLIT;
    if (tg_cuts_for_tests(draft->options)) {
        tg_split_for_tests(draft);
        tg_choose_homes(draft);
        return;
    }
    if (draft->strategy.mesh_shape.is_task_parallel) {
        tg_place_whole_nodes(draft);
        return;
    }
    chooser self = {.draft = draft,
                    .device = tg_device_of(&draft->mesh, 0),
                    .classes = tg_find_classes(draft),
                    .axis = TG_NEW(draft->arena, int, draft->node_count)};
    for (int n = 0; n < draft->node_count; n++) self.axis[n] = UNDECIDED;
    self.batch = tg_cut_micro_batches(draft, self.classes);
    self.of_batch = tg_assign_tp_groups(draft, self.classes, self.batch);
    list_edges(&self);
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int n = 0; n < draft->node_count; n++)
            choose_axis(&self, sweep % 2 == 0 ? n : draft->node_count - 1 - n);
    for (int n = 0; n < draft->node_count; n++) apply_choice(&self, n);
    tg_choose_homes(draft);
}
