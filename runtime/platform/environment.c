/* Starts StarPU with some environment variables set or hidden. docs/starpu.md lists them. */
#include "runtime/platform/environment.h"

#include "runtime/base/shape.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    const char *value; /* NULL to unset it */
} variable;

#define MODEL_FOLDER "STARPU_PERF_MODEL_DIR"

static const variable fixed[] = {
    /* We give StarPU each worker's core. Its own reading of the process's affinity mask fails
     * if the cores in the mask are not consecutive. */
    {"STARPU_WORKERS_GETBIND", "0"},
    /* These would replace our policy, or skip our kernels. */
    {"STARPU_SCHED", NULL},
    {"STARPU_DISABLE_KERNELS", NULL},
    /* These change the workers or the memory nodes. */
    {"STARPU_MAIN_THREAD_BIND", NULL},
    {"STARPU_WORKERS_CUDAID", NULL},
    {"STARPU_NWORKER_PER_CUDA", NULL},
    {"STARPU_CUDA_THREAD_PER_DEV", NULL},
    {"STARPU_USE_NUMA", NULL},
    {"STARPU_DISK_SWAP", NULL},
    /* With these, StarPU would not accept the files of buses.h, and would reset every GPU to
     * measure the links itself. */
    {"STARPU_HOSTNAME", NULL},
    {"STARPU_MPI_HOSTNAMES", NULL},
    {"STARPU_HWLOC_INPUT", NULL},
};

bool tg_overrules_variable(const char *name) {
    /* All but the first lose to the fields of starpu_conf. */
    static const char *const others[] = {
        MODEL_FOLDER,          "STARPU_NCPU",          "STARPU_NCPUS",        "STARPU_NCUDA",
        "STARPU_RESERVE_NCPU", "STARPU_BUS_CALIBRATE", "STARPU_CATCH_SIGNALS"};
    for (int v = 0; v < TG_COUNT_OF(fixed); v++)
        if (strcmp(name, fixed[v].name) == 0) return true;
    for (int v = 0; v < TG_COUNT_OF(others); v++)
        if (strcmp(name, others[v]) == 0) return true;
    return false;
}

static bool set(const char *name, const char *value) {
    return (value ? setenv(name, value, 1) : unsetenv(name)) == 0;
}

int tg_start_starpu(struct starpu_conf *conf, const char *folder) {
    /* starpu_conf_init has already filled these three from the environment. A policy's name, if one
     * were left, would be preferred to the policy in conf->sched_policy. */
    conf->sched_policy_name = NULL;
    conf->reserve_ncpus = 0;
    conf->bus_calibrate = 0;
    conf->precedence_over_environment_variables = 1;

    const char *silence = getenv("STARPU_SILENT");
    variable ours[2 + TG_COUNT_OF(fixed)] = {{MODEL_FOLDER, folder},
                                             {"STARPU_SILENT", silence ? silence : "1"}};
    memcpy(ours + 2, fixed, sizeof fixed);
    char *saved[TG_COUNT_OF(ours)];
    int count = 0;
    for (; count < TG_COUNT_OF(ours); count++) {
        const char *value = getenv(ours[count].name);
        saved[count] = value ? strdup(value) : NULL;
        if ((saved[count] || !value) && set(ours[count].name, ours[count].value)) continue;
        free(saved[count]);
        break;
    }
    int result = count == TG_COUNT_OF(ours) ? starpu_init(conf) : -ENOMEM;
    while (count-- > 0) {
        set(ours[count].name, saved[count]);
        free(saved[count]);
    }
    return result;
}
