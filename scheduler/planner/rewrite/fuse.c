/* Operator fusion. The ops' own rules say what can be fused; this file offers them the pairs, and
 * keeps the graph in order. Each node is offered first with the producer of each of its inputs (as
 * a ReLU joins a product), and then with a *sibling*: an earlier node that reads one of the same
 * inputs. The sibling whose op takes the other in is called the *host*. */
#include "scheduler/planner/rewrite/rewrite.h"

#include <string.h>

/* A node's results must have consecutive numbers, but a fused node takes its results from two
 * nodes. So they are kept in lists until the end of this step, which renumbers them. */
typedef struct {
    int count;
    int values[2 * TG_MAX_OUTPUTS];
} result_list;

typedef struct {
    tg_draft *draft;
    int *readers;         /* per value, how many nodes read it */
    result_list *results; /* per node */
    int *hosts; /* per value, the last reader so far whose op takes siblings, or TG_NONE */
    /* The fast paths that some device has refused, on which no fusion may rely. */
    uint32_t refused_paths;
} fuser;

/* Adds `change` to the count of nodes that read each of this node's inputs. */
static void count_as_reader(fuser *self, const tg_draft_node *node, int change) {
    for (int i = 0; i < node->input_count; i++) {
        bool is_repeat = false;
        for (int j = 0; j < i; j++) is_repeat |= node->inputs[j] == node->inputs[i];
        if (!is_repeat) self->readers[node->inputs[i]] += change;
    }
}

static int place_of(const result_list *list, int value) {
    for (int o = 0; o < list->count; o++)
        if (list->values[o] == value) return o;
    return TG_NONE;
}

/* Describes node n to a fusion rule; `result` is the one of its results that is in question. */
static void to_fusable(const fuser *self, int n, int result, tg_fusable *fusable) {
    const tg_draft *draft = self->draft;
    const tg_draft_node *node = &draft->nodes[n];
    fusable->op = node->op;
    memcpy(fusable->attrs, node->attrs, node->op->attrs_size);
    fusable->input_count = node->input_count;
    memcpy(fusable->inputs, node->inputs, sizeof node->inputs);
    fusable->arg_count = node->arg_count;
    memcpy(fusable->args, node->args, sizeof node->args);
    fusable->keeps_intermediate = false;
    for (int i = 0; i < node->input_count; i++)
        fusable->input_types[i] = &draft->values[node->inputs[i]].type;
    fusable->output_count = self->results[n].count;
    fusable->output = place_of(&self->results[n], result);
    fusable->result = result;
    fusable->type = &draft->values[result].type;
    fusable->device_kind = tg_device_of(&draft->mesh, 0)->kind;
    fusable->refused_paths = self->refused_paths;
    fusable->is_tensor_parallel = draft->mesh.tp_group_size > 1;
}

static void from_fusable(tg_draft *draft, const tg_fusable *fusable, tg_draft_node *node) {
    node->op = fusable->op;
    node->attrs = tg_arena_copy(draft->arena, fusable->attrs, 1, fusable->op->attrs_size);
    node->input_count = fusable->input_count;
    memcpy(node->inputs, fusable->inputs, sizeof node->inputs);
    node->arg_count = fusable->arg_count;
    memcpy(node->args, fusable->args, sizeof node->args);
}

static bool is_read_between(const fuser *self, const result_list *values, int first, int last) {
    for (int n = first + 1; n < last; n++) {
        const tg_draft_node *node = &self->draft->nodes[n];
        for (int i = 0; i < node->input_count && node->op; i++)
            if (place_of(values, node->inputs[i]) != TG_NONE) return true;
    }
    return false;
}

/* A node with the results of two must come after its own inputs, and before the readers of those
 * results. Returns the one of the two nodes' places that does so, or TG_NONE. */
static int place_for(const fuser *self, const tg_fusable *fused, const result_list *results,
                     int earlier, int later) {
    const tg_draft *draft = self->draft;
    if (results->count > TG_MAX_OUTPUTS || draft->nodes[earlier].phase != draft->nodes[later].phase)
        return TG_NONE;
    for (int i = 0; i < fused->input_count; i++)
        if (place_of(results, fused->inputs[i]) != TG_NONE) return TG_NONE;
    if (!is_read_between(self, results, earlier, later)) return later;
    for (int i = 0; i < fused->input_count; i++)
        if (draft->values[fused->inputs[i]].producer > earlier) return TG_NONE;
    return earlier;
}

static void remove_node(fuser *self, tg_draft_node *node) {
    count_as_reader(self, node, -1);
    node->op = NULL;
}

