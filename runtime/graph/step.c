#include "runtime/graph/step.h"

#include "runtime/graph/preparation.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    tg_tensor *tensor;
    tg_value *old;
    bool was_superseded;
    bool is_held; /* plans store the old value, and do not overwrite it */
} assignment;

/* The random draws that one step has made from one generator. They are in one list for all threads,
 * since any thread may set or free a generator. */
typedef struct draw {
    struct draw *next;
    const struct step *step;
    tg_generator_state *generator;
    uint64_t calls_before;
    uint64_t count;
} draw;

typedef enum { NO_STEP, FORWARD, UPDATING, ENDING } stage;

typedef struct step {
    stage stage;
    uint64_t id;
    uint64_t scope;         /* in which a tape was reset to begin it, or 0 */
    uint64_t first_node;    /* the `sequence` of the first node that it recorded */
    size_t earlier_pending; /* how many of the thread's pending updates are not its own */
    bool began_after_error;
    bool has_forward_ops;
    bool has_updates;
    TG_ARRAY(assignment) assignments;
    tg_status refusal;
    char refusal_message[256];
} step;

static _Thread_local step current;
static draw *draws; /* guarded by the graph lock */

static void hold(assignment *change, bool is_held) {
    int difference = is_held - change->is_held;
    change->old->pins += difference;
    change->old->keepers += difference;
    change->is_held = is_held;
}

static void hold_all(bool is_held) {
    tg_graph_lock();
    for (size_t a = 0; a < current.assignments.count; a++)
        hold(&current.assignments.items[a], is_held);
    tg_graph_unlock();
}

/* Forgets this step's draws. To undo them is to put each generator's counter back, unless another
 * thread has drawn from it meanwhile, since that thread's numbers would then come again. */
static void end_draws_locked(bool undoes) {
    for (draw **link = &draws; *link;) {
        draw *own = *link;
        if (own->step != &current) {
            link = &own->next;
            continue;
        }
        if (undoes && own->generator && own->generator->calls == own->calls_before + own->count)
            own->generator->calls = own->calls_before;
        *link = own->next;
        free(own);
    }
}

static void end(bool undoes) {
    if (current.stage == NO_STEP) return;
    current.stage = NO_STEP;
    while (current.assignments.count) {
        assignment *change = &current.assignments.items[--current.assignments.count];
        tg_graph_lock();
        hold(change, false);
        if (undoes) {
            tg_tensor_point_at_locked(change->tensor, change->old);
            change->old->superseded = change->was_superseded;
        }
        tg_node_unref_locked(change->old->node);
        tg_graph_unlock();
        tg_tensor_unref(change->tensor);
    }
    tg_graph_lock();
    end_draws_locked(undoes);
    tg_graph_unlock();
    if (undoes) tg_drop_pending_after(current.earlier_pending);
}

void tg_step_keep(void) {
    if (tg_this_thread()->preparation) tg_note_step_boundary();
    end(false);
    current.refusal = TG_OK;
}

void tg_step_undo(void) {
    end(true);
    current.refusal = TG_OK;
}

void tg_step_free(void) {
    tg_step_keep();
    free(current.assignments.items);
    current = (step){0};
}

/* The first error in the step's own scope or in one within it. */
static tg_error_view error_in_step(void) {
    return tg_first_error_from(current.scope);
}

static void begin_if_none(void) {
    if (current.stage != NO_STEP || tg_this_thread()->preparation) return;
    current.stage = FORWARD;
    current.id = tg_new_id();
    current.scope = 0;
    current.began_after_error = error_in_step().status != TG_OK;
    current.first_node = tg_nodes_made();
    current.earlier_pending = tg_this_thread()->pending.count;
    current.has_forward_ops = current.has_updates = false;
}

void tg_step_begin(void) {
    tg_step_keep();
    begin_if_none();
    if (tg_innermost_scope().id != 0) current.scope = tg_innermost_scope().id;
    current.began_after_error = error_in_step().status != TG_OK;
}

void tg_step_note_forward(void) {
    begin_if_none();
    current.has_forward_ops = true;
}

void tg_step_note_backward(void) {
    begin_if_none();
    if (current.stage == FORWARD) current.stage = UPDATING;
}

