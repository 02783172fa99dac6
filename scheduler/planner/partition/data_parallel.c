/* Sharing a graph among tensor-parallel groups. Each takes a share of the batch, by its speed. What
 * is left has no batch: it falls into *shard units*, such as one weight with its gradient, its
 * optimizer state and the nodes that update them. Each shard unit gets an owner, which sums the
 * gradient and alone keeps the state. Only one that would unbalance the tensor-parallel groups is
 * cut among several, since whole weights make for fewer transfers and larger products. */
#include "scheduler/planner/core/bundles.h"
#include "scheduler/planner/partition/axis_classes.h"

#include <math.h>

enum {
    TINY_BYTES = 64, /* such as a loss or a norm, which would tie all shard units into one */
    FINENESS = 3,    /* an owner's piece is at most this small a fraction of a fair load */
    LEAST_PIECE = 4096
};

/* Smaller differences are not worth unequal tiles. */
#define ALIKE 1.05

typedef struct {
    int parent;
    int largest; /* the value whose first dimension is cut */
    bool has_nodes;
    int first_tp_group;
    int tp_groups; /* 0 until it has its owners */
} shard_unit;

typedef struct {
    tg_draft *draft;
    tg_axis_class *classes;
    int batch;
    shard_unit *units; /* per value */
    double *loads;     /* per tensor-parallel group */
    double largest_piece;
    int small_owner;   /* the tensor-parallel group that got the last small shard unit */
    double small_room; /* the bytes of small shard units that it may still get */
} sharer;

static double tp_group_speed(const tg_draft *draft, int tp_group, double *device_speeds) {
    const tg_mesh *mesh = &draft->mesh;
    const tg_place *members = &mesh->places[(size_t)tp_group * mesh->tp_group_size];
    int size = 1;
    while (size < mesh->tp_group_size &&
           (members[size].device != members->device || members[size].worker != members->worker))
        size++;
    if (device_speeds[members->device] == 0) {
        double time = 0;
        for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
             node++)
            if (!node->op->is_view)
                time += tg_node_time(draft, node, &mesh->machine->devices[members->device]);
        device_speeds[members->device] = 1 / time;
    }
    return size * device_speeds[members->device];
}

static tg_split split_batch(const tg_draft *draft, int64_t samples) {
    tg_split split = TG_UNSPLIT;
    split.micro_batches = (int)draft->plan->micro_batches;
    split.tp_groups = (int)tg_min64(draft->mesh.tp_group_count, samples / split.micro_batches);
    if (split.tp_groups == 1) return split;
    double *speeds = TG_NEW(draft->arena, double, split.tp_groups);
    double *device_speeds = TG_NEW(draft->arena, double, draft->mesh.machine->device_count);
    for (int t = 0; t < split.tp_groups; t++) {
        speeds[t] = tp_group_speed(draft, t, device_speeds);
        if (fmax(speeds[t], speeds[0]) > ALIKE * fmin(speeds[t], speeds[0])) split.speeds = speeds;
    }
    return split;
}

static bool is_sharded(const sharer *self, int value) {
    return tg_bytes_of(self->draft, value) > TINY_BYTES &&
           !tg_value_has_class(self->draft, self->classes, value, self->batch);
}

static shard_unit *unit_of(const sharer *self, int value) {
    shard_unit *all = self->units;
    while (all[value].parent != value) value = all[value].parent = all[all[value].parent].parent;
    return &all[value];
}

/* NULL for a node that works on the batch, or only on tiny values. */
static shard_unit *unite_operands(const sharer *self, const tg_draft_node *node) {
    shard_unit *whole = NULL;
    for (int k = 0; k < tg_operand_count(node) && node->batch_axis == TG_WHOLE; k++) {
        int value = tg_operand_value(node, k);
        if (!is_sharded(self, value)) continue;
        shard_unit *own = unit_of(self, value);
        if (!whole) whole = own;
        if (tg_bytes_of(self->draft, own->largest) > tg_bytes_of(self->draft, whole->largest))
            whole->largest = own->largest;
        own->parent = whole->parent;
        whole->has_nodes = true;
    }
    return whole;
}

/* Small shard units go to one owner in runs, so that those of a layer can travel in one bundle. */
static void keep_small_together(sharer *self, shard_unit *unit, double bytes) {
    double run = fmin((double)tg_small_buffer_bytes(self->draft), self->largest_piece);
    if (bytes > run) return;
    if (bytes > self->small_room) {
        self->small_owner = unit->first_tp_group;
        self->small_room = run;
    }
    unit->first_tp_group = self->small_owner;
    self->small_room -= bytes;
}

