#include "runtime/api/memory_verdict.h"

#include "runtime/platform/address_space.h"
#include "runtime/platform/this_machine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/ranks.h>

#define MIB 0x1p20

/* A plan takes more of a larger memory, for longer tasks and for the allocator, so a limit of just
 * the last peak may be too small again. From the second trial on the limit is therefore raised by
 * this share more, which doubles with each trial. */
#define FIRST_MARGIN 0.01
enum { MOST_TRIALS = 12 };

static tg_trial_planner trial_planner;

void tg_set_trial_planner(tg_trial_planner planner) {
    trial_planner = planner;
}

tg_plan *tg_plan_for_trial(const tg_graph *graph, const tg_machine *machine) {
    return trial_planner(graph, machine);
}

static void demand(tg_shortage *shortage, int64_t bytes, int64_t limit) {
    if (bytes > limit && bytes > shortage->needed) *shortage = (tg_shortage){bytes, limit};
}

/* Cores have all of their own host's memory, whereas `host_memory` is the least of any rank. */
void tg_demand_host(const tg_machine *machine, int rank, int64_t bytes,
                    tg_memory_verdict *verdict) {
    for (const tg_device *d = machine->devices; d < machine->devices + machine->device_count; d++)
        if (d->rank == rank)
            demand(&verdict->host, bytes,
                   d->kind == TG_DEVICE_CPU ? d->memory : machine->host_memory);
}

void tg_demand_for_plan(const tg_plan *plan, const tg_machine *machine,
                        tg_memory_verdict *verdict) {
    for (int d = 0; d < machine->device_count; d++)
        demand(machine->devices[d].kind == TG_DEVICE_CPU ? &verdict->host : &verdict->gpu,
               tg_demand_on(plan, machine, d), machine->devices[d].memory);
    demand(&verdict->host, plan->offloaded_bytes, machine->host_memory);
}

static void add_demands(const tg_plan *plan, const tg_machine *machine,
                        tg_memory_verdict *verdict) {
    tg_demand_for_plan(plan, machine, verdict);
    int ranks = tg_ranks_of_machine(machine);
    for (int rank = 0; rank < ranks && verdict->counts_saves; rank++)
        tg_demand_host(machine, rank, tg_total_bytes(&plan->outline.hosts[rank]), verdict);
}

/* Files that are mapped take address space from tensors. Plans are made to leave a tenth of what
 * remains to the program itself, but only a twentieth is demanded here. So a few small files that
 * were mapped after a plan was made do not get it refused. */
void tg_demand_address_space(const tg_plan *plan, tg_memory_verdict *verdict) {
    const tg_machine *machine = tg_this_machine();
    for (int d = 0; d < machine->device_count; d++) {
        if (machine->devices[d].kind != TG_DEVICE_CPU || machine->devices[d].rank != tg_this_rank())
            continue;
        int64_t left = tg_address_space_left();
        demand(&verdict->address_space, plan->peak_bytes[d], left - left / 20);
    }
}

/* Rounds up to the tenths of a MiB that the message shows, so that the limit which was tried is the
 * very one that a user types in. */
static int64_t as_typed(double bytes) {
    return (int64_t)(ceil(fmin(bytes, 0x1p61) / MIB * 10) / 10 * MIB);
}

static void raise_limit(tg_shortage *named, tg_shortage found, double margin) {
    if (found.needed == 0) return;
    if (named->needed == 0) named->limit = found.limit;
    named->needed = as_typed((double)found.needed * (1 + margin));
}

/* The caller frees its devices, which are NULL after raising an error. */
static tg_machine machine_with_limits(const tg_memory_verdict *verdict) {
    tg_machine machine = *tg_this_machine();
    size_t bytes = (size_t)machine.device_count * sizeof *machine.devices;
    machine.devices = malloc(bytes);
    if (!machine.devices) {
        tg_raise_out_of_memory();
        return machine;
    }
    memcpy(machine.devices, tg_this_machine()->devices, bytes);
    machine.host_memory = tg_max64(machine.host_memory, verdict->host.needed);
    for (tg_device *d = machine.devices; d < machine.devices + machine.device_count; d++)
        d->memory =
            tg_max64(d->memory, (d->kind == TG_DEVICE_CPU ? verdict->host : verdict->gpu).needed);
    return machine;
}

