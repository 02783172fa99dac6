/* Sharing a graph among teams. Each takes a share of the batch, by its speed. What is left has no
 * batch: it falls into *holdings*, such as one weight with its gradient, its optimizer state and
 * the nodes that update them. Each holding gets an owner, which sums the gradient and alone keeps
 * the state. Only one that would unbalance the teams is cut among several, since whole weights make
 * for fewer transfers and larger products. */
#include "scheduler/planner/core/bundles.h"
#include "scheduler/planner/partition/axis_classes.h"

#include <math.h>

enum {
    TINY_BYTES = 64, /* such as a loss or a norm, which would tie all holdings into one */
    FINENESS = 3,    /* an owner's piece is at most this small a fraction of a fair load */
    LEAST_PIECE = 4096
};

/* Smaller differences are not worth unequal tiles. */
#define ALIKE 1.05

typedef struct {
    int parent;
    int largest; /* the value whose first dimension is cut */
    bool has_nodes;
    int first_team;
    int teams; /* 0 until it has its owners */
} holding;

typedef struct {
    tg_draft *draft;
    tg_axis_class *classes;
    int batch;
    holding *holdings; /* per value */
    double *loads;     /* per team */
    double largest_piece;
    int small_owner;   /* the team that got the last small holding */
    double small_room; /* the bytes of small holdings that it may still get */
} sharer;

static double team_speed(const tg_draft *draft, int team, double *device_speeds) {
    const tg_crew *crew = &draft->crew;
    const tg_place *members = &crew->places[(size_t)team * crew->team_size];
    int size = 1;
    while (size < crew->team_size &&
           (members[size].device != members->device || members[size].worker != members->worker))
        size++;
    if (device_speeds[members->device] == 0) {
        double time = 0;
        for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
             node++)
            if (!node->op->is_view)
                time += tg_node_time(draft, node, &crew->machine->devices[members->device]);
        device_speeds[members->device] = 1 / time;
    }
    return size * device_speeds[members->device];
}

static tg_split split_batch(const tg_draft *draft, int64_t samples) {
    tg_split split = TG_UNSPLIT;
    split.waves = (int)draft->plan->micro_batches;
    split.teams = (int)tg_min64(draft->crew.team_count, samples / split.waves);
    if (split.teams == 1) return split;
    double *speeds = TG_NEW(draft->arena, double, split.teams);
    double *device_speeds = TG_NEW(draft->arena, double, draft->crew.machine->device_count);
    for (int t = 0; t < split.teams; t++) {
        speeds[t] = team_speed(draft, t, device_speeds);
        if (fmax(speeds[t], speeds[0]) > ALIKE * fmin(speeds[t], speeds[0])) split.speeds = speeds;
    }
    return split;
}

static bool is_held(const sharer *self, int value) {
    return tg_bytes_of(self->draft, value) > TINY_BYTES &&
           !tg_value_has_class(self->draft, self->classes, value, self->batch);
}

static holding *holding_of(const sharer *self, int value) {
    holding *all = self->holdings;
    while (all[value].parent != value) value = all[value].parent = all[all[value].parent].parent;
    return &all[value];
}

/* NULL for a node that works on the batch, or only on tiny values. */
static holding *unite_operands(const sharer *self, const tg_draft_node *node) {
    holding *whole = NULL;
    for (int k = 0; k < tg_operand_count(node) && node->batch_axis == TG_WHOLE; k++) {
        int value = tg_operand_value(node, k);
        if (!is_held(self, value)) continue;
        holding *own = holding_of(self, value);
        if (!whole) whole = own;
        if (tg_bytes_of(self->draft, own->largest) > tg_bytes_of(self->draft, whole->largest))
            whole->largest = own->largest;
        own->parent = whole->parent;
        whole->has_nodes = true;
    }
    return whole;
}

/* Small holdings go to one owner in runs, so that those of a layer can travel in one bundle. */
static void keep_small_together(sharer *self, holding *held, double bytes) {
    double run = fmin((double)tg_small_buffer_bytes(self->draft), self->largest_piece);
    if (bytes > run) return;
    if (bytes > self->small_room) {
        self->small_owner = held->first_team;
        self->small_room = run;
    }
    held->first_team = self->small_owner;
    self->small_room -= bytes;
}

