#include "runtime/buses.h"

#include <limits.h>
#include <starpu.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int numa_nodes_of(const tg_buses *buses) {
    return buses->numa_nodes < STARPU_MAXNUMANODES ? buses->numa_nodes : STARPU_MAXNUMANODES;
}

static void write_config(FILE *file, const tg_buses *buses) {
    fprintf(file, "%d\n", buses->cores);
    for (int kind = STARPU_CPU_RAM; kind < STARPU_NRAM; kind++)
        fprintf(file, "%d\n",
                kind == STARPU_CPU_RAM    ? numa_nodes_of(buses)
                : kind == STARPU_CUDA_RAM ? buses->gpus
                                          : 0);
}

/* For each GPU, the NUMA nodes from nearest to farthest. We bind the workers, so any order does. */
static void write_affinity(FILE *file, const tg_buses *buses) {
    fputs("# GPU\tNUMA0\n", file);
    for (int gpu = 0; gpu < buses->gpus; gpu++) {
        fprintf(file, "%d", gpu);
        for (int node = 0; node < numa_nodes_of(buses); node++) fprintf(file, "\t%d", node);
        fputc('\n', file);
    }
}

/* Whole numbers read the same in every locale. */
static void write_matrix(FILE *file, double value) {
    for (int from = 0; from < STARPU_MAXNODES; from++) {
        for (int to = 0; to < STARPU_MAXNODES; to++)
            fprintf(file, "%.0f\t", from == to ? 0 : value);
        fputc('\n', file);
    }
}

static void write_bandwidth(FILE *file, const tg_buses *buses) {
    write_matrix(file, buses->rate * 1e-6);
}

static void write_latency(FILE *file, const tg_buses *buses) {
    write_matrix(file, buses->latency * 1e6);
}

bool tg_write_buses(const char *folder, const tg_buses *buses) {
    /* Only a simulation reads the platforms, but they must exist. */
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
