/* Gives each weight's state a *home*, where it lies between steps and is updated: the GPUs that own
 * it, or their host. State on the host takes no room on a GPU and never travels. Only its gradient
 * goes out, and the weight comes back in the type in which the GPUs use it.
 *
 * A weight's *state* is the weight, its optimizer state, and what the update computes from those.
 * A node that reads only the gradient, as its sum of squares does, is no part of that and stays on
 * the GPU. So the gradients' norm is known as soon as the backward pass ends. */
#include "scheduler/planner/core/tile_ops.h"
#include "scheduler/planner/partition/steps.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum {
    /* Values this small belong to no state. A count of steps, say, would tie all into one. */
    TINY_BYTES = 64,
    /* State that is this many times smaller than the mean, as that of biases and norms is, stays on
     * the GPUs. It would free next to nothing, and cost as many copies as a large weight does. */
    NEGLIGIBLE_RATIO = 64
};

typedef struct {
    /* In a union-find forest over the values, or TG_NONE for a value that is no state. The other
     * fields count only in a root. */
    int parent;
    int first_reader; /* the first node of the forward pass to need it */
    double bytes;     /* of the values that last from step to step */
    int first_lasting;
    bool is_updated;
    bool needs_gpu; /* one of its nodes has no kernel for the cores */
    bool is_on_host;
    /* The seconds that the nodes which read the weight as it is stored would save on the cores. */
    double gain_on_cores;
} weight_state;

typedef struct {
    tg_draft *draft;
    weight_state *states; /* per value */
    int *next_lasting;    /* per value: the next in its state's list */
    int *state_of_node;   /* some value of the state that the node works on, or TG_NONE */
} finder;

static bool is_tiny(const tg_draft *draft, int value) {
    return tg_bytes_of(draft, value) <= TINY_BYTES;
}

/* Whether the value is a version of something that the program keeps from step to step. */
static bool is_declared(const tg_draft *draft, int value) {
    tg_role role = draft->values[value].declared.role;
    return (role == TG_ROLE_PARAMETER || role == TG_ROLE_OPTIMIZER_STATE) &&
           draft->values[value].root == value && !is_tiny(draft, value);
}

/* NULL for a value that is no state. */
static weight_state *state_of(const finder *self, int value) {
    weight_state *all = self->states;
    if (value == TG_NONE || all[value].parent == TG_NONE) return NULL;
    while (all[value].parent != value) value = all[value].parent = all[all[value].parent].parent;
    return &all[value];
}

/* Makes the value a part of the state that node n works on. */
static void join(const finder *self, int n, int value) {
    if (self->states[value].parent == TG_NONE) self->states[value].parent = value;
    if (self->state_of_node[n] == TG_NONE) self->state_of_node[n] = value;
    state_of(self, value)->parent = state_of(self, self->state_of_node[n])->parent;
}

/* A program's own optimizer may decay a moment before it looks at any gradient, and such a node is
 * recorded as part of the forward pass. */
static bool reads_as_update(const finder *self, const tg_draft_node *node, int value) {
    const tg_draft_value *read = &self->draft->values[value];
    if (!state_of(self, value)) return false;
    return node->phase == TG_PHASE_OPTIMIZER || read->declared.role != TG_ROLE_PARAMETER;
}

static void follow_updates(const finder *self) {
    const tg_draft *draft = self->draft;
    for (int n = 0; n < draft->node_count; n++) {
        const tg_draft_node *node = &draft->nodes[n];
        for (int i = 0; i < node->input_count && !node->op->is_view; i++) {
            int value = draft->values[node->inputs[i]].root;
            if (reads_as_update(self, node, value)) join(self, n, value);
        }
        for (int v = node->first_output; v < node->first_output + node->output_count; v++)
            if (self->state_of_node[n] != TG_NONE && !is_tiny(draft, v)) join(self, n, v);
    }
}

/* A run's first step begins with nodes that make the weights and the moments, or that convert them
 * after loading. Those run at the home too, with all that only they read. */
