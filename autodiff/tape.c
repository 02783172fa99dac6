/* The tape: it listens to the ops that its thread records, and keeps an entry for each whose result
 * depends on a leaf (a trainable or watched tensor). backward.c walks those entries. */
#include "autodiff/tape.h"

#include "runtime/exec/unchecked.h"
#include "runtime/graph/preparation.h"
#include "runtime/graph/step.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static atomic_uint_fast64_t epochs;

/* The cell of the leaf table that holds this tensor, or the empty cell where it would go. */
static int *table_place(const tg_tape *tape, const tg_tensor *tensor) {
    size_t mask = tape->leaf_table.count - 1;
    size_t at = (size_t)((uintptr_t)tensor * 0x9E3779B97F4A7C15U >> 32) & mask;
    int *table = tape->leaf_table.items;
    while (table[at] && tape->leaves.items[table[at] - 1].tensor != tensor) at = (at + 1) & mask;
    return &table[at];
}

int tg_tape_find_leaf(const tg_tape *tape, const tg_tensor *tensor) {
    return tape->leaves.count ? *table_place(tape, tensor) - 1 : TG_UNTRACKED;
}

static bool make_room_for_leaf(tg_tape *tape) {
    if (!TG_RESERVE(tape->leaves, 1)) return false;
    size_t size = tape->leaf_table.count;
    if (2 * tape->leaves.count < size) return true;
    size_t more = size ? size : 32;
    if (!TG_RESERVE(tape->leaf_table, more)) return false;
    tape->leaf_table.count += more;
    memset(tape->leaf_table.items, 0, tape->leaf_table.count * sizeof(int));
    for (size_t l = 0; l < tape->leaves.count; l++)
        *table_place(tape, tape->leaves.items[l].tensor) = (int)l + 1;
    return true;
}

static tg_leaf *leaf_for(tg_tape *tape, tg_tensor *tensor) {
    int found = tg_tape_find_leaf(tape, tensor);
    if (found != TG_UNTRACKED) return &tape->leaves.items[found];
    if (!make_room_for_leaf(tape)) return NULL;
    *table_place(tape, tensor) = (int)tape->leaves.count + 1;
    tape->leaves.items[tape->leaves.count] =
        (tg_leaf){tg_tensor_ref(tensor), tape->slot_count++, false};
    return &tape->leaves.items[tape->leaves.count++];
}

int tg_tape_slot_of(tg_tape *tape, tg_tensor *tensor) {
    int found = tg_tape_find_leaf(tape, tensor);
    if (tensor->trainable || (found != TG_UNTRACKED && tape->leaves.items[found].is_watched)) {
        const tg_leaf *leaf = leaf_for(tape, tensor);
        return leaf ? leaf->slot : TG_UNTRACKED;
    }
    return tensor->tape_epoch == tape->epoch ? tensor->tape_slot : TG_UNTRACKED;
}

/* Keeps an entry's inputs available to the backward pass, or with a `change` of -1 lets them go. A
 * pin stops plans from overwriting an input. An untracked input has no entry that would keep its
 * own inputs for computing it again, so it is also marked to be stored. */
static void pin_inputs(const tg_tape_entry *entry, int change) {
    for (int i = 0; i < entry->node->input_count; i++) {
        entry->inputs[i]->pins += change;
        if (entry->input_slots[i] == TG_UNTRACKED && entry->inputs[i]->node->input_count > 0)
            entry->inputs[i]->keepers += change;
    }
}

