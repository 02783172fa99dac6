/* The outcome of a replay: whether it went well, which each value that it wrote needs to know.
 * Tasks run long after the call that submitted them has returned, so their failures are kept here
 * until a value is read. There are two kinds:
 *
 * - A breakdown is a kernel that could not run. It spoils every result of its replay.
 * - A fault is a bad value in the data, such as a label out of range. It spoils only the exposed
 *   results: those computed from a node that can report faults, with no guarded node in between. A
 *   guarded node, such as an optimizer's update, keeps its old value when its inputs are bad.
 *
 * Either passes on to later replays that read a spoiled value. The graph lock is held, except where
 * a function says otherwise. */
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

    /* These hold until the replay is over. `report` is where its kernels report faults, with an
     * entry for each memory node. `causes` are the unfinished replays whose results it reads. */
    const tg_plan *plan;
    tg_fault *report;
    int cause_count;
    struct tg_outcome *causes[TG_MAX_REPLAYS_IN_FLIGHT];
    bool is_exposed_to[TG_MAX_REPLAYS_IN_FLIGHT];

    /* These are set if the replay is a training step; see runtime/exec/unchecked.h. */
    const void *submitter;
    bool was_reported;
    struct tg_outcome *next_unchecked;
} tg_outcome;

/* From any thread: notes a lasting failure. The runtime cannot go on, for lack of memory or because
 * a GPU has failed. Until it is started again, every task and read fails with the first such
 * message. */
void tg_fail_for_good(tg_status status, const char *message);
const tg_failure *tg_lasting_failure(void); /* NULL while there is none */
void tg_forget_lasting_failure(void);

/* NULL after raising an error. */
tg_outcome *tg_outcome_new(int64_t replay, const tg_plan *plan, tg_fault *report);
void tg_outcome_unref(tg_outcome *outcome);

/* From any thread: a kernel could not run. The first message stays. */
void tg_outcome_fail(tg_outcome *outcome, tg_status status, const char *message);

/* Notes that the replay reads a value that the replay of `cause` wrote, and so shares its failures.
 * `cause` is NULL for data from the host. */
void tg_outcome_inherit(tg_outcome *outcome, tg_outcome *cause, bool is_exposed);

/* Called once the replay and all earlier ones are over. Takes their failures for good, and lets go
 * of the plan and of the causes. */
void tg_outcome_finish(tg_outcome *outcome);

/* For a value that has been written: raises the error that spoils it, if there is one. */
tg_status tg_outcome_check(tg_outcome *outcome, bool is_exposed);

#endif