tg_memory_verdict tg_find_limits(tg_memory_verdict found, tg_memory_trial try_machine,
                                 const void *work) {
    tg_memory_verdict verdict = {.address_space = found.address_space,
                                 .counts_saves = found.counts_saves};
    for (int trial = 0; (found.gpu.needed || found.host.needed) && trial < MOST_TRIALS; trial++) {
        double margin = trial == 0 ? 0 : ldexp(FIRST_MARGIN, trial - 1);
        raise_limit(&verdict.gpu, found.gpu, margin);
        raise_limit(&verdict.host, found.host, margin);
        tg_machine machine = machine_with_limits(&verdict);
        if (!machine.devices) break;
        found = try_machine(work, &machine);
        free(machine.devices);
    }
    return verdict;
}

static tg_memory_verdict plan_again(const void *context, const tg_machine *machine) {
    const tg_planned_work *work = context;
    tg_memory_verdict found = {.counts_saves = work->is_saved};
    for (int g = 0; g < work->count && trial_planner; g++) {
        tg_plan *plan = trial_planner(work->graphs[g], machine);
        if (!plan) return (tg_memory_verdict){0};
        add_demands(plan, machine, &found);
        tg_plan_unref(plan);
    }
    return found;
}

tg_memory_verdict tg_judge_memory(const tg_planned_work *work) {
    tg_memory_verdict found = {.counts_saves = work->is_saved};
    for (int g = 0; g < work->count; g++) {
        add_demands(work->plans[g], tg_this_machine(), &found);
        tg_demand_address_space(work->plans[g], &found);
    }
    return tg_find_limits(found, plan_again, work);
}

typedef struct {
    char text[160];
} clause;

static clause describe(const char *before, tg_shortage shortage, const char *where) {
    clause words = {""};
    /* Whole numbers are printed, since a program's locale may write fractions with a comma, which
     * no flag takes. The limit is rounded down, so that it never looks large enough. */
    long long needed = llround((double)shortage.needed / MIB * 10);
    long long limit = (long long)((double)(shortage.limit + 1) / MIB * 10);
    if (shortage.needed > 0)
        snprintf(words.text, sizeof words.text,
                 "%s%lld.%lld MiB on %s, where the limit is %lld.%lld MiB", before, needed / 10,
                 needed % 10, where, limit / 10, limit % 10);
    return words;
}

tg_status tg_raise_unless_fits(const tg_memory_verdict *verdict) {
    if (tg_fits(verdict)) return TG_OK;
    bool lacks_gpu = verdict->gpu.needed > 0, lacks_host = verdict->host.needed > 0;
    clause host = lacks_gpu || lacks_host
                      ? describe(lacks_gpu ? ", and " : "", verdict->host, "the host")
                      : describe("", verdict->address_space,
                                 "the host beside the mapped files, under ulimit -v");
    return tg_raise(TG_ERROR_MEMORY, "not enough memory: the smallest plan found needs %s%s%s",
                    describe("", verdict->gpu, "a GPU").text, host.text,
                    lacks_host && verdict->counts_saves ? "; that includes saving" : "");
}

tg_memory_use tg_host_use_of(const tg_planned_work *work) {
    const tg_machine *machine = tg_this_machine();
    tg_memory_use most = {0};
    for (int g = 0; g < work->count; g++) {
        for (int d = 0; d < machine->device_count; d++) {
            tg_memory_use use = work->plans[g]->outline.hosts[machine->devices[d].rank];
            /* The planner counts a tile once for each GPU that offloads it. */
            use.bytes[TG_MEMORY_SPARE] +=
                tg_max64(work->plans[g]->offloaded_bytes - tg_total_bytes(&use), 0);
            if (tg_total_bytes(&use) >= tg_total_bytes(&most)) most = use;
        }
    }
    return most;
}
