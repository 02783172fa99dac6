/* Nodes keep the order of recording, with one change. A program records its optimizer last, but an
 * update is best done as soon as its gradient exists: the gradient is then still in cache, and need
 * not be held. So each update moves up to just after its inputs and the last reader of the old
 * weight. Views and nodes with tiny results move up too, since an update may be waiting for
 * them. */
#include "scheduler/planner/rewrite/rewrite.h"

#include <stdlib.h>

enum { TINY_BYTES = 64 };

typedef struct {
    int position;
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

static int later(int a, int b) {
    return a > b ? a : b;
}

static int by_position(const void *a, const void *b) {
    const ranked *first = a;
    const ranked *second = b;
    return first->position != second->position ? first->position - second->position
                                               : first->node - second->node;
}

void tg_order_nodes(tg_draft *draft) {
    ranked *ranks = TG_NEW(draft->arena, ranked, draft->node_count);
    int *written_at = TG_NEW(draft->arena, int, draft->value_count);
    int *last_read_at = TG_NEW(draft->arena, int, draft->value_count);
    int count = 0;
    for (int n = 0; n < draft->node_count; n++) {
        tg_draft_node *node = &draft->nodes[n];
        if (!node->op) continue;
        if (node->op->is_view)
            draft->values[node->first_output].root = draft->values[node->inputs[0]].root;

        int earliest = 0;
        for (int i = 0; i < node->input_count; i++)
            earliest = later(earliest, written_at[node->inputs[i]]);
        bool moves_up = node->op->is_view;
        int64_t result_bytes = 0;
        for (int o = 0; o < node->output_count; o++) {
            int old = find_predecessor(draft, node, o);
            if (old != TG_NONE) earliest = later(earliest, last_read_at[old]);
            moves_up |= old != TG_NONE;
            result_bytes += tg_type_bytes(&draft->values[node->first_output + o].type);
        }
        int position = node->is_recomputed                      ? n
                       : moves_up || result_bytes <= TINY_BYTES ? earliest
                                                                : n;

        for (int i = 0; i < node->input_count; i++) {
            int *last = &last_read_at[draft->values[node->inputs[i]].root];
            *last = later(*last, position);
        }
        for (int o = 0; o < node->output_count; o++) written_at[node->first_output + o] = position;
        ranks[count++] = (ranked){position, n};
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
