/* The training steps that nobody has checked for failures yet. A failure in a task shows only in
 * the values that it spoils, so a loop that reads nothing would otherwise never learn that its
 * steps fail.
 *
 * A step is checked a fixed number of replays later, when it is certain to be over. That adds no
 * wait and does not depend on timing, so every rank hears of a failure in the same call, every time
 * that the program is run. */
#ifndef TG_RUNTIME_EXEC_UNCHECKED_H
#define TG_RUNTIME_EXEC_UNCHECKED_H

#include "runtime/platform/outcome.h"

/* The calling thread has submitted a step as replay `number`. Needs the graph lock. */
void tg_add_unchecked_locked(tg_outcome *outcome, int64_t number);

/* The calling thread begins another step, of whose failures it has been told nothing yet. */
void tg_expect_new_failures(void);

/* Notes that a read of a value with this outcome, which may be NULL, has failed. The program then
 * knows of the failure, and no check raises it again. */
void tg_note_failure_was_read(tg_outcome *outcome);

/* Waits for the steps of all threads, and raises the first failure that the program has not been
 * told of. All ranks must call it together. */
tg_status tg_check_all_steps(void);

/* For a shutdown. Needs the graph lock. */
void tg_drop_unchecked_locked(void);

#endif
