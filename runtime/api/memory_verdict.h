/* Whether work fits in memory and, if not, which limits it would fit in. Every refusal for memory
 * comes from here, whether the work is about to run or is only being planned or simulated. */
#ifndef TG_RUNTIME_API_MEMORY_VERDICT_H
#define TG_RUNTIME_API_MEMORY_VERDICT_H

#include "runtime/ir/plan.h"

/* Plans a graph for another machine than this one. The caller gets the plan's reference, or NULL
 * after an error has been raised. tg_init hands it in, as it does the tg_plan_source. */
typedef tg_plan *(*tg_trial_planner)(const tg_graph *graph, const tg_machine *machine);
void tg_set_trial_planner(tg_trial_planner planner);
tg_plan *tg_plan_for_trial(const tg_graph *graph, const tg_machine *machine);

enum { TG_MOST_GRAPHS_OF_JOB = 3 };

/* Graphs that run one after another, with their plans for this machine. */
typedef struct {
    int count;
    const tg_graph *graphs[TG_MOST_GRAPHS_OF_JOB];
    const tg_plan *plans[TG_MOST_GRAPHS_OF_JOB];
    bool is_saved; /* the host also needs room to save their weights and optimizer state */
} tg_planned_work;

/* Zeros for a memory that is large enough. */
typedef struct {
    int64_t needed, limit;
} tg_shortage;

typedef struct {
    tg_shortage gpu, host;
    tg_shortage address_space; /* of this rank alone, so the other ranks' verdicts may differ */
    bool counts_saves;
} tg_memory_verdict;

/* Each of these raises the verdict's `needed` to what it asks for, if the machine has less. */
void tg_demand_for_plan(const tg_plan *plan, const tg_machine *machine, tg_memory_verdict *verdict);
void tg_demand_host(const tg_machine *machine, int rank, int64_t bytes, tg_memory_verdict *verdict);
void tg_demand_address_space(const tg_plan *plan, tg_memory_verdict *verdict);

/* What some work would lack on a machine with other limits. Nothing, after raising an error. */
typedef tg_memory_verdict (*tg_memory_trial)(const void *work, const tg_machine *machine);

/* `found` is what the work lacks on this machine. It is tried under larger limits, until it fits.
 * So the result's `needed` is a limit that works, and not merely the peak of a plan that was made
 * for a smaller one. */
tg_memory_verdict tg_find_limits(tg_memory_verdict found, tg_memory_trial try_machine,
                                 const void *work);

/* The verdict on graphs that have been planned. The graph lock is held. */
tg_memory_verdict tg_judge_memory(const tg_planned_work *work);

static inline bool tg_fits(const tg_memory_verdict *verdict) {
    return !verdict->gpu.needed && !verdict->host.needed && !verdict->address_space.needed;
}

/* Raises TG_ERROR_MEMORY, with the sizes, unless the work fits. */
tg_status tg_raise_unless_fits(const tg_memory_verdict *verdict);

/* All that the fullest host holds for the work, saves included. */
tg_memory_use tg_host_use_of(const tg_planned_work *work);

#endif