static void follow_makers(const finder *self) {
    const tg_draft *draft = self->draft;
    int *readers = TG_NEW(draft->arena, int, draft->value_count);
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++)
        for (int i = 0; i < node->input_count; i++) readers[node->inputs[i]]++;
    for (int n = draft->node_count - 1; n >= 0; n--) {
        const tg_draft_node *node = &draft->nodes[n];
        if (node->phase != TG_PHASE_FORWARD || self->state_of_node[n] != TG_NONE) continue;
        for (int v = node->first_output; v < node->first_output + node->output_count; v++)
            if (state_of(self, v)) join(self, n, v);
        for (int i = 0; i < node->input_count && self->state_of_node[n] != TG_NONE; i++)
            if (readers[node->inputs[i]] == 1 && !is_tiny(draft, node->inputs[i]))
                join(self, n, node->inputs[i]);
    }
}

/* What lasts is counted by its new version, which has the tiling that the next step will find. */
static void describe_states(const finder *self) {
    const tg_draft *draft = self->draft;
    for (int n = draft->node_count - 1; n >= 0; n--) {
        const tg_draft_node *node = &draft->nodes[n];
        weight_state *own = state_of(self, self->state_of_node[n]);
        for (int i = 0; i < node->input_count && !own && !node->op->is_view; i++) {
            weight_state *read = state_of(self, draft->values[node->inputs[i]].root);
            if (read) read->first_reader = n;
        }
        if (!own || node->op->is_view) continue;
        own->needs_gpu |= !node->op->cpu[0];
        for (int v = node->first_output; v < node->first_output + node->output_count; v++) {
            if (node->phase != TG_PHASE_OPTIMIZER || !draft->values[v].is_kept || is_tiny(draft, v))
                continue;
            own->is_updated = true;
            own->bytes += tg_bytes_of(draft, v);
            self->next_lasting[v] = own->first_lasting;
            own->first_lasting = v;
        }
    }
}

static finder find_states(tg_draft *draft) {
    finder self = {draft, TG_NEW(draft->arena, weight_state, draft->value_count),
                   TG_NEW(draft->arena, int, draft->value_count),
                   TG_NEW(draft->arena, int, draft->node_count)};
    for (int v = 0; v < draft->value_count; v++)
        self.states[v] = (weight_state){.parent = is_declared(draft, v) ? v : TG_NONE,
                                        .first_reader = INT_MAX,
                                        .first_lasting = TG_NONE};
    for (int n = 0; n < draft->node_count; n++) self.state_of_node[n] = TG_NONE;
    follow_updates(&self);
    follow_makers(&self);
    describe_states(&self);
    return self;
}

/* Adds the state's tiles, `times` over, to the bytes of the GPUs that own them. Returns the most
 * that any of those then has. */
static int64_t add_to_owners(const finder *self, const weight_state *state, int times,
                             int64_t *bytes) {
    const tg_draft *draft = self->draft;
    int64_t most = 0;
    for (int v = state->first_lasting; v != TG_NONE; v = self->next_lasting[v]) {
        const tg_draft_value *value = &draft->values[v];
        int64_t tiles = 1;
        for (int d = 0; d < value->type.shape.rank; d++) tiles *= tg_tiles_of(value->splits[d]);
        int64_t tile_bytes = tg_size_class(tg_ceil_div(tg_type_bytes(&value->type), tiles));
        for (int64_t tile = 0; tile < tiles; tile++) {
            int owner = tg_place_of(&draft->mesh, tg_owner_of_cell(draft, v, tile)).device;
            most = tg_max64(most, bytes[owner] += times * tile_bytes);
        }
    }
    return most;
}

static int by_need(const void *a, const void *b) {
    const weight_state *first = *(weight_state *const *)a;
    const weight_state *second = *(weight_state *const *)b;
    if (first->first_reader != second->first_reader)
        return first->first_reader < second->first_reader ? -1 : 1;
    return first->first_lasting - second->first_lasting;
}

/* The next forward pass waits for the first weights' updates, whereas those of later ones can run
 * beside it. So the room on the GPUs goes to the weights in the order in which they are needed. */
