/* Sorts a step's values into weights, optimizer state, gradients and activations. The program has
 * declared the first two (tilegrad/roles.h), and the others follow from the graph. */
#include "scheduler/planner/memory/outline.h"

static tg_memory_kind declared_kind(const tg_draft_value *value) {
    if (value->declared.role == TG_ROLE_NONE) return TG_MEMORY_ACTIVATIONS;
    return value->declared.role == TG_ROLE_OPTIMIZER_STATE ? TG_MEMORY_OPTIMIZER_STATE
                                                           : TG_MEMORY_WEIGHTS;
}

/* The next version of a declared value is of its kind, and so is what the forward pass makes from
 * weights alone, such as a rounded copy. */
static void follow_declarations(const tg_draft *draft, tg_memory_kind *kinds) {
    for (int v = 0; v < draft->value_count; v++) kinds[v] = declared_kind(&draft->values[v]);
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        bool copies_weights = node->input_count > 0 && (node->op->is_view || node->is_recomputed ||
                                                        node->phase == TG_PHASE_FORWARD);
        for (int i = 0; i < node->input_count; i++)
            copies_weights &= kinds[node->inputs[i]] == TG_MEMORY_WEIGHTS;
        for (int o = 0; o < node->output_count; o++) {
            tg_memory_kind *kind = &kinds[node->first_output + o];
            if (copies_weights && *kind == TG_MEMORY_ACTIVATIONS) *kind = TG_MEMORY_WEIGHTS;
            /* A value that this same step first makes has no successor, though it is updated. */
            for (int i = 0; i < node->input_count && *kind == TG_MEMORY_ACTIVATIONS; i++)
                if (draft->values[node->inputs[i]].successor == node->first_output + o ||
                    (node->phase == TG_PHASE_OPTIMIZER &&
                     node->rule->outputs[o].overwrites >> i & 1))
                    *kind = kinds[node->inputs[i]];
        }
    }
}

/* Whether the input is the gradient `result` at an earlier stage: before it was reshaped, scaled or
 * added to. */
static bool is_earlier_stage(const tg_draft *draft, const tg_draft_node *node, int input,
                             int result) {
    if (node->op->is_view || node->rule->inputs[input].is_addend) return true;
    return !node->rule->is_product && tg_shape_equal(draft->values[node->inputs[input]].type.shape,
                                                     draft->values[result].type.shape);
}

static void mark_as_gradient(tg_memory_kind *kind) {
    if (*kind == TG_MEMORY_ACTIVATIONS) *kind = TG_MEMORY_GRADIENTS;
}

/* The weights' gradients are what the update reads and makes, and their earlier stages. The phase
 * does not tell: the backward pass also makes the activations' gradients, and a fused loss makes a
 * weight's gradient in the forward pass. */
static void find_gradients(const tg_draft *draft, tg_memory_kind *kinds) {
    for (int n = draft->node_count - 1; n >= 0; n--) {
        const tg_draft_node *node = &draft->nodes[n];
        bool updates = node->phase == TG_PHASE_OPTIMIZER;
        for (int k = 0; k < tg_operand_count(node) && updates; k++)
            mark_as_gradient(&kinds[tg_operand_value(node, k)]);
        for (int v = node->first_output; v < node->first_output + node->output_count; v++)
            for (int i = 0; i < node->input_count && kinds[v] == TG_MEMORY_GRADIENTS; i++)
                if (is_earlier_stage(draft, node, i, v)) mark_as_gradient(&kinds[node->inputs[i]]);
    }
}

const tg_memory_kind *tg_kinds_of_values(const tg_draft *draft) {
    tg_memory_kind *kinds = TG_NEW(draft->arena, tg_memory_kind, draft->value_count);
    follow_declarations(draft, kinds);
    find_gradients(draft, kinds);
    return kinds;
}
