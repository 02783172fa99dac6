/* Whether a replay went well, as the values that it wrote need to know.
 *
 * A kernel that cannot run spoils every result of its replay. A fault, which is a bad value in the
 * data, spoils only the exposed results: those computed from the node that found it. Either passes
 * on to later replays that read a spoiled value. The graph lock is held, except in tg_outcome_fail.
 */
#ifndef TG_RUNTIME_PLATFORM_OUTCOME_H
#define TG_RUNTIME_PLATFORM_OUTCOME_H

#include "runtime/ir/plan.h"

#include <stdatomic.h>

/* How far the submitting thread may be ahead of the workers. */
#define TG_MAX_REPLAYS_IN_FLIGHT 3

typedef struct {
    atomic_flag is_claimed;
    _Atomic tg_status status; /* set after the message */
    int64_t origin;           /* the replay in which it arose */
    char message[256];
} tg_failure;

typedef struct tg_outcome {
    int references;
    int64_t replay;
    tg_failure breakdown;
    tg_failure fault;

    /* Until the replay is over: where its kernels report, and the unfinished replays that it read
     * from.
     */
    const tg_plan *plan;
    tg_fault *report;
    int cause_count;
    struct tg_outcome *causes[TG_MAX_REPLAYS_IN_FLIGHT];
    bool is_exposed_to[TG_MAX_REPLAYS_IN_FLIGHT];

    /* If the replay is a training step; see runtime/exec/unchecked.h. */
    const void *submitter;
    bool was_reported;
    struct tg_outcome *next_unchecked;
} tg_outcome;

/* From any thread: the runtime cannot go on, for lack of memory or because a GPU has failed. Until
 * it is started again, every task and read fails with the first such message. */
void tg_fail_for_good(tg_status status, const char *message);
const tg_failure *tg_lasting_failure(void); /* NULL while there is none */
void tg_forget_lasting_failure(void);

/* NULL after raising an error. */
tg_outcome *tg_outcome_new(int64_t replay, const tg_plan *plan, tg_fault *report);
void tg_outcome_unref(tg_outcome *outcome);

/* From any thread: a kernel could not run. The first message stays. */
void tg_outcome_fail(tg_outcome *outcome, tg_status status, const char *message);

/* The replay reads a value that `cause` covers. */
void tg_outcome_inherit(tg_outcome *outcome, tg_outcome *cause, bool is_exposed);

/* The replay and all earlier ones are over. */
void tg_outcome_finish(tg_outcome *outcome);

/* For a value that has been written: raises the error that spoils it, if there is one. */
tg_status tg_outcome_check(tg_outcome *outcome, bool is_exposed);

#endif