static void choose_homes(const finder *self) {
    tg_draft *draft = self->draft;
    weight_state **movable = TG_NEW(draft->arena, weight_state *, draft->value_count);
    int count = 0;
    double total = 0;
    for (int v = 0; v < draft->value_count; v++) {
        weight_state *state = &self->states[v];
        if (state->parent != v || !state->is_updated || state->needs_gpu) continue;
        movable[count++] = state;
        total += state->bytes;
    }
    qsort(movable, (size_t)count, sizeof(weight_state *), by_need);
    int64_t *all = TG_NEW(draft->arena, int64_t, draft->plan->device_count);
    int64_t *kept = TG_NEW(draft->arena, int64_t, draft->plan->device_count);
    for (int s = 0; s < count; s++) {
        if (movable[s]->bytes * NEGLIGIBLE_RATIO < total / count) continue;
        draft->homes.movable =
            tg_max64(draft->homes.movable, add_to_owners(self, movable[s], 1, all));
        int64_t most = add_to_owners(self, movable[s], 1, kept);
        movable[s]->is_on_host =
            draft->strategy.updates_on_host && most > draft->strategy.room_for_state;
        if (movable[s]->is_on_host)
            add_to_owners(self, movable[s], -1, kept);
        else
            draft->homes.kept = tg_max64(draft->homes.kept, most);
        draft->homes.uses_host |= movable[s]->is_on_host;
    }
}

/* The state on the host of which the node reads the weight itself, and not a rounded copy. */
static weight_state *state_read_as_stored(const finder *self, int n, int *input) {
    const tg_draft_node *node = &self->draft->nodes[n];
    if (node->op->is_view || self->state_of_node[n] != TG_NONE) return NULL;
    for (*input = 0; *input < node->input_count; ++*input) {
        weight_state *state = state_of(self, self->draft->values[node->inputs[*input]].root);
        if (state && state->is_on_host && !node->rule->inputs[*input].is_rounded) return state;
    }
    return NULL;
}

/* What the node would cost on the cores, with the transfers of its operands other than the weight.
 * A GPU waits for each of its tiles, whereas a weight can be fetched ahead, so this counts double.
 */
static double time_on_cores(const tg_draft *draft, const tg_draft_node *node, int weight) {
    if (!node->op->cpu[0] || node->is_recomputed) return INFINITY;
    tg_device cores = tg_worker_at(&draft->mesh, tg_cores_part(&draft->mesh, 0));
    double time = tg_node_time(draft, node, &cores);
    for (int k = 0; k < tg_operand_count(node); k++)
        if (k != weight)
            time += tg_host_transfer_time(tg_device_of(&draft->mesh, 0),
                                          tg_bytes_of(draft, tg_operand_value(node, k)));
    return 2 * time;
}

/* A lookup in a table of embeddings takes a few of its rows, in f32. So it is cheaper to move that
 * work to the table than the table to the GPU. Several GPUs would each fetch only a share of the
 * table, and would all wait for the cores, so this is for a lone one. */
static void move_readers_to_weights(const finder *self) {
    tg_draft *draft = self->draft;
    for (int n = 0, input; n < draft->node_count; n++) {
        weight_state *state = state_read_as_stored(self, n, &input);
        if (!state) continue;
        const tg_draft_node *node = &draft->nodes[n];
        if (state->gain_on_cores == 0)
            state->gain_on_cores =
                tg_host_transfer_time(tg_device_of(&draft->mesh, 0),
                                      tg_bytes_of(draft, draft->values[node->inputs[input]].root));
        state->gain_on_cores -= time_on_cores(draft, node, input);
    }
    for (int n = 0, input; n < draft->node_count; n++) {
        const weight_state *state = state_read_as_stored(self, n, &input);
        draft->nodes[n].is_on_host |= state && state->gain_on_cores > 0;
    }
}

/* Whether there are GPUs, and the rank of each has cores too. */
static bool can_update_on_host(const tg_mesh *mesh) {
    if (!tg_has_both_kinds(mesh->machine)) return false;
    for (int part = 0; part < mesh->tp_group_count * mesh->tp_group_size; part++)
        if (tg_device_of(mesh, tg_cores_part(mesh, part))->rank != tg_device_of(mesh, part)->rank)
            return false;
    return true;
}

void tg_choose_homes(tg_draft *draft) {
    if (!can_update_on_host(&draft->mesh)) return;
    finder self = find_states(draft);
    choose_homes(&self);
    for (int n = 0; n < draft->node_count; n++) {
        tg_draft_node *node = &draft->nodes[n];
        const weight_state *state = state_of(&self, self.state_of_node[n]);
        node->is_on_host = state && state->is_on_host;
    }
    for (int v = 0; v < draft->value_count; v++) {
        const weight_state *state = state_of(&self, v);
        draft->values[v].is_on_host = state && state->is_on_host;
    }
    if (!draft->mesh.spans_devices) move_readers_to_weights(&self);
}
