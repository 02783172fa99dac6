/* What a tape holds. Each value that it tracks has a *slot*: an index into the array in which the
 * backward pass sums gradients. */
#ifndef TG_AUTODIFF_TAPE_H
#define TG_AUTODIFF_TAPE_H

#include "runtime/graph/thread.h"

#include <tilegrad/tape.h>

#define TG_UNTRACKED (-1)

/* One recorded op. The entry holds the node's inputs itself, because a node lets go of its inputs
 * once its results are stored, and the gradient rule still needs them. */
typedef struct {
    tg_node *node;
    tg_value *inputs[TG_MAX_INPUTS];
    int input_slots[TG_MAX_INPUTS];
    int first_output_slot;
} tg_tape_entry;

/* A leaf is a tensor, not one of its values: its gradient sums over all its versions. */
typedef struct {
    tg_tensor *tensor;
    int slot;
    bool is_watched;
} tg_leaf;

struct tg_tape {
    tg_listener listener;
    atomic_int references; /* the user's, the listening thread's, and each set of gradients' */
    const tg_thread *owner;
    bool is_freed;
    uint64_t epoch; /* unique in the process, and new at each reset */
    int slot_count;
    TG_ARRAY(tg_tape_entry) entries;
    size_t first_pinning; /* entries from here on have not been through a backward pass */
    TG_ARRAY(tg_leaf) leaves;
    TG_ARRAY(int) leaf_table; /* open addressing by the tensor's address; holds 1 + an index */
    TG_ARRAY(tg_tensor *) watched;
    size_t lasting_watched; /* how many were watched before the first op, and so survive a reset */
};

/* Raises an error for NULL, and for the tape of another thread. */
bool tg_tape_is_usable(const char *name, const tg_tape *tape);

/* The index in tape->leaves, or TG_UNTRACKED. */
int tg_tape_find_leaf(const tg_tape *tape, const tg_tensor *tensor);

/* The slot of the tensor's value, or TG_UNTRACKED. A trainable tensor becomes a leaf if it is not
 * one yet. */
int tg_tape_slot_of(tg_tape *tape, tg_tensor *tensor);

/* Called once the entries' gradients have been recorded. Plans may then overwrite the values that
 * were kept only for the backward pass. */
void tg_tape_unpin(tg_tape *tape);

void tg_tape_unref(tg_tape *tape);

#endif
