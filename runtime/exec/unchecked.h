/* The training steps that nobody has checked yet. A loop that reads nothing would otherwise never
 * learn that its steps fail, since a failure in a task shows only in the values that it spoils.
 *
 * A step is checked a fixed number of runs later, when it is certain to be over. That adds no wait,
 * and so every rank, in every replay of the program, hears of a failure in the same call. */
#ifndef TG_RUNTIME_EXEC_UNCHECKED_H
#define TG_RUNTIME_EXEC_UNCHECKED_H

#include "runtime/platform/outcome.h"

/* The calling thread has submitted a step as replay `number`. Needs the graph lock. */
void tg_add_unchecked_locked(tg_outcome *outcome, int64_t number);

/* The calling thread begins another step, of whose failures it has been told nothing yet. */
void tg_expect_new_failures(void);

/* A read of a value of this outcome, which may be NULL, has failed. So the program knows. */
void tg_note_failure_was_read(tg_outcome *outcome);

/* Waits for the steps of all threads, and raises the first failure that is news. Collective. */
tg_status tg_check_all_steps(void);

/* For a shutdown. Needs the graph lock. */
void tg_drop_unchecked_locked(void);

#endif
