/* The training step that a thread is recording, and the changes that it has made so far.
 *
 * Recording an assignment or a random draw changes the program's state at once, long before anyone
 * knows whether the step will run. So a step notes what each change replaced. If the step is
 * refused, as when its plan does not fit in memory, it is undone by putting that back. If its tasks
 * may still find a reason to skip it, as when the loss is not finite, each change goes through a
 * gate: an op that chooses between the old value and the new.
 *
 * A step begins with a tape's reset, or else with the first op that a tape notes. Its forward part
 * ends with the first backward pass, and the step itself when its updates are submitted. */
#ifndef TG_RUNTIME_GRAPH_STEP_H
#define TG_RUNTIME_GRAPH_STEP_H

#include "runtime/graph/thread.h"

#include <tilegrad/random.h>

/* Keeps the changes of the step before, and begins another in the innermost scope. */
void tg_step_begin(void);

/* For the execution of a prepared plan: begins a step that the next realize ends, unless a step is
 * under way. */
void tg_step_begin_with_updates(void);

/* Note that a tape has recorded an op, or that a backward pass or an update has begun. Each begins
 * a step if there is none. */
void tg_step_note_forward(void);
void tg_step_note_backward(void);

/* Each is called before its change is made. If it raises an error and returns false, the change
 * must not be made. */
bool tg_step_note_assignment(tg_tensor *target);
bool tg_step_note_draw_locked(tg_generator_state *generator);

/* The generator has been set or freed, so no step may put its counter back. */
void tg_step_forget_generator_locked(const tg_generator_state *generator);

/* Called around every realize, which may come in the middle of a step, as when the loss is read.
 * The plan must then keep the old values, so that the step can still be undone. The second returns
 * true if the realize failed and the step was undone. Updates from before the step are then still
 * pending. */
void tg_step_before_realize(void);
bool tg_step_after_realize(tg_status status);

/* A step whose own scope ends with an error is undone. */
void tg_step_note_failed_scope(uint64_t id);

/* Raises again the error of a realize that undid the step, or one that came up in the step and has
 * not been cleared. Not every error reaches the loss: a tape that fails to note an op, for one,
 * would give wrong gradients. */
tg_status tg_step_failure(void);

/* Calls `gate` for each tensor from before the step that has been given a computed value, unless
 * the op that computed it is guarded already. `except` is passed over, so that nothing names its
 * old value, and it can be updated in place. */
void tg_step_gate_changes(const tg_tensor *except,
                          void (*gate)(tg_tensor *target, tg_tensor *old, void *context),
                          void *context);

/* The next realize submits the rest of the step, and so may overwrite the old values. */
void tg_step_prepare_to_end(void);

/* These end the step, if there is one, and keep or undo its changes. */
void tg_step_keep(void);
void tg_step_undo(void);

/* For a thread that ends or shuts down. */
void tg_step_free(void);

#endif
