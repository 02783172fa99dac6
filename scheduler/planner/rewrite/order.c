/* Nodes keep the order of recording, with one change. A program records its optimizer last, but an
 * update is best done as soon as its gradient exists: the gradient is then still in cache, and need
 * not be held. So each update moves up to just after its inputs and the last reader of the old
 * weight. Views and nodes with tiny results move up too, since an update may be waiting for
 * them.
 *
 * Updates that wait for the same input, as all do for the gradients' norm, take the order in which
 * the next step needs their weights. On GPUs, that step can then begin while they still run. */
#include "scheduler/planner/rewrite/rewrite.h"

#include <stdlib.h>

enum { TINY_BYTES = 64 };

/* A node goes just after the recorded node `after`, and there in the order of `needed_at`. */
typedef struct {
    int after;
    int needed_at;
} position;

typedef struct {
    position at;
    int node;
} ranked;

/* If this result is a new version of one of the node's inputs and may be written over it, as an
 * updated weight is, makes it that input's successor. Returns the input, or TG_NONE. */
static int find_predecessor(tg_draft *draft, const tg_draft_node *node, int output) {
    const tg_draft_value *result = &draft->values[node->first_output + output];
    bool is_update = node->rule->outputs[output].is_update;
    for (int i = 0; i < node->input_count; i++) {
        tg_draft_value *old = &draft->values[node->inputs[i]];
        /* The first of several updates of a stored value has a result that is not kept. */
        if (!result->is_kept && !(is_update && old->is_stored)) continue;
        if (!(node->rule->outputs[output].overwrites >> i & 1) || !old->is_retired ||
            old->successor != TG_NONE || old->root != node->inputs[i] ||
            old->type.dtype != result->type.dtype ||
            !tg_shape_equal(old->type.shape, result->type.shape))
            continue;
        old->successor = node->first_output + output;
        return node->inputs[i];
    }
    return TG_NONE;
}

static int compare(position a, position b) {
    return a.after != b.after ? a.after - b.after : a.needed_at - b.needed_at;
}

static position later(position a, position b) {
    return compare(a, b) > 0 ? a : b;
}

static int by_position(const void *a, const void *b) {
    const ranked *first = a;
    const ranked *second = b;
    int order = compare(first->at, second->at);
    return order != 0 ? order : first->node - second->node;
}

/* What the nodes so far have done with a value. */
typedef struct {
    position written_at;
    position last_read_at;
    int first_needed_at; /* one past the first node of the forward pass to read it, or 0 */
} history;

/* Whether the node only turns a value that this plan makes into a smaller one that replaces it, as
 * when a fresh weight is converted to bf16. If that waited, all such values would be held at once.
 */
static bool shrinks_fresh_value(const tg_draft *draft, const tg_draft_node *node) {
    if (node->input_count != 1 || node->output_count != 1) return false;
    const tg_draft_value *old = &draft->values[node->inputs[0]];
    const tg_draft_value *result = &draft->values[node->first_output];
    return old->is_retired && !old->is_stored && result->is_kept &&
           tg_type_bytes(&result->type) < tg_type_bytes(&old->type);
}

static position choose_position(tg_draft *draft, int n, const history *values) {
    const tg_draft_node *node = &draft->nodes[n];
    position earliest = {0};
    for (int i = 0; i < node->input_count; i++)
        earliest = later(earliest, values[node->inputs[i]].written_at);
    bool moves_up = node->op->is_view || shrinks_fresh_value(draft, node);
    int64_t result_bytes = 0;
    int needed_at = 0;
    for (int o = 0; o < node->output_count; o++) {
        result_bytes += tg_type_bytes(&draft->values[node->first_output + o].type);
        int old = find_predecessor(draft, node, o);
        if (old == TG_NONE) continue;
        earliest = later(earliest, values[old].last_read_at);
        needed_at = (int)tg_max64(needed_at, values[old].first_needed_at);
        moves_up = true;
    }
    if (node->is_recomputed || (!moves_up && result_bytes > TINY_BYTES)) return (position){n, 0};
    bool has_gpus = draft->mesh.machine->devices[0].kind != TG_DEVICE_CPU;
    return later(earliest, (position){earliest.after, has_gpus ? needed_at : 0});
}

void tg_order_nodes(tg_draft *draft) {
    ranked *ranks = TG_NEW(draft->arena, ranked, draft->node_count);
    history *values = TG_NEW(draft->arena, history, draft->value_count);
    int count = 0;
    for (int n = 0; n < draft->node_count; n++) {
        tg_draft_node *node = &draft->nodes[n];
        if (!node->op) continue;
        if (node->op->is_view)
            draft->values[node->first_output].root = draft->values[node->inputs[0]].root;
        position at = choose_position(draft, n, values);
        for (int i = 0; i < node->input_count; i++) {
            history *read = &values[draft->values[node->inputs[i]].root];
            read->last_read_at = later(read->last_read_at, at);
            if (read->first_needed_at == 0 && node->phase == TG_PHASE_FORWARD && !node->op->is_view)
                read->first_needed_at = n + 1;
        }
        for (int o = 0; o < node->output_count; o++) values[node->first_output + o].written_at = at;
        ranks[count++] = (ranked){at, n};
    }

    qsort(ranks, (size_t)count, sizeof *ranks, by_position);
    tg_draft_node *sorted = TG_NEW(draft->arena, tg_draft_node, count);
    for (int n = 0; n < count; n++) {
        sorted[n] = draft->nodes[ranks[n].node];
        for (int o = 0; o < sorted[n].output_count; o++)
            draft->values[sorted[n].first_output + o].producer = n;
    }
    draft->nodes = sorted;
    draft->node_count = count;
}