static void put_node(fuser *self, int place, const tg_draft_node *node,
                     const result_list *results) {
    self->draft->nodes[place] = *node;
    self->results[place] = *results;
    for (int o = 0; o < results->count; o++)
        self->draft->values[results->values[o]].producer = place;
}

/* Returns the fused node's place, or TG_NONE if node n and this input's producer stay apart. */
static int absorb(fuser *self, int n, int input) {
    tg_draft *draft = self->draft;
    const tg_draft_value *value = &draft->values[input];
    int p = value->producer;
    if (p == TG_NONE) return TG_NONE;
    tg_draft_node *source = &draft->nodes[p];
    tg_draft_node node = draft->nodes[n];
    if (!source->op->fuse && !node.op->fuse) return TG_NONE;

    tg_fusable producer;
    tg_fusable consumer;
    tg_fusable fused = {0};
    to_fusable(self, p, input, &producer);
    to_fusable(self, n, self->results[n].values[0], &consumer);
    bool shared = value->is_kept || self->readers[input] > 1;
    if (!(node.op->fuse && node.op->fuse(&producer, &consumer, shared, &fused)) &&
        !(source->op->fuse && source->op->fuse(&producer, &consumer, shared, &fused)))
        return TG_NONE;

    /* Cheap recomputation repeats light nodes in the backward pass, which it cannot do with one
     * that has become a part of a product. */
    if (fused.keeps_intermediate && draft->strategy.recompute == TG_RECOMPUTE_CHEAP) return TG_NONE;

    result_list results = self->results[n];
    for (int o = 0; o < producer.output_count; o++)
        if (o != producer.output) results.values[results.count++] = self->results[p].values[o];
    if (fused.keeps_intermediate) results.values[results.count++] = input;
    bool takes_over = results.count > consumer.output_count;
    if (takes_over && shared && !fused.keeps_intermediate) return TG_NONE;
    int place = takes_over ? place_for(self, &fused, &results, p, n) : n;
    if (place == TG_NONE) return TG_NONE;

    remove_node(self, &draft->nodes[n]);
    if (fused.op != node.op) node.label = source->label;
    from_fusable(draft, &fused, &node);
    count_as_reader(self, &node, 1);
    if (takes_over || (self->readers[input] == 0 && !value->is_kept)) remove_node(self, source);
    put_node(self, place, &node, &results);
    return place;
}

/* Whether the host's op has taken in node n, so that one node now has the results of both. */
static bool join_sibling(fuser *self, int host, int n) {
    tg_draft *draft = self->draft;
    tg_draft_node node = draft->nodes[host];
    if (!node.op || !node.op->fuse_sibling) return false;
    tg_fusable own;
    tg_fusable sibling;
    tg_fusable fused = {0};
    to_fusable(self, host, self->results[host].values[0], &own);
    to_fusable(self, n, self->results[n].values[0], &sibling);
    if (!node.op->fuse_sibling(&own, &sibling, &fused)) return false;
    result_list results = self->results[host];
    for (int o = 0; o < sibling.output_count; o++)
        results.values[results.count++] = self->results[n].values[o];
    int place = place_for(self, &fused, &results, host, n);
    if (place == TG_NONE) return false;
    remove_node(self, &draft->nodes[host]);
    remove_node(self, &draft->nodes[n]);
    from_fusable(draft, &fused, &node);
    count_as_reader(self, &node, 1);
    put_node(self, place, &node, &results);
    return true;
}

/* Offers node n to the host of each of its inputs. If none takes it, it may become their host.
 * `is_last` says which ops may host: those that take siblings last, or the others. */
static void offer_to_hosts(fuser *self, int n, bool is_last) {
    const tg_draft_node *node = &self->draft->nodes[n];
    for (int i = 0; i < node->input_count; i++) {
        int *host = &self->hosts[node->inputs[i]];
        if (*host != TG_NONE && *host < n && join_sibling(self, *host, n)) return;
        if (node->op->fuse_sibling && node->op->takes_siblings_last == is_last) *host = n;
    }
}

/* A second sweep, for ops that take siblings only once all other fusion is done. Nodes with a kept
 * result stay out of it, since such a node may be an update, which tg_order_nodes must be free to
 * move by itself. */
static void join_last_siblings(fuser *self) {
    const tg_draft *draft = self->draft;
    for (int v = 0; v < draft->value_count; v++) self->hosts[v] = TG_NONE;
    for (int n = 0; n < draft->node_count; n++)
        if (draft->nodes[n].op && !draft->values[self->results[n].values[0]].is_kept)
            offer_to_hosts(self, n, true);
}

