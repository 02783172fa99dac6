/* Activation checkpointing, also called recomputation. A forward value that the backward pass reads
 * is normally *saved* until then. It may be *dropped* instead, and its node emitted a second time,
 * as a *twin*, just before it is needed. Random values come out the same, since a node's counter is
 * one of its args. */
#include "scheduler/planner/rewrite/rewrite.h"

#include <math.h>
#include <string.h>

typedef struct {
    tg_draft *draft;
    const tg_draft_node *old_nodes;
    /* Per value, the last node of the forward pass to read it, directly or through a view. */
    int *last_forward_reader;
    bool *is_saved; /* a later phase reads it */
    bool *is_dropped;
    int *twin; /* per value, the result of the twin that computes it again, or 0 */
    int *stack;
} rewriter;

static bool can_drop(const rewriter *self, int value) {
    const tg_draft_value *dropped = &self->draft->values[value];
    return dropped->producer != TG_NONE && !dropped->is_kept && !dropped->is_retired &&
           self->old_nodes[dropped->producer].phase == TG_PHASE_FORWARD;
}

static double saved_bytes(const rewriter *self, int value) {
    return self->is_saved[value] && can_drop(self, value)
               ? (double)tg_type_bytes(&self->draft->values[value].type)
               : 0;
}

static void find_readers(rewriter *self) {
    for (int n = 0; n < self->draft->node_count; n++) {
        const tg_draft_node *node = &self->old_nodes[n];
        for (int i = 0; i < node->input_count && node->op && !node->op->is_view; i++) {
            int root = self->draft->values[node->inputs[i]].root;
            if (node->phase == TG_PHASE_FORWARD)
                self->last_forward_reader[root] = n;
            else
                self->is_saved[root] = true;
        }
    }
}

/* Selective checkpointing: drops the results of nodes that are not products, such as activations
 * and norms, if their own inputs are held anyway. Each is then one quick pass away. */
static void drop_cheap_values(rewriter *self) {
    for (int n = 0; n < self->draft->node_count; n++) {
        const tg_draft_node *node = &self->old_nodes[n];
        bool is_cheap = node->op && !node->rule->is_product;
        for (int i = 0; i < node->input_count && is_cheap; i++) {
            int root = self->draft->values[node->inputs[i]].root;
            is_cheap = !can_drop(self, root) || (self->is_saved[root] && !self->is_dropped[root]);
        }
        for (int v = node->first_output; v < node->first_output + node->output_count && is_cheap;
             v++)
            self->is_dropped[v] = can_drop(self, v);
    }
}

/* Full checkpointing: cuts the forward pass into segments, and drops every value that no later
 * segment reads. The backward pass then holds one segment's values at a time, and what crosses all
 * the borders. Their sum is least if each segment saves about sqrt(total * crossing) bytes, so that
 * is where a segment ends, unless the strategy asks for shorter ones. Weights cross no border, even
 * in a step that first makes them, since they are held in any case. */
static void drop_within_segments(rewriter *self) {
    const tg_draft *draft = self->draft;
    double total = 0;
    for (int v = 0; v < draft->value_count; v++) total += saved_bytes(self, v);
    double *ending = TG_NEW(draft->arena, double, draft->node_count);
    double crossing = 0;
    double saved = 0;
    for (int n = 0, first = 0; n < draft->node_count; n++) {
        const tg_draft_node *node = &self->old_nodes[n];
        if (!node->op || node->op->is_view || node->phase != TG_PHASE_FORWARD) continue;
        for (int v = node->first_output; v < node->first_output + node->output_count; v++) {
            saved += saved_bytes(self, v);
            if (self->last_forward_reader[v] <= n || draft->values[v].is_retired ||
                draft->values[v].declared.role != TG_ROLE_NONE)
                continue;
            crossing += (double)tg_type_bytes(&draft->values[v].type);
            ending[self->last_forward_reader[v]] += (double)tg_type_bytes(&draft->values[v].type);
        }
        crossing -= ending[n];
        /* The last segment never ends, so nothing in it is dropped: the backward pass needs it at
         * once. */
        if (crossing == 0 ||
            saved < ldexp(sqrt(total * crossing), -draft->strategy.segment_halvings))
            continue;
        for (; first <= n; first++) {
            const tg_draft_node *member = &self->old_nodes[first];
            for (int v = member->first_output;
                 v < member->first_output + member->output_count && member->op; v++)
                self->is_dropped[v] = can_drop(self, v) && self->last_forward_reader[v] <= n;
        }
        saved = 0;
    }
}