static void find_owners(sharer *self, shard_unit *unit) {
    if (unit->tp_groups > 0) return;
    int tp_groups = self->draft->mesh.tp_group_count;
    double bytes = tg_bytes_of(self->draft, unit->largest);
    unit->tp_groups = (int)fmin(fmin(tp_groups, ceil(bytes / self->largest_piece)),
                                (double)self->draft->values[unit->largest].type.shape.dims[0]);
    for (int t = 1; t < tp_groups && unit->tp_groups < tp_groups; t++)
        if (self->loads[t] < self->loads[unit->first_tp_group]) unit->first_tp_group = t;
    keep_small_together(self, unit, bytes);
    for (int t = 0; t < unit->tp_groups; t++)
        self->loads[(unit->first_tp_group + t) % tp_groups] += bytes / unit->tp_groups;
}

static bool is_cut(const sharer *self, const shard_unit *unit, int value) {
    return tg_shape_equal(self->draft->values[value].type.shape,
                          self->draft->values[unit->largest].type.shape);
}

static void place_with_owners(const sharer *self, tg_draft_node *node, const shard_unit *unit) {
    node->first_tp_group = unit->first_tp_group;
    for (int k = 0; k < tg_operand_count(node) && !node->op->is_view; k++) {
        int axis = tg_operand_rule_of(node, k)->axes[0];
        if (!is_cut(self, unit, tg_operand_value(node, k))) continue;
        if (axis != TG_WHOLE && tg_can_cut(node, axis))
            node->splits[axis].tp_groups = unit->tp_groups;
        return;
    }
}

/* From the last node back, so that a first step, which also makes the weights, and later ones give
 * each weight the same owner. */
static void assign_owners(sharer *self) {
    tg_draft *draft = self->draft;
    self->units = TG_NEW(draft->arena, shard_unit, draft->value_count);
    self->loads = TG_NEW(draft->arena, double, draft->mesh.tp_group_count);
    for (int v = 0; v < draft->value_count; v++)
        self->units[v] = (shard_unit){.parent = v, .largest = v};
    for (int n = 0; n < draft->node_count; n++) unite_operands(self, &draft->nodes[n]);
    double total = 0;
    for (int v = 0; v < draft->value_count; v++)
        if (self->units[v].parent == v && self->units[v].has_nodes)
            total += tg_bytes_of(draft, self->units[v].largest);
    self->largest_piece = fmax(total / draft->mesh.tp_group_count / FINENESS, LEAST_PIECE);

    for (int n = draft->node_count - 1; n >= 0; n--) {
        tg_draft_node *node = &draft->nodes[n];
        shard_unit *unit = unite_operands(self, node);
        if (unit) find_owners(self, unit);
        if (unit) place_with_owners(self, node, unit);
        for (int v = node->first_output; v < node->first_output + node->output_count; v++) {
            draft->values[v].first_tp_group = node->first_tp_group;
            if (unit || !is_sharded(self, v)) continue;
            /* A sum over the batch: the tensor-parallel groups' partial results are combined by its
             * owners. */
            shard_unit *sum = unit_of(self, v);
            find_owners(self, sum);
            draft->values[v].first_tp_group = sum->first_tp_group;
            if (is_cut(self, sum, v)) draft->values[v].splits[0].tp_groups = sum->tp_groups;
        }
    }
}

void tg_split_results(tg_draft *draft, const tg_draft_node *node) {
    for (int o = 0; o < node->output_count; o++) {
        tg_draft_value *result = &draft->values[node->first_output + o];
        bool has_partials = false;
        for (int axis = 0; axis < node->rule->axis_count; axis++)
            has_partials |= node->splits[axis].tp_groups > 1 &&
                            !tg_operand_has_axis(node, node->input_count + o, axis);
        for (int d = 0; d < result->type.shape.rank; d++) {
            int axis = node->rule->outputs[o].axes[d];
            /* The owners' cut holds only for what they have to combine. */
            if (has_partials && result->splits[d].tp_groups > 1) continue;
            result->splits[d] = axis == TG_WHOLE ? TG_UNSPLIT : node->splits[axis];
        }
    }
}

tg_split tg_assign_tp_groups(tg_draft *draft, tg_axis_class *classes, int batch) {
    tg_split of_batch = batch == TG_NONE ? TG_UNSPLIT : split_batch(draft, classes[batch].units);
    for (tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++) {
        if (node->batch_axis == TG_WHOLE) continue;
        tg_split *split = &node->splits[node->batch_axis];
        if (tg_can_cut(node, node->batch_axis)) *split = of_batch;
        split->micro_batches = of_batch.micro_batches;
        split->grain = node->rule->extents[node->batch_axis] / classes[batch].units;
    }
    if (draft->mesh.tp_group_count > 1)
        assign_owners(&(sharer){.draft = draft, .classes = classes, .batch = batch});
    return of_batch;
}
