/* Tilings that the planner would never choose: several axes at once, ragged, and with no regard for
 * the neighbours. See runtime/base/testing.h. */
#include "scheduler/planner/partition/steps.h"

enum { MOST_TILES = 256 };

static int64_t next_random(uint64_t *state, int64_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*state >> 33) % limit;
}

void tg_split_for_tests(tg_draft *draft) {
    uint64_t state = draft->options->tiling_seed;
    for (int n = 0; n < draft->node_count; n++) {
        tg_draft_node *node = &draft->nodes[n];
        int64_t room = MOST_TILES;
        for (int axis = 0; axis < node->rule->axis_count && !node->op->is_view; axis++) {
            if (!tg_can_cut(node, axis)) continue;
            tg_cut cut = {room, draft->options->max_tile};
            if (draft->options->tiling_seed) {
                cut.parts = tg_min64(room, 1 + next_random(&state, 3));
                cut.grain = 1 + next_random(&state, 3);
            }
            cut.parts = tg_min64(cut.parts, tg_ceil_div(node->rule->extents[axis], cut.grain));
            node->splits[axis] = (tg_split){1, 1, (int)cut.parts, cut.grain, NULL};
            room /= cut.parts;
        }
        tg_split_results(draft, node);
    }
}
