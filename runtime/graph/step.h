/* The training step that a thread is recording, and the changes that it has made so far.
 *
 * Recording an assignment or a random draw changes the program's state at once, long before anyone
 * knows whether the step will run. So a step notes what each change replaced. It puts that back if
 * it is refused, and has its tasks choose between the old and the new if it may yet be skipped.
 *
 * A step begins with a tape's reset, or else with the first op that a tape notes. Its forward part
 * ends with the first backward pass, and the step itself when its updates are submitted. */
#ifndef TG_RUNTIME_GRAPH_STEP_H
#define TG_RUNTIME_GRAPH_STEP_H

#include "runtime/graph/thread.h"

#include <tilegrad/random.h>

/* Keeps the changes of the step before, and begins another in the innermost scope. */
void tg_step_begin(void);

/* For a prepared plan's work: a step that the next realize ends, unless one is under way. */
void tg_step_begin_with_updates(void);

/* These begin a step if there is none. */
void tg_step_note_forward(void);
void tg_step_note_backward(void);

/* To be called before the change, which must not be made if they raise an error and return false.
 */
bool tg_step_note_assignment(tg_tensor *target);
bool tg_step_note_draw_locked(tg_generator_state *generator);

/* The generator has been set or freed, so no step may put its counter back. */
void tg_step_forget_generator_locked(const tg_generator_state *generator);

/* Around a realize, which may come in the middle of a step, as when the loss is read. After one
 * that failed, the second tells whether it undid a step and left the older updates pending. */
void tg_step_before_realize(void);
bool tg_step_after_realize(tg_status status);

/* A step whose own scope ends with an error is undone. */
void tg_step_note_failed_scope(uint64_t id);

/* Raises again the error of a realize that undid the step, or one that came up in the step and has
 * not been cleared. Not every error reaches the loss: a tape that fails to note an op, for one,
 * would give wrong gradients. */
tg_status tg_step_failure(void);

/* Calls `gate` for each tensor from before the step that has been given a computed value, unless
 * the op that computed it is guarded already. */
void tg_step_gate_changes(void (*gate)(tg_tensor *target, tg_tensor *old, void *context),
                          void *context);

/* The next realize submits the rest of the step, and so may overwrite the old values. */
void tg_step_prepare_to_end(void);

/* These end the step, if there is one. */
void tg_step_keep(void);
void tg_step_undo(void);

/* For a thread that ends or shuts down. */
void tg_step_free(void);

#endif
