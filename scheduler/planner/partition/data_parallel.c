/* Data parallelism, and ZeRO's sharding of optimizer state. Each tensor-parallel group takes a
 * share of the batch, in proportion to its speed.
 *
 * The values and nodes without the batch axis fall into *shard units*: sets that nodes connect,
 * such as one weight with its gradient, its optimizer state and the nodes that update them. Each
 * unit gets one group as its *owner*, which sums the gradient and alone keeps the state. Only a
 * unit that would unbalance the groups, or hold up their GPUs, is cut among several, since whole
 * weights make for fewer transfers and larger products. */
#include "scheduler/planner/core/bundles.h"
#include "scheduler/planner/partition/steps.h"

#include <math.h>

enum {
    /* Values this small belong to no unit. The gradients' norm, say, would tie all into one. */
    TINY_BYTES = 64,
    /* A unit is cut if it is larger than a group's fair share of all units divided by this, */
    FINENESS = 3,
    /* and larger than this many bytes. */
    LEAST_PIECE = 4096,
    /* A piece of this many bytes is not cut further for the sake of its transfers. */
    QUICK_PIECE = 64 << 20
};

/* Groups whose speeds are within this ratio get equal shares, and so tiles of one size. */
#define ALIKE 1.05

typedef struct {
    int parent;  /* in a union-find forest over the values; the other fields count only in a root */
    int largest; /* its largest value, whose first dimension is cut if it has several owners */
    bool has_nodes;
    int first_tp_group;
    int tp_groups; /* its owners are this many from that one on; 0 until they are chosen */
} shard_unit;

typedef struct {
    tg_draft *draft;
    tg_axis_class *classes;
    int batch;
    shard_unit *units;              /* per value */
    double *loads;                  /* per group: the bytes that it owns so far */
    double largest_piece;           /* the most bytes of one unit that one owner should get */
    const shard_unit *first_needed; /* of the large ones, by the forward pass; or NULL */
    int small_owner;   /* the tensor-parallel group that got the last small shard unit */
    double small_room; /* the bytes of small shard units that it may still get */
} sharer;

/* Whole graphs per second. A group that is short of workers repeats its first, which ends the
 * count. `device_speeds` remembers the speed of one worker of each device, and starts as zeros. */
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
    int owners = draft->mesh.owner_count;
    double of_owners = 0;
    for (int t = 0; t < split.tp_groups; t++) {
        speeds[t] = t < owners ? tp_group_speed(draft, t, device_speeds)
                               : of_owners * draft->strategy.mesh_shape.cores_speed /
                                     (draft->mesh.tp_group_count - owners);
        if (t < owners) of_owners += speeds[t];
        if (fmax(speeds[t], speeds[0]) > ALIKE * fmin(speeds[t], speeds[0])) split.speeds = speeds;
    }
    return split;
}

/* Whether the value belongs to a shard unit. */
static bool is_sharded(const sharer *self, int value) {
    return tg_bytes_of(self->draft, value) > TINY_BYTES &&
           !tg_value_has_class(self->draft, self->classes, value, self->batch);
}

static shard_unit *unit_of(const sharer *self, int value) {
    shard_unit *all = self->units;
    while (all[value].parent != value) value = all[value].parent = all[all[value].parent].parent;
    return &all[value];
}

/* Joins the units of a node's operands, and returns the result. NULL for a node that works on the
 * batch, or only on tiny values. */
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

/* Consecutive small units go to the same owner until they fill a bundle (core/bundles.h), so that a
 * layer's biases and norms can travel between GPUs as one copy. */
static void keep_small_together(sharer *self, shard_unit *unit, double bytes) {
    double bundle_bytes = fmin((double)tg_small_buffer_bytes(self->draft), self->largest_piece);
    if (bytes > bundle_bytes) return;
    if (bytes > self->small_room) {
        self->small_owner = unit->first_tp_group;
        self->small_room = bundle_bytes;
    }
    unit->first_tp_group = self->small_owner;
    self->small_room -= bytes;
}

/* The large unit that the first work on the batch reads. */
static const shard_unit *find_first_needed(const sharer *self) {
    const tg_draft *draft = self->draft;
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++)
        for (int i = 0; i < node->input_count && node->batch_axis != TG_WHOLE; i++) {
            int value = draft->values[node->inputs[i]].root;
            if (!node->op->is_view && is_sharded(self, value) && unit_of(self, value)->has_nodes &&
                tg_bytes_of(draft, value) > QUICK_PIECE)
                return unit_of(self, value);
        }
    return NULL;
}

/* The weight that a step needs first is also the last to get its gradient, so no work hides either
 * transfer. With all the GPUs as its owners, all their links carry a share. */
static double largest_piece_of(const sharer *self, const shard_unit *unit) {
    bool is_on_gpus = tg_device_of(&self->draft->mesh, 0)->kind != TG_DEVICE_CPU;
    return is_on_gpus && unit == self->first_needed ? fmin(self->largest_piece, QUICK_PIECE)
                                                    : self->largest_piece;
}

/* As many owners as the unit's size calls for, starting with the group that owns least so far. */
static void find_owners(sharer *self, shard_unit *unit) {
    if (unit->tp_groups > 0) return;
    int tp_groups = self->draft->mesh.owner_count;
    double bytes = tg_bytes_of(self->draft, unit->largest);
    unit->tp_groups = (int)fmin(fmin(tp_groups, ceil(bytes / largest_piece_of(self, unit))),
                                (double)self->draft->values[unit->largest].type.shape.dims[0]);
    for (int t = 1; t < tp_groups && unit->tp_groups < tp_groups; t++)
        if (self->loads[t] < self->loads[unit->first_tp_group]) unit->first_tp_group = t;
    keep_small_together(self, unit, bytes);
    for (int t = 0; t < unit->tp_groups; t++)
        self->loads[(unit->first_tp_group + t) % tp_groups] += bytes / unit->tp_groups;
}

/* Only the values that have the shape of the unit's largest are cut among its owners. */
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

/* Owners are chosen from the last node back. A run's first step begins with extra nodes that make
 * the weights, but ends as later steps do, so all steps give each weight the same owner. */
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
    self->largest_piece = fmax(total / draft->mesh.owner_count / FINENESS, LEAST_PIECE);
    self->first_needed = find_first_needed(self);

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
            /* A result that is a sum of the groups' partial results keeps the cut among its owners
             * that assign_owners gave it. Any other is cut as the node that writes it is. */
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