static void note_op(tg_listener *listener, tg_tensor *const *inputs, tg_tensor *const *outputs) {
    tg_tape *tape = (tg_tape *)listener;
    if (tape->is_freed) return;
    tg_tape_entry entry = {.node = outputs[0]->value->node};
    const tg_node *node = entry.node;
    bool has_float_result = false;
    for (int o = 0; o < node->output_count; o++)
        has_float_result |= tg_dtype_is_float(node->outputs[o].type.dtype);
    bool is_tracked = false;
    for (int i = 0; i < node->input_count && has_float_result; i++) {
        entry.inputs[i] = node->inputs[i];
        entry.input_slots[i] = tg_tape_slot_of(tape, inputs[i]);
        is_tracked |= entry.input_slots[i] != TG_UNTRACKED;
    }
    entry.first_output_slot = tape->slot_count;
    if (!is_tracked || !TG_PUSH(tape->entries, entry)) return;
    tg_step_note_forward();

    for (int o = 0; o < node->output_count; o++) {
        outputs[o]->tape_epoch = tape->epoch;
        outputs[o]->tape_slot =
            tg_dtype_is_float(node->outputs[o].type.dtype) ? tape->slot_count : TG_UNTRACKED;
        tape->slot_count++;
    }
    tg_graph_lock();
    entry.node->references++;
    for (int i = 0; i < node->input_count; i++) entry.inputs[i]->node->references++;
    pin_inputs(&entry, 1);
    tg_graph_unlock();
}

static void note_assignment(tg_listener *listener, tg_tensor *target, tg_tensor *source) {
    tg_tape *tape = (tg_tape *)listener;
    if (tape->is_freed) return;
    bool is_recording = tg_this_thread()->no_grad_depth == 0 && !target->trainable;
    target->tape_slot = is_recording ? tg_tape_slot_of(tape, source) : TG_UNTRACKED;
    target->tape_epoch = tape->epoch;
}

static bool tracks(tg_listener *listener, tg_tensor *tensor) {
    tg_tape *tape = (tg_tape *)listener;
    return !tape->is_freed && tg_tape_slot_of(tape, tensor) != TG_UNTRACKED;
}

void tg_tape_unpin(tg_tape *tape) {
    tg_graph_lock();
    for (; tape->first_pinning < tape->entries.count; tape->first_pinning++)
        pin_inputs(&tape->entries.items[tape->first_pinning], -1);
    tg_graph_unlock();
}

/* Empties the tape. The new epoch makes the slots that tensors still carry invalid, so those
 * tensors need not be visited. */
static void forget(tg_tape *tape) {
    tg_tape_unpin(tape);
    tg_graph_lock();
    while (tape->entries.count) {
        const tg_tape_entry *entry = &tape->entries.items[--tape->entries.count];
        for (int i = 0; i < entry->node->input_count; i++)
            tg_node_unref_locked(entry->inputs[i]->node);
        tg_node_unref_locked(entry->node);
    }
    tg_graph_unlock();
    while (tape->leaves.count) tg_tensor_unref(tape->leaves.items[--tape->leaves.count].tensor);
    while (tape->watched.count > tape->lasting_watched)
        tg_tensor_unref(tape->watched.items[--tape->watched.count]);
    if (tape->leaf_table.count)
        memset(tape->leaf_table.items, 0, tape->leaf_table.count * sizeof(int));
    tape->first_pinning = 0;
    tape->slot_count = 0;
    tape->epoch = atomic_fetch_add(&epochs, 1) + 1;
}

bool tg_tape_is_usable(const char *name, const tg_tape *tape) {
    if (!tape)
        tg_raise(TG_ERROR_ARGUMENT, "%s: the tape is NULL", name);
    else if (tape->owner != tg_this_thread())
        tg_raise(TG_ERROR_STATE, "%s: the tape is another thread's; each makes its own", name);
    else
        return true;
    return false;
}

static void release_listener(tg_listener *listener) {
    tg_tape_unref((tg_tape *)listener);
}

static void start_recording(tg_tape *tape) {
    forget(tape);
    for (size_t w = 0; w < tape->watched.count; w++) {
        tg_leaf *leaf = leaf_for(tape, tape->watched.items[w]);
        if (leaf) leaf->is_watched = true;
    }
    tape->references++;
    tg_set_listener(&tape->listener);
}

