/* How a tensor is cut depends on the plan that made it, and so on the limits. Larger limits are
 * therefore tried by calling the job again, and not by planning the same graphs again. */
#include "runtime/api/rehearsal.h"

#include "runtime/api/dry_run.h"
#include "runtime/api/realize.h"
#include "runtime/graph/step.h"
#include "runtime/memory/gpu_memory.h"
#include "runtime/platform/this_machine.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    tg_rehearsed_job job;
    void *context;
} call;

/* The thread's pending updates are real work, which the job's first realize would take in. So they
 * are set aside meanwhile. */
static tg_rehearsal run_dry(const call *self, const tg_machine *machine) {
    tg_thread *thread = tg_this_thread();
    tg_dry_run run;
    tg_step_keep();
    tg_pending_list real = thread->pending;
    thread->pending = (tg_pending_list){0};
    thread->dry_run = &run;
    thread->first_dry_node = tg_nodes_made();

    tg_scope scope = tg_scope_begin();
    if (tg_dry_run_start(&run, machine))
        tg_raise(self->job(self->context), "rehearse: the job failed");
    tg_step_keep();
    tg_drop_pending_after(0);
    tg_scope_pass(scope);

    free(thread->pending.items);
    thread->pending = real;
    thread->dry_run = NULL;
    tg_dry_run_free(&run);
    if (tg_error() != TG_OK) run.lacking = (tg_memory_verdict){.counts_saves = false};
    tg_rehearsal found = {.verdict = run.lacking, .host_peak = run.host_peak};
    memcpy(found.gpu_peaks, run.gpu_peaks, sizeof found.gpu_peaks);
    return found;
}

static tg_memory_verdict try_machine(const void *self, const tg_machine *machine) {
    return run_dry(self, machine).verdict;
}

tg_rehearsal *tg_rehearse(tg_rehearsed_job job, void *context) {
    tg_scope scope = tg_scope_begin();
    tg_rehearsal *rehearsal = malloc(sizeof *rehearsal);
    if (!rehearsal) tg_raise_out_of_memory();
    if (!job) tg_raise(TG_ERROR_ARGUMENT, "rehearse: the job is NULL");
    if (tg_is_rehearsing() || tg_this_thread()->preparation)
        tg_raise(TG_ERROR_STATE, "rehearse: this thread is already rehearsing or preparing a plan");
    if (rehearsal && tg_error() == TG_OK && tg_require_started("rehearse")) {
        call self = {job, context};
        *rehearsal = run_dry(&self, tg_this_machine());
        rehearsal->verdict = tg_find_limits(rehearsal->verdict, try_machine, &self);
    }
    if (tg_scope_pass(scope) == TG_OK) return rehearsal;
    free(rehearsal);
    return NULL;
}

void tg_rehearsal_free(tg_rehearsal *rehearsal) {
    free(rehearsal);
}

tg_status tg_rehearsal_check_memory(const tg_rehearsal *rehearsal) {
    if (!rehearsal)
        return tg_raise(TG_ERROR_ARGUMENT, "rehearsal_check_memory: the rehearsal is NULL");
    if (tg_fits(&rehearsal->verdict)) tg_gpu_memory_expect(rehearsal->gpu_peaks);
    return tg_raise_unless_fits(&rehearsal->verdict);
}

bool tg_is_rehearsing(void) {
    return tg_current_dry_run() != NULL;
}
