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
    const variable ours[] = {
        {"STARPU_PERF_MODEL_DIR", folder},
        {"STARPU_SILENT", silence ? silence : "1"},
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