static int current(const rewriter *self, int value) {
    return self->twin[value] ? self->twin[value] : value;
}

static tg_draft_node *emit(rewriter *self, const tg_draft_node *old, bool reads_twins) {
    tg_draft *draft = self->draft;
    tg_draft_node *node = TG_APPEND(draft->arena, draft->nodes, draft->node_count);
    *node = *old;
    for (int i = 0; i < node->input_count && reads_twins; i++)
        node->inputs[i] = current(self, node->inputs[i]);
    return node;
}

static void emit_twin(rewriter *self, const tg_draft_node *old) {
    tg_draft *draft = self->draft;
    tg_draft_node *node = emit(self, old, true);
    node->phase = TG_PHASE_BACKWARD;
    node->is_recomputed = true;
    node->first_output = draft->value_count;
    for (int v = old->first_output; v < old->first_output + old->output_count; v++) {
        if (self->is_dropped[v]) self->twin[v] = draft->value_count;
        draft->values[draft->value_count] = (tg_draft_value){
            .type = draft->values[v].type, .root = draft->value_count, .successor = TG_NONE};
        draft->value_count++;
    }
    draft->plan->recomputed_nodes += !old->op->is_view;
}

/* Emits the twins that give back a dropped value, after those of its dropped inputs. It keeps a
 * stack of its own, since a chain of nodes can be too long for recursion. */
static void restore(rewriter *self, int wanted) {
    int depth = 0;
    self->stack[depth++] = wanted;
    while (depth > 0) {
        int value = self->stack[depth - 1];
        if (!self->is_dropped[value] || self->twin[value]) {
            depth--;
            continue;
        }
        const tg_draft_node *node = &self->old_nodes[self->draft->values[value].producer];
        int i = 0;
        while (i < node->input_count &&
               (!self->is_dropped[node->inputs[i]] || self->twin[node->inputs[i]]))
            i++;
        if (i < node->input_count)
            self->stack[depth++] = node->inputs[i];
        else
            emit_twin(self, node);
    }
}

void tg_recompute_nodes(tg_draft *draft) {
    int values = draft->value_count;
    rewriter self = {.draft = draft,
                     .old_nodes = draft->nodes,
                     .last_forward_reader = TG_NEW(draft->arena, int, values),
                     .is_saved = TG_NEW(draft->arena, bool, values),
                     .is_dropped = TG_NEW(draft->arena, bool, values),
                     .twin = TG_NEW(draft->arena, int, values),
                     .stack = TG_NEW(draft->arena, int, values + 1)};
    find_readers(&self);
    if (draft->strategy.recompute == TG_RECOMPUTE_CHEAP)
        drop_cheap_values(&self);
    else
        drop_within_segments(&self);

    tg_draft_value *old_values = draft->values;
    draft->values = memcpy(TG_NEW(draft->arena, tg_draft_value, 2 * (size_t)values), old_values,
                           (size_t)values * sizeof *old_values);
    int old_count = draft->node_count;
    draft->nodes = NULL;
    draft->node_count = 0;
    for (const tg_draft_node *node = self.old_nodes; node < self.old_nodes + old_count; node++) {
        if (!node->op) continue;
        bool is_later = node->phase != TG_PHASE_FORWARD;
        /* A view of a dropped value is dropped too, or it would keep that value's memory alive. */
        if (node->op->is_view)
            self.is_dropped[node->first_output] =
                can_drop(&self, node->first_output) && self.is_dropped[node->inputs[0]];
        for (int i = 0; i < node->input_count && is_later; i++) restore(&self, node->inputs[i]);
        emit(&self, node, is_later);
    }
}
