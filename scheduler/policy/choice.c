/* From the name that the user gave to the policy that StarPU is started with. */
#include "runtime/exec/priority.h"
#include "scheduler/policy/plugin.h"
#include "scheduler/policy/policy.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char names[1024];

static void list_names(void) {
    size_t length = (size_t)snprintf(names, sizeof names, "%s %s", tg_our_policy.policy_name,
                                     tg_pinned_policy.policy_name);
    for (struct starpu_sched_policy **policy = starpu_sched_get_predefined_policies();
         *policy && length < sizeof names; policy++)
        length +=
            (size_t)snprintf(names + length, sizeof names - length, " %s", (*policy)->policy_name);
}

const char *tg_policy_names(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_names);
    return names;
}

static bool is_path(const char *name) {
    const char *extension = strrchr(name, '.');
    return strchr(name, '/') || (extension && strcmp(extension, ".so") == 0);
}

/* We look the name up ourselves, because StarPU would quietly use its default policy for a name
 * that it does not know. */
static const struct starpu_sched_policy *find(const char *name) {
    if (!name || strcmp(name, tg_our_policy.policy_name) == 0) return &tg_our_policy;
    if (strcmp(name, tg_pinned_policy.policy_name) == 0) return &tg_pinned_policy;
    if (is_path(name)) return tg_load_plugin(name);
    for (struct starpu_sched_policy **policy = starpu_sched_get_predefined_policies(); *policy;
         policy++)
        if (strcmp(name, (*policy)->policy_name) == 0) return *policy;
    tg_raise(TG_ERROR_ARGUMENT,
             "there is no scheduler \"%s\"; give the path of a .so file, or one of: %s", name,
             tg_policy_names());
    return NULL;
}

static const struct starpu_sched_policy *found;

/* StarPU notes the policy's range of priorities straight after init_sched, and clips every
 * priority to it from then on. So this is the last moment at which the range can be set. */
static void start_found_policy(unsigned context) {
    if (found->init_sched) found->init_sched(context);
    tg_settle_priority_range(context);
}

/* Moves confine each task to its planned device, which is the opposite of free placement. `pinned`
 * has no use for that freedom, and is let through so that one set of options serves a whole study.
 */
static bool settle_moves(tg_init_options *options) {
    bool are_asked_for = options->planned_moves || tg_plugin_wants_moves();
    if (are_asked_for && options->free_placement && found != &tg_pinned_policy) {
        tg_raise(TG_ERROR_ARGUMENT,
                 "planned moves%s keep each task on its planned device, so they cannot be combined "
                 "with free placement",
                 options->planned_moves ? "" : ", which this scheduler asks for,");
        return false;
    }
    options->planned_moves = are_asked_for || found == &tg_pinned_policy ||
                             (found == &tg_our_policy && !options->free_placement);
    return true;
}

struct starpu_sched_policy *tg_open_policy(tg_init_options *options) {
    static struct starpu_sched_policy wrapped;
    found =
        options->placement && !options->scheduler ? &tg_pinned_policy : find(options->scheduler);
    if (!found || !settle_moves(options)) return NULL;
    if (options->placement && found != &tg_pinned_policy) {
        tg_raise(TG_ERROR_ARGUMENT,
                 "a placement leaves the scheduler %s nothing to decide; name none, or pinned",
                 found->policy_name);
        return NULL;
    }
    /* heteroprio would try to save the statistics that it gathers on our few codelets, and print
     * that it cannot. */
    if (strcmp(found->policy_name, "heteroprio") == 0)
        setenv("STARPU_AUTOHETEROPRIO_FREEZE_GATHERING", "1", 0);
    wrapped = *found;
    wrapped.init_sched = start_found_policy;
    return &wrapped;
}

bool tg_policy_suits(const tg_machine *machine, const tg_init_options *options) {
    bool is_heteroprio = strcmp(found->policy_name, "heteroprio") == 0;
    if (is_heteroprio && options->planned_moves && starpu_cuda_worker_get_count() > 1) {
        tg_raise(TG_ERROR_ARGUMENT, "the scheduler heteroprio cannot keep a task to one GPU, so "
                                    "here it cannot have planned moves");
        return false;
    }
    /* With workers of one kind alone, the modular policies' queues take any to run any task. */
    bool is_gemm = strcmp(found->policy_name, "modular-gemm") == 0;
    bool tells_gpus_apart =
        starpu_cuda_worker_get_count() > 1 &&
        (options->planned_moves || (tg_has_unlike_gpus(machine) && !options->free_placement));
    if (strstr(found->policy_name, "modular-") == found->policy_name && !is_gemm &&
        tells_gpus_apart && starpu_cpu_worker_get_count() == 0) {
        tg_raise(
            TG_ERROR_ARGUMENT,
            "the scheduler %s keeps a task to its own GPUs only beside CPU workers, so here it "
            "needs one",
            found->policy_name);
        return false;
    }
    const char *flaw = NULL;
    if (is_gemm && tg_has_both_kinds(machine))
        flaw = "never runs a GPU's tasks while there are CPU workers";
    if (is_heteroprio && tg_has_unlike_gpus(machine))
        flaw = "cannot keep a task to one model of GPU";
    if (!flaw || options->free_placement) return true;
    tg_raise(TG_ERROR_ARGUMENT, "the scheduler %s %s, so here it needs free placement",
             found->policy_name, flaw);
    return false;
}

void tg_close_policy(void) {
    tg_unload_plugin();
}
