/* The backward pass: walks a tape's entries in reverse and calls each op's gradient rule. The rules
 * record ordinary ops, which the tape notes in turn, so a gradient can be differentiated again. */
#include "autodiff/sums.h"
#include "autodiff/tape.h"
#include "ops/insertable.h"
#include "runtime/graph/assignment.h"
#include "runtime/graph/preparation.h"
#include "runtime/graph/step.h"

#include <stdlib.h>

struct tg_gradients {
    tg_tape *tape;
    uint64_t epoch;
    tg_tensor *source;
    size_t leaf_count;
    tg_tensor *of_leaf[]; /* NULL where the source does not depend on the leaf */
};

/* A new tensor for a value, which the tape knows by `slot`. Ops that a gradient rule records on it
 * are thus noted too. */
static tg_tensor *tracked_name(const tg_tape *tape, tg_value *value, int slot) {
    tg_tensor *tensor = tg_tensor_new(value);
    if (tensor->value) {
        tensor->tape_epoch = tape->epoch;
        tensor->tape_slot = slot;
    }
    return tensor;
}

/* Adds what one entry contributes to the gradients of its inputs. All readers of its results come
 * later on the tape, so their gradients are complete by now. */
static void backpropagate(tg_tape *tape, tg_tape_entry entry, tg_gradient_sum *sums) {
    tg_node *node = entry.node;
    tg_this_thread()->label = node->label;
    tg_gradient_context context = {
        .attrs = node->attrs, .args = node->args, .input_count = node->input_count};
    bool is_reached = false;
    for (int o = 0; o < node->output_count; o++) {
        context.upstream[o] = tg_sum_finish(&sums[entry.first_output_slot + o]);
        is_reached |= context.upstream[o] != NULL;
    }
    if (!is_reached) return;
    if (!node->op->gradient && !node->op->patch_gradient) {
        tg_raise(TG_ERROR_ARGUMENT, "backward: the op %s has no gradient", node->op->name);
        return;
    }
    for (int i = 0; i < node->input_count; i++) {
        context.inputs[i] = tracked_name(tape, entry.inputs[i], entry.input_slots[i]);
        context.wanted[i] = entry.input_slots[i] != TG_UNTRACKED;
    }
    for (int o = 0; o < node->output_count; o++)
        context.outputs[o] = tracked_name(tape, &node->outputs[o], entry.first_output_slot + o);
    /* Stop if one of those tensors could not be made, since a rule reads the shapes and types of
     * what it is given without checking. */
    if (tg_error() != TG_OK) return;

    if (node->op->patch_gradient) {
        tg_sum_add_patch(&sums[entry.input_slots[0]], tg_shape_of(context.inputs[0]),
                         node->op->patch_gradient(&context));
        return;
    }
    tg_tensor *gradients[TG_MAX_INPUTS] = {0};
    node->op->gradient(&context, gradients);
    for (int i = 0; i < node->input_count; i++)
        if (context.wanted[i] && gradients[i])
            tg_sum_add(&sums[entry.input_slots[i]], gradients[i]);
}

static void release_gradients(void *object) {
    tg_gradients *gradients = object;
    for (size_t l = 0; l < gradients->leaf_count; l++)
        if (gradients->of_leaf[l]) tg_tensor_unref(gradients->of_leaf[l]);
    tg_tensor_unref(gradients->source);
    tg_tape_unref(gradients->tape);
    free(gradients);
}

static tg_gradients *collect(tg_tape *tape, tg_tensor *source, const tg_gradient_sum *sums,
                             size_t leaf_count) {
    tg_gradients *gradients = calloc(1, sizeof *gradients + leaf_count * sizeof(tg_tensor *));
    if (!gradients) {
        tg_raise_out_of_memory();
        return NULL;
    }
    tape->references++;
    *gradients = (tg_gradients){tape, tape->epoch, tg_tensor_ref(source), leaf_count};
    for (size_t l = 0; l < leaf_count; l++) {
        tg_tensor *sum = sums[tape->leaves.items[l].slot].total;
        /* Each leaf gets a tensor of its own. Two leaves can have the same value as their gradient,
         * as in a + b, and assigning to one gradient must not change the other. */
        if (sum)
            gradients->of_leaf[l] = tg_tensor_ref(
                tracked_name(tape, tg_value_to_read(sum), tg_tape_slot_of(tape, sum)));
    }
    return gradients;
}

