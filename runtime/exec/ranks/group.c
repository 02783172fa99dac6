#include "runtime/exec/ranks/group.h"

const tg_transport *tg_peers;

static struct {
    int this_rank;
    int rank_count;
    int next_in_turn;
    tg_tree tree;
} group = {.rank_count = 1};

void tg_set_group(int rank, int count) {
    group.this_rank = rank;
    group.rank_count = count;
    group.next_in_turn = 0;
    group.tree = tg_tree_for(rank, count);
}

const tg_tree *tg_own_tree(void) {
    return &group.tree;
}

int tg_this_rank(void) {
    return group.this_rank;
}

int tg_rank_count(void) {
    return group.rank_count;
}

int tg_take_turns(int64_t count) {
    int first = group.next_in_turn;
    if (tg_peers) group.next_in_turn = (int)((first + count) % group.rank_count);
    return first;
}
