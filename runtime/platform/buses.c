/* Writes StarPU's bus files, in the formats that its src/core/perfmodel/perfmodel_bus.c reads. */
#include "runtime/platform/buses.h"

#include <limits.h>
#include <math.h>
#include <starpu.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int numa_nodes_of(const tg_buses *buses) {
    return buses->numa_nodes < STARPU_MAXNUMANODES ? buses->numa_nodes : STARPU_MAXNUMANODES;
}

/* The count of cores, and then that of each kind of memory. StarPU compares them with the host's.
 */
static void write_config(FILE *file, const tg_buses *buses) {
    fprintf(file, "%d\n", buses->cores);
    for (int kind = STARPU_CPU_RAM; kind < STARPU_NRAM; kind++)
        fprintf(file, "%d\n",
                kind == STARPU_CPU_RAM    ? numa_nodes_of(buses)
                : kind == STARPU_CUDA_RAM ? buses->gpus
                                          : 0);
}

/* For each GPU, the NUMA nodes from nearest to farthest. StarPU would use that to bind the GPU's
 * worker, but we bind the workers ourselves, so any order does. */
static void write_affinity(FILE *file, const tg_buses *buses) {
    fputs("# GPU\tNUMA0\n", file);
    for (int gpu = 0; gpu < buses->gpus; gpu++) {
        fprintf(file, "%d", gpu);
        for (int node = 0; node < numa_nodes_of(buses); node++) fprintf(file, "\t%d", node);
        fputc('\n', file);
    }
}

/* The rows and columns of the matrices are the NUMA nodes, and then the GPUs by CUDA's numbers.
 * Returns the GPU at that place, or NULL if the place is a NUMA node or a GPU that we do not use.
 */
static const tg_device *gpu_at(const tg_buses *buses, int place) {
    const tg_machine *machine = buses->machine;
    for (const tg_device *d = machine->devices; d < machine->devices + machine->device_count; d++)
        if (d->kind == TG_DEVICE_CUDA && d->index == place - numa_nodes_of(buses)) return d;
    return NULL;
}

/* Between a GPU and another, or the host if `peer` is NULL. In MB/s, and doubled, because StarPU
 * predicts twice the time that the rate implies. */
static double bandwidth_of(const tg_device *gpu, const tg_device *peer) {
    return 2e-6 * (peer ? fmin(gpu->link_rate, peer->link_rate) : gpu->host_rate);
}

/* In microseconds. Starting a copy costs about as much as starting a kernel. */
static double latency_of(const tg_device *gpu, const tg_device *peer) {
    (void)peer;
    return gpu->kernel_time * 1e6;
}

/* The values are whole numbers, which read the same in every locale. A link with no GPU of ours at
 * either end carries no data, so it gets the placeholder 1. */
static void write_matrix(FILE *file, const tg_buses *buses,
                         double (*value_of)(const tg_device *gpu, const tg_device *peer)) {
    for (int from = 0; from < STARPU_MAXNODES; from++) {
        for (int to = 0; to < STARPU_MAXNODES; to++) {
            const tg_device *source = gpu_at(buses, from);
            const tg_device *target = gpu_at(buses, to);
            double value = target ? value_of(target, source) : source ? value_of(source, NULL) : 1;
            fprintf(file, "%.0f\t", from == to ? 0 : fmax(value, 1));
        }
        fputc('\n', file);
    }
}

static void write_bandwidth(FILE *file, const tg_buses *buses) {
    write_matrix(file, buses, bandwidth_of);
}

static void write_latency(FILE *file, const tg_buses *buses) {
    write_matrix(file, buses, latency_of);
}

bool tg_write_buses(const char *folder, const tg_buses *buses) {
    /* Only a simulation reads the two platform files, so they stay empty. But StarPU would generate
     * them if they were missing. */
    static const struct {
        const char *suffix;
        void (*write)(FILE *file, const tg_buses *buses);
    } files[] = {{"config", write_config},   {"affinity", write_affinity},
                 {"latency", write_latency}, {"bandwidth", write_bandwidth},
                 {"platform.xml", NULL},     {"platform.v4.xml", NULL}};
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/bus", folder);
    if (mkdir(path, S_IRWXU) != 0) return false;
    for (size_t f = 0; f < sizeof files / sizeof *files; f++) {
        snprintf(path, sizeof path, "%s/bus/%s.%s", folder, host, files[f].suffix);
        FILE *file = fopen(path, "we");
        if (!file) return false;
        if (files[f].write) files[f].write(file, buses);
        bool failed = ferror(file);
        if (fclose(file) != 0 || failed) return false;
    }
    return true;
}

void tg_trust_buses(void) {
    for (int bus = 0; bus < starpu_bus_get_count(); bus++) starpu_bus_set_ngpus(bus, 1);
}
