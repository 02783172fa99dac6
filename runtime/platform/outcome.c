#include "runtime/platform/outcome.h"

#include "runtime/platform/wait.h"

#include <stdio.h>
#include <stdlib.h>

tg_outcome *tg_outcome_new(int64_t replay, const tg_plan *plan, tg_fault *report) {
    tg_outcome *outcome = calloc(1, sizeof *outcome);
    if (!outcome) {
        tg_raise_out_of_memory();
        return NULL;
    }
    outcome->references = 1;
    outcome->replay = replay;
    outcome->plan = plan;
    outcome->report = report;
    for (int node = 0; node < STARPU_MAXNODES; node++) report[node] = (tg_fault){0};
    return outcome;
}

void tg_outcome_unref(tg_outcome *outcome) {
    if (outcome && --outcome->references == 0) free(outcome);
}

static void set_failure(tg_failure *failure, int64_t origin, tg_status status,
                        const char *message) {
    /* If another thread came first, the caller must still not go on before the failure shows. A
     * worker would run its kernels on memory that it never got. */
    if (atomic_flag_test_and_set(&failure->is_claimed)) {
        while (failure->status == TG_OK) tg_yield();
        return;
    }
    failure->origin = origin;
    snprintf(failure->message, sizeof failure->message, "%s", message);
    failure->status = status;
}

static tg_failure lasting;

void tg_fail_for_good(tg_status status, const char *message) {
    set_failure(&lasting, 0, status, message);
}

const tg_failure *tg_lasting_failure(void) {
    return lasting.status == TG_OK ? NULL : &lasting;
}

void tg_forget_lasting_failure(void) {
    lasting.status = TG_OK;
    atomic_flag_clear(&lasting.is_claimed);
}

void tg_outcome_fail(tg_outcome *outcome, tg_status status, const char *message) {
    set_failure(&outcome->breakdown, outcome->replay, status, message);
}

static void pass_on(tg_failure *to, const tg_failure *from) {
    if (from->status != TG_OK) set_failure(to, from->origin, from->status, from->message);
}

static void take_failures(tg_outcome *outcome, const tg_outcome *cause, bool is_exposed) {
    pass_on(&outcome->breakdown, &cause->breakdown);
    if (is_exposed) pass_on(&outcome->fault, &cause->fault);
}

void tg_outcome_inherit(tg_outcome *outcome, tg_outcome *cause, bool is_exposed) {
    if (!cause) return;
    if (!cause->plan) {
        take_failures(outcome, cause, is_exposed);
        return;
    }
    int c = 0;
    while (c < outcome->cause_count && outcome->causes[c] != cause) c++;
    if (c == outcome->cause_count) {
        outcome->causes[outcome->cause_count++] = cause;
        cause->references++;
    }
    outcome->is_exposed_to[c] |= is_exposed;
}

static const tg_fault *first_report(const tg_outcome *outcome) {
    for (int node = 0; outcome->plan && node < STARPU_MAXNODES; node++)
        if (__atomic_load_n(&outcome->report[node].ready, __ATOMIC_ACQUIRE))
            return &outcome->report[node];
    return NULL;
}

/* Takes in the failures that the causes and the kernels have reported so far. The recursion is no
 * deeper than the count of replays in flight. */
static void catch_up(tg_outcome *outcome) {
    for (int c = 0; c < outcome->cause_count; c++) {
        catch_up(outcome->causes[c]);
        take_failures(outcome, outcome->causes[c], outcome->is_exposed_to[c]);
    }
    const tg_fault *report = first_report(outcome);
    if (!report) return;
    const tg_plan_call *call = &outcome->plan->calls[report->call];
    tg_view operands[TG_MAX_INPUTS + TG_MAX_OUTPUTS];
    for (int k = 0; k < call->input_count + call->output_count; k++)
        operands[k] = call->operands[k].view;
    char message[sizeof outcome->fault.message];
    call->op->explain_fault(operands, report, message, sizeof message);
    set_failure(&outcome->fault, outcome->replay, TG_ERROR_DATA, message);
}

void tg_outcome_finish(tg_outcome *outcome) {
    catch_up(outcome);
    while (outcome->cause_count) tg_outcome_unref(outcome->causes[--outcome->cause_count]);
    outcome->plan = NULL;
    outcome->report = NULL;
}

tg_status tg_outcome_check(tg_outcome *outcome, bool is_exposed) {
    if (!outcome) return TG_OK;
    catch_up(outcome);
    const tg_failure *failure =
        outcome->breakdown.status == TG_OK && is_exposed ? &outcome->fault : &outcome->breakdown;
    return tg_raise(failure->status, "%s", failure->message);
}