static void fuse_node(fuser *self, int n) {
    tg_draft_node *nodes = self->draft->nodes;
    /* A fusion gives the node new inputs, and may leave it as the only reader of an old one. So
     * after each success, all its inputs are offered again. */
    for (int i = 0; i < nodes[n].input_count;) {
        int place = absorb(self, n, nodes[n].inputs[i++]);
        if (place == TG_NONE) continue;
        n = place;
        i = 0;
    }
    offer_to_hosts(self, n, false);
}

static bool is_consecutive(const result_list *list) {
    for (int o = 1; o < list->count; o++)
        if (list->values[o] != list->values[0] + o) return false;
    return true;
}

/* Results that are not consecutive move to new values at the end, and their readers follow. */
static void renumber_results(fuser *self) {
    tg_draft *draft = self->draft;
    size_t old_count = (size_t)draft->value_count;
    size_t count = old_count;
    for (int n = 0; n < draft->node_count; n++)
        if (draft->nodes[n].op && !is_consecutive(&self->results[n]))
            count += (size_t)self->results[n].count;
    if (count > old_count)
        draft->values = memcpy(TG_NEW(draft->arena, tg_draft_value, count), draft->values,
                               old_count * sizeof *draft->values);
    int *moved_to = TG_NEW(draft->arena, int, old_count);
    for (int n = 0; n < draft->node_count; n++) {
        tg_draft_node *node = &draft->nodes[n];
        const result_list *results = &self->results[n];
        if (!node->op) continue;
        for (int i = 0; i < node->input_count; i++)
            if (moved_to[node->inputs[i]]) node->inputs[i] = moved_to[node->inputs[i]];
        bool stays = is_consecutive(results);
        node->output_count = results->count;
        node->first_output = stays ? results->values[0] : draft->value_count;
        for (int o = 0; o < results->count && !stays; o++) {
            int old = results->values[o];
            int now = moved_to[old] = draft->value_count++;
            draft->values[now] = draft->values[old];
            draft->values[now].root = now;
            draft->values[old].is_kept = false;
        }
    }
}

static bool changes_nothing(const tg_draft *draft, const tg_draft_node *node) {
    if (!node->op->is_view || node->input_count != 1) return false;
    const tg_draft_value *input = &draft->values[node->inputs[0]];
    const tg_draft_value *result = &draft->values[node->first_output];
    if (input->is_stored || input->is_retired || result->is_kept ||
        !tg_shape_equal(input->type.shape, result->type.shape))
        return false;
    tg_rule rule;
    tg_rule_init(&rule);
    node->op->axes(&(tg_signature){.attrs = node->attrs,
                                   .input_count = 1,
                                   .output_count = 1,
                                   .inputs = {&input->type},
                                   .outputs = {result->type}},
                   &rule);
    return rule.regroups;
}

/* Removes reshapes to the same shape, such as a dropout of 0 leaves behind. They would keep the
 * nodes on either side from being fused. */
static void skip_idle_views(tg_draft *draft) {
    int *same_as = TG_NEW(draft->arena, int, draft->value_count);
    for (int v = 0; v < draft->value_count; v++) same_as[v] = v;
    for (tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++) {
        for (int i = 0; i < node->input_count; i++) node->inputs[i] = same_as[node->inputs[i]];
        if (!changes_nothing(draft, node)) continue;
        same_as[node->first_output] = node->inputs[0];
        node->op = NULL;
    }
}

void tg_fuse_nodes(tg_draft *draft) {
    fuser self = {.draft = draft,
                  .readers = TG_NEW(draft->arena, int, draft->value_count),
                  .results = TG_NEW(draft->arena, result_list, draft->node_count),
                  .hosts = TG_NEW(draft->arena, int, draft->value_count)};
    skip_idle_views(draft);
    const tg_machine *machine = draft->mesh.machine;
    for (int d = 0; d < machine->device_count; d++)
        self.refused_paths |= machine->devices[d].refused_paths;
    for (int n = 0; n < draft->node_count; n++) {
        const tg_draft_node *node = &draft->nodes[n];
        if (node->op) count_as_reader(&self, node, 1);
        self.results[n].count = node->output_count;
        for (int o = 0; o < node->output_count; o++)
            self.results[n].values[o] = node->first_output + o;
    }
    for (int v = 0; v < draft->value_count; v++) self.hosts[v] = TG_NONE;
    for (int n = 0; n < draft->node_count; n++)
        if (draft->nodes[n].op) fuse_node(&self, n);
    join_last_siblings(&self);
    renumber_results(&self);
}
