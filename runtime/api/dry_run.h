/* A dry run is one call of a rehearsed job (tilegrad/rehearsal.h), under one set of limits. Where
 * the library would submit a plan, or fill, read or save tiles, a thread in a dry run makes the
 * calls below instead. They keep a ledger of the tiles, and note what each memory would hold. */
#ifndef TG_RUNTIME_API_DRY_RUN_H
#define TG_RUNTIME_API_DRY_RUN_H

#include "runtime/api/memory_verdict.h"
#include "runtime/graph/capture.h"
#include "runtime/graph/thread.h"
#include "runtime/memory/ledger.h"

typedef struct {
    tg_plan *plan;
    size_t size;
    void *graph;
} tg_trial_plan;

typedef struct tg_dry_run {
    const tg_machine *machine;
    /* The cache of plans is for this machine's own limits. A dry run under others keeps its own. */
    TG_ARRAY(tg_trial_plan) trial_plans;
    /* A GPU's memory has the number of its device, and the ranks' hosts follow the devices. */
    tg_ledger ledger;
    int64_t *workspaces; /* of each rank's cores */
    int next_loader;     /* the rank whose turn it is to fill a piece */

    tg_memory_verdict lacking;
    int64_t host_peak;              /* of the fullest rank */
    int64_t gpu_peaks[TG_MAX_GPUS]; /* of this rank, if nothing were evicted */
} tg_dry_run;

/* The dry run that this thread is in, or NULL. */
static inline tg_dry_run *tg_current_dry_run(void) {
    return tg_this_thread()->dry_run;
}

/* False after raising an error. The run must be freed either way. */
bool tg_dry_run_start(tg_dry_run *run, const tg_machine *machine);
void tg_dry_run_free(tg_dry_run *run);

/* Plans the graph, and stores its results. The plan is valid until the next is made; NULL after
 * raising an error. The graph lock is held. */
const tg_plan *tg_dry_submit_locked(tg_dry_run *run, const tg_capture *capture);

/* Stores a value whose data would come from the program: on every rank or, if `is_divided`, each
 * tile on one. False after raising an error. */
bool tg_dry_store(tg_dry_run *run, tg_value *value, const tg_tiling *tiling, bool is_divided);

/* Brings a value to every host, to be copied into an array of so many bytes. */
tg_status tg_dry_read(tg_dry_run *run, const tg_value *value, int64_t bytes);

/* Brings each of a value's tiles to the host that would save it. The graph lock is held. False
 * after raising an error. */
bool tg_dry_save_locked(tg_dry_run *run, const tg_value *value);

#endif