static tg_gradients *differentiate(tg_tape *tape, tg_tensor *value, int slot, tg_tensor *seed) {
    tg_step_note_backward();
    int slot_count = tape->slot_count;
    tg_gradient_sum *sums = calloc((size_t)slot_count, sizeof *sums);
    if (!sums) {
        tg_raise_out_of_memory();
        return NULL;
    }
    size_t leaf_count = tape->leaves.count;
    tg_thread *thread = tg_this_thread();
    tg_phase phase = thread->phase;
    const char *label = thread->label;
    thread->phase = TG_PHASE_BACKWARD;
    tg_scope scope = tg_scope_begin();
    sums[slot].total = seed ? seed : tg_insertable.full(tg_shape_of(value), 1, tg_dtype_of(value));
    for (size_t e = tape->entries.count; e > 0 && tg_error() == TG_OK; e--)
        backpropagate(tape, tape->entries.items[e - 1], sums);
    for (size_t l = 0; l < leaf_count; l++) tg_sum_finish(&sums[tape->leaves.items[l].slot]);
    tg_gradients *gradients = tg_error() == TG_OK ? collect(tape, value, sums, leaf_count) : NULL;
    tg_scope_pass(scope);
    thread->phase = phase;
    thread->label = label;
    for (int s = 0; s < slot_count; s++) tg_sum_free(&sums[s]);
    free(sums);

    tg_tape_unpin(tape);
    if (!gradients || !tg_scope_adopt(gradients, release_gradients)) return NULL;
    return tg_tensor_make_pending(value) == TG_OK ? gradients : NULL;
}

static tg_gradients *backward(tg_tape *tape, tg_tensor *value, tg_tensor *seed) {
    if (!tg_tape_is_usable("backward", tape)) return NULL;
    int slot = tg_tape_slot_of(tape, value);
    if (slot != TG_UNTRACKED) return differentiate(tape, value, slot, seed);
    tg_raise(TG_ERROR_TAPE_MISMATCH,
             "backward: this tape has no record of the %s value: it is from before a reset or from "
             "another tape, or it depends on no leaf",
             tg_format_shape(tg_shape_of(value)).text);
    return NULL;
}

tg_gradients *tg_backward(tg_tape *tape, tg_tensor *loss) {
    if (!tg_usable("backward", loss)) return NULL;
    if (tg_numel(loss) == 1) return backward(tape, loss, NULL);
    tg_raise(TG_ERROR_SHAPE,
             "backward: the loss has the shape %s; reduce it, or use tg_backward_seeded",
             tg_format_shape(tg_shape_of(loss)).text);
    return NULL;
}

tg_gradients *tg_backward_seeded(tg_tape *tape, tg_tensor *value, tg_tensor *seed) {
    if (!tg_usable("backward", value) || !tg_usable("backward", seed)) return NULL;
    bool has_shape = tg_shape_equal(tg_shape_of(value), tg_shape_of(seed));
    if (has_shape && tg_dtype_of(value) == tg_dtype_of(seed)) return backward(tape, value, seed);
    tg_raise(has_shape ? TG_ERROR_TYPE : TG_ERROR_SHAPE,
             "backward: the value is %s %s, but its seed is %s %s",
             tg_dtype_name(tg_dtype_of(value)), tg_format_shape(tg_shape_of(value)).text,
             tg_dtype_name(tg_dtype_of(seed)), tg_format_shape(tg_shape_of(seed)).text);
    return NULL;
}

static bool are_current(const char *name, const tg_gradients *gradients) {
    if (!gradients)
        tg_raise(TG_ERROR_ARGUMENT, "%s: the gradients are NULL", name);
    else if (gradients->epoch != gradients->tape->epoch)
        tg_raise(TG_ERROR_TAPE_MISMATCH, "%s: the gradients are from before a reset of their tape",
                 name);
    else
        return true;
    return false;
}

static tg_tensor *lookup(const tg_gradients *gradients, const tg_tensor *leaf) {
    int index = tg_tape_find_leaf(gradients->tape, leaf);
    return index != TG_UNTRACKED && (size_t)index < gradients->leaf_count
               ? gradients->of_leaf[index]
               : NULL;
}

bool tg_has_gradient(const tg_gradients *gradients, const tg_tensor *leaf) {
    return are_current("has_gradient", gradients) && tg_usable("has_gradient", leaf) &&
           lookup(gradients, leaf);
}

tg_tensor *tg_gradient(const tg_gradients *gradients, tg_tensor *leaf) {
    if (!are_current("gradient", gradients) || !tg_usable("gradient", leaf))
        return tg_error_tensor();
    tg_tensor *gradient = lookup(gradients, leaf);
    if (gradient) return tg_tensor_into_scope(tg_tensor_ref(gradient));
    if (leaf->trainable || tg_tape_find_leaf(gradients->tape, leaf) != TG_UNTRACKED)
        return tg_insertable.full(tg_shape_of(leaf), 0, tg_dtype_of(leaf));
    return TG_FAIL(TG_ERROR_ARGUMENT, "gradient: the %s tensor is neither trainable nor watched",
                   tg_format_shape(tg_shape_of(leaf)).text);
}

tg_tensor *tg_gradients_source(const tg_gradients *gradients) {
    if (!are_current("gradients_source", gradients)) return tg_error_tensor();
    return tg_tensor_into_scope(tg_tensor_ref(gradients->source));
}