static void find_owners(sharer *self, holding *held) {
    if (held->teams > 0) return;
    int teams = self->draft->crew.team_count;
    double bytes = tg_bytes_of(self->draft, held->largest);
    held->teams = (int)fmin(fmin(teams, ceil(bytes / self->largest_piece)),
                            (double)self->draft->values[held->largest].type.shape.dims[0]);
    for (int t = 1; t < teams && held->teams < teams; t++)
        if (self->loads[t] < self->loads[held->first_team]) held->first_team = t;
    keep_small_together(self, held, bytes);
    for (int t = 0; t < held->teams; t++)
        self->loads[(held->first_team + t) % teams] += bytes / held->teams;
}

static bool is_cut(const sharer *self, const holding *held, int value) {
    return tg_shape_equal(self->draft->values[value].type.shape,
                          self->draft->values[held->largest].type.shape);
}

static void place_with_owners(const sharer *self, tg_draft_node *node, const holding *held) {
    node->first_team = held->first_team;
    for (int k = 0; k < tg_operand_count(node) && !node->op->is_view; k++) {
        int axis = tg_operand_rule_of(node, k)->axes[0];
        if (!is_cut(self, held, tg_operand_value(node, k))) continue;
        if (axis != TG_WHOLE && tg_can_cut(node, axis)) node->splits[axis].teams = held->teams;
        return;
    }
}

/* From the last node back, so that a first step, which also makes the weights, and later ones give
 * each weight the same owner. */
static void share_holdings(sharer *self) {
    tg_draft *draft = self->draft;
    self->holdings = TG_NEW(draft->arena, holding, draft->value_count);
    self->loads = TG_NEW(draft->arena, double, draft->crew.team_count);
    for (int v = 0; v < draft->value_count; v++)
        self->holdings[v] = (holding){.parent = v, .largest = v};
    for (int n = 0; n < draft->node_count; n++) unite_operands(self, &draft->nodes[n]);
    double total = 0;
    for (int v = 0; v < draft->value_count; v++)
        if (self->holdings[v].parent == v && self->holdings[v].has_nodes)
            total += tg_bytes_of(draft, self->holdings[v].largest);
    self->largest_piece = fmax(total / draft->crew.team_count / FINENESS, LEAST_PIECE);

    for (int n = draft->node_count - 1; n >= 0; n--) {
        tg_draft_node *node = &draft->nodes[n];
        holding *held = unite_operands(self, node);
        if (held) find_owners(self, held);
        if (held) place_with_owners(self, node, held);
        for (int v = node->first_output; v < node->first_output + node->output_count; v++) {
            draft->values[v].first_team = node->first_team;
            if (held || !is_held(self, v)) continue;
            /* A sum over the batch: the teams' partial results are combined by its owners. */
            holding *sum = holding_of(self, v);
            find_owners(self, sum);
            draft->values[v].first_team = sum->first_team;
            if (is_cut(self, sum, v)) draft->values[v].splits[0].teams = sum->teams;
        }
    }
}

void tg_split_results(tg_draft *draft, const tg_draft_node *node) {
    for (int o = 0; o < node->output_count; o++) {
        tg_draft_value *result = &draft->values[node->first_output + o];
        bool has_partials = false;
        for (int axis = 0; axis < node->rule->axis_count; axis++)
            has_partials |= node->splits[axis].teams > 1 &&
                            !tg_operand_has_axis(node, node->input_count + o, axis);
        for (int d = 0; d < result->type.shape.rank; d++) {
            int axis = node->rule->outputs[o].axes[d];
            /* The owners' cut holds only for what they have to combine. */
            if (has_partials && result->splits[d].teams > 1) continue;
            result->splits[d] = axis == TG_WHOLE ? TG_UNSPLIT : node->splits[axis];
        }
    }
}

tg_split tg_assign_teams(tg_draft *draft, tg_axis_class *classes, int batch) {
    tg_split of_batch = batch == TG_NONE ? TG_UNSPLIT : split_batch(draft, classes[batch].units);
    for (tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++) {
        if (node->batch_axis == TG_WHOLE) continue;
        tg_split *split = &node->splits[node->batch_axis];
        if (tg_can_cut(node, node->batch_axis)) *split = of_batch;
        split->waves = of_batch.waves;
        split->grain = node->rule->extents[node->batch_axis] / classes[batch].units;
    }
    if (draft->crew.team_count > 1)
        share_holdings(&(sharer){.draft = draft, .classes = classes, .batch = batch});
    return of_batch;
}