bool tg_step_note_assignment(tg_tensor *target) {
    /* Weights that are set before any gradient exists are being loaded. That is no part of a step,
     * and must not be undone with one. */
    if (current.stage == FORWARD && target->trainable) tg_step_keep();
    if (current.stage == NO_STEP) return true;
    tg_value *old = target->value;
    bool is_older = old->node->sequence < current.first_node;
    current.has_updates |= current.stage != FORWARD && is_older;
    if (target->noted_in_step == current.id) return true;
    if (!TG_RESERVE(current.assignments, 1)) return false;
    target->noted_in_step = current.id;
    tg_graph_lock();
    target->references++;
    old->node->references++;
    current.assignments.items[current.assignments.count++] =
        (assignment){target, old, old->superseded, false};
    tg_graph_unlock();
    return true;
}

bool tg_step_note_draw_locked(tg_generator_state *generator) {
    if (current.stage == NO_STEP) return true;
    draw *own = draws;
    while (own && (own->step != &current || own->generator != generator)) own = own->next;
    if (!own) {
        own = malloc(sizeof *own);
        if (!own) {
            tg_raise_out_of_memory();
            return false;
        }
        *own = (draw){draws, &current, generator, generator->calls, 0};
        draws = own;
    }
    own->count++;
    return true;
}

void tg_step_forget_generator_locked(const tg_generator_state *generator) {
    for (draw *own = draws; own; own = own->next)
        if (own->generator == generator) own->generator = NULL;
}

/* A program that writes its own updates submits them with an ordinary realize. */
static bool is_ending(void) {
    return current.stage == ENDING || current.has_updates;
}

static bool is_under_way(void) {
    return current.stage != NO_STEP && (current.has_forward_ops || current.stage != FORWARD);
}

void tg_step_begin_with_updates(void) {
    if (is_under_way()) return;
    tg_step_keep();
    begin_if_none();
    current.stage = ENDING;
}

void tg_step_prepare_to_end(void) {
    if (current.stage != NO_STEP) current.stage = ENDING;
}

void tg_step_before_realize(void) {
    if (current.stage != NO_STEP) hold_all(is_under_way() && !is_ending());
}

bool tg_step_after_realize(tg_status status) {
    if (status == TG_OK) {
        current.earlier_pending = 0;
        if (!is_under_way() || is_ending()) end(false);
        return false;
    }
    if (!is_under_way()) {
        end(false);
        return false;
    }
    /* The program may go on recording, but without the undone changes that would be only part of a
     * step. So the error is kept, for tg_step_failure to raise again. */
    if (!is_ending() && current.assignments.count > 0) {
        current.refusal = status;
        snprintf(current.refusal_message, sizeof current.refusal_message, "%.255s",
                 tg_error_message());
    }
    end(true);
    return true;
}

tg_status tg_step_failure(void) {
    tg_error_view error = error_in_step();
    if (current.stage != NO_STEP && !current.began_after_error && error.status != TG_OK)
        return tg_raise(error.status, "%s", error.message);
    return tg_raise(current.refusal, "%s", current.refusal_message);
}

void tg_step_note_failed_scope(uint64_t id) {
    if (is_under_way() && current.scope == id) tg_step_undo();
}

static bool needs_gate(const tg_value *now, const tg_value *old) {
    const tg_op *op = now->node->op;
    return now != old && op && !op->is_guarded;
}

void tg_step_gate_changes(const tg_tensor *except,
                          void (*gate)(tg_tensor *target, tg_tensor *old, void *context),
                          void *context) {
    const tg_preparation *preparation = tg_this_thread()->preparation;
    for (size_t b = 0; preparation && b < preparation->bindings.count; b++) {
        const tg_binding *binding = preparation->bindings.items[b];
        if (binding->tensor != except && binding->before_step &&
            needs_gate(binding->current, binding->before_step))
            gate(binding->tensor, tg_tensor_new(binding->before_step), context);
    }
    for (size_t a = 0; !preparation && a < current.assignments.count; a++) {
        assignment change = current.assignments.items[a];
        if (change.tensor != except && change.old->node->sequence < current.first_node &&
            needs_gate(change.tensor->value, change.old))
            gate(change.tensor, tg_tensor_new(change.old), context);
    }
}