void tg_tape_reset(tg_tape *tape) {
    if (!tg_tape_is_usable("tape_reset", tape)) return;
    tg_step_begin();
    tg_expect_new_failures();
    start_recording(tape);
}

tg_tape *tg_tape_new(void) {
    tg_tape *tape = malloc(sizeof *tape);
    if (!tape) {
        tg_raise_out_of_memory();
        return NULL;
    }
    *tape = (tg_tape){.listener = {note_op, note_assignment, tracks, release_listener},
                      .references = 1,
                      .owner = tg_this_thread()};
    tg_step_keep();
    start_recording(tape);
    return tape;
}

void tg_tape_unref(tg_tape *tape) {
    if (--tape->references > 0) return;
    free(tape->entries.items);
    free(tape->leaves.items);
    free(tape->leaf_table.items);
    free(tape->watched.items);
    free(tape);
}

void tg_tape_free(tg_tape *tape) {
    if (!tape) return;
    if (tg_this_thread()->listener == &tape->listener) {
        tg_step_keep();
        tg_set_listener(NULL);
    }
    tape->is_freed = true;
    tape->lasting_watched = 0;
    forget(tape);
    tg_tape_unref(tape);
}

static bool check_leaf(const char *name, const tg_tensor *tensor) {
    if (!tg_usable(name, tensor)) return false;
    if (tg_dtype_is_float(tg_dtype_of(tensor))) return true;
    tg_raise(TG_ERROR_TYPE, "%s: the %s tensor is %s, and only floats have gradients", name,
             tg_format_shape(tg_shape_of(tensor)).text, tg_dtype_name(tg_dtype_of(tensor)));
    return false;
}

tg_tensor *tg_tape_watch(tg_tape *tape, tg_tensor *tensor) {
    if (!tg_tape_is_usable("tape_watch", tape)) return tg_error_tensor();
    tg_leaf *leaf = check_leaf("tape_watch", tensor) ? leaf_for(tape, tensor) : NULL;
    if (!leaf || !TG_RESERVE(tape->watched, 1)) return tg_error_tensor();
    if (!leaf->is_watched) tape->watched.items[tape->watched.count++] = tg_tensor_ref(tensor);
    leaf->is_watched = true;
    if (tape->entries.count == 0) tape->lasting_watched = tape->watched.count;
    return tensor;
}

size_t tg_tape_watched_count(const tg_tape *tape) {
    return tape ? tape->watched.count : 0;
}

tg_tensor *tg_tape_watched(const tg_tape *tape, size_t index) {
    if (index < tg_tape_watched_count(tape)) return tape->watched.items[index];
    return TG_FAIL(TG_ERROR_ARGUMENT, "tape_watched: there is no tensor %zu among the %zu watched",
                   index, tg_tape_watched_count(tape));
}

tg_status tg_set_trainable(tg_tensor *tensor, bool trainable) {
    if (!(trainable ? check_leaf : tg_usable)("set_trainable", tensor)) return tg_latest_error();
    tensor->trainable = trainable;
    if (!trainable && tg_role_of(tensor) != TG_ROLE_PARAMETER) return TG_OK;
    return tg_set_role(tensor, trainable ? TG_ROLE_PARAMETER : TG_ROLE_FROZEN);
}

bool tg_is_trainable(const tg_tensor *tensor) {
    return tensor && tensor->trainable;
}

tg_tensor *tg_detach(tg_tensor *x) {
    return tg_usable("detach", x) ? tg_tensor_new(tg_value_to_read(x)) : tg_error_tensor();
}

void tg_no_grad_begin(void) {
    tg_this_thread()->no_grad_depth++;
}

void tg_no_grad_end(void) {
    tg_thread *thread = tg_this_thread();
    if (thread->no_grad_depth > 0)
        thread->no_grad_depth--;
    else
        tg_raise(TG_ERROR_STATE, "no_grad_end: there was no tg_no_grad_begin");
}
