#include "runtime/exec/ranks/tree.h"

#include <string.h>

enum { MOST_CHILDREN = TG_MOST_NEIGHBOURS - 1 };

/* The ranks below a rank are cut into nearly equal stretches, each of which a child leads. */
static void find_children(tg_tree *tree) {
    int below = tree->end - tree->rank - 1;
    tree->child_count = below < MOST_CHILDREN ? below : MOST_CHILDREN;
    for (int c = 0; c < tree->child_count; c++)
        tree->neighbours[c] = tree->rank + 1 + below * c / tree->child_count;
}

static int end_of_child(const tg_tree *tree, int c) {
    return c + 1 < tree->child_count ? tree->neighbours[c + 1] : tree->end;
}

tg_tree tg_tree_for(int rank, int rank_count) {
    tg_tree tree = {.rank_count = rank_count, .end = rank_count};
    int parent = -1;
    for (find_children(&tree); tree.rank != rank; find_children(&tree)) {
        int c = 0;
        while (end_of_child(&tree, c) <= rank) c++;
        parent = tree.rank;
        tree.end = end_of_child(&tree, c);
        tree.rank = tree.neighbours[c];
    }
    tree.neighbour_count = tree.child_count;
    if (parent >= 0) tree.neighbours[tree.neighbour_count++] = parent;
    return tree;
}

static int parent_of(const tg_tree *tree) {
    return tree->neighbours[tree->child_count];
}

void tg_tree_broadcast(const tg_tree *tree, const tg_transport *transport, void *data,
                       int64_t bytes) {
    if (tree->rank > 0) transport->receive(TG_IN_TREE, data, bytes, parent_of(tree));
    for (int c = 0; c < tree->child_count; c++)
        transport->send(TG_IN_TREE, data, bytes, tree->neighbours[c]);
}

void tg_tree_reduce(const tg_tree *tree, const tg_transport *transport, void *own, void *spare,
                    int64_t bytes, tg_combiner combine) {
    for (int c = 0; c < tree->child_count; c++) {
        transport->receive(TG_IN_TREE, spare, bytes, tree->neighbours[c]);
        combine(own, spare);
    }
    if (tree->rank > 0) transport->send(TG_IN_TREE, own, bytes, parent_of(tree));
    tg_tree_broadcast(tree, transport, own, bytes);
}

void tg_tree_gather(const tg_tree *tree, const tg_transport *transport, const void *own, void *all,
                    int64_t bytes) {
    char *parts = all;
    memmove(parts + tree->rank * bytes, own, (size_t)bytes);
    for (int c = 0; c < tree->child_count; c++) {
        int child = tree->neighbours[c];
        transport->receive(TG_IN_TREE, parts + child * bytes,
                           (end_of_child(tree, c) - child) * bytes, child);
    }
    if (tree->rank > 0)
        transport->send(TG_IN_TREE, parts + tree->rank * bytes, (tree->end - tree->rank) * bytes,
                        parent_of(tree));
    tg_tree_broadcast(tree, transport, all, tree->rank_count * bytes);
}
