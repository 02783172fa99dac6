#include "runtime/exec/unchecked.h"

#include "runtime/exec/ranks/consistency.h"
#include "runtime/exec/replay.h"
#include "runtime/graph/thread.h"

#include <tilegrad/runtime.h>

/* Oldest first, and guarded by the graph lock. */
static tg_outcome *unchecked;

/* Set if reading a value of the current step, such as its loss, has failed. The step's update will
 * inherit that failure, which must not be raised a second time. */
static _Thread_local bool has_read_failure_in_step;

void tg_add_unchecked_locked(tg_outcome *outcome, int64_t number) {
    tg_outcome **link = &unchecked;
    while (*link) link = &(*link)->next_unchecked;
    *link = outcome;
    outcome->references++;
    outcome->submitter = tg_this_thread();
    outcome->was_reported = has_read_failure_in_step;
    has_read_failure_in_step = false;
    outcome->replay = number;
}

void tg_expect_new_failures(void) {
    has_read_failure_in_step = false;
}

static const tg_failure *failure_of(const tg_outcome *outcome) {
    return outcome->breakdown.status != TG_OK ? &outcome->breakdown : &outcome->fault;
}

void tg_note_failure_was_read(tg_outcome *outcome) {
    if (!outcome) return;
    tg_graph_lock();
    const tg_failure *failure = failure_of(outcome);
    int64_t origin = failure->status != TG_OK ? failure->origin : outcome->replay;
    for (tg_outcome *step = unchecked; step; step = step->next_unchecked)
        step->was_reported |= step == outcome || step->replay == origin;
    has_read_failure_in_step |= !outcome->submitter && outcome->replay == tg_last_replay();
    tg_graph_unlock();
}

static tg_status report(const tg_outcome *step) {
    const tg_failure *failure = failure_of(step);
    return step->was_reported
               ? TG_OK
               : tg_raise(failure->status, "an earlier step failed: %s", failure->message);
}

static tg_status check(bool takes_all) {
    tg_graph_lock();
    int64_t last = takes_all ? 0 : tg_last_certain_replay();
    for (const tg_outcome *step = unchecked; step && takes_all; step = step->next_unchecked)
        last = step->replay;
    if (unchecked) tg_wait_for_replay(last);
    bool has_checked = false;
    tg_status status = TG_OK;
    for (tg_outcome **link = &unchecked; *link && (*link)->replay <= last;) {
        tg_outcome *step = *link;
        if (!takes_all && step->submitter != tg_this_thread()) {
            link = &step->next_unchecked;
            continue;
        }
        if (status == TG_OK) status = report(step);
        has_checked = true;
        *link = step->next_unchecked;
        tg_outcome_unref(step);
    }
    tg_graph_unlock();
    /* Only the rank whose task failed knows of it so far. */
    return has_checked ? tg_check_consistency(TG_TO_SHARE_STATUS, (uint64_t)last, status) : TG_OK;
}

tg_status tg_check_steps(void) {
    return check(false);
}

tg_status tg_check_all_steps(void) {
    return check(true);
}

void tg_drop_unchecked_locked(void) {
    while (unchecked) {
        tg_outcome *step = unchecked;
        unchecked = step->next_unchecked;
        tg_outcome_unref(step);
    }
}
