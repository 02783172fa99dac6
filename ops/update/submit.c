/* tg_submit_step, the end of a training step. The *gate* is a scalar that is not finite if the step
 * must be skipped. The updates test their own scale, and here every other assignment of the step,
 * such as batch norm's statistics, is made to keep its old value if the gate is closed. Then all is
 * submitted, without the host having to wait for the gate. */
#include "ops/compose.h"
#include "runtime/api/realize.h"
#include "runtime/graph/assignment.h"
#include "runtime/graph/step.h"

#include <tilegrad/functional.h>

typedef struct {
    tg_tensor *gate;
    tg_tensor *is_open; /* made on first use, since most steps have nothing to choose */
} gating;

static void choose_value(tg_tensor *target, tg_tensor *old, void *context) {
    gating *self = context;
    if (!self->is_open) self->is_open = tg_is_finite(self->gate);
    /* The step may have converted the target. */
    tg_tensor *chosen = tg_where(self->is_open, target, tg_as_dtype(old, tg_dtype_of(target)));
    if (tg_check(chosen) != TG_OK) return;
    chosen->value->node->is_guarded = true;
    tg_tensor_set(target, chosen);
}

static void gate_changes(tg_tensor *gate) {
    tg_thread *thread = tg_this_thread();
    tg_phase phase = thread->phase;
    thread->phase = TG_PHASE_OPTIMIZER;
    thread->no_grad_depth++;
    tg_step_gate_changes(gate, choose_value, &(gating){.gate = gate});
    thread->no_grad_depth--;
    thread->phase = phase;
}

tg_status tg_submit_step(tg_tensor *gate, tg_tensor *const *results, size_t count) {
    tg_scope scope = tg_scope_begin();
    if (tg_step_failure() == TG_OK && tg_usable("submit_step", gate) && tg_rank(gate) != 0)
        tg_raise(TG_ERROR_SHAPE, "submit_step: the gate's shape is %s, not []",
                 TG_SHAPE_TEXT(gate));
    if (tg_error() == TG_OK) gate_changes(gate);
    tg_step_prepare_to_end();
    if (tg_error() == TG_OK) tg_realize_unchecked(results, count);
    (tg_error() == TG_OK ? tg_step_keep : tg_step_undo)();
    return tg_scope_pass(scope);
}
